"""Measures the size effect of `no_inline` in a large module from the few functions that it can affect.

Both inliners decide from a function and its callees alone. So only the marked function's callers change,
and they compile to the same code in a module that contains only them and the symbols that they reference.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sizetool.languages.mlir import edits as mlir_edits
from sizetool.languages.mlir.calls import find_reachable
from sizetool.languages.mlir.debug_object import read_elf
from sizetool.languages.mlir.generic_form import MlirOperation
from sizetool.languages.mlir.source import MlirSource
from sizetool.languages.mlir.text import SYMBOL_PATTERN, parse_symbol_name
from sizetool.patch.edits import Edit, apply_edits

# Bytes of function text. Below this, starting the tools twice takes longer than a full build.
MIN_MODULE_SIZE = 1 << 16
# Above this fraction of the module, two builds of a slice are no faster than one full build.
_MAX_SLICE_FRACTION = 0.3

# LLVM pads the last `.eh_frame` entry to a word. With this function last, the other entries are unpadded.
SENTINEL_IR = b"""
declare void @sizetool.unknown()
define void @sizetool.last() section ".text.sizetool" { call void @sizetool.unknown() ret void }
"""


@dataclass(frozen=True)
class SizeBreakdown:
    """The size of an object that ends in the sentinel, in components that are additive over functions."""

    other_size: int  # everything except `.eh_frame`
    fde_size: int  # the frame description entries in `.eh_frame`, unpadded
    cie_size: int  # the common information entry
    word_size: int

    def add_difference(self, before: SizeBreakdown, after: SizeBreakdown) -> SizeBreakdown:
        other_delta, fde_delta = after.other_size - before.other_size, after.fde_size - before.fde_size
        return SizeBreakdown(
            self.other_size + other_delta, self.fde_size + fde_delta, self.cie_size, self.word_size
        )

    @property
    def size(self) -> int:
        """The object's size, apart from the constant size of the sentinel's code."""
        return self.other_size + (
            self.fde_size and -(-(self.cie_size + self.fde_size) // self.word_size) * self.word_size
        )


def read_size_breakdown(path: Path) -> SizeBreakdown:
    elf = read_elf(path)
    eh_frame, entry_sizes = elf.read_section(".eh_frame"), []
    offset = 0
    while offset < len(eh_frame):
        entry_sizes.append(
            4
            + int.from_bytes(
                eh_frame[offset : offset + 4], "little" if elf.reader.byte_order == "<" else "big"
            )
        )
        offset += entry_sizes[-1]
    return SizeBreakdown(
        elf.size - len(eh_frame), sum(entry_sizes[1:-1]), sum(entry_sizes[:1]), elf.reader.word_size
    )


class ModuleSlicer:
    def __init__(self, source: MlirSource) -> None:
        self._source = source
        definitions = {
            name: op
            for name, op in source.call_graph.functions.items()
            if op.name == "func.func" and any(op.regions)
        }
        self._start_offsets = {name: op.offset for name, op in definitions.items()}
        self._emitted_functions = [
            name
            for name, op in definitions.items()
            if "no_inline" in op.attributes or op.attributes.get("sym_visibility") != '"private"'
        ]
        self._uses: dict[str, set[str]] = defaultdict(set)
        self._users: dict[str, set[str]] = defaultdict(set)
        for op in source.call_graph.module.children:
            for referenced_name in _find_referenced_symbols(op):
                self._uses[op.symbol or ""].add(referenced_name)
                self._users[referenced_name].add(op.symbol or "")

    @cached_property
    def _end_offsets(self) -> dict[str, int]:
        functions = self._source.call_graph.functions
        return {
            name: mlir_edits.find_function_end(self._source.text, functions[name])
            for name in self._start_offsets
        }

    @cached_property
    def should_slice(self) -> bool:
        return self._sum_text_sizes(self._start_offsets) >= MIN_MODULE_SIZE

    def find_omittable_functions(
        self, changed_functions: Collection[str], marked_functions: Iterable[str]
    ) -> frozenset[str] | None:
        """Return the functions that the slice for `changed_functions` can omit, or None if it is too large.

        No padding follows the last function of the object, so the slice includes that function too.
        """
        last_function = sorted(
            {*self._emitted_functions, *marked_functions}, key=self._start_offsets.__getitem__
        )[-1:]
        other_symbols = self._uses.keys() - self._start_offsets.keys()
        required_symbols = find_reachable(
            self._uses, find_reachable(self._users, [*changed_functions, *last_function]) | other_symbols
        )
        slice_size, total_size = (
            self._sum_text_sizes(required_symbols & self._start_offsets.keys()),
            self._sum_text_sizes(self._start_offsets),
        )
        return (
            frozenset(self._start_offsets.keys() - required_symbols)
            if slice_size <= total_size * _MAX_SLICE_FRACTION
            else None
        )

    def create_slice(self, omitted_functions: Collection[str], edits: Iterable[Edit]) -> bytes:
        source = self._source
        deletions = [
            Edit(source.path, self._start_offsets[name], self._end_offsets[name], b"")
            for name in omitted_functions
        ]
        remaining_edits = (
            edit
            for edit in (*source.repairs, *edits)
            if not (
                (name := source.find_function_at(edit.start) or "") in omitted_functions
                and edit.start < self._end_offsets[name]
            )
        )
        return apply_edits(source.text, [*deletions, *remaining_edits])

    def _sum_text_sizes(self, functions: Iterable[str]) -> int:
        return sum(self._end_offsets[name] - self._start_offsets[name] for name in functions)


def _find_referenced_symbols(root: MlirOperation) -> set[str]:
    values = " ".join(value for op in root.walk() for value in op.attributes.values() if "@" in value)
    return set(map(parse_symbol_name, re.findall(SYMBOL_PATTERN, values.encode())))
