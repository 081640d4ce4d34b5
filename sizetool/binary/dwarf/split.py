"""Finds the split unit of a `-gsplit-dwarf` skeleton unit, in a .dwp package or a .dwo file."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from sizetool.binary.dwarf.decoder import MalformedDwarfError, Unit, UnsupportedDwarfError
from sizetool.binary.dwarf.image import DebugImage
from sizetool.binary.dwarf.locate import is_dwarf_package, iter_elf_images
from sizetool.binary.dwarf.notes import DebugInfoNotes
from sizetool.binary.dwarf.paths import PathNormalizer
from sizetool.binary.dwarf.sections import DebugSections
from sizetool.binary.dwarf.units import UnitReader
from sizetool.snapshot.debug_info import DebugOptions

# DW_SECT_*. Before DWARF 5, ID 8 is the macro section, but those units never use `rnglists`.
_DW_SECT_NAMES = {1: "info", 3: "abbrev", 6: "str_offsets", 8: "rnglists"}
_DWO_SECTIONS = ("abbrev", "str", "str_offsets", "rnglists")


class DwarfPackage:
    """A .dwp file: merged .dwo files, with an index of each unit's contribution to each section."""

    def __init__(self, image: DebugImage) -> None:
        sections = DebugSections(image, suffix=".dwo")
        self._sections = {name: sections.load_section(name) for name in ("info", *_DWO_SECTIONS)}
        cu_index = DebugSections(image).load_section("cu_index")
        # The version has 4 bytes in the GNU format, and 2 bytes and padding from DWARF 5 on.
        version = max(image.unpack_header("HH", cu_index))
        if version not in (2, 5, 6):
            raise UnsupportedDwarfError(f"package index version {version} is unsupported")
        column_count, unit_count, slot_count = image.unpack_header("4xIII", cu_index)
        if (
            16 + 12 * slot_count + 4 * column_count * (2 * unit_count + 1) > len(cu_index)
            or not 0 < column_count <= 16
        ):
            raise MalformedDwarfError("its index is cut short")
        dwo_ids = np.frombuffer(cu_index, image.byte_order + "Q", slot_count, 16)
        words = np.frombuffer(
            cu_index,
            image.byte_order + "I",
            slot_count + column_count * (2 * unit_count + 1),
            16 + 8 * slot_count,
        )
        rows = zip(dwo_ids.tolist(), words[:slot_count].tolist(), strict=True)
        self._row_by_dwo_id = {dwo_id: row for dwo_id, row in rows if 0 < row <= unit_count}
        # The rows of the table are the section IDs, then the offsets, then the sizes.
        self._index_table, self._unit_count = words[slot_count:].reshape(-1, column_count), unit_count

    def get_contributions(self, dwo_id: int) -> dict[str, memoryview] | None:
        row = self._row_by_dwo_id.get(dwo_id)
        if row is None:
            return None
        contributions = dict(self._sections)
        for section_id, offset, size in self._index_table[[0, row, self._unit_count + row]].T.tolist():
            if section_id in _DW_SECT_NAMES:
                contributions[_DW_SECT_NAMES[section_id]] = contributions[_DW_SECT_NAMES[section_id]][
                    offset : offset + size
                ]
        return contributions


class SplitUnitLocator:
    def __init__(
        self,
        binary: DebugImage,
        debug_image: DebugImage,
        options: DebugOptions,
        path_normalizer: PathNormalizer,
        notes: DebugInfoNotes,
    ) -> None:
        self._is_big_endian, self._path_normalizer = debug_image.is_big_endian, path_normalizer
        explicit_paths = [options.debug_file] if options.debug_file else []
        self._search_directories = [*explicit_paths, binary.path.parent, debug_image.path.parent]
        package_names = [
            f"{binary.path.name}.dwp",
            f"{binary.path.resolve().name}.dwp",
            f"{debug_image.path.name}.dwp",
        ]
        package_paths = [
            directory / name
            for directory in (*self._search_directories, binary.path.resolve().parent)
            for name in package_names
        ]
        self._packages = []
        for image in iter_elf_images([*explicit_paths, *package_paths]):
            try:
                if is_dwarf_package(image):
                    self._packages.append(DwarfPackage(image))
            except MalformedDwarfError as error:
                notes.add_note("package", f"{image.path} was not read: {error}")

    def find_unit(self, skeleton: Unit, unit_reader: UnitReader) -> Unit | None:
        """Return the split unit with the DWO ID of `skeleton`, or None. The ID differs between builds.

        Every skeleton may name the same large file, so reading it consumes the budget of `unit_reader`.
        """
        skeleton_sections = {
            name: data for name, data in unit_reader.wait_for_sections().items() if name in ("addr", "ranges")
        }
        for data, dwo_sections in self._iter_candidate_units(skeleton, unit_reader):
            unit = Unit(data, 0, {**dwo_sections, **skeleton_sections}, self._is_big_endian, skeleton)
            unit_reader.consume_budget(len(data) + unit.bytes_read)
            if unit_reader.is_budget_exhausted:
                break
            if unit.is_compilation_unit and unit.dwo_id == skeleton.dwo_id:
                return unit
        return None

    def _iter_candidate_units(
        self, skeleton: Unit, unit_reader: UnitReader
    ) -> Iterator[tuple[memoryview, dict[str, memoryview]]]:
        for package in self._packages:
            if contributions := package.get_contributions(skeleton.dwo_id):
                yield contributions["info"], contributions
        recorded_path = Path(self._path_normalizer.normalize_path(skeleton.directory, skeleton.dwo_name))
        relative_path = self._path_normalizer.normalize_path(skeleton.dwo_name)
        search_paths = [
            directory / name
            for directory in self._search_directories
            for name in (recorded_path, relative_path, recorded_path.name)
        ]
        for image in iter_elf_images([*search_paths, recorded_path]):
            sections = DebugSections(image, suffix=".dwo")
            dwo_sections = {name: sections.load_section(name) for name in _DWO_SECTIONS}
            unit_reader.consume_budget(sum(map(len, dwo_sections.values())))
            yield from ((data, dwo_sections) for _, data in sections.iter_units())
