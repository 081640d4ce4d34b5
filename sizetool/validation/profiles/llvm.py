"""LLVM's profiles, instrumented and sampled, in the text that llvm-profdata prints for them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from sizetool.binary.demangling.names import strip_symbol_suffixes
from sizetool.validation.profiles.code_map import (
    NO_PIECES,
    CodeMap,
    Pieces,
    ProfileCosts,
    create_mismatch_error,
)

_COUNTERS = re.compile(
    r"^(.+)\n# Func Hash:\n\d+\n# Num Counters:\n\d+\n# Counter Values:\n((?:\d{1,20}\n)*)", re.M
)
_MAX_PREINLINED_SIZE = 400  # bytes: no larger function is inlined before IR-level counters are placed
_FUNCTION = re.compile(r"(?:\[(?:.* @ )?+(.*)\]|(\S.*)):\d+:\d+")
_BODY = re.compile(r"( +)(\d{1,9})(?:\.\d+)?: (?:(\d{1,20})(?: .*)?|(.*):\d+)")


def read_counters(path: Path, text: str, code_map: CodeMap) -> ProfileCosts:
    """A function's cost is the sum of its counters, wherever it was inlined afterwards."""
    counts: Counter[str] = Counter()
    for name, values in _COUNTERS.findall(text):
        counts[_parse_symbol(name)] += sum(map(int, values.split()))
    _check_profile_match(path, code_map, counts)
    # With -fprofile-generate, small functions are inlined first, and their blocks count for the caller.
    has_preinlining = bool(re.search(r"^:(cs)?ir$", text, re.M))
    costs = []
    for symbol, count in counts.items():
        if count and (nodes := code_map.nodes_by_symbol.get(symbol)):
            costs.append(
                (
                    count,
                    code_map.find_node_pieces(
                        list(_iter_counted_nodes(code_map, nodes, counts)) if has_preinlining else nodes
                    ),
                )
            )
    return ProfileCosts(costs, counts.total(), "counted blocks", is_per_function=True)


def _iter_counted_nodes(code_map: CodeMap, nodes: Sequence[int], counts: Counter[str]) -> Iterator[int]:
    tree = code_map.tree
    for root in nodes:
        node = root
        while node < code_map.subtree_end[root]:
            is_large = node != root and tree.inclusive[node] > _MAX_PREINLINED_SIZE
            if is_large and tree.symbol[tree.function[node]] in counts:
                node = code_map.subtree_end[node]
            else:
                yield node
                node += 1


def read_samples(path: Path, text: str, code_map: CodeMap) -> ProfileCosts:
    """Each function lists the samples of its lines, and nested in those, the samples of inlined callees."""
    costs: list[tuple[float, Pieces]] = []
    counts: Counter[str] = Counter()
    stack: list[list[int]] = [[]]  # the candidate nodes at each nesting level
    outer_symbol = ""
    for line in text.splitlines():
        if body := _BODY.fullmatch(line):
            del stack[len(body[1]) :]
            if body[3] is None:
                stack.append(_find_inlined_nodes(code_map, stack[-1], int(body[2]), _parse_symbol(body[4])))
            elif count := int(body[3]):
                counts[outer_symbol] += count
                costs.append((count, _find_line_pieces(code_map, stack[-1], int(body[2]))))
        elif function := _FUNCTION.fullmatch(line):
            outer_symbol = _parse_symbol(function[1] or function[2])
            nodes = code_map.nodes_by_symbol.get(outer_symbol, [])
            stack = [[node for node in nodes if code_map.tree.parent[node] < 0 and function[2]] or nodes]
    _check_profile_match(path, code_map, counts)
    return ProfileCosts(costs, counts.total(), "samples")


def _find_inlined_nodes(code_map: CodeMap, callers: list[int], offset: int, symbol: str) -> list[int]:
    """If the profiled build inlined differently from this one, return every copy of `symbol`."""
    tree, parents = code_map.tree, set(callers)
    copies = code_map.nodes_by_symbol.get(symbol, [])
    callees = [node for node in copies if tree.parent[node] in parents]
    on_line = [
        node
        for node in callees
        if tree.call_line[node] == _compute_line(code_map, int(tree.parent[node]), offset)
    ]
    return on_line or callees or copies


def _find_line_pieces(code_map: CodeMap, nodes: list[int], offset: int) -> Pieces:
    if not nodes:
        return NO_PIECES
    pieces = code_map.find_node_pieces(nodes)
    on_line = pieces[code_map.line[pieces] == _compute_line(code_map, nodes[0], offset)]
    return on_line if len(on_line) else pieces


def _compute_line(code_map: CodeMap, node: int, offset: int) -> int:
    return int(code_map.tree.line[code_map.tree.definition[code_map.tree.function[node]]]) + offset


def _parse_symbol(name: str) -> str:
    """The name of a static function is prefixed with its file name."""
    return strip_symbol_suffixes(re.split("[;:]", name)[-1])


def _check_profile_match(path: Path, code_map: CodeMap, counts: Counter[str]) -> None:
    """Raise InputError if under 10% of `counts` match. Functions that compile to nothing are counted too."""
    executed = [symbol for symbol, count in counts.items() if count and symbol != "main"]
    binary_symbols = {
        *code_map.nodes_by_symbol,
        *(strip_symbol_suffixes(n) for names in code_map.functions.names for n in names),
    }
    if (
        executed
        and sum(counts[symbol] for symbol in executed if symbol in binary_symbols)
        < sum(map(counts.__getitem__, executed)) / 10
    ):
        missing = max(set(executed) - binary_symbols, key=counts.__getitem__)
        raise create_mismatch_error(
            path, code_map.binary, f"its hottest functions, such as {missing}, are not in it"
        )
