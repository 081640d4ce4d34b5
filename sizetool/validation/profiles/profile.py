"""Classifies a change as hot or cold by the fraction of a profile in the code that it moves out of line."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sizetool.protocols.changes import Change, MovedBlocks, MovedCalls
from sizetool.results.rejections import Rejection, RejectionCause
from sizetool.snapshot.columns import append_values, expand_ranges
from sizetool.validation.profiles.code_map import NO_PIECES, CodeMap, Pieces, ProfileCosts

HOT_FRACTION = 0.005  # of the whole run
COLD_FRACTION = HOT_FRACTION / 10
MIN_TOTAL_COST = 3 / HOT_FRACTION  # with fewer samples, hot code has over a 5% chance to get none


@dataclass(frozen=True)
class CostBounds:
    """Bounds on the cost of some code. They differ if the profile resolves only the containing function."""

    lower: float
    upper: float


class Profile:
    def __init__(self, code_map: CodeMap, costs: ProfileCosts) -> None:
        self._code_map = code_map
        self._costs = costs
        attributed = [(cost, pieces) for cost, pieces in costs.costs if len(pieces)]
        self._cost = np.array([cost for cost, _ in attributed], np.float64)
        self._piece_counts = np.array([len(pieces) for _, pieces in attributed], np.intp)
        pieces = np.concatenate([NO_PIECES, *(pieces for _, pieces in attributed)])
        order = np.argsort(pieces, kind="stable")
        # Indices into `_cost`, grouped by piece.
        self._rows = np.repeat(np.arange(len(attributed)), self._piece_counts)[order]
        self._row_starts = pieces[order].searchsorted(np.arange(len(code_map.node) + 1))
        tree = code_map.tree
        self._definition = tree.definition[tree.function]
        self._definitions_by_location: dict[tuple[str, int], list[int]] = defaultdict(list)
        for definition, (file, line) in enumerate(zip(tree.file.tolist(), tree.line.tolist(), strict=True)):
            self._definitions_by_location[code_map.paths[file] if file >= 0 else "", line].append(definition)

    def find_rejection(self, change: Change) -> Rejection | None:
        bounds, total = self.compute_cost_bounds(change), self._costs.total
        # A partial change moves only structurally cold code, whatever the cost of the containing function.
        cost = bounds and (bounds.lower if change.kind.is_partial else bounds.upper)
        if not bounds or not cost or cost < HOT_FRACTION * total:
            return None
        figures = f"{round(cost):,} of {round(total):,} {self._costs.unit} ({100 * cost / total:.1f}%)"
        if bounds.lower >= cost:
            message = f"hot: {figures}"
        elif self._costs.is_per_function:
            message = f"hot: up to {figures}"
        else:
            message = f"may be hot: {figures} are in it or in code that the profile cannot tell from it"
        return Rejection(RejectionCause.HOT_IN_PROFILE, message)

    def is_cold(self, change: Change) -> bool:
        bounds, total = self.compute_cost_bounds(change), self._costs.total
        return bounds is not None and total >= MIN_TOTAL_COST and bounds.upper < COLD_FRACTION * total

    def compute_cost_bounds(self, change: Change) -> CostBounds | None:
        """None if the unpatched binary has no code for `change`."""
        pieces = np.unique(self._find_moved_pieces(change))
        if not len(pieces):
            return None
        counts = self._row_starts[pieces + 1] - self._row_starts[pieces]
        indices = expand_ranges(self._row_starts[pieces], counts)
        rows, hit_counts = np.unique(self._rows[indices], return_counts=True)
        return CostBounds(
            float(self._cost[rows[hit_counts == self._piece_counts[rows]]].sum()),
            float(self._cost[rows].sum()),
        )

    def _find_moved_pieces(self, change: Change) -> Pieces:
        code_map, tree, inlined = self._code_map, self._code_map.tree, change.definition
        definitions = [
            d
            for d in self._definitions_by_location.get((inlined.path, inlined.line), ())
            if tree.name[d] == inlined.name
        ]
        nodes = np.flatnonzero(np.isin(self._definition, definitions))
        sites = nodes[tree.parent[nodes] >= 0]
        match change.moved_code:
            case MovedBlocks(spans):
                return self._find_outlined_pieces(nodes, inlined.path, spans)
            case MovedCalls(locations):
                calls = zip(tree.call_file[sites].tolist(), tree.call_line[sites].tolist(), strict=True)
                return self._find_subtree_pieces(
                    sites[[(code_map.paths[file], line) in locations for file, line in calls]]
                )
        return self._find_subtree_pieces(
            nodes if change.kind.affects_out_of_line_copies or not len(sites) else sites
        )

    def _find_subtree_pieces(self, nodes: NDArray[np.intp]) -> Pieces:
        node_list = nodes.tolist()
        return self._code_map.find_node_pieces(
            node_list if self._costs.is_per_function else self._code_map.list_subtree_nodes(node_list)
        )

    def _find_outlined_pieces(
        self, nodes: NDArray[np.intp], path: str, spans: Sequence[tuple[int, int]]
    ) -> Pieces:
        """The calls in `spans`, and the lines entirely within them; other lines have the hot condition."""
        code_map, tree = self._code_map, self._code_map.tree
        text = Path(path).read_bytes()
        starts = [0, *(match.end() for match in re.finditer(b"\n", text))]
        lines = [
            number
            for start, end in spans
            for number in range(bisect_right(starts, start), bisect_right(starts, end) + 1)
            if not text[starts[number - 1] : start].strip()
            and not text[end : [*starts, None][number]].strip()
        ]
        children = np.flatnonzero(np.isin(tree.parent, nodes) & (tree.call_line <= len(starts)))
        offsets = np.array(starts)[tree.call_line[children] - 1] + tree.call_column[children] - 1
        moved_calls = children[
            [any(start <= offset < end for start, end in spans) for offset in offsets.tolist()]
        ]
        node_pieces = code_map.find_node_pieces(nodes.tolist())
        return append_values(
            node_pieces[np.isin(code_map.line[node_pieces], lines)], self._find_subtree_pieces(moved_calls)
        )
