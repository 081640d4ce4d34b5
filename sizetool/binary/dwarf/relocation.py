"""Applies an object file's relocations to a debug section."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sizetool.binary.dwarf.decoder import MalformedDwarfError, UnsupportedDwarfError
from sizetool.binary.dwarf.image import DebugImage
from sizetool.binary.elf.image import SHN_LORESERVE, SHN_XINDEX, SHT, Machine
from sizetool.errors import InputError
lazy from sizetool.binary.elf.crel import decode_crel_section

_SET, _ADD, _SUB = range(3)
_SIX_BITS, _ULEB128 = -6, -128  # widths that are not a count of bytes


def _define_absolute_types(
    types_32_bit: tuple[int, ...], types_64_bit: tuple[int, ...] = ()
) -> dict[int, tuple[int, int]]:
    return dict.fromkeys(types_32_bit, (_SET, 4)) | dict.fromkeys(types_64_bit, (_SET, 8))


def _define_consecutive_types(
    first_type: int, operation: int, widths: tuple[int, ...]
) -> dict[int, tuple[int, int]]:
    return {first_type + index: (operation, width) for index, width in enumerate(widths)}


# By e_machine, from each psABI: the absolute relocations, then those for an offset in TLS.
_RELOCATION_TYPES: dict[int, dict[int, tuple[int, int]]] = {
    Machine.SPARC: _define_absolute_types((3, 23, 76)),
    Machine.I386: _define_absolute_types((1, 32)),
    Machine.M68K: _define_absolute_types((1, 33)),
    Machine.MIPS: _define_absolute_types((2, 39), (18, 41)),
    Machine.POWERPC: _define_absolute_types((1, 78)),
    Machine.POWERPC64: _define_absolute_types((1,), (38, 78)),
    Machine.S390: _define_absolute_types((4, 52), (22, 53)),
    Machine.ARM: _define_absolute_types((2, 106)),
    43: _define_absolute_types((3, 23, 76), (32, 54, 77)),  # SPARC V9
    Machine.X86_64: _define_absolute_types((10, 11, 21), (1, 17)),
    Machine.AVR: _define_absolute_types((1,)) | {4: (_SET, 2), 26: (_SET, 1)},
    Machine.XTENSA: {1: (_ADD, 4), 52: (_SET, 4)},  # R_XTENSA_32 adds to the stored value
    Machine.MSP430: _define_absolute_types((1,)) | {3: (_SET, 2), 5: (_SET, 2)},
    Machine.AARCH64: _define_absolute_types((258,), (257, 1029)),
    Machine.BPF: _define_absolute_types((3,), (2,)),
    # With linker relaxation, even the difference between two labels needs relocations.
    Machine.RISCV: _define_absolute_types((1, 8), (2, 9))
    | _define_consecutive_types(33, _ADD, (1, 2, 4, 8))
    | _define_consecutive_types(37, _SUB, (1, 2, 4, 8))
    | _define_consecutive_types(53, _SET, (_SIX_BITS, 1, 2, 4))
    | {52: (_SUB, _SIX_BITS), 60: (_SET, _ULEB128), 61: (_SUB, _ULEB128)},
    Machine.LOONGARCH: _define_absolute_types((1, 8), (2, 9))
    | _define_consecutive_types(47, _ADD, (1, 2, 3, 4, 8))
    | _define_consecutive_types(52, _SUB, (1, 2, 3, 4, 8))
    | {105: (_ADD, _SIX_BITS), 106: (_SUB, _SIX_BITS), 107: (_ADD, _ULEB128), 108: (_SUB, _ULEB128)},
}
# The assembler stores the difference between two labels, and these relocations only tell a relaxing linker to
# adjust it: R_AVR_DIFF*, and R_XTENSA_DIFF*, PDIFF* and NDIFF*.
_DIFFERENCE_TYPES: dict[int, set[int]] = {
    Machine.AVR: {30, 31, 32},
    Machine.XTENSA: {17, 18, 19, *range(57, 63)},
}
_SHN_ABS = 0xFFF1


def compute_symbol_values(
    image: DebugImage, table_index: int, addresses: NDArray[np.uint64]
) -> NDArray[np.uint64]:
    """Return each symbol's value with the sections at `addresses`; 0 for undefined and COMMON symbols."""
    symbols = image.read_table("symbol", table_index)
    section = symbols["shndx"]
    has_section = (section > 0) & (section < SHN_LORESERVE)
    for index in image.elf.find_sections_by_type(SHT.SYMTAB_SHNDX):
        content = image.get_section_data(index)
        extended_indices = np.frombuffer(content, image.byte_order + "I", len(content) // 4)
        if len(extended_indices) == len(section):
            has_section |= section == SHN_XINDEX
            section = np.where(section == SHN_XINDEX, extended_indices, section)
    value = symbols["value"].astype(np.uint64)
    absolute_value = np.where(symbols["shndx"] == _SHN_ABS, value, np.uint64(0))
    return np.where(has_section, value + addresses.take(section, mode="clip"), absolute_value)


def apply_relocations(
    image: DebugImage, section_index: int, symbol_values: NDArray[np.uint64], data: NDArray[np.uint8]
) -> None:
    """Apply the relocation section `section_index` to `data`."""
    entry_offsets, symbol, entry_types, addends = _read_entries(image, section_index)
    if len(symbol) and symbol.max() >= len(symbol_values):
        raise MalformedDwarfError("a relocation names a symbol that is not there")
    amount = symbol_values[symbol] + (np.uint64(0) if addends is None else addends.astype(np.uint64))
    supported_types = _RELOCATION_TYPES.get(image.machine, {})
    used_types = set(entry_types.tolist()) - {0} - _DIFFERENCE_TYPES.get(image.machine, set())
    if unknown_types := used_types - supported_types.keys():
        raise UnsupportedDwarfError(
            f"relocation type {min(unknown_types)} of machine {image.machine} is unsupported; link it first"
        )
    # Apply _SET before _ADD and _SUB, which may modify the same offset.
    for relocation_type in sorted(used_types, key=supported_types.__getitem__):
        operation, width = supported_types[relocation_type]
        has_type = entry_types == relocation_type
        offsets, delta = (
            entry_offsets[has_type].astype(np.uint64),
            -amount[has_type] if operation == _SUB else amount[has_type],
        )
        if int(offsets.max()) + max(width, 1) > len(data):
            raise MalformedDwarfError("a relocation lies outside its section")
        adds_to_existing = operation != _SET or addends is None
        if width == _ULEB128:
            _patch_uleb128_values(data, offsets, delta, adds_to_existing)
        elif width == _SIX_BITS:
            data[offsets] = data[offsets] & 0xC0 | (data[offsets] * adds_to_existing + delta) & 0x3F
        else:
            byte_offsets = (
                offsets.astype(np.int64)[:, None] + np.arange(width)[:: -1 if image.is_big_endian else 1]
            )
            shifts = np.arange(width, dtype=np.uint64) * 8
            if adds_to_existing:
                delta = delta + (data[byte_offsets] << shifts).sum(axis=1)
            data[byte_offsets] = delta[:, None] >> shifts


def _read_entries(
    image: DebugImage, section_index: int
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], NDArray[Any] | None]:
    """Return the offsets, symbol indices, types and addends. The addends are None if they are implicit."""
    section_type = image.sections["type"][section_index]
    if section_type == SHT.CREL:
        try:
            columns, has_addends = decode_crel_section(image.elf, section_index)
        except InputError:
            raise MalformedDwarfError("a CREL section is truncated or invalid") from None
        return columns[0], columns[1], columns[2], columns[3] if has_addends else None
    entries = image.read_table("rela" if section_type == SHT.RELA else "rel", section_index)
    symbol, entry_types = _split_r_info(image, entries["info"].astype(np.uint64))
    return entries["offset"], symbol, entry_types, entries["addend"] if section_type == SHT.RELA else None


def _split_r_info(image: DebugImage, info: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    if not image.is_64_bit:
        return info >> 8, info & 0xFF
    # The r_info of MIPS64 is a 32-bit symbol index and four 1-byte fields, not one 64-bit integer.
    if image.machine == Machine.MIPS and not image.is_big_endian:
        return info & 0xFFFFFFFF, info >> 56
    return info >> 32, info & 0xFFFFFFFF


def _patch_uleb128_values(
    data: NDArray[np.uint8], offsets: NDArray[Any], delta: NDArray[np.uint64], adds_to_existing: bool
) -> None:
    """Add `delta` seven bits at a time, since each ULEB128 must keep its encoded length."""
    for _ in range(10):
        old_bytes = data[offsets]
        delta = delta + (old_bytes & 0x7F) * adds_to_existing
        data[offsets] = old_bytes & 0x80 | delta & 0x7F
        has_next_byte = (old_bytes >= 0x80) & (offsets + 1 < len(data))
        offsets, delta = offsets[has_next_byte] + 1, delta[has_next_byte] >> np.uint64(7)
