"""Collects overlapping byte ranges with owners, and resolves them to spans that cover each byte once."""

import numpy as np
from numpy.typing import ArrayLike

from sizetool.binary.elf.layout import SectionLayout
from sizetool.binary.range_kernels import flatten_ranges
from sizetool.snapshot.columns import append_values
from sizetool.snapshot.tables import Int64Array, SpanColumns, SpanRole, SpecialOwner, find_step_indices


class RangeMap:
    """A byte belongs to the covering range that starts last. For equal starts, the one added last wins."""

    def __init__(self, layout: SectionLayout) -> None:
        self._length = layout.length
        self._section_starts, _, names, _ = layout.regions
        is_padding = np.array([name == "[padding]" for name in names])
        self._starts, self._ends = (
            [self._section_starts],
            [append_values(self._section_starts[1:], layout.length)],
        )
        self._owners = [np.where(is_padding, SpecialOwner.PADDING, SpecialOwner.SECTION).astype(np.int32)]
        self._roles = [np.where(is_padding, SpanRole.PADDING, SpanRole.OTHER).astype(np.uint8)]

    def add_ranges(
        self,
        start: Int64Array,
        end: Int64Array,
        owner: ArrayLike,
        role: ArrayLike,
        merge_adjacent: bool = True,
    ) -> None:
        """Each range must lie in one section. A range with an unknown owner still ends the previous one.

        To replace earlier ranges that have the same starts, `merge_adjacent` must be False.
        """
        is_valid = (start >= 0) & (end > start)
        owners, roles = (
            np.broadcast_to(owner, len(start))[is_valid],
            np.broadcast_to(role, len(start))[is_valid],
        )
        start, end = start[is_valid], end[is_valid]
        # Merge adjacent ranges with the same owner and role, such as a vtable's relocations.
        starts_run = np.ones(len(start), bool)
        starts_run[1:] = (start[1:] != end[:-1]) | (owners[1:] != owners[:-1]) | (roles[1:] != roles[:-1])
        starts_run[1:] |= np.diff(find_step_indices(self._section_starts, start)) != 0
        starts_run |= not merge_adjacent
        self._starts.append(start[starts_run])
        self._ends.append(end[np.roll(starts_run, -1)])
        self._owners.append(owners[starts_run].astype(np.int32))
        self._roles.append(roles[starts_run].astype(np.uint8))

    def compute_spans(self) -> SpanColumns:
        start, range_index = flatten_ranges(
            np.concatenate(self._starts), np.concatenate(self._ends), self._length
        )
        owner, role = np.concatenate(self._owners)[range_index], np.concatenate(self._roles)[range_index]
        section = find_step_indices(self._section_starts, start).astype(np.int32)
        starts_span = append_values(
            True, (owner[1:] != owner[:-1]) | (role[1:] != role[:-1]) | (section[1:] != section[:-1])
        )
        return SpanColumns(start[starts_span], section[starts_span], owner[starts_span], role[starts_span])


def find_owners_at(spans: SpanColumns, positions: Int64Array) -> Int64Array:
    """Return the symbol that owns each of `positions`, or `SpecialOwner.SECTION`."""
    owner = spans.owner[find_step_indices(spans.start, positions)]
    return np.where((positions >= 0) & (owner >= 0), owner, SpecialOwner.SECTION).astype(np.int64)


def compute_span_ends(spans: SpanColumns, length: int) -> Int64Array:
    return append_values(spans.start[1:], length)
