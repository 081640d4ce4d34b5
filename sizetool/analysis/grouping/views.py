"""Evaluates a query: sums a snapshot's bytes by its keys, in nested levels."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sizetool.analysis.grouping.intervals import IndexArray, mark_run_starts, split_intervals
from sizetool.analysis.grouping.keys import GROUPING_KEYS, IntervalLabels
from sizetool.analysis.grouping.query import COMPONENT, GroupingQuery
from sizetool.results.scan import ScanRow, ScanView
from sizetool.snapshot.columns import append_values
from sizetool.snapshot.tables import Int64Array, Mask, QuantityFlags, Snapshot, SpanRole, SymbolKind

QUANTITY_FLAGS = {
    "size": QuantityFlags.SIZE,
    "file_size": QuantityFlags.FILE_SIZE,
    "vm_size": QuantityFlags.VM_SIZE,
    "ram": QuantityFlags.RAM,
}
# In the order of the fields of `ScanRow`.
_MEASURES = (*QUANTITY_FLAGS, "count", "inclusive", "identical", "similar")


@dataclass(frozen=True)
class GroupLevel:
    """The groups at one depth, as columns, sorted by parent and then largest first."""

    labels: IntervalLabels
    parent: Int64Array  # a row index into the parent level; 0 at the top
    code: Int64Array
    measures: dict[str, Int64Array]


def build_view(snapshot: Snapshot, query: GroupingQuery, limit: int | None = None) -> ScanView:
    """At most `limit` rows per level, then a remainder. `snapshot` must have `query.required_fields`."""
    levels = group_snapshot(snapshot, query)
    return ScanView(
        keys=query.keys,
        sort=query.sort,
        waste=query.waste,
        filter=query.filter,
        filter_keys=query.filter_keys,
        rows=_build_rows(levels, 0, limit),
        total=_sum_rows("total", levels[0], slice(None)),
        whole=compute_totals(snapshot),
        builds=snapshot.builds,
        producers=snapshot.producers,
    )


def compute_totals(snapshot: Snapshot) -> ScanRow:
    sections = snapshot.sections
    length = np.diff(sections.start, append=snapshot.length)
    size, file_size, vm_size, ram = (
        int(length[sections.quantity_flags & flag != 0].sum()) for flag in QUANTITY_FLAGS.values()
    )
    return ScanRow("total", size, file_size, vm_size, ram, 0)


def group_snapshot(snapshot: Snapshot, query: GroupingQuery) -> list[GroupLevel]:
    """One level for each key of `query`. For callers that need columns, or only some of the names."""
    grouping = _Grouping(snapshot, query)
    levels: list[GroupLevel] = []
    parent: IndexArray | None = None
    for depth, key in enumerate(query.keys):
        labels = grouping.get_labels(key)
        code = labels.code[grouping.selection]
        code_count = int(code.max(initial=0)) + 1
        values, group_index = _factorize_codes(
            code if parent is None else parent * np.int64(code_count) + code
        )
        measures = grouping.measure_groups(group_index, len(values), query.keys[: depth + 1])
        sort_columns = (measures["file_size"], measures["vm_size"], measures["size"], measures[query.sort])
        order = np.lexsort((*(-column for column in sort_columns), values // code_count))
        parent_rows, codes = np.divmod(values[order], code_count)
        levels.append(
            GroupLevel(labels, parent_rows, codes, {name: column[order] for name, column in measures.items()})
        )
        if depth + 1 < len(query.keys):
            parent = np.argsort(order)[group_index]
    return levels


def _build_rows(levels: list[GroupLevel], parent: int, limit: int | None) -> tuple[ScanRow, ...]:
    level, child_levels = levels[0], levels[1:]
    start, end = level.parent.searchsorted((parent, parent + 1)).tolist()
    selected_end = end if limit is None else min(end, start + limit)
    labels, codes = level.labels, level.code[start:selected_end].tolist()
    measure_rows = zip(
        *(level.measures[name][start:selected_end].tolist() for name in _MEASURES), strict=True
    )
    children = [
        _build_rows(child_levels, row, limit) if child_levels else () for row in range(start, selected_end)
    ]
    rows = [
        ScanRow._make(
            (
                labels.get_name(code),
                *measures,
                *labels.get_location(code),
                labels.get_aliases(code),
                child_rows,
                0,
            )
        )
        for code, measures, child_rows in zip(codes, measure_rows, children, strict=True)
    ]
    if omitted_count := end - selected_end:
        suffix = "s" if omitted_count > 1 else ""
        name = f"[{omitted_count:,} other{suffix}]"
        rows.append(_sum_rows(name, level, slice(selected_end, end))._replace(others=omitted_count))
    return tuple(rows)


def _sum_rows(name: str, level: GroupLevel, rows: slice) -> ScanRow:
    sums: dict[str, Any] = {measure: int(level.measures[measure][rows].sum()) for measure in _MEASURES}
    sums["inclusive"] = 0
    return ScanRow(name, *sums.values())


def _factorize_codes(codes: IndexArray) -> tuple[Int64Array, IndexArray]:
    """Return the sorted distinct `codes`, and the index of each code among them."""
    if codes.max(initial=0) > 4 * len(codes) + 100_000:
        run_starts = np.flatnonzero(mark_run_starts(codes))
        values, inverse = np.unique(codes[run_starts].astype(np.int64), return_inverse=True)
        return values, np.repeat(inverse, np.diff(run_starts, append=len(codes)))
    is_present = np.zeros(int(codes.max(initial=0)) + 1, bool)
    is_present[codes] = True
    return np.flatnonzero(is_present), (np.cumsum(is_present) - 1)[codes]


class _Grouping:
    def __init__(self, snapshot: Snapshot, query: GroupingQuery) -> None:
        self.snapshot, self.query = snapshot, query
        self.intervals = split_intervals(
            snapshot, query.required_fields, include_sites="inline" in query.keys
        )
        self._labels: dict[str, IntervalLabels] = {}
        self.selection: slice | Mask = slice(None)
        if query.filter is not None:
            self.selection = np.logical_or.reduce(
                [self._match_intervals(key, query.filter) for key in query.filter_keys]
            )
        range_count = len(self.intervals.length)
        range_selection = (
            self.selection if isinstance(self.selection, slice) else self.selection[:range_count]
        )
        self.site_selection = (
            self.selection if isinstance(self.selection, slice) else self.selection[range_count:]
        )
        # `bincount` requires float weights, which are exact up to 2**53.
        self.length = self.intervals.length[range_selection].astype(float)
        self.span = self.intervals.span[:range_count][range_selection]

    def get_labels(self, key: str) -> IntervalLabels:
        if key not in self._labels:
            self._labels[key] = (
                self._label_by_component()
                if key == COMPONENT
                else GROUPING_KEYS[key].build_labels(self.intervals)
            )
        return self._labels[key]

    def _match_intervals(self, key: str, pattern: re.Pattern[str]) -> Mask:
        labels = self.get_labels(key)
        codes, group_index = _factorize_codes(labels.code)
        code_matches = (pattern.search(labels.get_name(code)) is not None for code in codes.tolist())
        is_match: Mask = np.fromiter(code_matches, bool, len(codes))[group_index]
        return is_match

    def _label_by_component(self) -> IntervalLabels:
        components = self.query.components
        code = np.full(len(self.intervals.span), len(components))
        for index, component in reversed(list(enumerate(components))):  # the first match takes precedence
            for key, pattern in component.patterns:
                code[self._match_intervals(key, pattern)] = index
        return IntervalLabels(
            code, [*(component.name for component in components), "[no component]"].__getitem__
        )

    @cached_property
    def _flag_classes(self) -> tuple[Int64Array, IndexArray]:
        """The few distinct values of `SectionColumns.quantity_flags`, and each range's index among them."""
        flags, section_class = _factorize_codes(self.snapshot.sections.quantity_flags)
        return flags, section_class.astype(np.uint8)[self.intervals.spans.section][self.span]

    def measure_groups(
        self, group_index: IndexArray, group_count: int, keys: tuple[str, ...]
    ) -> dict[str, Int64Array]:
        group_index, site_group_index = group_index[: len(self.length)], group_index[len(self.length) :]
        flags, classes = self._flag_classes
        sums = np.bincount(group_index * len(flags) + classes, self.length, group_count * len(flags)).reshape(
            group_count, len(flags)
        )
        measures: dict[str, Any] = dict.fromkeys(_MEASURES, np.zeros(group_count))
        measures |= {name: sums[:, flags & flag != 0].sum(axis=1) for name, flag in QUANTITY_FLAGS.items()}
        if "inline" in keys and self.intervals.inclusive is not None:
            measures["count"] = np.bincount(site_group_index, minlength=group_count)
            measures["inclusive"] = np.bincount(
                site_group_index, self.intervals.inclusive[self.site_selection], group_count
            )
        else:
            measures["count"] = self._count_distinct(group_index, group_count, keys)
        if self.query.waste and (duplicates := self.snapshot.duplicates):
            is_foldable = np.isin(self.intervals.spans.role, (SpanRole.CODE, SpanRole.UNWIND))
            for name, is_duplicate in (("identical", duplicates.identical), ("similar", duplicates.similar)):
                measures[name] = np.bincount(
                    group_index,
                    self.length * (self._expand_to_spans(is_duplicate) & is_foldable)[self.span],
                    group_count,
                )
        return {name: column.astype(np.int64) for name, column in measures.items()}

    def _expand_to_spans(self, by_symbol: Mask) -> Mask:
        by_span: Mask = append_values(by_symbol, False)[np.maximum(self.intervals.spans.owner, -1)]
        return by_span

    def _count_distinct(self, group_index: IndexArray, group_count: int, keys: tuple[str, ...]) -> Int64Array:
        """Count the distinct symbols in each group, or the distinct sections if `keys` use no symbols."""
        spans, symbols, names = self.intervals.spans, self.snapshot.symbols, self.snapshot.names
        if (
            all(key in GROUPING_KEYS and not GROUPING_KEYS[key].required_fields for key in keys)
            or symbols is None
        ):
            is_real_section = np.array([not name.startswith("[") for name in self.snapshot.sections.name])
            item_index = np.where(is_real_section[spans.section], spans.section, -1)
        else:
            counts_instantiations = names and "template" in keys and "symbol" not in keys
            item_index = np.where(
                self._expand_to_spans(
                    names.is_instantiation
                    if names and counts_instantiations
                    else symbols.kind != SymbolKind.IMPORT
                ),
                spans.owner,
                -1,
            )
        item_index = item_index[self.span]
        run_starts = np.flatnonzero(
            (mark_run_starts(group_index) | mark_run_starts(item_index)) & (item_index >= 0)
        )
        pairs = group_index[run_starts].astype(np.int64, copy=False) << 32 | item_index[run_starts]
        pairs.sort()
        return np.bincount(pairs[mark_run_starts(pairs)] >> 32, minlength=group_count)
