"""Scans the object that the printed command produces, with debug info from a separate debug object.

The debug object's sizes differ: with debug info, LLVM emits `.eh_frame` entries for functions that need none.
"""

from dataclasses import replace
from pathlib import Path

from sizetool.binary.elf.image import SHF_EXECINSTR, Elf, map_file, parse_elf
from sizetool.binary.elf.layout import SectionLayout
from sizetool.binary.load import read_snapshot
from sizetool.snapshot.debug_info import DebugObject
from sizetool.snapshot.tables import Snapshot, SnapshotFields

_UNMAPPED_ADDRESS = 1 << 40  # for a section that only the debug object has
_CODE_MISMATCH_NOTE = (
    "debug info changes this module's code, so lines are not shown; try another -O level in --clang"
)


def read_with_debug_object(object_path: Path, debug_object_path: Path, fields: SnapshotFields) -> Snapshot:
    debug_elf = read_elf(debug_object_path)
    if _list_code_section_sizes(debug_elf) != _list_code_section_sizes(read_elf(object_path)):
        return replace(read_snapshot([object_path], fields), notes=(_CODE_MISMATCH_NOTE,))

    def create_debug_objects(layout: SectionLayout) -> list[DebugObject]:
        section_addresses = dict(zip(layout.section_names, layout.address.tolist(), strict=True))
        names = debug_elf.section_names
        return [
            DebugObject(
                debug_object_path,
                addresses=[
                    section_addresses.get(name, (index + 1) * _UNMAPPED_ADDRESS)
                    for index, name in enumerate(names)
                ],
            )
        ]

    return read_snapshot([object_path], fields, list_debug_objects=create_debug_objects)


def read_elf(path: Path) -> Elf:
    data = map_file(path)
    return parse_elf(path.name, data, 0, len(data))


def _list_code_section_sizes(elf: Elf) -> dict[str, int]:
    sections = zip(elf.section_names, elf.sections[["flags", "size"]].tolist(), strict=True)
    return {name: size for name, (flags, size) in sections if flags & SHF_EXECINSTR}
