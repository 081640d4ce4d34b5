"""Reads every symbol table of every member into one table of entries."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sizetool.binary.elf import image as elf
from sizetool.binary.elf import mini_debug_info
from sizetool.binary.elf.image import SHT, Elf, Machine, Records
from sizetool.binary.elf.layout import MemberImage, SectionLayout, compute_common_sizes, concatenate_records
from sizetool.binary.elf.string_tables import extract_strings
from sizetool.errors import InputError
from sizetool.snapshot.columns import expand_ranges
from sizetool.snapshot.tables import Int64Array, Mask

STT_NOTYPE, STT_OBJECT, STT_FUNC, STT_SECTION, STT_FILE, STT_TLS, STT_GNU_IFUNC = 0, 1, 2, 3, 4, 6, 10
STB_LOCAL, STB_GLOBAL = 0, 1


@dataclass(frozen=True)
class SymbolEntries:
    """One row per entry, including null entries: row = `first_row_by_table[table]` + symbol index."""

    name: list[str]
    image_index: Int64Array  # in `SectionLayout.images`
    type: Int64Array
    binding: Int64Array
    is_hidden: Mask
    is_undefined: Mask
    is_thumb: Mask
    section: Int64Array  # a row of `SectionLayout.headers`, or -1
    position: Int64Array  # within that section, or at its end
    size: Int64Array  # st_size, which may extend past the section
    entry_start: Int64Array  # this and the next three are -1 for an entry from a separate debug file
    entry_end: Int64Array
    name_start: Int64Array
    name_end: Int64Array
    first_row_by_table: Mapping[int, int]  # keyed by the table's row in `SectionLayout.headers`
    # By the index of each image that needs its MiniDebugInfo: why it is unusable, or "" if it was read.
    mini_debug_errors: Mapping[int, str]


@dataclass(frozen=True)
class _SymbolTable:
    image_index: int
    records: Records  # `shndx` is a row of `SectionLayout.headers`, -1 for none, -2 for undefined
    start: int
    entry_size: int
    strings_start: int
    strings_end: int
    names: list[str] | None = None  # for a table outside `SectionLayout.data`


def read_symbol_entries(layout: SectionLayout, debug_files: Mapping[int, Path]) -> SymbolEntries:
    """`debug_files` maps the index of each stripped image to the file that has its `.symtab`."""
    tables: list[_SymbolTable] = []
    first_row_by_table: dict[int, int] = {}
    entry_count = 0
    for image_index, image in enumerate(layout.images):
        for section_index in image.elf.find_sections_by_type(SHT.SYMTAB, SHT.DYNSYM):
            tables.append(_read_symbol_table(layout, image_index, image.elf, section_index))
            first_row_by_table[image.first_row + section_index] = entry_count
            entry_count += len(tables[-1].records)
    tables += [
        table
        for image_index, path in debug_files.items()
        for table in _read_debug_file_tables(layout, image_index, elf.read_elf(path))
    ]
    mini_debug_errors: dict[int, str] = {}
    for image_index in _find_mini_debug_images(layout, tables):
        try:
            embedded_file = mini_debug_info.read_mini_debug_info(layout.images[image_index].elf)
            tables += _read_debug_file_tables(layout, image_index, embedded_file)
            mini_debug_errors[image_index] = ""
        except InputError as error:
            mini_debug_errors[image_index] = error.message
    records = concatenate_records([table.records for table in tables], "symbol")
    entry_counts = np.array([len(table.records) for table in tables], np.int64)
    table_fields = [
        (t.image_index, t.start, t.entry_size, t.strings_start, t.strings_end, t.names is None)
        for t in tables
    ]
    entry_image, entry_start, entry_size, strings_start, strings_end, is_in_input = np.repeat(
        np.array(table_fields, np.int64).reshape(-1, 6), entry_counts, 0
    ).T
    entry_start = np.where(
        is_in_input, entry_start + entry_size * expand_ranges(np.zeros_like(entry_counts), entry_counts), -1
    )
    name_start = np.where(
        is_in_input & (records["name"] > 0) & (strings_start + records["name"] < strings_end),
        strings_start + records["name"],
        -1,
    )
    names, name_end = extract_strings(layout.name, len(layout.data), layout.data, name_start, strings_end)
    del names[entry_count:]
    names += [name for table in tables for name in table.names or ()]

    symbol_type, section = records["info"] & 15, np.maximum(records["shndx"], -1)
    is_arm = np.array([image.elf.machine == Machine.ARM for image in layout.images], bool)[entry_image]
    is_thumb = is_arm & (symbol_type == STT_FUNC) & (records["value"] & 1 == 1)
    section_address = np.where(layout.is_relocatable, 0, layout.headers["addr"])
    tls_base = np.array([_find_tls_address(image.elf) for image in layout.images], np.int64)[entry_image]
    offset = records["value"] - is_thumb + tls_base * (symbol_type == STT_TLS) - section_address[section]
    section = np.where((offset >= 0) & (offset <= layout.size[section]), section, -1)
    position = np.where(section >= 0, layout.position[section] + offset, -1)
    return SymbolEntries(
        name=names,
        image_index=entry_image,
        type=symbol_type,
        binding=records["info"] >> 4,
        is_hidden=records["other"] & 3 != 0,
        is_undefined=records["shndx"] == -2,
        is_thumb=is_thumb,
        section=section,
        position=position,
        size=np.maximum(records["size"], 0),
        entry_start=entry_start,
        entry_end=np.where(is_in_input, entry_start + entry_size, -1),
        name_start=name_start,
        name_end=np.where(name_start >= 0, np.minimum(name_end + 1, strings_end), -1),
        first_row_by_table=first_row_by_table,
        mini_debug_errors=mini_debug_errors,
    )


def _find_mini_debug_images(layout: SectionLayout, tables: list[_SymbolTable]) -> list[int]:
    """Return the images that have MiniDebugInfo, and no `.symtab` of their own or from a debug file."""
    images_with_debug_table = {table.image_index for table in tables if table.names is not None}
    return [
        image_index
        for image_index, image in enumerate(layout.images)
        if mini_debug_info.SECTION_NAME in image.elf.section_names
        and not image.elf.find_sections_by_type(SHT.SYMTAB)
        and image_index not in images_with_debug_table
    ]


def _read_symbol_table(
    layout: SectionLayout, image_index: int, elf_file: Elf, section_index: int
) -> _SymbolTable:
    image, header = layout.images[image_index], elf_file.sections[section_index]
    records = elf_file.reader.read_table("symbol", header)
    shndx = _read_section_indices(elf_file, section_index, records)
    rows = np.where(
        (shndx > 0) & (shndx < len(elf_file.sections)), image.first_row + shndx, np.where(shndx == 0, -2, -1)
    )
    if elf_file.has_synthetic_sections:
        containing_rows = layout.find_section_rows(
            layout.convert_addresses(records["value"] + image.address_bias)
        )
        rows = np.where(
            shndx == 0, -2, np.where((shndx > 0) & (records["info"] & 15 != STT_TLS), containing_rows, -1)
        )
    if elf_file is image.elf and layout.size[image.common_row]:
        sizes = compute_common_sizes(records)
        records["value"] = np.where(sizes, np.cumsum(sizes) - sizes, records["value"])
        rows[sizes > 0] = image.common_row
    records["shndx"] = rows
    string_table = elf_file.sections[min(header["link"], len(elf_file.sections) - 1)]
    start = elf_file.reader.base_offset + int(string_table["offset"])
    end = start + int(string_table["size"]) if string_table["type"] == SHT.STRTAB else start
    return _SymbolTable(
        image_index,
        records,
        elf_file.reader.base_offset + int(header["offset"]),
        elf_file.reader.get_record_size("symbol"),
        start,
        end,
    )


def _read_section_indices(elf_file: Elf, table_index: int, records: Records) -> Int64Array:
    """Return each st_shndx, or -1 if it is reserved. Past 65,279 sections, it is in SHT_SYMTAB_SHNDX."""
    shndx = records["shndx"]
    indices = np.where(shndx >= elf.SHN_LORESERVE, -1, shndx)
    for section_index in (
        elf_file.find_sections_by_type(SHT.SYMTAB_SHNDX)
        if len(elf_file.sections) >= elf.SHN_LORESERVE
        else ()
    ):
        header = elf_file.sections[section_index]
        extended_indices = elf_file.reader.read_words(int(header["offset"]), int(header["size"]), 4)
        if header["link"] == table_index and len(extended_indices) == len(records):
            indices = np.where(shndx == elf.SHN_XINDEX, extended_indices, indices)
    return indices


def _read_debug_file_tables(layout: SectionLayout, image_index: int, elf_file: Elf) -> list[_SymbolTable]:
    """A debug file has its binary's section names and addresses, but may have other section indices."""
    data, image = elf_file.reader.data, layout.images[image_index]
    binary_rows = _index_section_rows(image)
    rows = np.array(
        [
            binary_rows.get(key, -1)
            for key in zip(elf_file.section_names, elf_file.sections["addr"].tolist(), strict=True)
        ]
    )
    tables = []
    for section_index in elf_file.find_sections_by_type(SHT.SYMTAB):
        table = _read_symbol_table(layout, image_index, elf_file, section_index)
        shndx = table.records["shndx"]
        shndx[shndx >= 0] = rows[shndx[shndx >= 0] - image.first_row]
        starts, limits = table.strings_start + table.records["name"], np.full(len(shndx), table.strings_end)
        names, _ = extract_strings(elf_file.reader.name, len(data), data, starts, limits)
        tables.append(_SymbolTable(image_index, table.records, 0, 0, 0, 0, names))
    return tables


def _index_section_rows(image: MemberImage) -> dict[tuple[str, int], int]:
    keys = zip(image.elf.section_names, image.elf.sections["addr"].tolist(), strict=True)
    return {key: row for row, key in enumerate(keys, image.first_row)}


def _find_tls_address(elf_file: Elf) -> int:
    """Return the address of PT_TLS, which the value of a linked STT_TLS symbol is relative to."""
    return next(
        (
            address
            for segment_type, address in elf_file.segments[["type", "vaddr"]].tolist()
            if segment_type == elf.PT_TLS
        ),
        0,
    )
