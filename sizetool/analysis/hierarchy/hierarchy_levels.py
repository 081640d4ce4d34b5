"""Sums one build, or two, by file, by template within file, and by instantiation within template."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sizetool.analysis.comparison.diff import SnapshotComparison
from sizetool.analysis.comparison.matching import sum_by_index
from sizetool.analysis.grouping.query import GroupingQuery
from sizetool.analysis.grouping.views import group_snapshot
from sizetool.results.diff import DiffRow
from sizetool.snapshot.tables import Int64Array, Snapshot

SIZE, DELTA, CHURN = range(3)
"""The columns of `HierarchyLevel.sizes`. The last two need a baseline; `CHURN` sums the absolute deltas."""


@dataclass(frozen=True)
class HierarchyLevel:
    """The groups of one level, sorted by parent and then largest first."""

    parent: Int64Array  # a row index into the parent level
    name: Sequence[str]
    sizes: Int64Array


@dataclass(frozen=True)
class _FileSymbolSizes:
    """The bytes that each symbol has in each file."""

    files: list[str]
    families: list[str]  # by symbol
    symbols: list[str]
    file: Int64Array
    symbol: Int64Array
    size: Int64Array


def build_hierarchy_levels(
    snapshot: Snapshot, key: str = "file", quantity: str = "size"
) -> list[HierarchyLevel]:
    """`key` is `file` or `function-file`."""
    return _build_levels([_sum_by_file_and_symbol(snapshot, key, quantity)])


def build_diff_hierarchy_levels(comparison: SnapshotComparison, key: str = "file") -> list[HierarchyLevel]:
    """Rows that `comparison` matches are merged into one, under the new name."""
    new, old = (
        _sum_by_file_and_symbol(side, key, comparison.quantity) for side in (comparison.new, comparison.old)
    )
    files, symbols = (
        _map_to_new_names(comparison, group_key, names, sum_by_index(indices, old.size, len(names)))
        for group_key, names, indices in ((key, old.files, old.file), ("symbol", old.symbols, old.symbol))
    )
    family_by_symbol = dict(zip(new.symbols, new.families, strict=True))
    families = [
        family_by_symbol.get(symbol, old_family)
        for symbol, old_family in zip(symbols, old.families, strict=True)
    ]
    return _build_levels([new, replace(old, files=files, families=families, symbols=symbols)])


def _map_to_new_names(
    comparison: SnapshotComparison, key: str, names: list[str], sizes: Int64Array
) -> list[str]:
    """Apply renames to `names`. A row can be renamed only if its old size differs from that of its name."""
    columns, old_size_by_name = (
        comparison.get_columns(GroupingQuery((key,))),
        dict(zip(names, sizes.tolist(), strict=True)),
    )
    rows = (
        columns.describe_row(row, DiffRow(name, size, 0))
        for row, size in enumerate(columns.size[0].tolist())
        if size and old_size_by_name.get(name := columns.get_name(row)) != size
    )
    new_name_by_old = {row.was: row.name for row in rows if row.was}
    return [new_name_by_old.get(name, name) for name in names]


def _sum_by_file_and_symbol(snapshot: Snapshot, key: str, quantity: str) -> _FileSymbolSizes:
    names = snapshot.names
    assert names is not None
    files, cells = group_snapshot(snapshot, GroupingQuery((key, "symbol")))
    family = np.zeros(len(names.labels), np.int64)
    family[names.label] = names.family
    family_names = list(names.families)
    bracketed_names = list(map(cells.labels.get_name, range(len(family), int(cells.code.max(initial=0)) + 1)))
    is_nonempty = cells.measures[quantity] > 0
    return _FileSymbolSizes(
        list(map(files.labels.get_name, files.code.tolist())),
        [*(family_names[row] for row in family.tolist()), *bracketed_names],
        [*names.labels, *bracketed_names],
        cells.parent[is_nonempty],
        cells.code[is_nonempty],
        cells.measures[quantity][is_nonempty],
    )


def _build_levels(sides: Sequence[_FileSymbolSizes]) -> list[HierarchyLevel]:
    level_inputs = (
        [(side.files, side.file) for side in sides],
        [(side.families, side.symbol) for side in sides],
        [(side.symbols, side.symbol) for side in sides],
    )
    size = np.concatenate([side.size for side in sides])
    side_index = np.repeat(np.arange(len(sides)), [len(side.size) for side in sides])
    parent, levels = np.zeros(len(size), np.int64), []
    for level in level_inputs:
        names, code = _assign_shared_codes(level)
        groups, group_index = np.unique(parent << 32 | code, return_inverse=True)
        sizes = np.column_stack(
            [
                sum_by_index(group_index, size * (side_index == index), len(groups))
                for index in range(len(sides))
            ]
        )
        order = np.lexsort((-sizes.max(axis=1), groups >> 32))
        groups, parent = groups[order], np.argsort(order)[group_index]
        levels.append(
            HierarchyLevel(
                groups >> 32, [names[row] for row in (groups & 0xFFFF_FFFF).tolist()], sizes[order]
            )
        )
    return levels if len(sides) == 1 else _add_delta_and_churn(levels)


def _assign_shared_codes(sides: Iterable[tuple[list[str], Int64Array]]) -> tuple[list[str], Int64Array]:
    codes: dict[str, int] = {}
    columns = [
        np.array([codes.setdefault(name, len(codes)) for name in names], np.int64)[indices]
        for names, indices in sides
    ]
    return list(codes), np.concatenate(columns)


def _add_delta_and_churn(levels: list[HierarchyLevel]) -> list[HierarchyLevel]:
    """Convert the (new, old) columns of each level's `sizes` to (SIZE, DELTA, CHURN)."""
    churn = np.abs(levels[-1].sizes[:, 0] - levels[-1].sizes[:, 1])
    diff_levels: list[HierarchyLevel] = []
    for level in reversed(levels):
        if diff_levels:
            churn = sum_by_index(diff_levels[0].parent, churn, len(level.parent))
        new, old = level.sizes.T
        diff_levels.insert(0, replace(level, sizes=np.column_stack([new, new - old, churn])))
    return diff_levels
