"""The tables that DIE walks produce, before overlaps are resolved and names are merged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sizetool.binary.dwarf.decoder import ORIGIN_FIELDS, AddressRangeSet, DieWalker
from sizetool.binary.elf.image import Records


def _make_record_dtype(*names: str, integer_type: type = np.int32) -> np.dtype[Any]:
    return np.dtype([(name, np.uint64 if name in ("start", "end") else integer_type) for name in names])


NO_CODE = AddressRangeSet(np.zeros(0, np.uint64), np.zeros(0, np.uint64))
ORIGIN_DTYPE = _make_record_dtype(*ORIGIN_FIELDS, integer_type=np.int64)
SPAN_DTYPE = _make_record_dtype("start", "end", "owner", integer_type=np.int64)
_NODE_DTYPE = _make_record_dtype("parent", "origin", "unit", "path", "line", "column")
_VARIABLE_DTYPE = _make_record_dtype("start", "origin", "unit", "tls", integer_type=np.int64)
_CONSTANT_DTYPE = _make_record_dtype("origin", "unit", integer_type=np.int64)
_LINE_DTYPE = _make_record_dtype("start", "end", "path", "line")
_SEQUENCE_DTYPE = _make_record_dtype("start", "end", "owner", "first", "count", integer_type=np.int64)
# The columns that hold row indices into another table: {table: {column: referenced table}}.
_FOREIGN_KEYS = {
    "nodes": {"parent": "nodes", "origin": "origins", "unit": "units"},
    "node_spans": {"owner": "nodes"},
    "unit_spans": {"owner": "units"},
    "origins": {"defining_unit": "units"},
    "variables": {"origin": "origins", "unit": "units"},
    "constants": {"origin": "origins", "unit": "units"},
    "lines": {},
    "sequences": {"owner": "units", "first": "lines"},
}


@dataclass(frozen=True)
class UnitRecord:
    offset: int
    directory: bytes
    name: bytes
    producer: bytes


@dataclass
class RawDebugTables:
    units: list[UnitRecord]
    nodes: Records
    node_spans: Records  # in order of node
    unit_spans: Records
    origins: Records
    variables: Records
    constants: Records  # definitions of variables that have no DW_AT_location
    lines: Records
    sequences: Records  # runs of `lines`

    @staticmethod
    def from_walker(walker: DieWalker, units: list[UnitRecord]) -> RawDebugTables:
        return RawDebugTables(
            units,
            walker.nodes.to_records(_NODE_DTYPE),
            walker.node_ranges.rows.to_records(SPAN_DTYPE),
            walker.unit_ranges.rows.to_records(SPAN_DTYPE),
            walker.origins.to_records(ORIGIN_DTYPE),
            walker.variables.to_records(_VARIABLE_DTYPE),
            walker.constants.to_records(_CONSTANT_DTYPE),
            walker.lines.to_records(_LINE_DTYPE),
            walker.sequences.to_records(_SEQUENCE_DTYPE),
        )

    def shift_addresses(self, offset: int) -> None:
        unsigned_offset = np.uint64(offset % (1 << 64))
        for table in (self.node_spans, self.unit_spans, self.lines, self.sequences):
            table["start"] += unsigned_offset
            table["end"] += unsigned_offset
        self.variables["start"][self.variables["tls"] == 0] += unsigned_offset


def concatenate_tables(parts: Sequence[RawDebugTables]) -> RawDebugTables:
    """Concatenate `parts`, which must not be empty, and adjust their row indices. Consumes `parts`."""
    if len(parts) == 1:
        return parts[0]
    row_offsets = dict.fromkeys(["units", *_FOREIGN_KEYS], 0)
    for part in parts:
        for name, foreign_keys in _FOREIGN_KEYS.items():
            for field, target in foreign_keys.items():
                column = getattr(part, name)[field]
                column += (column >= 0) * row_offsets[target]
        for name in row_offsets:
            row_offsets[name] += len(getattr(part, name))
    tables = {}
    for name in _FOREIGN_KEYS:
        dtype = getattr(parts[0], name).dtype
        tables[name] = np.concatenate([getattr(part, name).view(np.uint8) for part in parts]).view(dtype)
        for part in parts:
            setattr(part, name, None)
    return RawDebugTables([unit for part in parts for unit in part.units], **tables)
