"""The JSON of `check`, which the Action writes too."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import asdict

from sizetool.results.check import BudgetVerdict, CheckedBinary, CheckResult
from sizetool.results.diff import DiffRow
from sizetool.results.schemas.diff import (
    DeltaDocument,
    DiffRowDocument,
    NoticeDocument,
    build_delta_document,
    build_diff_document,
)
lazy from sizetool.results.suggestion import Suggestion


class CheckNoticeDocument(NoticeDocument, frozen=True):
    binary: str


class CheckRowDocument(DiffRowDocument, frozen=True):
    binary: str


class BinaryDocument(Struct, frozen=True):
    name: str
    total: DeltaDocument
    fix: Suggestion | None


class CauseDocument(Struct, frozen=True):
    name: str
    old: int
    new: int
    delta: int
    percent: float | None


class BudgetDocument(Struct, frozen=True):
    name: str
    binary: str
    status: str
    old: int | None
    new: int
    delta: int | None
    percent: float | None
    max: int | None
    allowed_growth: int | None
    causes: list[CauseDocument]


class CheckDocument(Struct, frozen=True):
    """`total`, `rows` and `notices` cover the binaries that have a baseline."""

    passed: bool
    notices: list[CheckNoticeDocument]
    remarks: list[str]
    acceptance: str | None
    total: DeltaDocument
    binaries: list[BinaryDocument]
    budgets: list[BudgetDocument]
    rows: list[CheckRowDocument]


def build_check_document(result: CheckResult, limit: int | None = None) -> CheckDocument:
    """Include at most `limit` rows per binary, followed by a remainder."""
    diffs = {each.name: build_diff_document(each.diff.top(limit)) for each in result.binaries if each.diff}
    rows = [CheckRowDocument(**asdict(row), binary=name) for name, diff in diffs.items() for row in diff.rows]
    if len(diffs) > 1:
        rows.sort(key=lambda row: -abs(row.delta))
    return CheckDocument(
        passed=result.passed,
        notices=[
            CheckNoticeDocument(**asdict(notice), binary=name)
            for name, diff in diffs.items()
            for notice in diff.notices
        ],
        remarks=list(result.remarks),
        acceptance=result.acceptance,
        total=_build_total_document(result.binaries),
        binaries=[
            BinaryDocument(
                name=binary.name,
                total=_build_total_document([binary]),
                fix=binary.fix and binary.fix.strip_internal_fields(),
            )
            for binary in result.binaries
        ],
        budgets=[_build_budget_document(verdict) for verdict in result.verdicts],
        rows=rows,
    )


def _build_total_document(binaries: Sequence[CheckedBinary]) -> DeltaDocument:
    totals = [binary.diff.total for binary in binaries if binary.diff]
    if not totals:
        return DeltaDocument(old=None, new=sum(binary.size for binary in binaries), delta=None, percent=None)
    old, new = sum(total.old for total in totals), sum(total.new for total in totals)
    return build_delta_document(DiffRow("total", old, new))


def _build_budget_document(verdict: BudgetVerdict) -> BudgetDocument:
    return BudgetDocument(
        name=verdict.budget,
        binary=verdict.binary,
        status=verdict.status.value,
        old=verdict.old,
        new=verdict.new,
        delta=verdict.delta,
        percent=verdict.percent,
        max=verdict.max,
        allowed_growth=verdict.allowed_growth,
        causes=[
            CauseDocument(name=row.name, old=row.old, new=row.new, delta=row.delta, percent=row.percent)
            for row in verdict.causes
        ],
    )
