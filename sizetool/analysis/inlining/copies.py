"""One function's inline sites, inline chains, and bytes per source line."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from difflib import get_close_matches

import numpy as np
from numpy.typing import NDArray

from sizetool.analysis.grouping.intervals import mark_outermost_sites, split_intervals
from sizetool.binary.demangling.names import compute_family
from sizetool.binary.demangling.template_families import get_cpp_family
from sizetool.errors import InputError
from sizetool.results.explanation import ExplainedChain, ExplainedDefinition, ExplainedLine, ExplainedSite
from sizetool.snapshot.columns import append_values
from sizetool.snapshot.tables import Snapshot, SnapshotFields

EXPLAIN_FIELDS = SnapshotFields.INLINES | SnapshotFields.LINES
_MAX_LISTED_NAMES = 8  # in an error message


class UnknownFunctionError(InputError):
    pass


def resolve_function_name(query: str, names: Collection[str]) -> str:
    """The one of `names` that matches `query`, which may be mangled, have arguments or lack its scope."""
    requested = query.strip().removeprefix("::")
    for name in (
        requested,
        compute_family(requested) if requested.startswith(("_Z", "_R")) else get_cpp_family(requested),
    ):
        matches = [name] if name in names else sorted({each for each in names if each.endswith(f"::{name}")})
        if len(matches) == 1:
            return matches[0]
        if matches:
            listing = ", ".join(matches[:_MAX_LISTED_NAMES])
            if len(matches) > _MAX_LISTED_NAMES:
                listing += f" and {len(matches) - _MAX_LISTED_NAMES} more"
            raise InputError(f"{query!r} could be {listing}; give more of its scope, or its FILE:LINE")
    name_by_unqualified = {each.rpartition("::")[2]: each for each in names}
    close_matches = [
        name_by_unqualified[each]
        for each in get_close_matches(requested.rpartition("::")[2][:200], name_by_unqualified, 3, 0.75)
    ]
    advice = (
        f"did you mean {' or '.join(close_matches)}?"
        if close_matches
        else "`sizetool scan --by inline` lists the names"
    )
    raise UnknownFunctionError(f"no code in the binary comes from a function {query!r}; {advice}")


class FunctionCopies:
    """The machine code of the definitions that `query`, a name or `FILE:LINE`, selects."""

    def __init__(self, snapshot: Snapshot, query: str) -> None:
        tree = snapshot.inlines
        if tree is None or not len(tree.parent):
            raise UnknownFunctionError(
                "the binary has no inline info; build it with -g, or pass its build with -p"
            )
        self._snapshot, self._tree = snapshot, tree
        self._names = list(tree.name)
        self._selected_definitions = self._find_by_location(query) or self._find_by_name(
            resolve_function_name(query, set(self._names))
        )
        self.name = self._names[self._selected_definitions[0]]
        self._definition = tree.definition[tree.function]
        self._nodes = np.flatnonzero(np.isin(self._definition, self._selected_definitions)).astype(np.int32)
        self._sites = self._nodes[tree.parent[self._nodes] >= 0]
        # One overload may be inlined into another; merge them to count each byte once.
        merged = np.where(
            np.isin(self._definition, self._selected_definitions),
            self._selected_definitions[0],
            self._definition,
        )
        self._sizes = tree.inclusive[self._sites] * mark_outermost_sites(
            tree, self._sites, merged.astype(np.int32)
        )
        self.inclusive = int(self._sizes.sum())

    def _find_by_name(self, name: str) -> list[int]:
        return [row for row, each in enumerate(self._names) if each == name]

    def _find_by_location(self, query: str) -> list[int]:
        if not (match := re.fullmatch(r"(?:\./)?(.+):(\d{1,9})", query.strip())):
            return []
        rows = np.flatnonzero(self._tree.line == int(match[2])).tolist()
        return [row for row in rows if f"/{self._get_path(self._tree.file[row])}".endswith(f"/{match[1]}")]

    def _get_path(self, file: int) -> str:
        return self._tree.files[file] if file >= 0 else ""

    def list_sites(self) -> tuple[ExplainedSite, ...]:
        tree, sites = self._tree, self._sites
        columns = tree.call_file[sites], tree.call_line[sites], self._definition[tree.parent[sites]]
        keys = (
            (self._get_path(file), line, self._names[caller])
            for file, line, caller in zip(*(column.tolist() for column in columns), strict=True)
        )
        return tuple(
            ExplainedSite(*key, copy_count, size) for key, copy_count, size in self._sum_by_key(keys)
        )

    def list_chains(self) -> tuple[ExplainedChain, ...]:
        parents, chain_by_node = self._tree.parent, dict[int, tuple[str, ...]]({-1: ()})

        def get_chain(node: int) -> tuple[str, ...]:
            pending = []
            while node not in chain_by_node:
                pending.append(node)
                node = int(parents[node])
            for child in reversed(pending):
                chain_by_node[child], node = (
                    (*chain_by_node[node], self._names[self._definition[child]]),
                    child,
                )
            return chain_by_node[node]

        return tuple(
            ExplainedChain(*row) for row in self._sum_by_key(map(get_chain, parents[self._sites].tolist()))
        )

    def _sum_by_key[Key](self, keys: Iterable[Key]) -> list[tuple[Key, int, int]]:
        copy_counts, sizes = Counter[Key](), Counter[Key]()
        for key, size in zip(keys, self._sizes.tolist(), strict=True):
            copy_counts[key] += 1
            sizes[key] += size
        return [(key, copy_counts[key], size) for key, size in sizes.most_common()]

    def list_definitions(self) -> tuple[ExplainedDefinition, ...]:
        tree, intervals = self._tree, split_intervals(self._snapshot, EXPLAIN_FIELDS, include_sites=False)
        assert intervals.node is not None and intervals.file is not None and intervals.line is not None
        is_exclusive = np.isin(intervals.node, self._nodes)
        is_callee = np.isin(tree.parent, self._nodes)
        node = append_values(intervals.node[is_exclusive], tree.parent[is_callee])
        file = append_values(intervals.file[is_exclusive], tree.call_file[is_callee])
        line = append_values(intervals.line[is_exclusive], tree.call_line[is_callee])
        size = append_values(intervals.length[is_exclusive], tree.inclusive[is_callee])
        outermost_sites = self._sites[mark_outermost_sites(tree, self._sites, self._definition)]
        definitions = []
        for row in self._selected_definitions:
            bodies = self._nodes[(self._definition[self._nodes] == row) & (tree.parent[self._nodes] < 0)]
            copies = outermost_sites[self._definition[outermost_sites] == row]
            lines = np.where((file == tree.file[row]) & (line >= tree.line[row]), line, 0)
            inlined, out_of_line = (
                _sum_by_line(lines, size, np.isin(node, nodes)) for nodes in (copies, bodies)
            )
            source = tuple(
                ExplainedLine(number, inlined[number], out_of_line[number])
                for number in sorted({*inlined, *out_of_line})
            )
            name_and_location = self._names[row], self._get_path(tree.file[row]), int(tree.line[row])
            site_count = int(np.count_nonzero(self._definition[self._sites] == row))
            definitions.append(
                ExplainedDefinition(
                    *name_and_location, site_count, inlined.total(), len(bodies), out_of_line.total(), source
                )
            )
        return tuple(
            sorted(definitions, key=lambda each: (-each.inclusive, -each.out_of_line, each.path, each.line))
        )


def _sum_by_line(lines: NDArray[np.int32], sizes: NDArray[np.int64], mask: NDArray[np.bool_]) -> Counter[int]:
    distinct_lines, inverse = np.unique(lines[mask], return_inverse=True)
    sums = np.bincount(inverse, sizes[mask], len(distinct_lines)).astype(np.int64)
    return Counter(dict(zip(distinct_lines.tolist(), sums.tolist(), strict=True)))
