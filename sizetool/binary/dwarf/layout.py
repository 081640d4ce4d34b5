"""Assigns the addresses that an object's sections have while its debug info is read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sizetool.binary.dwarf.decoder import AddressRangeSet, select_disjoint_ranges
from sizetool.binary.dwarf.image import DebugImage
from sizetool.binary.elf.image import SHF_ALLOC, SHF_EXECINSTR
from sizetool.snapshot.debug_info import DebugObject

# The base address of a relocatable object: above the tombstone addresses 0 and 1, and within 32 bits.
_FIRST_ADDRESS = 16


@dataclass(frozen=True)
class AddressLayout:
    code_ranges: AddressRangeSet
    has_code_at_zero: bool
    allocated_ranges: AddressRangeSet  # code and data
    section_addresses: NDArray[np.uint64] | None  # by section, for a relocatable object
    address_shift: int  # added to these addresses to give the caller's


def compute_address_layout(debug_object: DebugObject, image: DebugImage) -> AddressLayout:
    flags, size = image.sections["flags"], image.sections["size"].astype(np.uint64)
    is_allocated = flags & SHF_ALLOC != 0
    start, shift = image.sections["addr"].astype(np.uint64), debug_object.bias
    if image.is_relocatable:
        start = _assign_section_addresses(debug_object.addresses, size * is_allocated)
        min_address = int(start[is_allocated & (size > 0)].min(initial=np.iinfo(np.uint64).max))
        start = np.where(
            is_allocated, start - np.uint64(min_address) + np.uint64(_FIRST_ADDRESS), np.uint64(0)
        )
        shift += min_address - _FIRST_ADDRESS
    is_code = is_allocated & (flags & SHF_EXECINSTR != 0) & (size > 0)
    # In a linked file, SHF_TLS (0x400) sections overlap the others.
    is_loaded = is_allocated & (size > 0) & (image.is_relocatable | (flags & 0x400 == 0))
    code_ranges, allocated_ranges = (
        _build_range_set(start[mask], (start + size)[mask]) for mask in (is_code, is_loaded)
    )
    return AddressLayout(
        code_ranges,
        bool((start[is_code] <= 1).any()),
        allocated_ranges,
        start if image.is_relocatable else None,
        shift,
    )


def _assign_section_addresses(
    addresses: Sequence[int] | None, size: NDArray[np.uint64]
) -> NDArray[np.uint64]:
    if addresses is None:
        return size.cumsum(dtype=np.uint64) - size
    start = np.zeros(len(size), np.uint64)
    start[: len(addresses)] = addresses[: len(size)]
    return start


def _build_range_set(start: NDArray[np.uint64], end: NDArray[np.uint64]) -> AddressRangeSet:
    disjoint_indices = select_disjoint_ranges(start, end)
    return AddressRangeSet(start[disjoint_indices], end[disjoint_indices])
