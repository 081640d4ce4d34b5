"""Extracts a definition's inline chains and inlined callees from an inline tree."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from sizetool.analysis.inlining.definitions import CallFrame, SourceFunction
from sizetool.snapshot.columns import expand_ranges
from sizetool.snapshot.inline_tree import InlineTree, LinkedInlineTree

NodeIndices = NDArray[np.intp]


class InlineChains:
    def __init__(
        self,
        tree: InlineTree,
        levels: Sequence[NodeIndices],
        get_key: Callable[[int], tuple[str, int, str]],
        get_path: Callable[[int], str],
    ) -> None:
        """`levels` has the nodes at each depth. `get_key` gives a definition's path, line and name."""
        self._tree = tree
        self._levels = levels
        self._get_path = get_path
        self._definition = tree.definition[tree.function]
        self._frames: dict[int, CallFrame] = {}
        self._intern_frame = cache(CallFrame)

        @cache
        def get_function(definition: int) -> SourceFunction:
            path, line, name = get_key(definition)
            return SourceFunction(name, path, line)

        self._get_function = get_function

    def find_chains(self, sites: NodeIndices) -> tuple[CallFrame, ...]:
        """The distinct chains of the inlined copies `sites`."""
        return tuple(dict.fromkeys(map(self._get_frame, sites.tolist())))

    def find_callees(self, nodes: NodeIndices) -> tuple[SourceFunction, ...]:
        """The definitions that are inlined into `nodes`, at any depth."""
        descendants = expand_ranges(nodes + 1, self._descendant_counts[nodes])
        return tuple(map(self._get_function, np.unique(self._definition[descendants]).tolist()))

    def _get_frame(self, site: int) -> CallFrame:
        tree, uncached, node = self._tree, [], site
        while node not in self._frames and (parent := tree.parent.item(node)) >= 0:
            uncached.append((node, parent))
            node = parent
        for node, parent in reversed(uncached):
            self._frames[node] = self._intern_frame(
                self._get_path(tree.call_file.item(node)),
                tree.call_line.item(node),
                tree.call_column.item(node),
                self._get_function(self._definition.item(parent)),
                self._frames.get(parent),
                self._special_sections.get(parent, ""),
            )
        return self._frames[site]

    @cached_property
    def _special_sections(self) -> dict[int, str]:
        """By out-of-line node. One whose code is all inlined has no exclusive address range."""
        tree = self._tree
        by_node = tree.special_sections if isinstance(tree, LinkedInlineTree) else {}
        roots = np.flatnonzero(tree.parent < 0)
        containing_roots = roots[np.searchsorted(roots, list(by_node), side="right") - 1]
        return dict(zip(containing_roots.tolist(), by_node.values(), strict=True))

    @cached_property
    def _descendant_counts(self) -> NodeIndices:
        counts = np.zeros(len(self._definition), np.intp)
        for nodes in reversed(self._levels[1:]):
            np.add.at(counts, self._tree.parent[nodes], counts[nodes] + 1)
        return counts
