"""Debug info by address, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Flag, auto
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sizetool.snapshot.inline_tree import InlineTree


class DebugInfoParts(Flag):
    """The parts of a `DebugInfo` to read. Units and producers are always read."""

    UNITS = 0
    INLINES = auto()
    LINES = auto()
    DECLARATIONS = auto()
    ALL = INLINES | LINES | DECLARATIONS


@dataclass(frozen=True)
class DebugObject:
    """An ELF file or archive member, and its mapping into the address space of the result."""

    path: Path
    offset: int = 0  # of the ELF header in the file
    length: int | None = None  # None for the rest of the file
    addresses: Sequence[int] | None = None  # relocatable objects: the address given to each section, by index
    bias: int = 0  # linked files: added to every address


@dataclass(frozen=True)
class DebugOptions:
    debug_file: Path | None = None  # a separate debug file, a .dwp, or a directory to search for them
    prefix_map: tuple[tuple[str, str], ...] = ()  # (as recorded, as on this machine); the last match wins


@dataclass(frozen=True)
class RangeColumns:
    """Half-open address ranges, sorted, disjoint and non-empty, each with a row index into another table."""

    start: NDArray[np.uint64]
    end: NDArray[np.uint64]
    row: NDArray[np.int32]


@dataclass(frozen=True)
class LineRanges:
    """The source line of each range of instructions. Line 0 marks code with no source line."""

    start: NDArray[np.uint64]  # sorted, disjoint and non-empty, as in `RangeColumns`
    end: NDArray[np.uint64]
    file: NDArray[np.int32]
    line: NDArray[np.int32]


@dataclass(frozen=True)
class Declarations:
    """Where out-of-line functions (each of their ranges) and static variables are defined, by address."""

    start: NDArray[np.uint64]  # sorted and distinct
    end: NDArray[np.uint64]  # equal to `start` for a variable: its size is its symbol's
    file: NDArray[np.int32]  # -1 where unknown
    line: NDArray[np.int32]
    unit: NDArray[np.int32]
    tls: NDArray[np.bool_]  # `start` is then an offset in the TLS segment; such rows come last


@dataclass(frozen=True)
class DebugInfo:
    """A part that was not requested is None. Without debug info the parts are empty, with a note."""

    files: Sequence[str]  # normalised; indexed by every `file` column, including those of `inlines`
    units: Sequence[str]  # each unit's main source file, normalised like `files`
    producers: Sequence[str]  # by unit: the compiler, and its flags where it recorded them
    unit_ranges: RangeColumns  # code to unit
    inlines: InlineTree | None  # DebugInfoParts.INLINES
    node_ranges: RangeColumns | None  # DebugInfoParts.INLINES: code to its innermost node
    lines: LineRanges | None  # DebugInfoParts.LINES
    declarations: Declarations | None  # DebugInfoParts.DECLARATIONS
    notes: Sequence[str]  # one sentence each: the missing or corrupt data, and the remedy
