"""Walks the units of one file in threads, while the rest of .debug_info is still being decompressed."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from threading import Event

from sizetool.binary.dwarf.constants import locate_constants
from sizetool.binary.dwarf.decoder import DieWalker, Interner, LineTable, Unit
from sizetool.binary.dwarf.discarded import drop_discarded, has_ambiguous_addresses
from sizetool.binary.dwarf.image import DebugImage
from sizetool.binary.dwarf.layout import AddressLayout
from sizetool.binary.dwarf.raw_tables import RawDebugTables, UnitRecord, concatenate_tables
from sizetool.binary.dwarf.read_context import DebugReadContext
from sizetool.binary.dwarf.references import resolve_cross_unit_origins
from sizetool.binary.dwarf.split import SplitUnitLocator
from sizetool.binary.dwarf.units import RawUnit, UnitReader
from sizetool.snapshot.debug_info import DebugInfoParts

_MAX_GROUP_BYTES, _MAX_GROUP_UNITS = 2 << 20, 64
_MAX_PENDING_GROUPS = 16  # limits how far decompression runs ahead of the walks
# Past this offset in .debug_info, walked units are released, unless a cross-unit reference has been seen.
_MAX_RETAINED_BYTES = 16 << 20


class UnitCollector:
    def __init__(
        self,
        context: DebugReadContext,
        binary: DebugImage,
        debug_image: DebugImage,
        layout: AddressLayout,
        unit_reader: UnitReader,
    ) -> None:
        self._context, self._binary, self._debug_image, self._layout, self._unit_reader = (
            context,
            binary,
            debug_image,
            layout,
            unit_reader,
        )
        is_ambiguous = has_ambiguous_addresses(debug_image, layout)
        self._needs_names = DebugInfoParts.INLINES in context.parts or is_ambiguous
        self._needs_dies = self._needs_names or DebugInfoParts.DECLARATIONS in context.parts
        # With ambiguous addresses, the first unit to list a range might describe discarded code.
        self._seen_ranges = None if is_ambiguous else Interner()
        self._has_cross_unit_references = unit_reader.has_supplement
        self._line_table_owners: dict[int, int] = {}  # line table offset -> offset of its first unit
        self._split_units: SplitUnitLocator | None = None

    def collect_tables(self) -> RawDebugTables:
        group_tables, retained_units = self._walk_all_units()
        if not self._has_cross_unit_references:
            self._unit_reader.release_sections()
        tables = concatenate_tables(group_tables)
        if self._has_cross_unit_references:
            raw_units = [
                *(self._unit_reader.iter_raw_units() if retained_units is None else retained_units),
                *self._unit_reader.load_supplement_units(),
            ]
            resolve_cross_unit_origins(self._context, self._unit_reader, raw_units, tables, self._needs_names)
        if self._unit_reader.is_budget_exhausted:
            self._unit_reader.add_note(
                "cut", "the rest of the debug info was not read: too much is damaged or repeated"
            )
        locate_constants(tables, self._debug_image, self._layout, self._context.names)
        drop_discarded(tables, self._debug_image, self._layout, self._context.names)
        if self._layout.address_shift:
            tables.shift_addresses(self._layout.address_shift)
        return tables

    def _walk_all_units(self) -> tuple[list[RawDebugTables], list[RawUnit] | None]:
        retained_units: list[RawUnit] | None = []
        pending: deque[Future[RawDebugTables]] = deque()
        results = []
        ranges_added = Event()
        ranges_added.set()
        for group in _iter_unit_groups(self._unit_reader.iter_raw_units()):
            previous_added, ranges_added = ranges_added, Event()
            pending.append(self._context.pool.submit(self._walk_group, group, previous_added, ranges_added))
            if retained_units is not None and group:
                retained_units += group
                if group[0][0] > _MAX_RETAINED_BYTES and not self._has_cross_unit_references:
                    retained_units = None
            if len(pending) > _MAX_PENDING_GROUPS:
                results.append(pending.popleft().result())
        results += (future.result() for future in pending)
        return results, retained_units

    def _walk_group(self, group: list[RawUnit], previous_added: Event, ranges_added: Event) -> RawDebugTables:
        """Groups add their unit ranges in order, for a deterministic result, and then run concurrently."""
        parts = self._context.parts
        walker = DieWalker(
            self._layout.code_ranges,
            self._needs_dies,
            DebugInfoParts.INLINES in parts,
            DebugInfoParts.DECLARATIONS in parts,
        )
        try:
            units = [
                unit for unit in map(self._unit_reader.open_unit, group) if unit and unit.is_compilation_unit
            ]
            previous_added.wait()
            for unit_index, unit in enumerate(units):
                self._line_table_owners.setdefault(unit.line_offset, unit.offset)
                if unit.dwo_name and self._split_units is None:
                    self._split_units = SplitUnitLocator(
                        self._binary,
                        self._debug_image,
                        self._context.options,
                        self._context.path_normalizer,
                        self._context.notes,
                    )
                with self._unit_reader.handle_unit_errors(unit):
                    walker.add_unit_ranges(unit, unit_index, self._seen_ranges)
        finally:
            ranges_added.set()
        records = [self._walk_unit(walker, unit, unit_index) for unit_index, unit in enumerate(units)]
        if walker.has_cross_unit_references:
            self._has_cross_unit_references = True
        return RawDebugTables.from_walker(walker, records)

    def _walk_unit(self, walker: DieWalker, unit: Unit, unit_index: int) -> UnitRecord:
        full_unit = unit
        with self._unit_reader.handle_unit_errors(unit):
            if not self._unit_reader.is_budget_exhausted:
                full_unit = self._find_split_unit(unit) if unit.dwo_name else unit
                line_table = LineTable(unit, self._context.raw_paths)
                if (
                    DebugInfoParts.LINES in self._context.parts
                    and self._line_table_owners[unit.line_offset] == unit.offset
                ):
                    walker.add_lines(line_table, unit_index)
                if self._needs_dies:
                    resolver = self._unit_reader.create_origin_resolver(
                        full_unit, line_table, unit.offset, self._needs_names
                    )
                    walker.add_dies(resolver, unit_index, full_unit is unit)
        if full_unit is not unit:
            self._unit_reader.consume_budget(full_unit.bytes_read)
        name = full_unit.name or unit.name or unit.dwo_name
        return UnitRecord(unit.offset, unit.directory or full_unit.directory, name, full_unit.producer)

    def _find_split_unit(self, skeleton: Unit) -> Unit:
        if self._split_units and (unit := self._split_units.find_unit(skeleton, self._unit_reader)):
            return unit
        self._context.notes.add_note(
            "split",
            f"{os.fsdecode(skeleton.dwo_name)} is missing or from another build, so what was inlined in its "
            "unit is unknown; give the .dwp file, or the directory of the .dwo files, with --debug-file",
        )
        return skeleton


def _iter_unit_groups(units: Iterable[RawUnit]) -> Iterator[list[RawUnit]]:
    """Yield at least one group, which may be empty."""
    group: list[RawUnit] = []
    for offset, data in units:
        group.append((offset, data))
        if offset + len(data) - group[0][0] >= _MAX_GROUP_BYTES or len(group) == _MAX_GROUP_UNITS:
            yield group
            group = []
    yield group
