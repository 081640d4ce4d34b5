"""Opens the units of one file, and confines each decoding error to its unit."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from threading import Lock

from sizetool.binary.dwarf.decoder import (
    SUPPLEMENTARY_FLAG,
    LineTable,
    MalformedDwarfError,
    OriginResolver,
    Unit,
    UnsupportedDwarfError,
)
from sizetool.binary.dwarf.image import DebugImage
from sizetool.binary.dwarf.layout import AddressLayout
from sizetool.binary.dwarf.locate import find_supplementary_file
from sizetool.binary.dwarf.read_context import DebugReadContext
from sizetool.binary.dwarf.sections import DWARF64_ESCAPE, REFERENCED_SECTIONS, DebugSections

RawUnit = tuple[int, memoryview]  # (offset, data); the offset has SUPPLEMENTARY_FLAG in a supplementary file

# In the units of `Unit.bytes_read`: the work budget of a file, and the cost of a unit and of a malformed one.
_BASE_WORK_BUDGET, _WORK_PER_BYTE, _UNIT_COST, _MALFORMED_UNIT_COST = 1 << 28, 2048, 1 << 13, 1 << 16
_DRAFT_VERSION = 6  # decoded like version 5, so an error may be a change in the format


class UnitReader:
    def __init__(
        self,
        context: DebugReadContext,
        debug_image: DebugImage,
        layout: AddressLayout,
        label: str,
        object_index: int,
    ) -> None:
        """Start decompressing the sections that units refer to."""
        self._context, self._is_big_endian, self._label, self._object_index = (
            context,
            debug_image.is_big_endian,
            label,
            object_index,
        )
        self._sections = DebugSections(debug_image, layout.section_addresses)
        self._section_futures = {
            name: context.pool.submit(self._sections.load_section, name)
            for name in REFERENCED_SECTIONS
            if name in self._sections
        }
        supplement_image = find_supplementary_file(debug_image, context.options, context.notes)
        self._supplement = DebugSections(supplement_image) if supplement_image else None
        self._supplement_sections: dict[str, memoryview] = {}
        if self._supplement:
            self._section_futures["supplement_str"] = context.pool.submit(
                self._supplement.load_section, "str"
            )
        self._lock = Lock()
        # Units can share one large table, so the per-unit limit does not bound the total work.
        self._remaining_budget = _BASE_WORK_BUDGET + _WORK_PER_BYTE * len(debug_image.data)

    @property
    def has_supplement(self) -> bool:
        return self._supplement is not None

    @property
    def is_budget_exhausted(self) -> bool:
        return self._remaining_budget < 0

    def add_note(self, kind: str, message: str) -> None:
        self._context.notes.add_note(kind, f"{self._label}: {message}")

    def wait_for_sections(self) -> dict[str, memoryview]:
        return {name: future.result() for name, future in self._section_futures.items()}

    def release_sections(self) -> None:
        """Free the decompressed sections."""
        self._section_futures.clear()

    def iter_raw_units(self) -> Iterator[RawUnit]:
        return self._iter_section_units(self._sections)

    def load_supplement_units(self) -> list[RawUnit]:
        if self._supplement is None:
            return []
        self._supplement_sections = {
            name: self._supplement.load_section(name) for name in REFERENCED_SECTIONS if name != "str"
        }
        self._supplement_sections["str"] = self.wait_for_sections()["supplement_str"]
        return [
            (SUPPLEMENTARY_FLAG | offset, data) for offset, data in self._iter_section_units(self._supplement)
        ]

    def _iter_section_units(self, sections: DebugSections) -> Iterator[RawUnit]:
        try:
            yield from takewhile(lambda _: not self.is_budget_exhausted, sections.iter_units())
        except MalformedDwarfError as error:
            self.add_note("cut", f"the rest of the debug info was not read: {error}")

    def open_unit(self, raw_unit: RawUnit) -> Unit | None:
        offset, data = raw_unit
        sections = self._supplement_sections if offset & SUPPLEMENTARY_FLAG else self.wait_for_sections()
        if self.is_budget_exhausted:
            return None
        try:
            unit = Unit(data, offset, sections, self._is_big_endian)
        except MalformedDwarfError as error:
            self._report_malformed_unit(offset, b"", self._read_version(data), error)
            self.consume_budget(len(sections.get("abbrev", b"")))
            return None
        self.consume_budget(_UNIT_COST + unit.bytes_read)
        if unit.is_compilation_unit and unit.line_offset >= 0 and not sections.get("line"):
            self.add_note("lines", ".debug_line is missing, so files and lines are unknown; do not strip it")
        return unit

    @contextmanager
    def handle_unit_errors(self, unit: Unit) -> Iterator[None]:
        """Catch and report MalformedDwarfError, and subtract the bytes that `unit` read from the budget."""
        initial_bytes_read = unit.bytes_read
        try:
            yield
        except MalformedDwarfError as error:
            self._report_malformed_unit(unit.offset, unit.name, unit.version, error)
        self.consume_budget(unit.bytes_read - initial_bytes_read)

    def create_origin_resolver(
        self, unit: Unit, line_table: LineTable, offset: int, needs_names: bool
    ) -> OriginResolver:
        return OriginResolver(
            unit, line_table, self._context.names, needs_names, self._object_index << 40 | offset
        )

    def _read_version(self, data: memoryview) -> int:
        start = 12 if data[:4] == DWARF64_ESCAPE else 4
        return int.from_bytes(data[start : start + 2], "big" if self._is_big_endian else "little")

    def _report_malformed_unit(
        self, offset: int, name: bytes, version: int, error: MalformedDwarfError
    ) -> None:
        if version == _DRAFT_VERSION and not isinstance(error, UnsupportedDwarfError):
            error = UnsupportedDwarfError(f"its encoding of DWARF version {version} is unsupported ({error})")
        location = f"{offset & ~SUPPLEMENTARY_FLAG:#x}" + (f" ({os.fsdecode(name[:200])})" if name else "")
        if isinstance(error, UnsupportedDwarfError):
            self.add_note(
                "unsupported unit",
                f"the unit at {location} was skipped: {error}; build with -gdwarf-5 and no vendor extensions",
            )
        else:
            self.add_note("damage", f"the unit at {location} is damaged and was skipped: {error}")
        self.consume_budget(_MALFORMED_UNIT_COST)

    def consume_budget(self, cost: int) -> None:
        with self._lock:
            self._remaining_budget -= cost
