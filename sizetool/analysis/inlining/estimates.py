"""Estimates the saving from keeping a definition out of line. Estimates only order the search."""

import os
from collections.abc import Collection
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sizetool.analysis.inlining.chains import InlineChains
from sizetool.analysis.inlining.definitions import InlinedCall, InlinedDefinition
from sizetool.binary.demangling.names import demangle_symbol
from sizetool.snapshot.inline_tree import InlineTree

CALL_COST = 5  # bytes of the call instruction
ARGUMENT_COST = 4  # bytes to pass one argument, including `this`
SMALL_CONSTRUCTOR_SIZE = 40  # below this the object is in registers, and a call would spill it to memory
ACCESSOR_SIZE = 24  # a smaller copy is an accessor, whose computation the caller folds
LOST_OPTIMIZATION_COST = 9  # bytes that the caller grows by in either case
FUNCTION_OVERHEAD = 48  # prologue, epilogue, alignment and unwind entries
MIN_CALL_COST_FACTOR = 0.65  # the best-case cost of a call, as a fraction of its usual cost
OPTIMISTIC_SAVING_FACTOR = 0.5  # the expected fraction of the best-case saving
COLD_SAVING_FACTOR = 0.2  # the fraction of a function's inlined bytes that marking it cold removes
DefinitionKey = tuple[str, int, str]  # a definition's path, line and name; stable across rescans
FloatArray = NDArray[np.float64]


class SavingEstimator:
    """Estimates savings by definition, assuming those passed to `apply_outlining` are no longer inlined."""

    def __init__(self, tree: InlineTree) -> None:
        self._tree = tree
        self._definition = tree.definition[tree.function]
        self._levels = _group_nodes_by_depth(tree.parent)
        self._paths = [os.path.realpath(path) if os.path.isabs(path) else path for path in tree.files]
        self._call_cost = _estimate_call_costs(tree)[tree.function]
        self._chains = InlineChains(tree, self._levels, self.get_key, self._get_path)
        self.apply_outlining(())

    def apply_outlining(self, definitions: Collection[int]) -> None:
        """Simulate a rescan: each instantiation of `definitions` keeps one copy; the others become calls."""
        tree = self._tree
        is_site = tree.parent >= 0
        is_outlined = is_site & np.isin(self._definition, list(definitions))
        has_body = np.bincount(tree.function[~is_site], minlength=len(tree.definition)) > 0
        largest_first = np.flatnonzero(is_outlined)[np.argsort(-tree.inclusive[is_outlined], kind="stable")]
        functions, first_index = np.unique(tree.function[largest_first], return_index=True)
        is_new_body = np.zeros(len(is_site), bool)
        is_new_body[largest_first[first_index[~has_body[functions]]]] = True

        is_live = np.ones(len(is_site), bool)
        for nodes in self._levels[1:]:
            is_live[nodes] = is_new_body[nodes] | (is_live[tree.parent[nodes]] & ~is_outlined[nodes])
        size = tree.exclusive.astype(np.float64)
        for nodes in reversed(self._levels[1:]):
            np.add.at(
                size, tree.parent[nodes], np.where(is_outlined[nodes], self._call_cost[nodes], size[nodes])
            )
        self._size = size
        self._is_site = is_site & is_live & ~is_outlined
        self._has_body = has_body
        self.savings = self._estimate_savings((size - self._call_cost)[self._is_site], FUNCTION_OVERHEAD)
        # A copy may cost more than its size, in exception tables and register pressure.
        best_case = np.maximum(size - MIN_CALL_COST_FACTOR * self._call_cost, 0)[self._is_site]
        self.optimistic_savings = OPTIMISTIC_SAVING_FACTOR * self._estimate_savings(
            best_case, FUNCTION_OVERHEAD // 2, use_largest_copy=False
        )
        is_root = ~is_site | is_new_body
        inlined_size = size[is_root] - tree.exclusive[is_root]
        self.cold_savings = COLD_SAVING_FACTOR * np.bincount(
            self._definition[is_root], inlined_size, len(tree.line)
        )

    def _estimate_savings(
        self, gains: FloatArray, overhead: int, use_largest_copy: bool = True
    ) -> FloatArray:
        """`gains` are by site. A function with no body yet gets one: its largest or its mean copy."""
        tree = self._tree
        functions, size = tree.function[self._is_site], self._size[self._is_site]
        function_count = len(tree.definition)
        copy_count = np.bincount(functions, minlength=function_count)
        body_size = np.bincount(functions, size, function_count) / np.maximum(copy_count, 1)
        if use_largest_copy:
            np.maximum.at(body_size, functions, size)
        cost = np.where(self._has_body | (copy_count == 0), 0, body_size + overhead)
        gain = np.bincount(functions, gains, function_count) - cost
        return np.bincount(tree.definition, gain, len(tree.line)).astype(np.float64)

    def rank_definitions(self, savings: FloatArray, min_saving: float) -> list[int]:
        """The definitions with `savings` of at least `min_saving` bytes, largest first."""
        definitions = np.flatnonzero(savings >= min_saving).tolist()
        return sorted(definitions, key=lambda definition: (-savings[definition], self.get_key(definition)))

    def collect_symbols(self, definition: int) -> set[str]:
        order, starts = self._nodes_by_definition
        functions = np.unique(self._tree.function[order[starts[definition] : starts[definition + 1]]])
        return {self._tree.symbol[function] for function in functions.tolist()}

    def get_key(self, definition: int) -> DefinitionKey:
        return (
            self._get_path(self._tree.file[definition]),
            int(self._tree.line[definition]),
            self._tree.name[definition],
        )

    def _get_path(self, file: int) -> str:
        return self._paths[file] if file >= 0 else ""

    def _find_sites(self, definition: int) -> NDArray[np.intp]:
        order, starts = self._nodes_by_definition
        nodes = order[starts[definition] : starts[definition + 1]]
        return nodes[self._is_site[nodes]]

    @cached_property
    def _nodes_by_definition(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        order = np.argsort(self._definition, kind="stable")
        return order, np.searchsorted(self._definition[order], np.arange(len(self._tree.line) + 1))

    def compute_overlaps(self, definition: int) -> dict[int, float]:
        """The definitions inlined around or into `definition`, with the fraction of its bytes each covers."""
        tree = self._tree
        sites = self._find_sites(definition)
        overlap = np.zeros(len(tree.line))
        nodes, size = sites, self._size[sites]
        while len(nodes := tree.parent[nodes].astype(np.intp)):
            is_inlined = self._is_site[nodes]
            nodes, size = nodes[is_inlined], size[is_inlined]
            np.add.at(overlap, self._definition[nodes], size)
        is_inside = np.zeros(len(self._is_site), bool)
        is_inside[sites] = True
        for level in self._levels[1:]:
            is_inside[level] |= is_inside[tree.parent[level]] & self._is_site[level]
        np.add.at(overlap, self._definition[is_inside], self._size[is_inside])
        overlap[definition] = 0
        total = max(self._size[sites].sum(), 1)
        return {int(other): min(float(overlap[other] / total), 1.0) for other in np.flatnonzero(overlap)}

    def compute_affected_fraction(self, definition: int) -> float:
        """The fraction of all code that is in out-of-line functions with a copy of `definition`."""
        roots = np.flatnonzero(self._tree.parent < 0)
        root_indices = np.unique(np.searchsorted(roots, self._find_sites(definition), side="right") - 1)
        return float(self._size[roots[root_indices]].sum() / max(self._size[roots].sum(), 1))

    def find_dominant_caller(self, definition: int) -> int | None:
        """The caller that contains over half of the inlined bytes of `definition`, or None."""
        nodes = self._find_sites(definition)
        size_by_caller = np.bincount(self._definition[self._tree.parent[nodes]], self._size[nodes], 1)
        caller = int(size_by_caller.argmax())
        return caller if caller != definition and size_by_caller[caller] * 2 > size_by_caller.sum() else None

    def describe_definition(self, definition: int) -> InlinedDefinition:
        tree = self._tree
        order, starts = self._nodes_by_definition
        nodes = self._find_sites(definition)
        locations = np.stack(
            [
                tree.call_file[nodes],
                tree.call_line[nodes],
                tree.call_column[nodes],
                self._definition[tree.parent[nodes]],
            ],
            axis=1,
        )
        distinct_locations, inverse, copy_counts = np.unique(
            locations, axis=0, return_inverse=True, return_counts=True
        )
        sizes = np.bincount(inverse.ravel(), self._size[nodes], len(distinct_locations))
        calls = (
            InlinedCall(self._get_path(file), line, column, tree.name[caller], int(count), int(size))
            for (file, line, column, caller), count, size in zip(
                distinct_locations.tolist(), copy_counts, sizes, strict=True
            )
        )
        all_nodes = order[starts[definition] : starts[definition + 1]]
        is_inlined = tree.parent[all_nodes] >= 0
        path, line, name = self.get_key(definition)
        return InlinedDefinition(
            name,
            path,
            line,
            symbols=tuple(sorted(self.collect_symbols(definition))),
            mean_size=int(self._size[nodes].mean()) if len(nodes) else 0,
            calls=tuple(sorted(calls, key=lambda call: (call.path, call.line, call.column, call.caller))),
            units=self._list_units(nodes if len(nodes) else all_nodes),
            chains=self._chains.find_chains(all_nodes[is_inlined]),
            callees=self._chains.find_callees(all_nodes),
            emitting_units=self._list_units(all_nodes[~is_inlined]),
        )

    def _list_units(self, nodes: NDArray[np.intp]) -> tuple[str, ...]:
        """The sources of the units that contain `nodes`, smallest first."""
        units = sorted(np.unique(self._tree.unit[nodes]).tolist(), key=lambda unit: self._unit_sizes[unit])
        return tuple(dict.fromkeys(os.path.realpath(self._tree.units[unit]) for unit in units))

    @cached_property
    def _unit_sizes(self) -> NDArray[np.intp]:
        return np.bincount(self._tree.unit)


def _estimate_call_costs(tree: InlineTree) -> FloatArray:
    """By function: the size in bytes of a call that replaces an inlined copy."""
    is_site = tree.parent >= 0
    function_count = len(tree.definition)
    copy_count = np.bincount(tree.function[is_site], minlength=function_count)
    mean_size = np.bincount(tree.function[is_site], tree.inclusive[is_site], function_count) / np.maximum(
        copy_count, 1
    )
    # Instantiations have the same parameters, so demangle one name per definition that could save bytes.
    candidates = np.flatnonzero(mean_size > CALL_COST + ARGUMENT_COST)
    definitions, first_index = np.unique(tree.definition[candidates], return_index=True)
    argument_count, size_threshold = np.ones(len(tree.line)), np.full(len(tree.line), ACCESSOR_SIZE)
    for definition, function in zip(definitions.tolist(), candidates[first_index].tolist(), strict=True):
        *scope, name = tree.name[definition].split("::")
        argument_count[definition] = bool(scope) + _count_parameters(demangle_symbol(tree.symbol[function]))
        size_threshold[definition] = (
            0 if name.startswith("~") else SMALL_CONSTRUCTOR_SIZE if scope[-1:] == [name] else ACCESSOR_SIZE
        )
    costs: FloatArray = (
        CALL_COST
        + ARGUMENT_COST * argument_count[tree.definition]
        + LOST_OPTIMIZATION_COST * (mean_size < size_threshold[tree.definition])
    )
    return costs


def _count_parameters(signature: str) -> int:
    """The parameter count of a demangled `signature`. A C name has no parameter list, so 2 is assumed."""
    depth, comma_count = 0, 0
    end = signature.rfind(")")
    for index in range(end, -1, -1):
        depth += (signature[index] in ")>") - (signature[index] in "(<")
        comma_count += depth == 1 and signature[index] == ","
        if depth == 0:
            return comma_count + (index + 1 < end)
    return 2


def _group_nodes_by_depth(parent: NDArray[np.int32]) -> list[NDArray[np.intp]]:
    """The nodes at each depth."""
    depth = np.zeros(len(parent), np.int32)
    nodes = np.flatnonzero(parent >= 0)
    ancestors = parent[nodes]
    while len(nodes):
        depth[nodes] += 1
        ancestors = parent[ancestors]
        nodes, ancestors = nodes[ancestors >= 0], ancestors[ancestors >= 0]
    order = np.argsort(depth, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(depth[order])) + 1)
