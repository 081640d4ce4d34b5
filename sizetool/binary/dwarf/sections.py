"""The debug sections of one file, decompressed and relocated."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sizetool.binary.dwarf.compression import SectionStream
from sizetool.binary.dwarf.decoder import MalformedDwarfError
from sizetool.binary.dwarf.image import DebugImage
from sizetool.binary.dwarf.relocation import apply_relocations, compute_symbol_values
from sizetool.binary.elf.image import SHT

# The sections that a unit refers to. Location lists, call frame information and name indexes are never read.
REFERENCED_SECTIONS = ("str", "line", "abbrev", "rnglists", "ranges", "line_str", "str_offsets", "addr")
# A section's decompressed size is limited to the base limit or this multiple of the file size, if greater.
# Real ratios are under 10. .debug_str has a higher limit: it is repetitive, and is not decoded into rows.
_BASE_SIZE_LIMIT, _BASE_STR_SIZE_LIMIT, _MAX_SIZE_RATIO = 4 << 20, 32 << 20, 100
DWARF64_ESCAPE = b"\xff" * 4


class DebugSections:
    """Section names omit `.debug_` and `suffix`. Sections with the same name are concatenated."""

    def __init__(
        self, image: DebugImage, addresses: NDArray[np.uint64] | None = None, suffix: str = ""
    ) -> None:
        """Relocations are applied if `addresses` is not None."""
        self.image, self._addresses, self._suffix = image, addresses, suffix

    def _find_section_indices(self, name: str) -> list[int]:
        indices = self.image.sections_by_name.get(f".debug_{name}{self._suffix}", [])
        size = sum(SectionStream(self.image, index).size for index in indices)
        if size > max(
            _BASE_STR_SIZE_LIMIT if name == "str" else _BASE_SIZE_LIMIT,
            _MAX_SIZE_RATIO * len(self.image.data),
        ):
            raise MalformedDwarfError(
                f".debug_{name} claims {size:,} bytes, over {_MAX_SIZE_RATIO} times the file's length"
            )
        return indices

    def __contains__(self, name: str) -> bool:
        return f".debug_{name}{self._suffix}" in self.image.sections_by_name

    def load_section(self, name: str) -> memoryview:
        parts = [self._load_by_index(index) for index in self._find_section_indices(name)]
        return parts[0] if len(parts) == 1 else memoryview(b"".join(parts))

    def iter_units(self) -> Iterator[tuple[int, memoryview]]:
        """Yield (offset, data) for each unit of .debug_info. Only those that the caller keeps use memory."""
        base_offset = 0
        for index in self._find_section_indices("info"):
            stream = SectionStream(self.image, index)
            # unit_length can have a relocation too.
            section_data = self._load_by_index(index) if self._addresses is not None else None
            offset = 0
            while offset + 4 <= stream.size:
                initial_length = (
                    stream.read(4) if section_data is None else bytes(section_data[offset : offset + 4])
                )
                if initial_length == DWARF64_ESCAPE:
                    initial_length += (
                        stream.read(8) if section_data is None else section_data[offset + 4 : offset + 12]
                    )
                unit_length = int.from_bytes(
                    initial_length[4:] or initial_length, "big" if self.image.is_big_endian else "little"
                )
                end = offset + len(initial_length) + unit_length
                if end > stream.size:
                    raise MalformedDwarfError(
                        f"the unit at {base_offset + offset:#x} runs past the end of .debug_info"
                    )
                yield (
                    base_offset + offset,
                    _read_unit(stream, initial_length, unit_length)
                    if section_data is None
                    else section_data[offset:end],
                )
                offset = end
            base_offset += stream.size

    def _load_by_index(self, index: int) -> memoryview:
        stream = SectionStream(self.image, index)
        relocations = self._relocation_sections.get(index, [])
        if not stream.is_compressed and not relocations:
            return self.image.get_section_data(index)
        data = np.empty(stream.size, np.uint8)
        stream.readinto(data)
        for relocation in relocations:
            apply_relocations(self.image, relocation, self._symbol_values, data)
        return data.data

    @cached_property
    def _relocation_sections(self) -> dict[int, list[int]]:
        indices_by_target: dict[int, list[int]] = {}
        # A linked file's relocations, from --emit-relocs, are already applied.
        if self._addresses is not None:
            targets = self.image.sections["info"]
            for index in self.image.elf.find_sections_by_type(SHT.REL, SHT.RELA, SHT.CREL):
                indices_by_target.setdefault(int(targets[index]), []).append(index)
        return indices_by_target

    @cached_property
    def _symbol_values(self) -> NDArray[np.uint64]:
        assert self._addresses is not None
        addresses = self._addresses.copy()
        for indices in self.image.sections_by_name.values():
            sizes = [SectionStream(self.image, index).size & 0xFFFFFFFF for index in indices[:-1]]
            addresses[indices] = np.cumsum([0, *sizes])
        symtab_indices = self.image.elf.find_sections_by_type(SHT.SYMTAB)
        return (
            compute_symbol_values(self.image, symtab_indices[0], addresses)
            if symtab_indices
            else np.zeros(0, np.uint64)
        )


def _read_unit(stream: SectionStream, initial_length: bytes, unit_length: int) -> memoryview:
    unit = np.empty(len(initial_length) + unit_length, np.uint8).data
    unit[: len(initial_length)] = initial_length
    stream.readinto(unit[len(initial_length) :])
    return unit
