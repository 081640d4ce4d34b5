"""Splits a program's machine code into pieces that are fine enough for the locations of any profile."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sizetool.binary.dwarf import read_debug_info
from sizetool.binary.elf import image as elf
from sizetool.binary.elf.functions import FunctionTable, open_elf, read_functions
from sizetool.errors import InputError
from sizetool.snapshot.columns import append_values
from sizetool.snapshot.debug_info import DebugInfoParts, DebugObject

Pieces = NDArray[np.intp]
NO_PIECES: Pieces = np.empty(0, np.intp)
MIN_MATCH_FRACTION = 0.9  # the fraction of a profile's cost in the binary that must match its code


@dataclass(frozen=True)
class ProfileCosts:
    """The costs in a profile. Each lies somewhere in its pieces; a finer profile has fewer per cost."""

    costs: Sequence[tuple[float, Pieces]]
    total: float  # of the whole run, libraries included
    unit: str  # such as "samples"
    is_per_function: bool = False  # whether costs are counted per function, before inlining


def create_mismatch_error(profile: Path, binary: Path, reason: str) -> InputError:
    return InputError(f"{profile} is not a profile of {binary}: {reason}; profile the current build again")


class CodeMap:
    """A *piece* is a run of instructions of one node and one line. Each node also has an empty piece.

    `profiled` is the user's binary, and `rebuilt` the same code with inline info.
    """

    def __init__(self, profiled: Path, rebuilt: Path) -> None:
        self.binary = profiled
        self.elf = open_elf(profiled)
        self._rebuilt_functions = read_functions(open_elf(rebuilt))
        self.is_stripped = not self.elf.find_sections_by_type(elf.SHT.SYMTAB)
        self.functions: FunctionTable = (
            self._rebuilt_functions if self.is_stripped else read_functions(self.elf)
        )
        debug = read_debug_info([DebugObject(rebuilt)], DebugInfoParts.INLINES | DebugInfoParts.LINES)
        assert debug.inlines and debug.node_ranges and debug.lines
        self.tree = tree = debug.inlines
        if not len(debug.node_ranges.start):
            raise InputError(
                f"the rebuild of {profiled} has no debug info to map the profile to; omit --profile"
            )
        if self.is_stripped and _list_code_ranges(self.elf) != _list_code_ranges(open_elf(rebuilt)):
            raise InputError(
                f"{profiled} is stripped and its rebuild has other addresses; link it without -s"
            )
        self.paths = [os.path.realpath(path) if os.path.isabs(path) else path for path in tree.files]
        nodes, lines = debug.node_ranges, debug.lines
        boundaries = np.unique(np.concatenate([nodes.start, nodes.end, lines.start, lines.end]))
        empty = np.full(len(tree.parent), -1)
        self.starts = boundaries.astype(np.int64)
        self.node = append_values(
            _lookup_ranges(nodes.start, nodes.end, nodes.row, boundaries), np.arange(len(empty))
        )
        self.file = append_values(_lookup_ranges(lines.start, lines.end, lines.file, boundaries), empty)
        self.line = append_values(_lookup_ranges(lines.start, lines.end, lines.line, boundaries), empty)

    def is_same_file(self, name: str) -> bool | None:
        """Whether the profiled file `name` has this binary's code; None if it can no longer be read."""
        try:
            other = open_elf(Path(name)) if os.path.isfile(name) else None
        except InputError, OSError:
            other = None
        return None if other is None else other.read_section(".text") == self.elf.read_section(".text")

    def select_objects(self, profile: Path, names: Iterable[str]) -> set[str]:
        """The object `names` that denote the binary: itself, or a copy that may be renamed or stripped."""
        binary_names = {self.binary.name, self.binary.resolve().name}
        is_same = {name: self.is_same_file(name) for name in set(names)}
        same_name = sorted(
            name for name in is_same if os.path.basename(name.removesuffix(" (deleted)")) in binary_names
        )
        if matches := {name for name in is_same if is_same[name]} or {
            name for name in same_name if is_same[name] is None
        }:
            return matches
        reason = (
            f"it ran {same_name[0]}, which has other code"
            if same_name
            else "none of it was spent in that file"
        )
        raise create_mismatch_error(profile, self.binary, reason)

    def find_range_pieces(self, start: int, end: int) -> Pieces:
        """The pieces from address `start` to `end` of the profiled binary, within one function."""
        function = self.functions.find_row(start)
        shift = self._address_shifts[function] if function >= 0 else 0
        first = int(self.starts.searchsorted(start + shift, "right")) - 1
        return np.arange(max(first, 0), self.starts.searchsorted(end + shift))

    def read_code(self, start: int, end: int) -> bytes:
        sections = self.elf.sections
        contains_start = (sections["addr"] <= start) & (start < sections["addr"] + sections["size"])
        matches = sections[contains_start & (sections["flags"] & elf.SHF_EXECINSTR != 0)][
            ["addr", "offset"]
        ].tolist()
        return b"".join(
            self.elf.reader.read_bytes(start - address + offset, end - start)
            for address, offset in matches[:1]
        )

    def find_function_pieces(self, function: int) -> Pieces:
        return self.find_range_pieces(self.functions.start[function], self.functions.end[function])

    @cached_property
    def _address_shifts(self) -> list[int]:
        """Each function's rebuilt minus profiled address. Statics of one name are matched in order."""
        rebuilt_starts: dict[str, list[int]] = defaultdict(list)
        for start, names in zip(
            self._rebuilt_functions.start[::-1], self._rebuilt_functions.names[::-1], strict=True
        ):
            rebuilt_starts[names[0]].append(start)
        pairs = zip(self.functions.start, self.functions.names, strict=True)
        return [
            rebuilt_starts[names[0]].pop() - start if rebuilt_starts[names[0]] else 0
            for start, names in pairs
        ]

    def find_node_pieces(self, nodes: Sequence[int]) -> Pieces:
        order, starts = self._pieces_by_node
        return np.concatenate([NO_PIECES, *(order[starts[node] : starts[node + 1]] for node in nodes)])

    @cached_property
    def _pieces_by_node(self) -> tuple[Pieces, list[int]]:
        order = np.argsort(self.node, kind="stable")
        return order, self.node[order].searchsorted(np.arange(len(self.tree.parent) + 1)).tolist()

    @cached_property
    def nodes_by_symbol(self) -> dict[str, list[int]]:
        symbols = list(self.tree.symbol)
        nodes = defaultdict(list)
        for node, function in enumerate(self.tree.function.tolist()):
            nodes[symbols[function]].append(node)
        return dict(nodes)

    @cached_property
    def subtree_end(self) -> list[int]:
        """Nodes are in preorder, so the subtree of `node` is `range(node, subtree_end[node])`."""
        parents = self.tree.parent.tolist()
        ends = list(range(1, len(parents) + 1))
        for node in reversed(range(len(parents))):
            if parents[node] >= 0:
                ends[parents[node]] = max(ends[parents[node]], ends[node])
        return ends

    def list_subtree_nodes(self, nodes: Iterable[int]) -> list[int]:
        """`nodes`, and all nodes that were inlined into them."""
        return [descendant for node in nodes for descendant in range(node, self.subtree_end[node])]


def _list_code_ranges(file: elf.Elf) -> list[tuple[int, int]]:
    code = file.sections[file.sections["flags"] & elf.SHF_EXECINSTR != 0]
    return list(code[["addr", "size"]].tolist())


def _lookup_ranges(
    start: NDArray[np.uint64],
    end: NDArray[np.uint64],
    values: NDArray[np.int32],
    addresses: NDArray[np.uint64],
) -> NDArray[np.int32]:
    row = start.searchsorted(addresses, "right") - 1
    result: NDArray[np.int32] = append_values(values, np.int32(-1))[
        np.where(addresses < append_values(end, np.uint64(0))[row], row, -1)
    ]
    return result
