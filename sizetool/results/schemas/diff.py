"""The JSON of `diff`."""

from msgspec import Struct

from sizetool.results.diff import Diff, DiffRow


class DeltaDocument(Struct, frozen=True):
    """In `check`, all but `new` are None without a baseline."""

    old: int | None
    new: int
    delta: int | None
    percent: float | None


class NoticeDocument(Struct, frozen=True):
    kind: str
    text: str


class DiffRowDocument(Struct, frozen=True, gc=False):
    name: str
    old: int
    new: int
    delta: int
    percent: float | None
    percent_of_total: float | None
    why: str
    detail: str
    path: str | None
    line: int | None
    was: str | None
    matched: str | None


class DiffDocument(Struct, frozen=True):
    notices: list[NoticeDocument]
    by: str
    quantity: str
    total: DeltaDocument
    totals: dict[str, DeltaDocument]
    rows: list[DiffRowDocument]


def build_diff_document(result: Diff) -> DiffDocument:
    return DiffDocument(
        notices=[NoticeDocument(kind=notice.kind, text=notice.text) for notice in result.notices],
        by=result.key,
        quantity=result.quantity,
        total=build_delta_document(result.total),
        totals={total.name: build_delta_document(total) for total in result.totals},
        rows=[_build_row_document(result, row) for row in result.rows],
    )


def build_delta_document(change: DiffRow) -> DeltaDocument:
    return DeltaDocument(old=change.old, new=change.new, delta=change.delta, percent=change.percent)


def _build_row_document(result: Diff, row: DiffRow) -> DiffRowDocument:
    return DiffRowDocument(
        name=row.name,
        old=row.old,
        new=row.new,
        delta=row.delta,
        percent=row.percent,
        percent_of_total=result.share(row),
        why=row.why.value,
        detail=row.detail,
        path=row.path,
        line=row.line,
        was=row.was,
        matched=row.matched,
    )
