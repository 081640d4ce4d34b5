"""Attributes link overhead to symbols: symbol table entries, names, GOT slots, PLT stubs and relocations."""

import numpy as np

from sizetool.binary.attribution.range_map import RangeMap, find_owners_at
from sizetool.binary.elf.image import SHT
from sizetool.binary.elf.layout import MemberImage, SectionLayout
from sizetool.binary.elf.relocations import Relocations
from sizetool.binary.elf.symbol_tables import SymbolEntries
from sizetool.snapshot.columns import append_values
from sizetool.snapshot.tables import Int64Array, SpanColumns, SpanRole, SpecialOwner

_PLT_LAYOUTS = ((16, 16), (32, 16), (0, 16), (20, 12))  # (header size, stub size)


def attribute_symbol_entries(
    range_map: RangeMap,
    layout: SectionLayout,
    entries: SymbolEntries,
    entry_owner: Int64Array,
    spans: SpanColumns,
) -> None:
    """The entry of a mapping symbol or label is attributed to the symbol that contains its address."""
    owner = np.where(entry_owner >= 0, entry_owner, find_owners_at(spans, entries.position))
    range_map.add_ranges(entries.entry_start, entries.entry_end, owner, SpanRole.SYMBOL)
    range_map.add_ranges(entries.name_start, entries.name_end, entry_owner, SpanRole.SYMBOL)
    # These sections end with one entry per dynamic symbol. .gnu.hash omits the symbols before `symoffset`.
    for section_type, entry_size in ((SHT.GNU_VERSYM, 2), (SHT.GNU_HASH, 4)):
        for row in np.flatnonzero(layout.headers["type"] == section_type).tolist():
            image = layout.images[layout.image_index[row]]
            table_row = image.first_row + int(layout.headers["link"][row])
            if table_row not in entries.first_row_by_table:
                continue
            symbol_count = int(layout.size[table_row]) // image.elf.reader.get_record_size("symbol")
            first_symbol_index = (
                layout.read_integers(layout.position[[row]] + 4, f"{image.elf.reader.byte_order}u4")[0]
                if entry_size == 4
                else 0
            )
            symbol_indices = np.arange(
                max(first_symbol_index, symbol_count - layout.size[row] // entry_size), symbol_count
            )
            start = layout.end[row] - (symbol_count - symbol_indices) * entry_size
            range_map.add_ranges(
                start,
                start + entry_size,
                owner[entries.first_row_by_table[table_row] + symbol_indices],
                SpanRole.SYMBOL,
            )


def attribute_relocations(
    range_map: RangeMap,
    layout: SectionLayout,
    relocations: Relocations,
    entry_owner: Int64Array,
    spans: SpanColumns,
) -> None:
    """Attribute a relocation to the owner of the relocated bytes, and a linker-made slot to its target."""
    owner = find_owners_at(spans, relocations.position)
    is_slot_table = layout.match_prefixes(".got", ".toc", ".opd", ".plt") | np.isin(
        layout.headers["type"], (SHT.INIT_ARRAY, SHT.FINI_ARRAY)
    )
    section = layout.find_section_rows(relocations.position)
    slots = np.flatnonzero(
        append_values(is_slot_table, False)[section] & (relocations.position >= 0) & (owner < 0)
    )
    symbol_owner = append_values(entry_owner, SpecialOwner.SECTION)[relocations.symbol_row[slots]]
    owner[slots] = np.where(symbol_owner >= 0, symbol_owner, find_owners_at(spans, relocations.target[slots]))
    word_size = np.array([image.elf.reader.word_size for image in layout.images], np.int64)[
        layout.image_index[section[slots]]
    ]
    slot_position = relocations.position[slots]
    range_map.add_ranges(
        slot_position,
        np.minimum(slot_position + word_size, layout.end[section[slots]]),
        owner[slots],
        SpanRole.LINKAGE,
    )
    range_map.add_ranges(relocations.entry_start, relocations.entry_end, owner, SpanRole.RELOCATION)
    for image in layout.images:
        if not image.elf.is_relocatable:
            _attribute_plt_stubs(range_map, layout, image, relocations, owner)


def _attribute_plt_stubs(
    range_map: RangeMap,
    layout: SectionLayout,
    image: MemberImage,
    relocations: Relocations,
    owner: Int64Array,
) -> None:
    """PLT stubs have the same order as their GOT slots."""
    rows_by_name = {name: row for row, name in enumerate(image.elf.section_names, image.first_row)}
    table_row = rows_by_name.get(".rela.plt", rows_by_name.get(".rel.plt"))
    if table_row is None:
        return
    jump_slots = np.flatnonzero(
        (relocations.entry_start >= layout.position[table_row])
        & (relocations.entry_start < layout.end[table_row])
    )
    jump_slots = jump_slots[np.argsort(relocations.position[jump_slots], kind="stable")]
    for row in (
        rows_by_name[name]
        for name in (".plt", ".plt.sec")
        if name in rows_by_name and layout.is_code[rows_by_name[name]]
    ):
        for header_size, stub_size in _PLT_LAYOUTS:
            if header_size + stub_size * len(jump_slots) == layout.size[row]:
                start = layout.position[row] + header_size + stub_size * np.arange(len(jump_slots))
                range_map.add_ranges(start, start + stub_size, owner[jump_slots], SpanRole.LINKAGE)
