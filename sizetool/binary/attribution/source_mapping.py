"""Maps the addresses in debug info to byte positions and symbols."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sizetool.binary.attribution.symbol_owners import SymbolOwners
from sizetool.binary.elf import image as elf
from sizetool.binary.elf.layout import SectionLayout
from sizetool.snapshot.columns import append_values
from sizetool.snapshot.debug_info import DebugInfo, DebugObject, Declarations, LineRanges, RangeColumns
from sizetool.snapshot.tables import (
    Int64Array,
    LineSteps,
    NodeSteps,
    OriginColumns,
    RowIndices,
    find_step_indices,
)


def list_debug_objects(layout: SectionLayout) -> list[DebugObject]:
    return [
        DebugObject(
            image.member.path,
            image.member.offset,
            image.member.length,
            layout.address[image.section_rows].tolist() if image.elf.is_relocatable else None,
            0 if image.elf.is_relocatable else image.address_bias,
        )
        for image in layout.images
    ]


def build_line_steps(layout: SectionLayout, lines: LineRanges) -> LineSteps:
    start, row = _build_step_function(layout, lines.start, lines.end)
    return LineSteps(start, _take_or_default(lines.file, row), _take_or_default(lines.line, row, 0))


def build_node_steps(layout: SectionLayout, nodes: RangeColumns) -> NodeSteps:
    start, row = _build_step_function(layout, nodes.start, nodes.end)
    return NodeSteps(start, _take_or_default(nodes.row, row))


def _take_or_default(column: RowIndices, rows: NDArray[np.integer], default: int = -1) -> RowIndices:
    values: RowIndices = append_values(column, np.int32(default)).take(rows)
    return values


def _build_step_function(
    layout: SectionLayout, start: NDArray[np.uint64], end: NDArray[np.uint64]
) -> tuple[Int64Array, RowIndices]:
    """Convert sorted, disjoint address ranges to a step function of position: (starts, range index or -1)."""
    sections = np.flatnonzero(layout.is_code & (layout.size > 0))
    sections = sections[np.argsort(layout.position[sections], kind="stable")]
    # Where malformed sections overlap, the bytes belong to the earlier one.
    clipped_start = np.maximum(
        layout.position[sections], np.maximum.accumulate(append_values(0, layout.end[sections]))[:-1]
    )
    sections, clipped_start = (
        sections[clipped_start < layout.end[sections]],
        clipped_start[clipped_start < layout.end[sections]],
    )
    low_address = (layout.address[sections] + (clipped_start - layout.position[sections])).view(np.uint64)
    high_address = low_address + (layout.end[sections] - clipped_start).view(np.uint64)
    first_range = np.searchsorted(end, low_address, "right")
    counts = np.maximum(np.searchsorted(start, high_address) - first_range, 0)
    offsets = np.cumsum(counts) - counts
    row = np.arange(counts.sum(), dtype=np.int32) + np.repeat(
        (first_range - offsets).astype(np.int32), counts
    )
    shift = np.repeat(layout.position[sections] - layout.address[sections], counts)
    starts, ends = start.view(np.int64)[row] + shift, end.view(np.int64)[row] + shift
    # Only the first and the last range of a section can extend outside it.
    first_index, last_index, covered_sections = (
        offsets[counts > 0],
        (offsets + counts - 1)[counts > 0],
        sections[counts > 0],
    )
    starts[first_index] = np.maximum(starts[first_index], clipped_start[counts > 0])
    ends[last_index] = np.minimum(ends[last_index], layout.end[covered_sections])
    previous_end, next_start = append_values(0, ends), append_values(starts, layout.length)
    gaps = np.flatnonzero(previous_end < next_start)
    return np.insert(starts, gaps, previous_end[gaps]), np.insert(row, gaps, -1)


def find_origins(layout: SectionLayout, owners: SymbolOwners, debug_info: DebugInfo) -> OriginColumns:
    symbols, bodies = owners.symbols, owners.bodies
    assert debug_info.declarations is not None
    declarations = debug_info.declarations
    # Use the declaration of any of a symbol's bodies, and prefer that of its primary body.
    body_declaration = find_declarations_at(layout, declarations, bodies.start)
    declaration_rows = np.full(len(symbols.kind), -1)
    for usable in (
        body_declaration >= 0,
        (body_declaration >= 0) & (bodies.start == symbols.position[bodies.owner]),
    ):
        declaration_rows[bodies.owner[usable]] = body_declaration[usable]
    if len(declarations.start):
        _inherit_declarations(
            symbols.symbol, declaration_rows, np.flatnonzero((declaration_rows < 0) & (symbols.position >= 0))
        )
    unit = _take_or_default(declarations.unit, declaration_rows)
    start, ranges = _build_step_function(layout, debug_info.unit_ranges.start, debug_info.unit_ranges.end)
    covering_unit = _take_or_default(
        debug_info.unit_ranges.row, ranges[find_step_indices(start, np.maximum(symbols.position, 0))]
    )
    unit = np.where(unit >= 0, unit, covering_unit)

    # Without debug info, each object file is a unit, and a local symbol's unit is its scope.
    units = [*debug_info.units, *(image.member.name for image in layout.images), *symbols.scopes]
    scope_unit = np.where(symbols.scope >= 0, len(debug_info.units) + len(layout.images) + symbols.scope, -1)
    image_unit = np.full(len(layout.images), -1)
    image_unit[owners.image_index[unit >= 0]] = unit[unit >= 0]
    # `ld -r` produces objects with several units.
    multi_unit_images = owners.image_index[(unit >= 0) & (unit != image_unit[owners.image_index])]
    image_unit = np.where(image_unit >= 0, image_unit, len(debug_info.units) + np.arange(len(image_unit)))
    is_single_unit = np.array([image.elf.is_relocatable for image in layout.images], bool)
    is_single_unit[multi_unit_images] = False
    file_counts = np.bincount(owners.entries.image_index[owners.file_rows], minlength=len(layout.images))
    uses_image_unit = is_single_unit[owners.image_index] & (
        (symbols.scope < 0) | (file_counts[owners.image_index] <= 1)
    )
    matched_unit = _match_units_by_name(scope_unit.astype(np.int64), units, len(debug_info.units))
    unit = np.where(
        unit >= 0,
        unit,
        np.where(uses_image_unit, image_unit[owners.image_index], matched_unit),
    ).astype(np.int32)
    return OriginColumns(
        _take_or_default(declarations.file, declaration_rows),
        _take_or_default(declarations.line, declaration_rows, 0),
        unit,
        units,
    )


def _match_units_by_name(rows: Int64Array, units: Sequence[str], debug_unit_count: int) -> Int64Array:
    """Replace each scope, a base name, with its unique match in the first `debug_unit_count` of `units`."""
    rows_by_name: dict[str, int] = {}
    for row, unit in enumerate(units[:debug_unit_count]):
        name = unit.rpartition("/")[2]
        rows_by_name[name] = -1 if name in rows_by_name else row
    matched_rows = np.array([*(rows_by_name.get(unit, -1) for unit in units), -1])[rows]
    return np.where(matched_rows >= 0, matched_rows, rows)


def find_declarations_at(
    layout: SectionLayout, declarations: Declarations, positions: Int64Array
) -> Int64Array:
    """Return the row of the declaration that starts at each of `positions`, or -1."""
    starts = layout.convert_addresses(declarations.start.view(np.int64))
    if declarations.tls.any():
        starts[declarations.tls] = _convert_tls_offsets(
            layout, declarations.start[declarations.tls].view(np.int64)
        )
    order = np.argsort(starts, kind="stable")
    starts, order = append_values(-1, starts[order]), append_values(-1, order)
    row = find_step_indices(starts, positions)
    return np.where(starts[row] == positions, order[row], -1)


def _convert_tls_offsets(layout: SectionLayout, offsets: Int64Array) -> Int64Array:
    """Convert TLS `offsets` to positions. They identify no file, so the result is -1 for several images."""
    positions = np.full(len(offsets), -1)
    rows = np.flatnonzero((layout.headers["flags"] & elf.SHF_TLS != 0) & (len(layout.images) == 1))
    for row in rows:
        section_offsets = offsets - (layout.address[row] - layout.address[rows[0]])
        is_in_section = (
            (section_offsets >= 0) & (section_offsets < layout.size[row]) & ~layout.is_relocatable[row]
        )
        positions[is_in_section] = layout.position[row] + section_offsets[is_in_section]
    return positions


def _inherit_declarations(
    symbols: Sequence[str], declaration_rows: Int64Array, undeclared_indices: Int64Array
) -> None:
    """Give compiler-generated symbols, which have no DIE, the declaration of their variable or class."""
    declared_symbols = {symbols[index]: index for index in np.flatnonzero(declaration_rows >= 0).tolist()}
    sorted_names: list[str] = []
    for symbol_index in undeclared_indices.tolist():
        name = symbols[symbol_index]
        prefixes: tuple[str, ...] = ()
        if name.startswith(("_ZTV", "_ZTT", "_ZTI", "_ZTS")):
            scope = name[5:-1] if name[4:5] == "N" else name[4:]
            prefixes = (f"_ZN{scope}D", f"_ZN{scope}C", f"_ZNK{scope}", f"_ZN{scope}")
        elif name.startswith(("_ZGV", "_ZTH", "_ZTW")):
            prefixes = (f"_Z{name[4:]}",)
        elif name.startswith(("_ZTh", "_ZTv")):
            prefixes = ("_ZN" + name.partition("_N")[2],)
        for prefix in prefixes:
            sorted_names = sorted_names or [*sorted(declared_symbols), "\U0010ffff"]
            if (related_name := sorted_names[bisect_left(sorted_names, prefix)]).startswith(prefix):
                declaration_rows[symbol_index] = declaration_rows[declared_symbols[related_name]]
                break
