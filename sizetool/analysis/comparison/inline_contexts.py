"""Aligns two inline trees. A *context* is a chain of inlined definitions within one function."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sizetool.analysis.comparison.matching import (
    NAME_STAGE,
    GroupIndex,
    RowMatching,
    hash_integers,
    sum_by_index,
)
from sizetool.analysis.comparison.symbol_matching import EntityTable
from sizetool.analysis.grouping.intervals import IndexArray
from sizetool.snapshot.columns import append_values
from sizetool.snapshot.tables import Int64Array, Mask, RowIndices, find_step_indices


@dataclass(frozen=True)
class InlineForest:
    """Complete subtrees of an inline tree, with joint indices for definitions and entities."""

    parent: RowIndices
    definition: RowIndices
    entity: RowIndices  # the function that contains the node
    exclusive: Int64Array
    inclusive: Int64Array
    is_called_in_other: Mask  # whether it is an inlined copy of a function that the other build only calls

    def select_entities(self, entity_mask: Mask) -> InlineForest:
        is_selected = entity_mask[self.entity]
        rows = np.flatnonzero(is_selected)
        new_index = append_values(np.cumsum(is_selected, dtype=np.int32), np.int32(0)) - 1
        parent = new_index[self.parent[rows]]
        return InlineForest(
            parent,
            self.definition[rows],
            self.entity[rows],
            self.exclusive[rows],
            self.inclusive[rows],
            self.is_called_in_other[rows],
        )


class InlinedFunction(NamedTuple):
    """One overload or instantiation."""

    symbol: str
    line: int
    inlined_size: int
    site_count: int
    body_count: int


class InlineDefinitionTable:
    """One build's inline tree, with the overloads in each file merged into one definition."""

    def __init__(self, entities: EntityTable) -> None:
        tree = entities.snapshot.inlines
        assert tree is not None
        self.tree, self._entities = tree, entities
        row_by_key: dict[tuple[str, int], int] = {}
        rows = [
            row_by_key.setdefault(key, len(row_by_key))
            for key in zip(tree.name, tree.file.tolist(), strict=True)
        ]
        self.row_of_definition = np.array(rows, np.int32)  # indexed by the definitions of `tree`
        self.names = [name for name, _ in row_by_key]
        self.paths = [entities.files[file] for _, file in row_by_key]
        self.roots = np.flatnonzero(tree.parent < 0)
        self._row_of_function = self.row_of_definition[tree.definition]
        self._function_body_count = np.bincount(tree.function[self.roots], minlength=len(tree.definition))
        self._function_site_count = (
            np.bincount(tree.function, minlength=len(tree.definition)) - self._function_body_count
        )
        self.body_count = sum_by_index(self._row_of_function, self._function_body_count, len(row_by_key))
        self.site_count = sum_by_index(self._row_of_function, self._function_site_count, len(row_by_key))

    @cached_property
    def inclusive(self) -> Int64Array:
        """By definition: the bytes of its inlined copies."""
        return sum_by_index(self._row_of_function, self._function_inlined_size, len(self.names))

    def list_functions(self, row: int) -> list[InlinedFunction]:
        """The overloads and instantiations merged into `row`; empty if `row` is -1."""
        functions = self._function_index.find_rows(row)
        columns = (
            self.tree.line[self.tree.definition[functions]],
            self._function_inlined_size[functions],
            self._function_site_count[functions],
            self._function_body_count[functions],
        )
        symbols = [self.tree.symbol[function] for function in functions.tolist()]
        return list(map(InlinedFunction, symbols, *(column.tolist() for column in columns), strict=True))

    def measure_overloads(self) -> tuple[Int64Array, Int64Array, Int64Array]:
        """The row, site count and inlined size of each definition that shares its row with another."""
        rows = self.row_of_definition.astype(np.int64)
        is_overload = np.bincount(rows)[rows] > 1
        site_count = sum_by_index(self.tree.definition, self._function_site_count, len(rows))
        size = sum_by_index(self.tree.definition, self._function_inlined_size, len(rows))
        return rows[is_overload], site_count[is_overload], size[is_overload]

    @cached_property
    def _function_inlined_size(self) -> Int64Array:
        tree = self.tree
        size = sum_by_index(tree.function, tree.inclusive, len(tree.definition))
        return size - sum_by_index(tree.function[self.roots], tree.inclusive[self.roots], len(size))

    @cached_property
    def _function_index(self) -> GroupIndex:
        return GroupIndex(self._row_of_function)

    def get_instantiation_count(self, row: int) -> int:
        """The number of instantiations of the definition `row`; 0 if `row` is -1."""
        return self._instantiation_count.item(row) if row >= 0 else 0

    def list_overloads(self, row: int) -> list[tuple[int, int]]:
        """The (line, size) of each overload merged into `row`, in line order; empty if `row` is -1."""
        order, sorted_rows, size = self._sorted_overloads
        definitions = order[slice(*sorted_rows.searchsorted((row, row + 1)))]
        return list(zip(self.tree.line[definitions].tolist(), size[definitions].tolist(), strict=True))

    @cached_property
    def _instantiation_count(self) -> Int64Array:
        return np.bincount(self._row_of_function, minlength=len(self.names))

    @cached_property
    def _sorted_overloads(self) -> tuple[Int64Array, Int64Array, Int64Array]:
        tree = self.tree
        order = np.lexsort((tree.line, self.row_of_definition))
        size = sum_by_index(
            tree.definition, sum_by_index(tree.function, tree.inclusive, len(tree.definition)), len(order)
        )
        return order, self.row_of_definition[order].astype(np.int64), size

    @cached_property
    def entity_of_root(self) -> Int64Array:
        """-1 for a root whose bytes are not all in one symbol, as in a stripped binary."""
        entities, tree = self._entities, self.tree
        nodes, spans = entities.snapshot.nodes, entities.snapshot.spans
        assert nodes is not None and spans is not None
        root = append_values(np.cumsum(tree.parent < 0, dtype=np.int32), np.int32(0)) - 1
        position = np.zeros(len(self.roots) + 1, np.int64)
        position[root[nodes.node]] = nodes.start
        entity = entities.entity_of_span[find_step_indices(spans.start, position[:-1])]
        root_size = sum_by_index(entity, tree.inclusive[self.roots], len(entities.names) + 1)
        root_entities: Int64Array = np.where(
            (root_size <= append_values(entities.size, -1))[entity], entity, -1
        )
        return root_entities

    def build_forest(
        self, definition_index: Int64Array, entity_index: Int64Array, is_called_in_other: Mask
    ) -> InlineForest:
        """The indices are joint indices. `is_called_in_other` is the result of `find_called_only_in`."""
        tree = self.tree
        entity = append_values(entity_index, -1).astype(np.int32)[self.entity_of_root]
        return InlineForest(
            tree.parent,
            definition_index.astype(np.int32)[self._row_of_function][tree.function],
            np.repeat(entity, np.diff(self.roots, append=len(tree.parent))),
            tree.exclusive,
            tree.inclusive,
            is_called_in_other[tree.function] & (tree.parent >= 0),
        )

    def find_called_only_in(self, other: InlineDefinitionTable, matched_row: Int64Array) -> Mask:
        """Mark the instantiations that are inlined in this build, and only out of line in `other`."""
        other_row = matched_row[self._row_of_function]
        is_never_inlined = (other._function_body_count > 0) & (other._function_site_count == 0)
        rows = np.flatnonzero(
            (self._function_site_count > 0) & np.isin(other_row, other._row_of_function[is_never_inlined])
        )
        other_functions = np.flatnonzero(is_never_inlined & np.isin(other._row_of_function, other_row[rows]))
        out_of_line_keys = {
            (other._row_of_function.item(row), other.tree.symbol[row]) for row in other_functions.tolist()
        }
        is_called = np.zeros(len(other_row), bool)
        is_called[rows] = [
            (other_row.item(row), self.tree.symbol[row]) in out_of_line_keys for row in rows.tolist()
        ]
        return is_called


def match_definitions(
    old: InlineDefinitionTable, new: InlineDefinitionTable
) -> RowMatching[InlineDefinitionTable]:
    matching = RowMatching(old, new, (len(old.names), len(new.names)))
    rows = dict(zip(zip(new.names, new.paths, strict=True), range(len(new.names)), strict=True))
    pairs = {rows[key]: row for row, key in enumerate(zip(old.names, old.paths, strict=True)) if key in rows}
    matching.record_matches(NAME_STAGE, list(pairs.values()), list(pairs))
    matching.match_by_key("moved", lambda side, row: side.names[row], unique=True)
    matching.match_by_key(
        "renamed",
        lambda side, row: (side.paths[row], side.site_count.item(row), side.inclusive.item(row)),
        unique=True,
    )
    return matching


@dataclass(frozen=True)
class InlineContexts:
    """Columns with two rows have the old and the new value."""

    context_of_node: tuple[IndexArray, IndexArray]
    parent: Int64Array  # -1 for a function itself
    definition: RowIndices
    entity: RowIndices
    copy_count: Int64Array  # two rows
    exclusive: Int64Array  # two rows
    inclusive: Int64Array  # two rows
    is_called_in_other: Mask


def align_forests(old: InlineForest, new: InlineForest) -> InlineContexts:
    hashes = np.concatenate([_hash_chains(old), _hash_chains(new)])
    order = np.argsort(hashes)
    is_first = np.diff(hashes[order], prepend=~hashes[order[:1]]) != 0
    context = np.empty(len(hashes), np.int64)
    context[order] = np.cumsum(is_first) - 1
    representative, old_node_count = order[is_first], len(old.parent)
    context_of_node = context[:old_node_count], context[old_node_count:]
    sides = list(zip((old, new), context_of_node, strict=True))
    parent = np.concatenate([append_values(rows, -1)[side.parent] for side, rows in sides])
    return InlineContexts(
        context_of_node,
        parent[representative],
        append_values(old.definition, new.definition)[representative],
        append_values(old.entity, new.entity)[representative],
        np.array([np.bincount(rows, minlength=len(representative)) for rows in context_of_node]),
        np.array([sum_by_index(rows, side.exclusive, len(representative)) for side, rows in sides]),
        np.array([sum_by_index(rows, side.inclusive, len(representative)) for side, rows in sides]),
        np.bincount(
            context, append_values(old.is_called_in_other, new.is_called_in_other), len(representative)
        )
        > 0,
    )


def _hash_chains(forest: InlineForest) -> NDArray[np.uint64]:
    """A polynomial hash of each node's chain, by pointer jumping: each round doubles the length covered."""
    node_key = np.where(forest.parent < 0, ~forest.entity, forest.definition)
    hashes, ancestor, factor = hash_integers(node_key), forest.parent.copy(), 0xD1342543DE82EF95
    rows = np.flatnonzero(ancestor >= 0)
    while len(rows):
        targets = ancestor[rows]
        hashes[rows] += hashes[targets] * np.uint64(factor)
        ancestor[rows] = next_ancestor = ancestor[targets]
        rows, factor = rows[next_ancestor >= 0], factor * factor % 2**64
    return hashes


def find_marked_ancestors(parent: IndexArray, is_marked: Mask) -> IndexArray:
    """For each node, itself if it is marked, or else its nearest marked ancestor, or else its root."""
    is_terminal = is_marked | (parent < 0)
    target = parent.copy()
    target[is_terminal] = np.flatnonzero(is_terminal)
    rows = np.flatnonzero(~is_terminal[target])
    while len(rows):
        target[rows] = next_target = target[target[rows]]
        rows = rows[~is_terminal[next_target]]
    return target
