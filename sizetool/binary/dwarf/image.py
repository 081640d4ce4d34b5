"""Gives the DWARF reader zero-copy access to an ELF file's sections by name."""

import mmap
import struct
from functools import cached_property
from pathlib import Path

import numpy as np

from sizetool.binary.dwarf.decoder import MalformedDwarfError
from sizetool.binary.elf.image import MAGIC, SHF_ALLOC, SHT, Records, map_file, parse_elf
from sizetool.errors import InputError

_MAX_NAME_LENGTH = 4096


class DebugImage:
    """Raises MalformedDwarfError for a non-ELF or truncated file, so that the scan can continue."""

    def __init__(self, path: Path, offset: int = 0, length: int | None = None) -> None:
        mapped_file = map_file(path)
        self.path, self.data = path, memoryview(mapped_file)[offset:][:length]
        if bytes(self.data[:4]) != MAGIC:
            raise MalformedDwarfError("it is not an ELF file")
        try:
            self.elf = parse_elf(str(path), mapped_file, offset, len(self.data))
        except InputError:
            raise MalformedDwarfError("its ELF headers are cut or damaged") from None
        self.sections, self.machine, self.is_relocatable = (
            self.elf.sections,
            self.elf.machine,
            self.elf.is_relocatable,
        )
        self.byte_order, self.is_64_bit = self.elf.reader.byte_order, self.elf.reader.word_size == 8
        self.is_big_endian = self.byte_order == ">"

    def unpack_header(self, format_codes: str, data: memoryview) -> tuple[int, ...]:
        try:
            return struct.unpack_from(self.byte_order + format_codes, data)
        except struct.error:
            raise MalformedDwarfError("a header is cut short") from None

    def get_section_data(self, section_index: int) -> memoryview:
        """Return the section's bytes as stored in the file, without decompression or relocation."""
        if section_index >= len(self.sections):
            raise MalformedDwarfError("it refers to a section that it lacks")
        return self.data[self.sections["offset"][section_index] :][: self.sections["size"][section_index]]

    def read_table(self, kind: str, section_index: int) -> Records:
        return self.elf.reader.read_table(kind, self.sections[section_index])

    def read_string(self, table_index: int, offset: int) -> bytes:
        return bytes(self.get_section_data(table_index)[offset : offset + _MAX_NAME_LENGTH]).partition(b"\0")[
            0
        ]

    def evict_pages(self, section_index: int, start: int, size: int) -> None:
        """Release the mapped pages of part of a section, so that they do not count towards the RSS."""
        mapped_file, file_offset = (
            self.elf.reader.data,
            self.elf.reader.base_offset + int(self.sections["offset"][section_index]) + start,
        )
        assert isinstance(mapped_file, mmap.mmap)
        mapped_file.madvise(
            mmap.MADV_DONTNEED, file_offset - file_offset % mmap.PAGESIZE, file_offset % mmap.PAGESIZE + size
        )

    @cached_property
    def sections_by_name(self) -> dict[str, list[int]]:
        """Indices of the non-allocated sections with data, by name. An object file can repeat a name."""
        sections = self.sections
        is_selected = (
            (sections["flags"] & SHF_ALLOC == 0) & (sections["size"] > 0) & (sections["type"] != SHT.NOBITS)
        )
        indices_by_name: dict[str, list[int]] = {}
        for section_index in np.flatnonzero(is_selected).tolist():
            if (name := self.elf.section_names[section_index]).startswith(
                (".debug_", ".zdebug_", ".gnu_", ".note")
            ):
                indices_by_name.setdefault(name.replace(".zdebug_", ".debug_"), []).append(section_index)
        return indices_by_name

    @cached_property
    def build_id(self) -> bytes:
        return bytes.fromhex(self.elf.read_build_id()[:128])
