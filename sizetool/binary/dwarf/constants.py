"""Finds the addresses of constants in the symbol table, where the debug info has only their values.

g++ gives a constant in a namespace or a class DW_AT_const_value and no DW_AT_location, even if it is emitted.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

import numpy as np

from sizetool.binary.demangling.names import Demangler
from sizetool.binary.dwarf.decoder import Interner, MalformedDwarfError
from sizetool.binary.dwarf.image import DebugImage
from sizetool.binary.dwarf.layout import AddressLayout
from sizetool.binary.dwarf.raw_tables import RawDebugTables
from sizetool.binary.dwarf.relocation import compute_symbol_values
from sizetool.binary.elf.image import SHT
from sizetool.binary.elf.symbol_tables import STB_LOCAL, STT_FILE, STT_OBJECT
from sizetool.errors import InputError


def locate_constants(
    tables: RawDebugTables, image: DebugImage, layout: AddressLayout, names: Interner
) -> None:
    """Append to `tables.variables` each row of `tables.constants` that matches a symbol."""
    if not len(tables.constants):
        return
    address_by_name: dict[int, int] = {}
    local_addresses: dict[tuple[bytes, int], list[int]] = defaultdict(list)  # by file and qualified name
    compute_family = cache(Demangler().compute_family)
    for name, file_name, address in _iter_data_symbols(image, layout):
        address_by_name[names.intern(name)] = address
        if file_name and name.startswith((b"_ZN", b"_ZSt")):
            qualified_name = compute_family(name.decode(errors="replace")).encode()
            local_addresses[file_name, names.intern(qualified_name)].append(address)

    origins = tables.origins[tables.constants["origin"]]
    # A constant with internal linkage has no linkage name, and neither has one with C linkage.
    symbol_name = np.where(
        (origins["linkage_name"] < 0) & (origins["external"] > 0), origins["name"], origins["linkage_name"]
    )
    rows = np.flatnonzero(np.isin(symbol_name, list(address_by_name))).tolist()
    addresses = [address_by_name[name_id] for name_id in symbol_name[rows].tolist()]
    local_rows: dict[tuple[bytes, int], list[int]] = defaultdict(list)
    has_local_symbol = np.isin(origins["qualified_name"], [name_id for _, name_id in local_addresses])
    for row in np.flatnonzero((symbol_name < 0) & has_local_symbol).tolist():
        unit_name = os.path.basename(tables.units[tables.constants["unit"][row]].name)
        local_rows[unit_name, int(origins["qualified_name"][row])].append(row)
    for key, key_rows in local_rows.items():
        # Units with the same base name are in link order in both tables. Unequal counts are ambiguous.
        if len(key_rows) == len(local_addresses[key]):
            rows += key_rows
            addresses += local_addresses[key]

    variables = np.zeros(len(rows), tables.variables.dtype)
    variables["start"] = addresses
    variables[["origin", "unit"]] = tables.constants[rows]
    tables.variables = np.concatenate((tables.variables, variables))


def _iter_data_symbols(image: DebugImage, layout: AddressLayout) -> Iterator[tuple[bytes, bytes, int]]:
    """Yield the name, the STT_FILE base name (empty unless local) and the address of each defined object."""
    for table_index in image.elf.find_sections_by_type(SHT.SYMTAB)[:1]:
        symbols = image.read_table("symbol", table_index)
        values = (
            symbols["value"].astype(np.uint64)
            if layout.section_addresses is None
            else compute_symbol_values(image, table_index, layout.section_addresses)
        )
        is_selected = np.isin(symbols["info"] & 15, (STT_OBJECT, STT_FILE)) & (symbols["shndx"] != 0)
        string_table = image.sections[min(image.sections["link"][table_index], len(image.sections) - 1)]
        try:
            symbol_names = image.elf.reader.read_strings(string_table, symbols["name"][is_selected])
        except InputError:
            raise MalformedDwarfError("its symbol names exceed the size limit") from None
        file_name = b""
        for name, info, address in zip(
            symbol_names, symbols["info"][is_selected].tolist(), values[is_selected].tolist(), strict=True
        ):
            if info & 15 == STT_FILE:
                file_name = os.path.basename(name).encode()
            else:
                yield name.encode(), file_name if info >> 4 == STB_LOCAL else b"", address
