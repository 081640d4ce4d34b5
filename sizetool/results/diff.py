"""The result records of `diff`. Tables, JSON and charts are all rendered from them."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

lazy import pandas as pd

PADDING = "[padding]"


class ChangeReason(StrEnum):
    """The main reason for a row. The values appear in JSON."""

    NEW_CODE = "new code"
    NEW_DATA = "new data"
    NEW_IMPORT = "new import"
    NEW = "new"
    REMOVED = "removed"
    GREW = "grew"
    SHRANK = "shrank"
    MORE_INSTANTIATIONS = "more instantiations"
    FEWER_INSTANTIATIONS = "fewer instantiations"
    BIGGER_INSTANTIATIONS = "bigger instantiations"
    SMALLER_INSTANTIATIONS = "smaller instantiations"
    MORE_SITES = "inlined at more sites"
    FEWER_SITES = "inlined at fewer sites"
    NOW_INLINED = "now inlined"
    NO_LONGER_INLINED = "no longer inlined"
    BODY_GREW = "inlined body grew"
    BODY_SHRANK = "inlined body shrank"
    UNSTATED = ""


def compute_optional_percent(part: int, total: int) -> float | None:
    return 100 * part / total if total else None


class DiffRow(NamedTuple):
    """One row. A tuple, since a comparison may have a million."""

    name: str
    old: int
    new: int
    why: ChangeReason = ChangeReason.UNSTATED
    detail: str = ""  # the numbers that support `why`
    path: str | None = None  # in the new checkout
    line: int | None = None
    was: str | None = None  # the old name, where it differs
    matched: str | None = None  # the matching stage that paired old and new; None if matched by name
    others: int = 0  # for a remainder, the number of rows that it aggregates

    @property
    def delta(self) -> int:
        return self.new - self.old

    @property
    def percent(self) -> float | None:
        """`delta` as a percentage of `old`."""
        return compute_optional_percent(self.delta, self.old)


def make_remainder_row(row_count: int, old_size: int, new_size: int) -> DiffRow:
    suffix = "s" if row_count > 1 else ""
    return DiffRow(f"[{row_count:,} other{suffix}]", old_size, new_size, others=row_count)


@dataclass(frozen=True)
class DiffNotice:
    """A build-wide difference, which is shown before the rows."""

    kind: str  # architecture, kind, compiler, flags, likely flags, likely inlining, debug info or ram
    text: str


@dataclass(frozen=True)
class Diff:
    old_name: str
    new_name: str
    key: str
    quantity: str  # size, file_size, vm_size or ram
    total: DiffRow  # of the whole inputs
    rows: tuple[DiffRow, ...]  # those that changed, largest change first; their deltas sum to the total's
    notices: tuple[DiffNotice, ...]  # most significant first
    totals: tuple[DiffRow, ...]  # one per quantity, named after it

    def share(self, row: DiffRow) -> float | None:
        """The row's delta as a percentage of the old total."""
        return compute_optional_percent(row.delta, self.total.old)

    def causes(self) -> tuple[DiffRow, ...]:
        """The rows whose delta has the sign of the total's (positive if 0). Padding is only a side effect."""
        sign = -1 if self.total.delta < 0 else 1
        return tuple(
            row for row in self.rows if row.delta * sign > 0 and not row.others and row.name != PADDING
        )

    def frame(self) -> pd.DataFrame:
        """The rows, with their deltas and percentages."""
        columns = {
            "name": [row.name for row in self.rows],
            "old": [row.old for row in self.rows],
            "new": [row.new for row in self.rows],
            "delta": [row.delta for row in self.rows],
            "percent": [row.percent for row in self.rows],
            "why": [row.why for row in self.rows],
            "detail": [row.detail for row in self.rows],
            "path": [row.path for row in self.rows],
            "line": [row.line for row in self.rows],
            "was": [row.was for row in self.rows],
            "matched": [row.matched for row in self.rows],
        }
        frame = pd.DataFrame(columns, dtype=None if self.rows else object)  # pandas infers float from no rows
        return frame.astype({"why": str, "percent": float, "line": "Int64"})

    def top(self, limit: int | None) -> Diff:
        """A copy with at most `limit` rows, followed by a remainder."""
        omitted_rows = () if limit is None else self.rows[limit:]
        if not omitted_rows:
            return self
        row_count = sum(row.others or 1 for row in omitted_rows)
        remainder_row = make_remainder_row(
            row_count, sum(row.old for row in omitted_rows), sum(row.new for row in omitted_rows)
        )
        return replace(self, rows=(*self.rows[:limit], remainder_row))
