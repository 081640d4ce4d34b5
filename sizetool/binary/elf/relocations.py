"""Reads every relocation: the position of its entry, of the relocated bytes, and of its target."""

from dataclasses import dataclass, fields, replace

import numpy as np

from sizetool.binary.elf.image import SHT, Machine
from sizetool.binary.elf.layout import MemberImage, SectionLayout
from sizetool.binary.elf.symbol_tables import STT_FUNC, SymbolEntries
from sizetool.snapshot.columns import append_values
from sizetool.snapshot.tables import Int64Array
lazy from sizetool.binary.elf.crel import decode_crel_section

# By machine: (types, correction). In code, these types are relative to an instruction boundary instead of the
# relocated field, so the target is the symbol plus the addend plus the correction.
_ADDEND_CORRECTIONS = {Machine.X86_64.value: ((2, 4, 9, 41, 42), 4), Machine.S390.value: ((19, 20), -2)}
_ARM_IMPLICIT_ADDEND_TYPES = (2, 3, 38, 42)  # in SHT_REL, the relocated word holds the addend


@dataclass(frozen=True)
class Relocations:
    entry_start: Int64Array
    entry_end: Int64Array  # equal to `entry_start` for all but the first relocation of a RELR word
    position: Int64Array  # -1 outside the allocated sections
    target: Int64Array  # -1 where it is not in this file
    symbol_row: Int64Array  # in `SymbolEntries`; -1 for none


@dataclass(frozen=True)
class _DecodedTables:
    """The concatenated entries of several relocation sections."""

    entry_counts: Int64Array  # by section
    entry_start: Int64Array
    entry_end: Int64Array
    offset: Int64Array
    symbol_index: Int64Array
    type: Int64Array
    addend: Int64Array | None  # None if the addends are implicit


def read_relocations(layout: SectionLayout, entries: SymbolEntries) -> Relocations:
    section_type, info = layout.headers["type"], layout.headers["info"]
    first_row = np.array([image_index.first_row for image_index in layout.images], np.int64)[
        layout.image_index
    ]
    target_sections = np.minimum(first_row + info, len(section_type) - 1)
    is_selected = np.isin(section_type, (SHT.REL, SHT.RELA, SHT.CREL)) & (
        layout.is_allocated | layout.is_allocated[target_sections]
    )
    # Tables with the same format are read together: an archive may hold a hundred thousand.
    tables_by_format: dict[tuple[int, str, int, bool, bool], list[int]] = {}
    crel_columns: dict[int, Int64Array] = {}
    image_formats = [
        (image.elf.reader.word_size, image.elf.reader.byte_order, image.elf.machine)
        for image in layout.images
    ]
    rows = np.flatnonzero(is_selected)
    for row, image_index, table_type in zip(
        rows.tolist(), layout.image_index[rows].tolist(), section_type[rows].tolist(), strict=True
    ):
        is_crel, has_addends = table_type == SHT.CREL, table_type == SHT.RELA
        if is_crel:
            image = layout.images[image_index]
            crel_columns[row], has_addends = decode_crel_section(image.elf, row - image.first_row)
        tables_by_format.setdefault((*image_formats[image_index], has_addends, is_crel), []).append(row)
    parts = []
    for (word_size, byte_order, machine, has_addends, is_crel), table_rows in tables_by_format.items():
        tables = np.array(table_rows)
        decoded = (
            _concatenate_crel_tables(layout, tables, [crel_columns[row] for row in table_rows], has_addends)
            if is_crel
            else _decode_rel_tables(layout, tables, word_size, byte_order, machine, has_addends)
        )
        parts.append(
            _resolve_entries(
                layout, entries, decoded, tables, target_sections[tables], word_size, byte_order, machine
            )
        )
    for row in np.flatnonzero(np.isin(section_type, (SHT.RELR, SHT.ANDROID_RELR))).tolist():
        parts.append(_read_relr_table(layout, layout.images[layout.image_index[row]], row))
    empty = np.empty(0, np.int64)
    parts.append(Relocations(empty, empty, empty, empty, empty))
    return Relocations(
        *(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Relocations))
    )


def resolve_function_descriptors(layout: SectionLayout, entries: SymbolEntries) -> SymbolEntries:
    """On big-endian PowerPC64, a function symbol has the size of its code, but points to a descriptor."""
    is_descriptor = append_values(layout.match_prefixes(".opd"), False)[entries.section]
    rows = np.flatnonzero(is_descriptor & (entries.type == STT_FUNC))
    if not len(rows):
        return entries
    relocations = read_relocations(layout, entries)
    target_by_position = dict(zip(relocations.position.tolist(), relocations.target.tolist(), strict=True))
    bias = np.array([image.address_bias for image in layout.images])[entries.image_index[rows]]
    stored_targets = layout.convert_addresses(layout.read_integers(entries.position[rows], ">u8") + bias)
    position, section = entries.position.copy(), entries.section.copy()
    position[rows] = [
        target_by_position.get(descriptor, stored_target)
        for descriptor, stored_target in zip(position[rows].tolist(), stored_targets.tolist(), strict=True)
    ]
    section[rows] = np.where(position[rows] >= 0, layout.find_section_rows(position[rows]), -1)
    return replace(entries, position=position, section=section)


def _concatenate_crel_tables(
    layout: SectionLayout, tables: Int64Array, columns: list[Int64Array], has_addends: bool
) -> _DecodedTables:
    """The first entry of each table includes the table's header."""
    entry_counts = np.array([table_columns.shape[1] for table_columns in columns])
    offset, symbol_index, relocation_type, addend, end = np.concatenate(columns, axis=1)
    start = np.roll(end, 1)
    start[(np.cumsum(entry_counts) - entry_counts)[entry_counts > 0]] = 0
    position = np.repeat(layout.position[tables], entry_counts)
    return _DecodedTables(
        entry_counts,
        position + start,
        position + end,
        offset,
        symbol_index,
        relocation_type,
        addend if has_addends else None,
    )


def _decode_rel_tables(
    layout: SectionLayout,
    tables: Int64Array,
    word_size: int,
    byte_order: str,
    machine: int,
    has_addends: bool,
) -> _DecodedTables:
    entry_size = word_size * (2 + has_addends)
    entry_counts = layout.size[tables] // entry_size
    ends = (layout.position[tables] + entry_counts * entry_size).tolist()
    table_data = b"".join(
        layout.data[start:end] for start, end in zip(layout.position[tables].tolist(), ends, strict=True)
    )
    offset, info = (
        np.frombuffer(table_data, f"{byte_order}u{word_size}")
        .reshape(-1, 2 + has_addends)
        .T[:2]
        .astype(np.int64)
    )
    symbol_index, relocation_type = (
        (info >> 32, info & 0xFFFFFFFF) if word_size == 8 else (info >> 8, info & 0xFF)
    )
    # The r_info of MIPS64 is a 32-bit symbol index and four 1-byte fields.
    if (word_size, byte_order, machine) == (8, "<", Machine.MIPS):
        symbol_index = relocation_type
    entry_start = np.repeat(
        layout.position[tables] - entry_size * (np.cumsum(entry_counts) - entry_counts), entry_counts
    ) + entry_size * np.arange(len(offset))
    addend = (
        np.frombuffer(table_data, f"{byte_order}i{word_size}")[2::3].astype(np.int64) if has_addends else None
    )
    return _DecodedTables(
        entry_counts, entry_start, entry_start + entry_size, offset, symbol_index, relocation_type, addend
    )


def _resolve_entries(
    layout: SectionLayout,
    entries: SymbolEntries,
    decoded: _DecodedTables,
    tables: Int64Array,
    target_sections: Int64Array,
    word_size: int,
    byte_order: str,
    machine: int,
) -> Relocations:
    entry_counts, offset, symbol_index = decoded.entry_counts, decoded.offset, decoded.symbol_index
    relocation_type, has_addends = decoded.type, decoded.addend is not None

    def expand_to_entries(values: Int64Array) -> Int64Array:
        return np.repeat(values, entry_counts)

    images = [layout.images[each] for each in layout.image_index[tables].tolist()]
    links = layout.headers["link"][tables].tolist()
    first_symbol_row = expand_to_entries(
        np.array(
            [
                entries.first_row_by_table.get(image.first_row + link, 0)
                for image, link in zip(images, links, strict=True)
            ]
        )
    )
    symbol = np.where(
        (symbol_index > 0) & (first_symbol_row + symbol_index < len(entries.name)),
        first_symbol_row + symbol_index,
        -1,
    )
    bias = expand_to_entries(np.array([each.address_bias for each in images]))
    is_relocatable = np.repeat(layout.is_relocatable[tables], entry_counts)
    is_in_section = (offset >= 0) & (offset < expand_to_entries(layout.size[target_sections]))
    position = np.where(
        is_relocatable,
        np.where(is_in_section, expand_to_entries(layout.position[target_sections]) + offset, -1),
        layout.convert_addresses(offset + bias),
    )
    if decoded.addend is not None:
        addend = decoded.addend
    else:
        has_implicit_addend = (
            ~is_relocatable
            | (machine == Machine.I386)
            | ((machine == Machine.ARM) & np.isin(relocation_type, _ARM_IMPLICIT_ADDEND_TYPES))
        )
        addend = (
            np.where(
                is_relocatable,
                layout.read_integers(position, f"{byte_order}i4"),
                layout.read_integers(position, f"{byte_order}u{word_size}"),
            )
            * has_implicit_addend
        )
    if machine in _ADDEND_CORRECTIONS and is_relocatable.any():
        corrected_types, correction = _ADDEND_CORRECTIONS[machine]
        addend += correction * (
            np.repeat(layout.is_code[target_sections], entry_counts)
            & np.isin(relocation_type, corrected_types)
        )
    section = append_values(entries.section, -1)[symbol]
    symbol_target = append_values(entries.position, -1)[symbol] + addend * (is_relocatable | has_addends)
    symbol_target = np.where(
        section >= 0, np.clip(symbol_target, layout.position[section], layout.end[section] - 1), -1
    )
    target = np.where((symbol >= 0) | is_relocatable, symbol_target, layout.convert_addresses(addend + bias))
    return Relocations(decoded.entry_start, decoded.entry_end, position, target, symbol)


def _read_relr_table(layout: SectionLayout, image: MemberImage, row: int) -> Relocations:
    """RELR: an even word is an address; an odd one is a bitmap of the words that follow."""
    word_size, byte_order = image.elf.reader.word_size, image.elf.reader.byte_order
    words = image.elf.reader.read_words(int(layout.headers["offset"][row]), int(layout.size[row]), word_size)
    word_index, bitmap_width = np.arange(len(words)), 8 * word_size - 1
    is_bitmap = words & 1 == 1
    address_word_index = np.maximum.accumulate(np.where(is_bitmap, 0, word_index))
    base = words[address_word_index] + is_bitmap * word_size * (
        1 + bitmap_width * (word_index - address_word_index - 1)
    )
    bits = np.where(is_bitmap, words >> 1, 1).astype("<i8").view(np.uint8).reshape(-1, 8)
    # Bound the memory use: each set bit produces a row.
    if np.bitwise_count(bits).sum() * word_size > image.member.length:
        raise image.elf.reader.make_format_error(
            "its packed relocations pass the limit of one for each of its words"
        )
    source_word, bit_index = np.nonzero(np.unpackbits(bits, axis=1, count=bitmap_width, bitorder="little"))
    position = layout.convert_addresses(base[source_word] + bit_index * word_size + image.address_bias)
    target = layout.convert_addresses(
        layout.read_integers(position, f"{byte_order}u{word_size}") + image.address_bias
    )
    entry_start = layout.position[row] + source_word * word_size
    entry_end = entry_start + word_size * (np.diff(source_word, prepend=-1) != 0)
    return Relocations(entry_start, entry_end, position, target, np.full(len(position), -1))
