"""The call graph of a flattened module, and which calls may execute repeatedly."""

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from sizetool.languages.mlir.generic_form import MlirOperation
from sizetool.languages.mlir.text import parse_symbol_name

# Any other operation with a region may be a loop, as those of linalg and of unknown dialects are.
_NON_LOOP_OPS = frozenset(
    ("scf.if", "scf.index_switch", "scf.execute_region", "affine.if", "memref.alloca_scope", "vector.mask")
)
_INDIRECT_CALLEE = (
    ""  # stands for the target of an indirect call, which is any function whose address is taken
)


@dataclass(frozen=True)
class MlirCallSite:
    op: MlirOperation
    caller: str
    callee: str
    parent_op_name: str  # the name of the operation whose region holds it
    in_loop: bool


class MlirCallGraph:
    def __init__(self, module: MlirOperation) -> None:
        self.module = module
        self.functions = {op.symbol or "": op for op in module.children if op.is_function}
        self._sites_by_callee: dict[str, list[MlirCallSite]] = defaultdict(list)
        self._callees: dict[str, set[str]] = defaultdict(set)
        for name, function in self.functions.items():
            for op, parent, in_loop in _iter_nested_operations(function, False):
                if (callee := op.attributes.get("callee", "")).startswith(
                    "@"
                ) or op.name == "func.call_indirect":
                    site = MlirCallSite(op, name, parse_symbol_name(callee.encode()), parent.name, in_loop)
                    self._sites_by_callee[site.callee].append(site)
                    self._callees[name].add(site.callee)
                elif op.name == "func.constant":
                    self._callees[_INDIRECT_CALLEE].add(parse_symbol_name(op.attributes["value"].encode()))

    def get_calls_to(self, callee: str) -> list[MlirCallSite]:
        return self._sites_by_callee.get(callee, [])

    @cached_property
    def recursive_functions(self) -> set[str]:
        return _find_cyclic_nodes(self._callees)

    def is_repeated(self, site: MlirCallSite) -> bool:
        """Whether `site` runs in a loop or a recursion, in its own function or in any caller."""
        return site.in_loop or site.caller in self._repeated_functions

    @cached_property
    def _repeated_functions(self) -> set[str]:
        loop_callees = {
            callee for callee, sites in self._sites_by_callee.items() if any(site.in_loop for site in sites)
        }
        return find_reachable(self._callees, loop_callees | self.recursive_functions)


def _iter_nested_operations(
    parent: MlirOperation, in_loop: bool
) -> Iterator[tuple[MlirOperation, MlirOperation, bool]]:
    for region in parent.regions:
        cyclic_blocks = (
            _find_cyclic_nodes(dict(enumerate(block.successors for block in region))) if region[1:] else set()
        )
        for index, block in enumerate(region):
            is_block_in_loop = in_loop or index in cyclic_blocks
            for op in block.ops:
                yield op, parent, is_block_in_loop
                yield from _iter_nested_operations(op, is_block_in_loop or op.name not in _NON_LOOP_OPS)


def find_reachable[Node: Hashable](
    edges: Mapping[Node, Iterable[Node]], roots: Iterable[Node], excluded: Container[Node] = ()
) -> set[Node]:
    """Return `roots` and the nodes reachable from them without passing through `excluded`."""
    reached = set(roots)
    pending = list(reached)
    while pending:
        new_nodes = {
            node for node in edges.get(pending.pop(), ()) if node not in reached and node not in excluded
        }
        reached |= new_nodes
        pending += new_nodes
    return reached


def _find_cyclic_nodes[Node: Hashable](edges: Mapping[Node, Iterable[Node]]) -> set[Node]:
    """Return the nodes on a cycle, by Kosaraju's algorithm for strongly connected components."""
    reverse_edges: dict[Node, list[Node]] = defaultdict(list)
    for node, targets in edges.items():
        for target in targets:
            reverse_edges[target].append(node)
    cyclic_nodes: set[Node] = set()
    assigned_nodes: set[Node] = set()
    for node in reversed(list(_iter_postorder(edges))):
        if node not in assigned_nodes:
            component = find_reachable(reverse_edges, [node], assigned_nodes)
            assigned_nodes |= component
            if len(component) > 1 or node in reverse_edges[node]:
                cyclic_nodes |= component
    return cyclic_nodes


def _iter_postorder[Node: Hashable](edges: Mapping[Node, Iterable[Node]]) -> Iterator[Node]:
    seen: set[Node] = set()
    pending = [(node, False) for node in edges]
    while pending:
        node, is_finished = pending.pop()
        if is_finished:
            yield node
        elif node not in seen:
            seen.add(node)
            pending += [(node, True), *((target, False) for target in edges.get(node, ()))]
