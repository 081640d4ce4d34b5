"""Resolves overlapping address ranges, so that each byte has one owner."""

import cython
import numpy as np
from cython import cfunc, exceptval, nogil, p_longlong
from cython import longlong as i64
from cython import ulonglong as u64
from numpy.typing import NDArray

if not cython.compiled:
    from memoryviews.pxi import IndexView, Int32View, Int64View, UInt8View, UInt64View
    from tables.pxi import Table


def select_disjoint_ranges(start: NDArray[np.uint64], end: NDArray[np.uint64]) -> NDArray[np.intp]:
    """Return the indexes, in address order, of a greedy disjoint subset. Ties go to the lower index."""
    order = np.argsort(start, kind="stable")
    starts: UInt64View = start[order]
    ends: UInt64View = end[order]
    is_selected = np.zeros(len(order), np.uint8)
    selected_view: UInt8View = is_selected
    covered_end: u64 = 0
    index: i64
    for index in range(starts.shape[0]):
        if starts[index] >= covered_end:
            selected_view[index], covered_end = 1, ends[index]
    return order[is_selected.view(np.bool_)]


def find_roots(parent: NDArray[np.int32]) -> NDArray[np.int32]:
    """Return the root of each node. A parent must precede its children."""
    result = parent.copy()
    roots: Int32View = result
    node: i64
    for node in range(roots.shape[0]):
        roots[node] = node if roots[node] < 0 else roots[roots[node]]
    return result


def sum_subtrees(parent: NDArray[np.int32], self_sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    result = self_sizes.copy()
    totals: Int64View = result
    parents: Int32View = parent
    node: i64
    for node in range(totals.shape[0] - 1, -1, -1):
        if parents[node] >= 0:
            totals[parents[node]] += totals[node]
    return result


def assign_ranges_to_innermost(
    start: NDArray[np.uint64], end: NDArray[np.uint64], node: NDArray[np.int64], root: NDArray[np.int32]
) -> Table:
    """Return disjoint rows (start, end, node) from the ranges of nodes, which are sorted by node.

    Where functions overlap, as after identical code folding, the first owns the bytes. Within a function, the
    node with the highest index owns them: the deepest, if each child is nested in its parent.
    """
    order: IndexView = np.argsort(start, kind="stable")
    starts: UInt64View = start
    ends: UInt64View = end
    nodes: Int64View = node
    roots: Int32View = root
    result: Table = Table(3)
    heap: Table = Table(2)  # a max-heap by node: node, end
    function: i64 = -1
    function_end: u64 = 0
    covered_end: u64 = 0
    sorted_index: i64
    with nogil:
        for sorted_index in range(order.shape[0]):
            index: i64 = order[sorted_index]
            if roots[nodes[index]] == nodes[index] and starts[index] >= function_end:
                function, function_end = nodes[index], ends[index]
            elif roots[nodes[index]] != function or starts[index] >= function_end:
                continue
            emit_ranges(heap, result, covered_end, starts[index])
            covered_end = starts[index]
            push_range(heap, nodes[index], min(ends[index], function_end))
        emit_ranges(heap, result, covered_end, function_end)
    return result


@cfunc
@nogil
@exceptval(-1)
def emit_ranges(heap: Table, result: Table, start: u64, limit: u64) -> i64:
    """Assign each byte from `start` to `limit` to the highest node in `heap` that covers it."""
    while heap.row_count and start < limit:
        node: i64 = heap.get_row(0)[0]
        end: u64 = min(cython.cast(u64, heap.get_row(0)[1]), limit)
        if end <= start:
            pop_range(heap)
            continue
        row: p_longlong = result.get_row(result.row_count - 1)
        if not result.row_count or row[2] != node or cython.cast(u64, row[1]) != start:
            row = result.get_row(result.append_row())
            row[0], row[2] = start, node
        row[1] = start = end
    while heap.row_count and cython.cast(u64, heap.get_row(0)[1]) <= limit:
        pop_range(heap)
    return 0


@cfunc
@nogil
@exceptval(-1)
def push_range(heap: Table, node: i64, end: i64) -> i64:
    index: i64 = heap.append_row()
    while index and heap.get_row((index - 1) >> 1)[0] < node:
        heap.get_row(index)[0] = heap.get_row((index - 1) >> 1)[0]
        heap.get_row(index)[1] = heap.get_row((index - 1) >> 1)[1]
        index = (index - 1) >> 1
    heap.get_row(index)[0], heap.get_row(index)[1] = node, end
    return 0


@cfunc
@nogil
@exceptval(-1)
def pop_range(heap: Table) -> i64:
    heap.truncate(heap.row_count - 1)
    last_row: p_longlong = heap.get_row(heap.row_count)
    index: i64 = 0
    while 2 * index + 1 < heap.row_count:
        child: i64 = 2 * index + 1
        if child + 1 < heap.row_count and heap.get_row(child + 1)[0] > heap.get_row(child)[0]:
            child += 1
        if heap.get_row(child)[0] <= last_row[0]:
            break
        heap.get_row(index)[0], heap.get_row(index)[1] = heap.get_row(child)[0], heap.get_row(child)[1]
        index = child
    heap.get_row(index)[0], heap.get_row(index)[1] = last_row[0], last_row[1]
    return 0
