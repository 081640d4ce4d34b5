"""Splits a snapshot into intervals within which every key of a query is constant."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sizetool.snapshot.columns import append_values
from sizetool.snapshot.inline_tree import InlineTree
from sizetool.snapshot.tables import (
    Int64Array,
    Mask,
    RowIndices,
    Snapshot,
    SnapshotFields,
    SpanColumns,
    SpanRole,
    SpecialOwner,
    find_step_indices,
)

IndexArray = NDArray[np.integer[Any]]


@dataclass(frozen=True)
class Intervals:
    """The byte ranges, optionally followed by an empty interval per inlined copy, in its function's span.

    The empty intervals carry `inclusive` and count the sites, so that both sum over any grouping like bytes.
    """

    snapshot: Snapshot
    spans: SpanColumns
    length: Int64Array
    span: IndexArray
    file: RowIndices | None = None  # the source file of the instructions
    line: RowIndices | None = None
    node: RowIndices | None = None
    site_count: int = 0  # the number of trailing intervals that are inlined copies
    inclusive: Int64Array | None = None  # of each inlined copy

    @cached_property
    def owner(self) -> RowIndices:
        return self.spans.owner[self.span]


def mark_run_starts(column: IndexArray) -> Mask:
    """Mark the first row of `column`, and each row that differs from the previous one."""
    is_run_start = np.ones(len(column), bool)
    np.not_equal(column[1:], column[:-1], out=is_run_start[1:])
    return is_run_start


def split_intervals(snapshot: Snapshot, fields: SnapshotFields, include_sites: bool) -> Intervals:
    """Split only at the boundaries of `fields`, even if `snapshot` has more fields."""
    spans = snapshot.spans if fields and snapshot.spans else _make_section_spans(snapshot)
    start, columns = spans.start, {"span": np.arange(len(spans.start), dtype=np.int32)}
    if SnapshotFields.FILES in fields and (steps := snapshot.lines):
        if SnapshotFields.LINES in fields:
            start, columns = _merge_step_functions(
                start, columns, steps.start, {"file": steps.file, "line": steps.line}
            )
        else:
            run_starts = np.flatnonzero(mark_run_starts(steps.file))
            start, columns = _merge_step_functions(
                start, columns, steps.start[run_starts], {"file": steps.file[run_starts]}
            )
    if SnapshotFields.TREE in fields and snapshot.nodes:
        start, columns = _merge_step_functions(
            start, columns, snapshot.nodes.start, {"node": snapshot.nodes.node}
        )
    length = np.diff(start, append=snapshot.length)
    intervals = Intervals(
        snapshot,
        spans,
        length,
        columns["span"],
        columns.get("file"),
        columns.get("line"),
        columns.get("node"),
    )
    return _append_site_intervals(intervals) if include_sites else intervals


def _make_section_spans(snapshot: Snapshot) -> SpanColumns:
    start, section_count = snapshot.sections.start, len(snapshot.sections.start)
    owner, role = (
        np.full(section_count, SpecialOwner.SECTION, np.int32),
        np.full(section_count, SpanRole.OTHER, np.uint8),
    )
    return SpanColumns(start, np.arange(section_count, dtype=np.int32), owner, role)


def _merge_step_functions(
    start: Int64Array,
    columns: dict[str, RowIndices],
    other_start: Int64Array,
    other_columns: dict[str, RowIndices],
) -> tuple[Int64Array, dict[str, RowIndices]]:
    """Merge two step functions, by searching the longer for the starts of the shorter and inserting them."""
    if len(start) > len(other_start):
        start, columns, other_start, other_columns = other_start, other_columns, start, columns
    step_index = find_step_indices(other_start, start)
    is_new_boundary = other_start[step_index] != start
    insert_index = step_index[is_new_boundary] + 1
    merged_start = np.insert(other_start, insert_index, start[is_new_boundary])
    run_lengths = np.diff(step_index + np.cumsum(is_new_boundary), append=len(merged_start))
    merged = {
        name: np.insert(column, insert_index, column[insert_index - 1])
        for name, column in other_columns.items()
    }
    return merged_start, merged | {name: np.repeat(column, run_lengths) for name, column in columns.items()}


def _append_site_intervals(intervals: Intervals) -> Intervals:
    tree = intervals.snapshot.inlines
    assert tree is not None and intervals.node is not None
    root = np.cumsum(tree.parent < 0, dtype=np.int32) - 1
    span_of_root = np.zeros(len(root) - np.count_nonzero(tree.parent >= 0) + 1, np.int32)
    span_of_root[append_values(root, np.int32(-1))[intervals.node[::-1]]] = intervals.span[::-1]
    sites = np.flatnonzero(tree.parent >= 0).astype(np.int32)
    definition = tree.definition[tree.function]
    return replace(
        intervals,
        span=append_values(intervals.span, span_of_root[root[sites]]),
        file=None if intervals.file is None else append_values(intervals.file, tree.file[definition[sites]]),
        line=None if intervals.line is None else append_values(intervals.line, tree.line[definition[sites]]),
        node=append_values(intervals.node, sites),
        site_count=len(sites),
        inclusive=tree.inclusive[sites] * mark_outermost_sites(tree, sites, definition),
    )


def mark_outermost_sites(tree: InlineTree, sites: RowIndices, definition: RowIndices) -> Mask:
    """Mark the `sites` not nested in another inlined copy of their `definition`, to count each byte once."""
    enclosing_site = np.where(tree.parent[tree.parent] < 0, np.int32(-1), tree.parent)
    is_outermost = np.ones(len(tree.parent), bool)
    site_definition, ancestor, rows = definition[sites], enclosing_site[sites], sites
    while len(rows):
        nested = np.flatnonzero(ancestor >= 0)
        site_definition, ancestor, rows = site_definition[nested], ancestor[nested], rows[nested]
        is_outermost[rows[definition[ancestor] == site_definition]] = False
        ancestor = enclosing_site[ancestor]
    return is_outermost[sites]
