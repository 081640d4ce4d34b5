"""Compares two snapshots."""

import re
from functools import cached_property

import numpy as np

from sizetool.analysis.comparison.causes import InlineCauses, find_causes
from sizetool.analysis.comparison.checkouts import relocate_snapshot
from sizetool.analysis.comparison.diff_columns import DiffColumns
from sizetool.analysis.comparison.key_rows import compare_by_key
from sizetool.analysis.comparison.library_users import LibraryUserFinder
from sizetool.analysis.comparison.matching import RowMatching
from sizetool.analysis.comparison.notices import infer_notices, iter_recorded_notices
from sizetool.analysis.comparison.symbol_matching import EntityTable, match_entities
from sizetool.analysis.comparison.symbol_rows import SymbolDiffBuilder
from sizetool.analysis.grouping.query import GroupingQuery
from sizetool.analysis.grouping.views import QUANTITY_FLAGS, compute_totals
from sizetool.errors import InputError
from sizetool.results.diff import Diff, DiffNotice, DiffRow
from sizetool.snapshot.columns import append_values
from sizetool.snapshot.tables import Snapshot, SnapshotFields

_TOP_ROW_COUNT = 3
_CAUSE_FIELDS = SnapshotFields.INLINES | SnapshotFields.REFERENCES
CAUSE = "cause"
QUANTITIES = tuple(QUANTITY_FLAGS)


def parse_quantity(text: str) -> str:
    name = text.strip().lower().replace("-", "_")
    if name not in (*QUANTITIES, "flash"):
        raise InputError(f"unknown quantity {text!r}; use {', '.join(QUANTITIES)} or flash, which is size")
    return "size" if name == "flash" else name


def get_diff_fields(query: GroupingQuery | None) -> SnapshotFields:
    """The fields that both snapshots need for `query`. None means the key `cause`."""
    return SnapshotFields.NAMES | (_CAUSE_FIELDS if query is None else query.required_fields)


class SnapshotComparison:
    """Compares two snapshots in one quantity. The symbol matching is shared by all keys."""

    def __init__(self, old: Snapshot, new: Snapshot, quantity: str = "size") -> None:
        self._names = [", ".join(build.name for build in side.builds) for side in (old, new)]
        self.old, self.new, self.quantity = relocate_snapshot(old, new), new, quantity
        old_totals, new_totals = compute_totals(old).quantities, compute_totals(new).quantities
        self.totals = {name: DiffRow(name, old_totals[name], new_totals[name]) for name in QUANTITIES}
        self._columns_by_query: dict[GroupingQuery | None, DiffColumns] = {}

    def build_diff(
        self,
        query: GroupingQuery | None = None,
        limit: int | None = None,
        filter: re.Pattern[str] | None = None,
    ) -> Diff:
        """Compare by the key of `query`, or by cause if None. Rows that are omitted form a remainder."""
        columns = self.get_columns(query)
        return Diff(
            self._names[0],
            self._names[1],
            query.keys[0] if query else CAUSE,
            self.quantity,
            self.totals[self.quantity]._replace(name="total"),
            columns.list_changes(limit, filter.search if filter else None),
            self._collect_notices(columns, query),
            tuple(self.totals.values()),
        )

    def list_grown_inlines(self, limit: int) -> list[str] | None:
        """The `limit` definitions whose inclusive inlined size grew most; None without debug info."""
        if not all(self._has_inline_info):
            return None
        matching = self._causes.definitions
        growth = matching.new.inclusive - append_values(matching.old.inclusive, 0)[matching.new_to_old]
        rows = np.argsort(-growth, kind="stable")[:limit].tolist()
        return [matching.new.names[row] for row in rows if growth[row] > 0]

    def get_columns(self, query: GroupingQuery | None) -> DiffColumns:
        if query not in self._columns_by_query:
            self._columns_by_query[query] = self._build_columns(query)
        return self._columns_by_query[query]

    def _build_columns(self, query: GroupingQuery | None) -> DiffColumns:
        if query is None:
            return SymbolDiffBuilder(self.entity_matching).compare_by_template(
                self._causes if all(self._has_inline_info) else None, LibraryUserFinder(self.entity_matching)
            )
        if query.keys == ("template",):
            return SymbolDiffBuilder(self.entity_matching).compare_by_template()
        if query.keys == ("symbol",):
            return SymbolDiffBuilder(self.entity_matching).compare_by_symbol()
        return compare_by_key(self.old, self.new, query, self.quantity, lambda: self.entity_matching)

    @cached_property
    def entity_matching(self) -> RowMatching[EntityTable]:
        quantity_flag = QUANTITY_FLAGS[self.quantity]
        return match_entities(EntityTable(self.old, quantity_flag), EntityTable(self.new, quantity_flag))

    @cached_property
    def _causes(self) -> InlineCauses:
        return find_causes(self.entity_matching)

    @cached_property
    def _has_inline_info(self) -> list[bool]:
        return [side.inlines is not None and len(side.inlines.parent) > 0 for side in (self.old, self.new)]

    def _collect_notices(self, columns: DiffColumns, query: GroupingQuery | None) -> tuple[DiffNotice, ...]:
        notices = list(iter_recorded_notices(self.old, self.new))
        if query is None and not notices:
            abs_delta = np.abs(columns.size[1] - columns.size[0])
            is_concentrated = bool(2 * np.sort(abs_delta)[-_TOP_ROW_COUNT:].sum() >= abs_delta.sum())
            notices += infer_notices(
                self.entity_matching, self._causes if all(self._has_inline_info) else None, is_concentrated
            )
        if bool(self.old.producers) != bool(self.new.producers):
            side_name = "new" if self.old.producers else "old"
            text = (
                f"The {side_name} build has no debug info, so files and inlined functions cannot be compared."
            )
            notices.append(DiffNotice("debug info", text))
        return tuple(notices)
