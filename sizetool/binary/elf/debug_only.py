"""Recognises ELF files that hold a program's debug info or symbols, but not its code and data."""

import re

import numpy as np

from sizetool.binary.elf.image import SHF_ALLOC, SHF_EXECINSTR, SHT, Elf

# Sections that have contents in every real binary, unlike `.bss` and the NOLOAD sections of a linker script.
_CONTENT_SECTION_NAME = re.compile(r"\.(text|rodata|data|sdata|tdata|dynamic|dynsym|eh_frame|init_array)")


def is_debug_only(elf_file: Elf) -> bool:
    """`objcopy --only-keep-debug` and `eu-strip -f` make each allocated section but notes SHT_NOBITS.

    A .dwo file, a .dwp file and the supplementary file of dwz have no allocated sections.
    """
    sections, names = elf_file.sections, elf_file.section_names
    is_allocated = (sections["flags"] & SHF_ALLOC != 0) & (sections["type"] != SHT.NOTE)
    is_nobits = is_allocated & (sections["type"] == SHT.NOBITS)
    # objcopy retains the allocated `.debug_gdb_scripts`.
    if any(not names[index].startswith(".debug_") for index in np.flatnonzero(is_allocated & ~is_nobits)):
        return False
    if not is_allocated.any():
        return ".debug_info.dwo" in names or (
            not elf_file.find_sections_by_type(SHT.SYMTAB)
            and any(name.startswith((".debug_", ".zdebug_")) for name in names)
        )
    is_code = is_nobits & (sections["flags"] & SHF_EXECINSTR != 0) & (sections["size"] > 0)
    return bool(is_code.any()) or any(
        _CONTENT_SECTION_NAME.fullmatch(names[index]) for index in np.flatnonzero(is_nobits)
    )
