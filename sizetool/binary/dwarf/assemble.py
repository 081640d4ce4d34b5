"""Converts `RawDebugTables` to the disjoint ranges and merged tables of a `DebugInfo`."""

import numpy as np
from numpy.typing import NDArray

from sizetool.binary.dwarf.decoder import (
    Interner,
    assign_ranges_to_innermost,
    find_roots,
    group_rows,
    select_disjoint_ranges,
    sum_subtrees,
)
from sizetool.binary.dwarf.definitions import merge_origins
from sizetool.binary.dwarf.paths import PathNormalizer
from sizetool.binary.dwarf.raw_tables import SPAN_DTYPE, RawDebugTables
from sizetool.binary.elf.image import Records
from sizetool.snapshot.columns import append_values, expand_ranges
from sizetool.snapshot.debug_info import Declarations, LineRanges, RangeColumns
from sizetool.snapshot.inline_tree import InlineTree

LINK_TIME_UNIT = b"<artificial>"


class SourceFileTable:
    """The source files in sorted order, since the indices of raw paths depend on thread timing."""

    def __init__(self, raw_paths: Interner, path_normalizer: PathNormalizer) -> None:
        normalized_paths = [
            path_normalizer.normalize_path(*raw_paths[index].split(b"\0")) for index in range(len(raw_paths))
        ]
        self.names = sorted(set(normalized_paths))
        index_by_name = {name: file_index for file_index, name in enumerate(self.names)}
        self._file_indices = np.array([*map(index_by_name.__getitem__, normalized_paths), -1], np.int32)

    def __getitem__(self, raw_indices: Records) -> NDArray[np.int32]:
        return self._file_indices[raw_indices]


def assign_source_units(tables: RawDebugTables) -> None:
    """gcc's LTO puts all code in artificial units. Assign each function to the unit that defines it."""
    is_artificial = np.array([unit.name.endswith(LINK_TIME_UNIT) for unit in tables.units], np.bool_)
    if not is_artificial.any():
        return
    for table in (tables.nodes, tables.variables):
        defining_unit = tables.origins["defining_unit"][table["origin"]]
        table["unit"] = np.where(
            is_artificial[table["unit"]] & (defining_unit >= 0), defining_unit, table["unit"]
        )
    nodes = tables.nodes
    nodes["unit"] = nodes["unit"][find_roots(nodes["parent"].astype(np.int32))]
    function_spans = tables.node_spans[nodes["parent"][tables.node_spans["owner"]] < 0]
    function_spans["owner"] = nodes["unit"][function_spans["owner"]]
    other_spans = tables.unit_spans[~is_artificial[tables.unit_spans["owner"]]]
    tables.unit_spans = np.concatenate([other_spans, function_spans])


def correct_prototype_locations(origins: Records, files: SourceFileTable) -> None:
    """Move each function that gcc locates at its prototype to its entry in the line table."""
    rows = np.flatnonzero(origins["may_be_prototype"] > 0)
    candidates = origins[rows]
    file = files[candidates["path"]]
    has_entry = candidates["entry_path"] >= 0
    # An inlined copy has no entry address, and takes the location of the out-of-line copy.
    function, source_rows = group_rows(
        file, candidates["line"], candidates["column"], candidates["base_name"]
    )
    source_rows[function[has_entry]] = np.flatnonzero(has_entry)
    sources = candidates[np.where(has_entry, np.arange(len(rows)), source_rows[function])]
    is_moved = (sources["entry_path"] >= 0) & (files[sources["entry_path"]] != file)
    origins["path"][rows[is_moved]] = sources["entry_path"][is_moved]
    origins["line"][rows[is_moved]] = sources["entry_line"][is_moved]


def build_unit_ranges(tables: RawDebugTables) -> RangeColumns:
    spans = tables.unit_spans
    order = np.argsort(spans["start"], kind="stable")
    start, end, unit = spans["start"][order], spans["end"][order], spans["owner"][order]
    start[1:] = np.maximum(start[1:], np.maximum.accumulate(end)[:-1])
    is_nonempty = start < end
    return RangeColumns(start[is_nonempty], end[is_nonempty], unit[is_nonempty].astype(np.int32))


def build_lines(tables: RawDebugTables, files: SourceFileTable) -> LineRanges:
    sequences = tables.sequences[select_disjoint_ranges(tables.sequences["start"], tables.sequences["end"])]
    row_counts = sequences["count"]
    rows = expand_ranges(sequences["first"], row_counts)
    line_rows = tables.lines
    return LineRanges(
        line_rows["start"][rows],
        line_rows["end"][rows],
        files[line_rows["path"][rows]],
        _to_nonnegative_int32(line_rows["line"][rows]),
    )


def build_declarations(tables: RawDebugTables, files: SourceFileTable) -> Declarations:
    spans = tables.node_spans[tables.nodes["parent"][tables.node_spans["owner"]] < 0]
    functions, variables = tables.nodes[spans["owner"]], tables.variables
    start, end = (
        append_values(spans["start"], variables["start"]),
        append_values(spans["end"], variables["start"]),
    )
    is_tls = append_values(np.zeros(len(spans), np.bool_), variables["tls"] != 0)
    order = np.lexsort((start, is_tls))
    is_distinct = np.ones(len(order), np.bool_)
    is_distinct[1:] = (np.diff(start[order]) != 0) | np.diff(is_tls[order])
    rows = order[is_distinct]
    origin = append_values(functions["origin"], variables["origin"])[rows]
    unit = append_values(functions["unit"], variables["unit"])[rows]
    file, line = files[tables.origins["path"][origin]], _to_nonnegative_int32(tables.origins["line"][origin])
    return Declarations(start[rows], end[rows], file, line, _to_nonnegative_int32(unit), is_tls[rows])


def build_inline_tree(
    tables: RawDebugTables, files: SourceFileTable, names: Interner, units: list[str]
) -> tuple[InlineTree, RangeColumns]:
    nodes, spans = tables.nodes, tables.node_spans
    parent = nodes["parent"].astype(np.int32)
    root = find_roots(parent)
    owned_spans = assign_ranges_to_innermost(spans["start"], spans["end"], spans["owner"], root).to_records(
        SPAN_DTYPE
    )
    start, end, owner = (
        owned_spans["start"].copy(),
        owned_spans["end"].copy(),
        owned_spans["owner"].astype(np.int32),
    )
    del owned_spans
    exclusive_size = np.zeros(len(nodes), np.int64)
    np.add.at(exclusive_size, owner, (end - start).view(np.int64))
    inclusive_size = sum_subtrees(parent, exclusive_size)
    nonempty_rows = np.flatnonzero(inclusive_size)
    # gcc emits the methods of a local class between the inlined subroutines of a function.
    nonempty_rows = nonempty_rows[np.argsort(root[nonempty_rows], kind="stable")]
    new_index = np.full(len(nodes) + 1, -1, np.int32)
    new_index[nonempty_rows] = np.arange(len(nonempty_rows))

    nodes = nodes.take(nonempty_rows)  # unlike indexing, `take` copies each record as one block
    origin = nodes["origin"]
    is_used = np.zeros(len(tables.origins), np.bool_)
    is_used[origin] = True
    origins = tables.origins.compress(is_used)
    merged = merge_origins(origins, files[origins["path"]], names)
    tree = InlineTree(
        parent=new_index[nodes["parent"]],
        function=merged.function[(np.cumsum(is_used, dtype=np.int32) - 1)[origin]],
        exclusive=exclusive_size[nonempty_rows],
        inclusive=inclusive_size[nonempty_rows],
        unit=_to_nonnegative_int32(nodes["unit"]),
        call_file=files[nodes["path"]],
        call_line=_to_nonnegative_int32(nodes["line"]),
        call_column=_to_nonnegative_int32(nodes["column"]),
        symbol=merged.symbol,
        definition=merged.definition,
        name=merged.name,
        file=merged.file,
        line=merged.line,
        files=files.names,
        units=units,
    )
    return tree, RangeColumns(start, end, new_index[owner])


def _to_nonnegative_int32(values: Records) -> NDArray[np.int32]:
    return values.astype(np.int32, copy=False).clip(0)
