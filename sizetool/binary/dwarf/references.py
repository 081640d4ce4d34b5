"""Resolves origins in other units, as LTO and dwz produce. Each pass follows one cross-unit reference."""

import numpy as np

from sizetool.binary.dwarf.decoder import SUPPLEMENTARY_FLAG, DieWalker, LineTable
from sizetool.binary.dwarf.raw_tables import NO_CODE, RawDebugTables
from sizetool.binary.dwarf.read_context import DebugReadContext
from sizetool.binary.dwarf.units import RawUnit, UnitReader
from sizetool.binary.elf.image import Records

_MAX_REFERENCE_DEPTH = 8


def resolve_cross_unit_origins(
    context: DebugReadContext,
    unit_reader: UnitReader,
    raw_units: list[RawUnit],
    tables: RawDebugTables,
    needs_names: bool,
) -> None:
    origins = tables.origins
    index_by_offset = {unit.offset: unit_index for unit_index, unit in enumerate(tables.units)}

    def resolve_in_unit(raw_unit_index: int, rows: Records) -> None:
        pending_origins = origins[rows]
        origins["next_offset"][rows] = -1  # overwritten below if the unit is readable
        unit = unit_reader.open_unit(raw_units[raw_unit_index])
        if unit is None or unit.is_type_unit:
            return
        with unit_reader.handle_unit_errors(unit):
            resolver = unit_reader.create_origin_resolver(
                unit, LineTable(unit, context.raw_paths), unit.offset, needs_names
            )
            DieWalker(NO_CODE, False, False, False).add_dies(resolver, 0, True)  # only to find its scopes
            resolver.resolve_rows(pending_origins.view(np.int64).reshape(len(rows), -1))
            pending_origins["defining_unit"][pending_origins["defining_unit"] < 0] = index_by_offset.get(
                unit.offset, -1
            )
            origins[rows] = pending_origins

    starts = np.array([offset for offset, _ in raw_units], np.int64)
    ends = np.array([*(offset + len(data) for offset, data in raw_units), 0], np.int64)
    for _ in range(_MAX_REFERENCE_DEPTH):
        rows = np.flatnonzero(origins["next_offset"] >= 0)
        target_unit = np.searchsorted(starts, origins["next_offset"][rows], side="right") - 1
        is_in_unit = origins["next_offset"][rows] < ends[target_unit]
        order = np.argsort(target_unit[is_in_unit], kind="stable")
        unit_indices, group_starts = np.unique(target_unit[is_in_unit][order], return_index=True)
        list(
            context.pool.map(
                resolve_in_unit, unit_indices.tolist(), np.split(rows[is_in_unit][order], group_starts[1:])
            )
        )
    if ((origins["next_offset"] >= 0) & (origins["next_offset"] < SUPPLEMENTARY_FLAG)).any():
        unit_reader.add_note("reference", "some functions have no name: references lead nowhere")
