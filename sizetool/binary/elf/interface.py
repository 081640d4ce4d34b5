"""Reads the external interface of an ELF file: its exports, imports and special code sections."""

import re

from sizetool.binary.elf.image import SHF_ALLOC, SHF_EXECINSTR, SHT, Elf

_SHN_UNDEF, _STB_LOCAL = 0, 0
# Compilers assign functions to these by execution frequency, and linkers add the PLT sections.
_STANDARD_CODE_SECTION = re.compile(r"\.text(\.(unlikely|startup|exit|hot|split|unknown))?|\.i?plt(\.\w+)?")


def find_special_code_sections(elf: Elf) -> dict[str, tuple[int, int]]:
    """Return the address and size of each code section of a linked file other than the main one.

    The main one, where the compiler puts a function by default, is `.text`, or else the largest.
    """
    flags = SHF_ALLOC | SHF_EXECINSTR
    sections = {
        name: (int(row["addr"]), int(row["size"]))
        for name, row in zip(elf.section_names, elf.sections, strict=True)
        if row["flags"] & flags == flags and row["size"] and not elf.is_relocatable
    }
    main_section = (
        ".text" if ".text" in sections else max(sections, key=lambda name: sections[name][1], default="")
    )
    return {
        name: span
        for name, span in sections.items()
        if name != main_section and not _STANDARD_CODE_SECTION.fullmatch(name)
    }


def read_exports(elf: Elf) -> set[str]:
    """Return the dynamic symbols that `elf` defines."""
    return _read_global_symbols(elf, SHT.DYNSYM, is_defined=True)


def read_undefined_symbols(elf: Elf) -> set[str]:
    """Return the undefined global symbols of the object file `elf`."""
    return _read_global_symbols(elf, SHT.SYMTAB, is_defined=False)


def _read_global_symbols(elf: Elf, table_type: SHT, *, is_defined: bool) -> set[str]:
    names: set[str] = set()
    for index in elf.find_sections_by_type(table_type):
        table = elf.sections[index]
        symbols = elf.reader.read_table("symbol", table)
        is_global = symbols["info"] >> 4 != _STB_LOCAL
        selected = symbols[is_global & ((symbols["shndx"] != _SHN_UNDEF) == is_defined)]
        names.update(elf.reader.read_strings(elf.sections[int(table["link"])], selected["name"]))
    return names
