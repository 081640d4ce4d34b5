"""Finds the source file of the bytes that debug info does not locate, from `STT_FILE` and references.

A wrong file could make a path budget pass, so bytes keep no file unless the evidence is unambiguous.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sizetool.binary.attribution.byte_owners import ByteAttribution
from sizetool.binary.attribution.literals import resolve_sole_values
from sizetool.binary.attribution.range_map import find_owners_at
from sizetool.binary.attribution.source_mapping import find_declarations_at
from sizetool.binary.attribution.symbol_files import find_unit_files
from sizetool.binary.attribution.symbol_owners import SymbolOwners
from sizetool.binary.elf.layout import SectionLayout
from sizetool.binary.range_kernels import flatten_ranges
from sizetool.snapshot.columns import append_values, expand_ranges
from sizetool.snapshot.debug_info import DebugInfo
from sizetool.snapshot.source_files import AMBIGUOUS_FILE, locate_definitions
from sizetool.snapshot.tables import (
    Int64Array,
    LineSteps,
    Mask,
    OriginColumns,
    SpecialOwner,
    SymbolKind,
    find_step_indices,
)


@dataclass(frozen=True)
class SourceFiles:
    files: Sequence[str]  # those of the debug info, then the inferred ones
    lines: LineSteps


def infer_source_files(
    layout: SectionLayout,
    owners: SymbolOwners,
    attribution: ByteAttribution,
    debug_info: DebugInfo,
    origins: OriginColumns,
    lines: LineSteps,
) -> SourceFiles:
    """Extend `lines` to the symbols that have no declaration, and to literals not in their owner's file."""
    index_by_file = {file: index for index, file in enumerate(debug_info.files)}
    symbol_file = locate_definitions(owners.symbols, origins, lines)[0].astype(np.int64)
    certain_unit = np.where((symbol_file >= 0) & (origins.unit < len(debug_info.units)), origins.unit, -1)
    is_inferred = np.zeros(len(symbol_file), bool)
    for symbol, path in find_unit_files(
        layout, owners, attribution, symbol_file < 0, certain_unit.astype(np.int64), debug_info.units
    ).items():
        symbol_file[symbol], is_inferred[symbol] = index_by_file.setdefault(path, len(index_by_file)), True

    assert debug_info.declarations is not None
    declaration = find_declarations_at(layout, debug_info.declarations, attribution.literals.start)
    declared_file = append_values(debug_info.declarations.file, -1)[declaration]
    owner = find_owners_at(attribution.spans, attribution.literals.start)
    table, table_file = _locate_lto_tables(owners, symbol_file, owner, declared_file)
    symbol_file[table], is_inferred[table] = table_file, True

    ambiguous_file = len(index_by_file)
    literals, bodies, relocations = attribution.literals, owners.bodies, attribution.relocations
    is_unit_file = np.zeros(ambiguous_file + 1, bool)
    is_unit_file[[index_by_file[unit] for unit in debug_info.units if unit in index_by_file]] = True
    file = _locate_literals(attribution, lines, symbol_file, is_unit_file)
    # clang declares each string. If the linker merged several, the declaration is that of any one of them.
    is_declared = (declared_file >= 0) & ((file >= 0) | (owner >= 0))
    file = np.where(is_declared, declared_file, file)
    line = append_values(debug_info.declarations.line, 0)[declaration] * is_declared
    is_moved = (file >= 0) & (file != append_values(symbol_file, -1)[owner])
    if (file[is_moved] == ambiguous_file).any():
        index_by_file[AMBIGUOUS_FILE] = ambiguous_file

    # An anonymous body has become a literal, and prefers the file of its new owner.
    body_owner = find_owners_at(attribution.spans, bodies.start)
    is_inferred_body = is_inferred[bodies.owner] & (
        (body_owner == bodies.owner) | (append_values(symbol_file, -1)[body_owner] < 0)
    )
    start, end, file, line = (column[is_moved] for column in (literals.start, literals.end, file, line))
    literal = find_step_indices(start, relocations.position)
    is_relocated = relocations.position < append_values(end, -1)[literal]
    literal = literal[is_relocated]
    ranges = (
        (bodies.start[is_inferred_body], start, relocations.entry_start[is_relocated]),
        (bodies.end[is_inferred_body], end, relocations.entry_end[is_relocated]),
        (symbol_file[bodies.owner[is_inferred_body]], file, file[literal]),
        (np.zeros(np.count_nonzero(is_inferred_body), np.int64), line, line[literal]),
    )
    return SourceFiles(
        list(index_by_file), _overlay_ranges(lines, layout.length, *map(np.concatenate, ranges))
    )


def _locate_lto_tables(
    owners: SymbolOwners, symbol_file: Int64Array, literal_owner: Int64Array, declared_file: Int64Array
) -> tuple[Int64Array, Int64Array]:
    """Return the LTO variables without a file whose strings are all declared in one file, and that file.

    clang drops the declaration of an array when it converts it to a relative lookup table.
    """
    is_table = owners.is_lto_local & (symbol_file < 0) & (owners.symbols.kind == SymbolKind.VARIABLE)
    rows = np.flatnonzero(append_values(is_table, False)[literal_owner])
    table, file = np.unique(np.column_stack([literal_owner[rows], declared_file[rows]]), axis=0).T
    is_certain = (np.bincount(table)[table] == 1) & (file >= 0)
    return table[is_certain], file[is_certain]


def _locate_literals(
    attribution: ByteAttribution,
    lines: LineSteps,
    symbol_file: Int64Array,
    is_unit_file: Mask,
) -> Int64Array:
    """Return the file of each literal's users, or a negative value. The last file is `AMBIGUOUS_FILE`."""
    literals = attribution.literals
    owner = find_owners_at(attribution.spans, literals.source)
    file = append_values(symbol_file, -1)[owner]
    # Code from a unit's main file may be inlined into a header's template, or by LTO into another unit.
    # There, a table is the inlined function's own, but a string may also be an argument of the caller.
    instruction_file = lines.file[find_step_indices(lines.start, literals.source)]
    is_inlined = (instruction_file != file) & is_unit_file[instruction_file]
    is_ambiguous = literals.is_string[literals.index] & (is_unit_file[file] | (file < 0))
    file = np.where(is_inlined, np.where(is_ambiguous, len(is_unit_file) - 1, instruction_file), file)
    return resolve_sole_values(literals, np.where(file >= 0, file, SpecialOwner.SHARED))


def _overlay_ranges(
    lines: LineSteps, length: int, start: Int64Array, end: Int64Array, file: Int64Array, line: Int64Array
) -> LineSteps:
    """Return `lines`, with `file` and `line` in each range from `start` to `end`."""
    if not len(start):
        return lines
    boundaries, range_index = flatten_ranges(start, end, length)
    step = find_step_indices(lines.start, boundaries)
    is_new = lines.start[step] != boundaries
    step_start = np.insert(lines.start, step[is_new] + 1, boundaries[is_new])
    step_file, step_line = (
        np.insert(column, step[is_new] + 1, column[step[is_new]]) for column in (lines.file, lines.line)
    )
    first_step = step + np.cumsum(is_new)
    step_counts = np.diff(first_step, append=len(step_start)) * (range_index >= 0)
    rows, range_index = expand_ranges(first_step, step_counts), np.repeat(range_index, step_counts)
    step_file[rows], step_line[rows] = file[range_index], line[range_index]
    return LineSteps(step_start, step_file, step_line)
