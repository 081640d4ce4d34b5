"""The address ranges of a DIE, excluding those that the linker discarded."""

import cython
import numpy as np
from cython import bint, cclass, cfunc, exceptval, final, nogil, p_longlong
from cython import longlong as i64
from cython import ulonglong as u64
from numpy.typing import NDArray

if not cython.compiled:
    from cursor.pxi import raise_unsupported
    from forms.pxi import CONSTANT, HIGH_PC, LIST_INDEX, LOW_PC, RANGES
    from memoryviews.pxi import UInt64View
    from tables.pxi import Table
    from unit.pxi import Unit


@final
@cclass
class AddressRangeSet:
    """Sorted, disjoint address ranges, such as those of an object's executable sections."""

    starts: UInt64View
    ends: UInt64View

    def __init__(self, starts: NDArray[np.uint64], ends: NDArray[np.uint64]) -> None:
        self.starts, self.ends = starts, ends

    def contains_addresses(self, addresses: NDArray[np.uint64]) -> NDArray[np.bool_]:
        ends = np.concatenate((np.zeros(1, np.uint64), self.ends))
        return addresses < ends[np.searchsorted(self.starts, addresses, side="right")]

    @cfunc
    @nogil
    @exceptval(check=False)
    def contains_range(self, start: u64, end: u64) -> bint:
        low: i64 = 0
        high: i64 = self.starts.shape[0]
        while low < high:
            middle: i64 = (low + high) >> 1
            if self.starts[middle] <= start:
                low = middle + 1
            else:
                high = middle
        return low > 0 and start < end <= self.ends[low - 1]


@final
@cclass
class RangeTable:
    """Address ranges within `code_ranges`, each with the index of the node or unit that owns it."""

    code_ranges: AddressRangeSet
    rows = cython.declare(Table, visibility="readonly")  # start, end, owner

    def __init__(self, code_ranges: AddressRangeSet) -> None:
        self.code_ranges, self.rows = code_ranges, Table(3)

    @cfunc
    @nogil
    @exceptval(-1)
    def add_die_ranges(self, unit: Unit, owner: i64) -> bint:
        """Add the ranges of the current DIE, and return whether any is within `code_ranges`."""
        first_row: i64 = self.rows.row_count
        if unit.has_attribute(RANGES):
            offset: i64 = unit.get_value(RANGES)
            if unit.get_form_class(RANGES) == LIST_INDEX:
                unit.range_lists.seek(unit.range_lists_base + offset * unit.offset_size)
                offset = unit.range_lists_base + unit.range_lists.read_fixed(unit.offset_size)
            offset += unit.ranges_base
            unit.range_lists.seek(offset)
            if unit.version >= 5:
                self.add_debug_rnglists_list(unit, owner)
            else:
                self.add_debug_ranges_list(unit, owner)
            unit.charge_read_budget(
                unit.range_lists.position - offset + 32 * (self.rows.row_count - first_row)
            )
        elif unit.has_attribute(LOW_PC) and unit.has_attribute(HIGH_PC):
            start: u64 = unit.get_address(LOW_PC)
            self.add_range(
                start,
                unit.get_address(HIGH_PC) + (start if unit.get_form_class(HIGH_PC) == CONSTANT else 0),
                owner,
            )
        return self.rows.row_count > first_row

    @cfunc
    @nogil
    @exceptval(-1)
    def add_range(self, start: u64, end: u64, owner: i64) -> i64:
        if self.code_ranges.contains_range(start, end):
            row: p_longlong = self.rows.get_row(self.rows.append_row())
            row[0], row[1], row[2] = start, end, owner
        return 0

    @cfunc
    @nogil
    @exceptval(-1)
    def add_relative_range(self, unit: Unit, base: u64, start: u64, end: u64, owner: i64) -> i64:
        # A tombstone base address of -1 or -2 would overflow into a valid address.
        return self.add_range(base + start, base + end, owner) if base < get_max_address(unit) - 1 else 0

    @cfunc
    @nogil
    @exceptval(-1)
    def add_debug_ranges_list(self, unit: Unit, owner: i64) -> i64:
        """Add a range list of .debug_ranges (DWARF 2 to 4)."""
        base: u64 = unit.base_address
        while True:
            start: u64 = unit.range_lists.read_fixed(unit.address_size)
            end: u64 = unit.range_lists.read_fixed(unit.address_size)
            if start == 0 and end == 0:
                return 0
            if start == get_max_address(unit):
                base = end
            else:
                self.add_relative_range(unit, base, start, end, owner)

    @cfunc
    @nogil
    @exceptval(-1)
    def add_debug_rnglists_list(self, unit: Unit, owner: i64) -> i64:
        """Add a range list of .debug_rnglists (DWARF 5), which only DW_RLE_end_of_list terminates."""
        base: u64 = unit.base_address
        start: u64
        while True:
            entry_kind: i64 = unit.range_lists.read_byte()
            if entry_kind == 0:  # DW_RLE_end_of_list
                return 0
            if entry_kind == 4:  # offset_pair
                start = unit.range_lists.read_uleb128()
                self.add_relative_range(unit, base, start, unit.range_lists.read_uleb128(), owner)
                continue
            if entry_kind > 7:
                raise_unsupported(b"range list entry kind {:#x}", entry_kind)
            start = read_range_list_address(unit, entry_kind)
            if entry_kind in (1, 5):  # base_addressx, base_address
                base = start
            elif entry_kind in (2, 6):  # startx_endx, start_end
                self.add_range(start, read_range_list_address(unit, entry_kind), owner)
            else:  # startx_length, start_length
                self.add_range(start, start + unit.range_lists.read_uleb128(), owner)


@cfunc
@nogil
@exceptval(-0x7EADBEEF, check=True)
def read_range_list_address(unit: Unit, entry_kind: i64) -> i64:
    if entry_kind < 4:
        return unit.read_indexed_address(unit.range_lists.read_uleb128())
    return unit.range_lists.read_fixed(unit.address_size)


@cfunc
@nogil
@exceptval(check=False)
def get_max_address(unit: Unit) -> u64:
    return ~cython.cast(u64, 0) >> (64 - 8 * unit.address_size)
