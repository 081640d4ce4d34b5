"""The inlined calls of each function, and the size of each source line over all of its copies."""

from dataclasses import dataclass

import numpy as np

from sizetool.analysis.comparison.matching import sum_by_index
from sizetool.analysis.grouping.intervals import IndexArray, mark_outermost_sites, split_intervals
from sizetool.analysis.grouping.row_limits import mark_leading_rows
from sizetool.snapshot.columns import append_values
from sizetool.snapshot.inline_tree import InlineTree
from sizetool.snapshot.tables import Int64Array, QuantityFlags, Snapshot, SnapshotFields, SpanRole

MAX_CALL_ROWS = 40_000


@dataclass(frozen=True)
class InlinedCallColumns:
    """One row for each call in the source, by definition and then largest first.

    A definition's rows sum to its sites and its inclusive bytes. A remainder comes last.
    """

    definition: Int64Array
    caller: Int64Array  # a definition; -1 for a remainder
    file: Int64Array
    line: Int64Array  # for a remainder, the number of calls that it aggregates
    site_count: Int64Array
    inclusive: Int64Array


@dataclass(frozen=True)
class LineCosts:
    """One row per source line, sorted by file and line."""

    file: Int64Array
    line: Int64Array
    size: Int64Array  # of the instructions that map to the line
    inlined_size: Int64Array  # the part of `size` that is in inlined copies
    callee_size: Int64Array  # the inclusive bytes of the callees inlined at the line


def collect_inlined_calls(tree: InlineTree) -> InlinedCallColumns:
    sites = np.flatnonzero(tree.parent >= 0).astype(np.int32)
    definition = tree.definition[tree.function]
    inclusive = tree.inclusive[sites] * mark_outermost_sites(tree, sites, definition)
    _, location_index = np.unique(
        _pack_columns(tree.call_file[sites], tree.call_line[sites]), return_inverse=True
    )
    _, function_pair_index = np.unique(
        _pack_columns(definition[sites], definition[tree.parent[sites]]), return_inverse=True
    )
    _, first_index, call_index, copy_counts = np.unique(
        _pack_columns(function_pair_index, location_index), True, True, True
    )
    site = sites[first_index]
    columns = (definition[site], definition[tree.parent[site]], tree.call_file[site], tree.call_line[site])
    rows = np.column_stack([*columns, copy_counts, sum_by_index(call_index, inclusive, len(first_index))])
    rows = rows[np.lexsort((-rows[:, 5], rows[:, 0]))]

    is_retained = mark_leading_rows(rows[:, 0], MAX_CALL_ROWS)
    omitted_rows = rows[~is_retained]
    truncated_definitions, group_index, counts = np.unique(
        omitted_rows[:, 0], return_inverse=True, return_counts=True
    )
    missing = np.full(len(truncated_definitions), -1)
    totals = (
        sum_by_index(group_index, omitted_rows[:, column], len(truncated_definitions)) for column in (4, 5)
    )
    rows = np.concatenate(
        [rows[is_retained], np.column_stack([truncated_definitions, missing, missing, counts, *totals])]
    )
    return InlinedCallColumns(*rows[np.argsort(rows[:, 0], kind="stable")].T)


def compute_line_costs(snapshot: Snapshot) -> LineCosts:
    tree, intervals = (
        snapshot.inlines,
        split_intervals(snapshot, SnapshotFields.LINES | SnapshotFields.INLINES, include_sites=False),
    )
    assert (
        tree is not None
        and intervals.file is not None
        and intervals.line is not None
        and intervals.node is not None
    )
    is_counted = (snapshot.sections.quantity_flags[intervals.spans.section] & QuantityFlags.SIZE != 0) & (
        intervals.spans.role != SpanRole.PADDING
    )
    has_line = (intervals.file >= 0) & (intervals.line > 0) & is_counted[intervals.span]
    length, is_inlined = (
        intervals.length[has_line],
        append_values(tree.parent >= 0, False)[intervals.node[has_line]],
    )

    sites = np.flatnonzero((tree.parent >= 0) & (tree.call_file >= 0) & (tree.call_line > 0)).astype(np.int32)
    pairs = (
        _pack_columns(intervals.file[has_line], intervals.line[has_line]),
        _pack_columns(tree.call_file[sites], tree.call_line[sites]),
    )
    locations, location_index = np.unique(np.concatenate(pairs), return_inverse=True)
    interval_location, site_location = np.split(location_index, [len(length)])
    node_location = np.full(len(tree.parent), -1, np.int32)
    node_location[sites] = site_location
    # A recursive call counts once.
    callee_size = tree.inclusive[sites] * mark_outermost_sites(tree, sites, node_location)
    return LineCosts(
        locations >> 32,
        locations & 0xFFFF_FFFF,
        sum_by_index(interval_location, length, len(locations)),
        sum_by_index(interval_location, length * is_inlined, len(locations)),
        sum_by_index(site_location, callee_size, len(locations)),
    )


def _pack_columns(high: IndexArray, low: IndexArray) -> Int64Array:
    """Pack two 32-bit columns into one 64-bit column that sorts by `high`, then `low`."""
    return np.asarray(high.astype(np.int64) << 32 | low.astype(np.uint32), np.int64)
