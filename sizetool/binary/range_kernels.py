# cython: wraparound=False, boundscheck=True
"""Compiled loops with a loop-carried dependency, which NumPy cannot vectorise."""

import cython
import numpy as np
from numpy.typing import NDArray

Column = NDArray[np.int64]


def flatten_ranges(starts: Column, ends: Column, length: int) -> tuple[Column, Column]:
    """Resolve overlapping ranges to a step function over `length` bytes: step starts, and range index or -1.

    A byte belongs to the covering range that starts last, so an outer range resumes after an inner one. Of
    ranges with equal starts, the one with the higher index has priority.
    """
    order = np.argsort(starts, kind="stable")
    step_starts, owners = np.empty((2, 2 * len(starts) + 1), np.int64)
    step_count = _sweep_ranges(starts[order], ends[order], length, np.empty_like(order), step_starts, owners)
    return step_starts[:step_count], np.concatenate((order, [-1]))[owners[:step_count]]


@cython.cfunc
def _sweep_ranges(
    starts: cython.long[::1],
    ends: cython.long[::1],
    length: cython.longlong,
    stack: cython.long[::1],
    step_starts: cython.long[::1],
    owners: cython.long[::1],
) -> cython.Py_ssize_t:
    step_count: cython.Py_ssize_t = 0
    depth: cython.Py_ssize_t = 0
    next_range: cython.Py_ssize_t = 0
    position: cython.longlong = 0
    owner: cython.longlong
    with cython.nogil:
        while position < length:
            while next_range < starts.shape[0] and starts[next_range] <= position:
                stack[depth] = next_range
                depth += 1
                next_range += 1
            while depth and ends[stack[depth - 1]] <= position:
                depth -= 1
            owner = stack[depth - 1] if depth else -1
            if step_count == 0 or owners[step_count - 1] != owner:
                step_starts[step_count], owners[step_count] = position, owner
                step_count += 1
            position = starts[next_range] if next_range < starts.shape[0] else length
            if depth and ends[owner] < position:
                position = ends[owner]
    return step_count


def find_run_ends(
    data: object, starts: Column, limits: Column, allowed_bytes: bytes, byte_budget: cython.longlong = 1 << 60
) -> Column:
    """For each start, return the first position before its limit whose byte is 0 in `allowed_bytes`.

    Once the total length of the runs exceeds `byte_budget`, the remaining runs are empty.
    """
    content: cython.const[cython.uchar][::1] = data  # type: ignore[valid-type]
    is_allowed: cython.const[cython.uchar][::1] = allowed_bytes  # type: ignore[valid-type]
    ends = starts.copy()
    end: cython.long[::1] = ends
    limit: cython.long[::1] = np.ascontiguousarray(limits)
    row: cython.Py_ssize_t
    position: cython.longlong
    stop: cython.longlong
    with cython.nogil:
        for row in range(end.shape[0]):
            position, stop = end[row], min(limit[row], content.shape[0])
            while 0 <= position < stop and is_allowed[content[position]]:
                position += 1
            byte_budget -= position - end[row]
            end[row] = position
            if byte_budget < 0:
                break
    return ends


def find_record_offsets(data: object, starts: Column, ends: Column, big_endian: cython.bint) -> Column:
    """Return the offsets of the records in each range. A record is a 32-bit length and that many bytes."""
    content: cython.const[cython.uchar][::1] = data  # type: ignore[valid-type]
    positions = np.empty(int((ends - starts).sum()) // 8 + 1, np.int64)
    positions_view: cython.long[::1] = positions
    record_count: cython.Py_ssize_t = 0
    position: cython.longlong
    end: cython.longlong
    length: cython.longlong
    byte_index: cython.int
    for position, end in zip(starts.tolist(), ends.tolist(), strict=True):
        while position + 8 <= end:
            length = 0
            for byte_index in range(4):
                length = length << 8 | content[position + (byte_index if big_endian else 3 - byte_index)]
            if length >= 4 and position + 4 + length <= end:  # `ld -r` leaves terminators in the middle
                positions_view[record_count] = position
                record_count += 1
            position += 4 + length
    return positions[:record_count]
