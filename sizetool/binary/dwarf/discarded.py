"""Removes the debug info of discarded code and data, where the address alone does not identify it.

Linkers keep the debug info of discarded sections, with the tombstone address 0, 1, -1 or -2, which is usually
in no section. But firmware has code at 0, and gold writes the offset within the discarded section, which can
be any value. In those cases, the symbol table is used.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from sizetool.binary.dwarf.decoder import Interner, group_rows
from sizetool.binary.dwarf.image import DebugImage
from sizetool.binary.dwarf.layout import AddressLayout
from sizetool.binary.dwarf.raw_tables import RawDebugTables
from sizetool.binary.elf.image import SHT, Machine, Records

_STT_OBJECT, _STT_FUNC, _STT_FILE, _STT_TLS, _STT_GNU_IFUNC = 1, 2, 4, 6, 10
_MAX_ALIASES = 64


def has_ambiguous_addresses(image: DebugImage, layout: AddressLayout) -> bool:
    """Return whether the address of a discarded function can fall within live code."""
    return layout.has_code_at_zero or (
        not image.is_relocatable and ".note.gnu.gold-version" in image.sections_by_name
    )


class DebugSymbolTable:
    def __init__(self, image: DebugImage, table_index: int, names: Interner) -> None:
        self._image, self._names = image, names
        self._records, self._string_table_index = (
            image.read_table("symbol", table_index),
            int(image.sections["link"][table_index]),
        )
        self.symbol_type = np.where(self._records["shndx"] != 0, self._records["info"] & 0xF, 0)
        self.symbol_type[self.symbol_type == _STT_GNU_IFUNC] = _STT_FUNC
        self.start, self.size = (
            self._records["value"].astype(np.uint64),
            self._records["size"].astype(np.uint64),
        )
        if image.machine in (Machine.ARM, Machine.MIPS):  # the low bit selects the instruction set
            self.start[self.symbol_type == _STT_FUNC] &= ~np.uint64(1)

    def match_symbols_at_zero(self, symbol_type: int, origins: Records) -> NDArray[np.bool_]:
        """Return a mask of the `origins` that have the name of a symbol at address 0."""
        name_offsets = self._records["name"][(self.start == 0) & (self.symbol_type == symbol_type)][
            :_MAX_ALIASES
        ]
        symbol_names = [
            self._image.read_string(self._string_table_index, offset).partition(b".")[0]
            for offset in name_offsets.tolist()
        ]

        def matches_symbol(linkage_name: int, base_name: int) -> bool:
            if linkage_name >= 0:
                return self._names[linkage_name].partition(b".")[0] in symbol_names
            name = self._names[base_name] if base_name >= 0 else b"?"
            return any(name == symbol or b"%d%b" % (len(name), name) in symbol for symbol in symbol_names)

        return np.array(
            [matches_symbol(*row) for row in origins[["linkage_name", "base_name"]].tolist()], np.bool_
        )


def drop_discarded(tables: RawDebugTables, image: DebugImage, layout: AddressLayout, names: Interner) -> None:
    symtab_indices = image.elf.find_sections_by_type(SHT.SYMTAB)
    load_symbols = (
        cache(lambda: DebugSymbolTable(image, symtab_indices[0], names))
        if symtab_indices and not image.is_relocatable
        else None
    )
    _drop_variables(tables, layout, load_symbols, image.is_relocatable)
    if load_symbols and has_ambiguous_addresses(image, layout):
        _drop_functions(
            tables, load_symbols(), check_all_addresses=".note.gnu.gold-version" in image.sections_by_name
        )


def _drop_variables(
    tables: RawDebugTables,
    layout: AddressLayout,
    load_symbols: Callable[[], DebugSymbolTable] | None,
    is_relocatable: bool,
) -> None:
    variables = tables.variables
    if is_relocatable:  # .tdata has an address like any other section
        variables["tls"] = 0
    is_tls = variables["tls"] != 0
    is_live = layout.allocated_ranges.contains_addresses(variables["start"]) | (
        is_tls & (variables["start"] < 1 << 31)
    )
    for symbol_type, is_selected in ((_STT_OBJECT, ~is_tls), (_STT_TLS, is_tls)):
        is_ambiguous = is_live & is_selected & (variables["start"] == 0)
        if load_symbols and is_ambiguous.any():
            is_live[is_ambiguous] = load_symbols().match_symbols_at_zero(
                symbol_type, tables.origins[variables["origin"][is_ambiguous]]
            )
    tables.variables = variables[is_live]


def _drop_functions(tables: RawDebugTables, symbols: DebugSymbolTable, check_all_addresses: bool) -> None:
    spans = tables.node_spans
    root_indices = np.flatnonzero(tables.nodes["parent"][spans["owner"]] < 0)
    roots = spans[root_indices]
    start, size = roots["start"], roots["end"] - roots["start"]
    is_function = symbols.symbol_type == _STT_FUNC
    is_live = _mark_matching_rows((start, size), (symbols.start[is_function], symbols.size[is_function]))
    is_live |= np.isin(start, symbols.start[is_function & (symbols.size == 0)])
    # Without local symbols, a missing symbol does not imply that the function was discarded.
    if not (check_all_addresses and (symbols.symbol_type == _STT_FILE).any()):
        is_live |= start > 1
    is_at_zero = is_live & (start == 0)
    has_symbol = symbols.match_symbols_at_zero(
        _STT_FUNC, tables.origins[tables.nodes["origin"][roots["owner"][is_at_zero]]]
    )
    if has_symbol.any():
        is_live[is_at_zero] = has_symbol
    tables.node_spans = np.delete(spans, root_indices[~is_live])
    tables.unit_spans = tables.unit_spans[_mark_live_ranges(tables, tables.unit_spans, roots, is_live)]
    tables.sequences = tables.sequences[_mark_live_ranges(tables, tables.sequences, roots, is_live)]


def _mark_live_ranges(
    tables: RawDebugTables, ranges: Records, roots: Records, is_live: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Select the `ranges` to keep: at most one of those that start at a discarded function of their unit."""
    unit, keys = tables.nodes["unit"][roots["owner"]], (ranges["owner"], ranges["start"])
    should_keep = ~_mark_matching_rows(keys, (unit[~is_live], roots["start"][~is_live]))
    for root in np.flatnonzero(
        is_live & _mark_matching_rows((unit, roots["start"]), (keys[0][~should_keep], keys[1][~should_keep]))
    ):
        candidates = np.flatnonzero((keys[0] == unit[root]) & (keys[1] == roots["start"][root]))
        has_end_mismatch = ~np.isin(ranges["end"][candidates], roots["end"][is_live & (unit == unit[root])])
        line_distance = np.zeros(len(candidates), np.int64)
        if ranges is tables.sequences:  # break ties by the distance from the declaration line
            declaration_line = tables.origins["line"][tables.nodes["origin"][roots["owner"][root]]]
            line_distance = abs(tables.lines["line"][ranges["first"][candidates]] - declaration_line)
        should_keep[candidates[np.lexsort((line_distance, has_end_mismatch))[0]]] = True
    return should_keep


def _mark_matching_rows(
    rows: tuple[Records, Records], reference_rows: tuple[Records, Records]
) -> NDArray[np.bool_]:
    group_indices, first_rows = group_rows(
        *(np.concatenate(pair) for pair in zip(reference_rows, rows, strict=True))
    )
    return first_rows[group_indices[len(reference_rows[0]) :]] < len(reference_rows[0])
