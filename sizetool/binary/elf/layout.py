"""Assigns each section of each member a position and an address, in spaces that all members share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sizetool.binary.elf import image as elf
from sizetool.binary.elf.image import SHT, Buffer, Elf, Records
from sizetool.binary.elf.inputs import InputMember, ScanInputs, is_firmware
from sizetool.binary.range_kernels import flatten_ranges
from sizetool.errors import InputError
from sizetool.snapshot.columns import append_values
from sizetool.snapshot.tables import Int64Array, Mask, QuantityFlags, SectionColumns, find_step_indices

_BIAS_SHIFT = 48  # each linked file has a separate address range of this many bits


@dataclass(frozen=True)
class MemberImage:
    """A member that is an ELF image. Its sections start at `first_row` of `SectionLayout.headers`."""

    member: InputMember
    elf: Elf
    member_index: int
    first_row: int
    address_bias: int  # added to a linked file's addresses

    @property
    def common_row(self) -> int:
        """The row of the synthetic section that holds the COMMON symbols."""
        return self.first_row + len(self.elf.sections)

    @property
    def section_rows(self) -> slice:
        return slice(self.first_row, self.common_row)


class SectionLayout:
    """The section headers of all members in one table. In an object, a section's address is its position."""

    def __init__(self, inputs: ScanInputs) -> None:
        self.data: Buffer = inputs.data
        self.members = inputs.members
        self.name = ", ".join(build.name for build in inputs.builds)
        self.images: list[MemberImage] = []
        self.section_names: list[str] = []
        tables = []
        for member_index, member in enumerate(self.members):
            if member.elf:
                bias = (len(self.images) + 1) << _BIAS_SHIFT if len(self.members) > 1 else 0
                self.images.append(
                    MemberImage(member, member.elf, member_index, len(self.section_names), bias)
                )
                self.section_names += [*member.elf.section_names, "[COMMON]"]
                tables += [member.elf.sections, _make_common_section(member.elf)]
        self.headers = headers = concatenate_records(tables, "section")
        self.image_index = np.repeat(
            np.arange(len(self.images)), [len(image.elf.sections) + 1 for image in self.images]
        )
        self.size = headers["size"].copy()
        self.is_stored: Mask = headers["type"] != SHT.NOBITS
        self.is_allocated: Mask = headers["flags"] & elf.SHF_ALLOC != 0
        self.is_code: Mask = self.is_allocated & self.is_stored & (headers["flags"] & elf.SHF_EXECINSTR != 0)
        nobits_size = np.where(self.is_stored, 0, self.size)
        if nobits_size.sum(dtype=float) > elf.MAX_SECTION_SIZE:  # so that sums stay exact as floats
            raise InputError(
                f"{self.name} is damaged: it claims over the limit of {elf.MAX_SECTION_SIZE >> 40} TiB of "
                "memory; build or copy it again"
            )
        self.length = len(self.data) + int(nobits_size.sum())
        file_position = (
            self._expand_to_sections([image.member.position for image in self.images]) + headers["offset"]
        )
        self.position = np.where(
            self.is_stored, file_position, len(self.data) + np.cumsum(nobits_size) - nobits_size
        )
        self.end = self.position + self.size
        self.is_relocatable: Mask = (
            self._expand_to_sections([image.elf.is_relocatable for image in self.images]) != 0
        )
        linked_address = (
            self._expand_to_sections([image.address_bias for image in self.images]) + headers["addr"]
        )
        self.address = np.where(self.is_relocatable, self.position, linked_address)

    def _expand_to_sections(self, values: Sequence[int]) -> Int64Array:
        return np.array(values, np.int64)[self.image_index]

    @cached_property
    def rows_by_address(self) -> NDArray[np.intp]:
        """The allocated sections in address order, except `.tbss`, which overlaps the next section."""
        is_tbss = ~self.is_stored & (self.headers["flags"] & elf.SHF_TLS != 0) & ~self.is_relocatable
        rows = np.flatnonzero(self.is_allocated & (self.size > 0) & ~is_tbss)
        sorted_rows: NDArray[np.intp] = rows[np.argsort(self.address[rows], kind="stable")]
        return sorted_rows

    def convert_addresses(self, addresses: Int64Array) -> Int64Array:
        """Return the position of each of `addresses`, or -1 for an address in no section."""
        if not len(self.rows_by_address):
            return np.full(len(addresses), -1)
        start = self.address[self.rows_by_address]
        row = find_step_indices(start, addresses)
        offset = addresses - start[row]
        is_in_range = (row >= 0) & (offset >= 0) & (offset < self.size[self.rows_by_address][row])
        positions: Int64Array = np.where(is_in_range, self.position[self.rows_by_address][row] + offset, -1)
        return positions

    def read_integers(self, positions: Int64Array, dtype: str) -> Int64Array:
        """Read an integer of `dtype`, aligned or not, at each of `positions`; 0 outside the files."""
        count = len(self.data) - np.dtype(dtype).itemsize + 1
        values = np.ndarray((count,), dtype, self.data, strides=(1,))
        is_in_range = (positions >= 0) & (positions < count)
        integers: Int64Array = np.where(is_in_range, values[positions * is_in_range], 0).astype(np.int64)
        return integers

    def match_prefixes(self, *prefixes: str) -> Mask:
        return np.array([name.startswith(prefixes) for name in self.section_names], bool)

    @cached_property
    def is_data(self) -> Mask:
        """A mask of the sections that hold the program's variables and constants, without linker tables."""
        is_linker_table = self.match_prefixes(
            ".got", ".toc", ".opd", ".eh_frame", ".gcc_except_table", ".ARM.ex", ".interp", ".sframe"
        )
        has_data_type = np.isin(self.headers["type"], (SHT.PROGBITS, SHT.NOBITS))
        return self.is_allocated & has_data_type & ~self.is_code & ~is_linker_table

    @cached_property
    def regions(self) -> tuple[Int64Array, Int64Array, list[str], Int64Array]:
        """A step function over all bytes: the start, header row (or -1), name and member of each region."""
        non_section_ranges = [*self._iter_non_section_ranges()]
        names = [name for name, *_ in non_section_ranges] + self.section_names
        start, end, member = np.array([rest for _, *rest in non_section_ranges], np.int64).T
        starts, range_indices = flatten_ranges(
            append_values(start, self.position), append_values(end, self.end), self.length
        )
        members = append_values(
            member, self._expand_to_sections([image.member_index for image in self.images])
        )
        return (
            starts,
            np.maximum(range_indices - len(non_section_ranges), -1),
            [names[range_index] for range_index in range_indices.tolist()],
            members[range_indices],
        )

    def find_section_rows(self, positions: Int64Array) -> Int64Array:
        starts, rows, _, _ = self.regions
        return rows[find_step_indices(starts, positions)]

    def _iter_non_section_ranges(self) -> Iterator[tuple[str, int, int, int]]:
        for member_index, member in enumerate(self.members):
            yield (
                member.padding_name or "[padding]",
                member.position,
                member.position + member.length,
                member_index,
            )
            for name, offset, size in member.elf.header_ranges if member.elf else ():
                yield name, member.position + offset, member.position + offset + size, member_index

    def build_section_table(self) -> SectionColumns:
        start, row, names, member = self.regions
        flags = self.headers["flags"]
        is_in_ram = self.is_allocated & (~self.is_stored | (flags & elf.SHF_WRITE != 0))
        access_flags = np.where(flags & elf.SHF_WRITE, elf.PF_W, 0) | self.is_code * elf.PF_X
        segment_names = [f"{_format_permissions(each | elf.PF_R)} sections" for each in range(4)]
        segment_index = append_values(np.where(self.is_allocated, access_flags, -1), -1)[row]
        for image in self.images:
            if not image.elf.is_relocatable:
                self._apply_load_segments(image, is_in_ram, segment_index, segment_names)
        size_flags = (
            QuantityFlags.SIZE * (self.is_allocated & self.is_stored)
            | QuantityFlags.FILE_SIZE * self.is_stored
            | QuantityFlags.VM_SIZE * self.is_allocated
            | QuantityFlags.RAM * is_in_ram
            | QuantityFlags.CODE * self.is_code
        )
        size_flags = append_values(size_flags, QuantityFlags.FILE_SIZE)[row].astype(np.uint8)
        members = [each.name for each in self.members]
        return SectionColumns(
            start,
            names,
            size_flags,
            member.astype(np.int32),
            segment_index.astype(np.int32),
            members,
            segment_names,
        )

    def _apply_load_segments(
        self, image: MemberImage, is_in_ram: Mask, segment_index: Int64Array, segment_names: list[str]
    ) -> None:
        """Update `segment_index`, `segment_names` and `is_in_ram` from the PT_LOAD segments of `image`.

        Linker scripts leave writable sections, such as `.init_array`, in flash, and copy code to RAM.
        """
        start, row, _, member = self.regions
        load_segments = image.elf.segments[image.elf.segments["type"] == elf.PT_LOAD]
        is_firmware_image = is_firmware(image.elf)
        has_copied_segments = bool((load_segments["paddr"] != load_segments["vaddr"]).any())
        address = image.elf.sections["addr"]
        for load_index, load in enumerate(load_segments):
            is_in_segment = np.zeros(len(self.headers) + 1, bool)
            is_in_segment[image.section_rows] = (address - load["vaddr"] >= 0) & (
                address - load["vaddr"] < load["memsz"]
            )
            is_in_segment[:-1] &= self.is_allocated
            offset = start - image.member.position - load["offset"]
            is_gap_in_segment = (
                (row < 0) & (member == image.member_index) & (offset >= 0) & (offset < load["filesz"])
            )
            segment_index[is_in_segment[row] | is_gap_in_segment] = len(segment_names)
            segment_names.append(f"LOAD {load_index} ({_format_permissions(load['flags'])})")
            if is_firmware_image and (has_copied_segments or load["flags"] & elf.PF_X):
                is_in_ram[is_in_segment[:-1] & self.is_stored] = load["paddr"] != load["vaddr"]


def concatenate_records(tables: Sequence[Records], kind: str) -> Records:
    """Equivalent to `np.concatenate`, which is slow for many small record arrays."""
    return np.frombuffer(bytearray().join(table.tobytes() for table in tables), elf.get_record_dtype(kind))


def _format_permissions(flags: Any) -> str:
    return "".join(
        letter for letter, bit in zip("RWX", (elf.PF_R, elf.PF_W, elf.PF_X), strict=True) if flags & bit
    )


def _make_common_section(elf_file: Elf) -> Records:
    section = np.zeros(1, elf.get_record_dtype("section"))
    section["type"], section["flags"] = SHT.NOBITS, elf.SHF_ALLOC | elf.SHF_WRITE
    for symtab_index in elf_file.find_sections_by_type(SHT.SYMTAB)[:1] if elf_file.is_relocatable else ():
        symbols = elf_file.reader.read_table("symbol", elf_file.sections[symtab_index])
        section["size"] = min(compute_common_sizes(symbols).sum(dtype=float), 2 * elf.MAX_SECTION_SIZE)
    return section


def compute_common_sizes(symbols: Records) -> Int64Array:
    return np.where(symbols["shndx"] == elf.SHN_COMMON, symbols["size"] & 0xFF_FFFF_FFFF, 0)
