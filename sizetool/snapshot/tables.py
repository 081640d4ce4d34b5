"""A snapshot: the attribution of every byte of one or more binaries, as columns.

Bytes are numbered by *position*: the input files concatenated, then the sections that have no content.
A table with a `start` column is a step function of position: a row extends to the start of the next, the
first starts at 0, and the last ends at `Snapshot.length`. So every byte has one row, and sums are exact.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Flag, IntEnum, IntFlag, auto

import numpy as np
from numpy.typing import NDArray

from sizetool.snapshot.inline_tree import InlineTree

Int64Array = NDArray[np.int64]
RowIndices = NDArray[np.int32]  # into another table; negative for none
Mask = NDArray[np.bool_]


class SnapshotFields(Flag):
    """The fields of a snapshot that a query requires. Only these are read; the others may be None."""

    SECTIONS = 0
    SYMBOLS = auto()  # `spans` and `symbols`; implied by every other flag except TREE
    ORIGINS = auto()
    NAMES = auto()
    FILES = auto()  # `lines`, to distinguish instructions by file
    LINE_NUMBERS = auto()  # and by line
    TREE = auto()  # `inlines` and `nodes`
    DUPLICATES = auto()
    REFERENCES = auto()  # optional: `references` is None in older files, and if it would be empty
    LINES = FILES | LINE_NUMBERS
    INLINES = TREE | SYMBOLS
    ALL = SYMBOLS | ORIGINS | NAMES | LINES | INLINES | DUPLICATES | REFERENCES

    def include_dependencies(self) -> SnapshotFields:
        """These flags, plus the flags of the fields that they are derived from."""
        fields = (
            self | SnapshotFields.NAMES
            if self & (SnapshotFields.DUPLICATES | SnapshotFields.REFERENCES)
            else self
        )
        fields = (
            fields | SnapshotFields.ORIGINS
            if fields & (SnapshotFields.NAMES | SnapshotFields.LINES)
            else fields
        )
        return fields | SnapshotFields.SYMBOLS if fields & SnapshotFields.ORIGINS else fields


class QuantityFlags(IntFlag):
    """The quantities that a section's bytes count towards. The values are stored in snapshot files."""

    SIZE = 1
    FILE_SIZE = 2
    VM_SIZE = 4
    RAM = 8
    CODE = 16


class SpanRole(IntEnum):
    """The kind of content that a span has. The values are stored in snapshot files."""

    OTHER = 0
    CODE = 1
    DATA = 2
    LITERAL = 3
    UNWIND = 4
    EXCEPTIONS = 5
    RELOCATION = 6
    SYMBOL = 7
    LINKAGE = 8
    PADDING = 9


class SpecialOwner(IntEnum):
    """The owners that are not symbols. The values are stored in snapshot files."""

    SECTION = -1  # attributed only to a section
    PADDING = -2
    SHARED = -3  # a literal that several symbols use


class SymbolKind(IntEnum):
    """The values are stored in snapshot files."""

    FUNCTION = 0
    VARIABLE = 1
    IMPORT = 2  # defined in another binary; its size is that of its table entries


@dataclass(frozen=True)
class BuildInfo:
    """The build metadata of one input file."""

    name: str
    kind: str  # executable, shared library, object or archive
    architecture: str
    build_id: str  # hexadecimal; empty where there is none
    compilers: tuple[str, ...]  # from `.comment`, which includes linkers
    firmware: bool  # whether it runs from flash, with no loader


@dataclass(frozen=True)
class SectionColumns:
    """ELF sections, and pseudo-sections with bracketed names for headers and gaps."""

    start: Int64Array
    name: Sequence[str]
    quantity_flags: NDArray[np.uint8]
    member: RowIndices  # into `members`
    segment: RowIndices  # into `segments`
    members: Sequence[str]  # an input file, or `archive(member)`
    segments: Sequence[str]


@dataclass(frozen=True)
class SpanColumns:
    """The owner of each byte. No span crosses a section boundary."""

    start: Int64Array
    section: RowIndices
    owner: RowIndices  # into `SymbolColumns`, or a `SpecialOwner`
    role: NDArray[np.uint8]


@dataclass(frozen=True)
class SymbolColumns:
    """One row per function or variable of a member, including its clones and aliases."""

    symbol: Sequence[str]  # mangled, without clone suffix or version
    aliases: Sequence[str]  # the other mangled names of the same bytes, newline-separated
    kind: NDArray[np.uint8]
    position: Int64Array  # of its first byte; -1 for an import
    scope: RowIndices  # into `scopes`, for a symbol that is local to one source file
    scopes: Sequence[str]


@dataclass(frozen=True)
class OriginColumns:
    """The source location of each symbol's definition."""

    file: RowIndices  # into `Snapshot.files`
    line: NDArray[np.int32]
    unit: RowIndices  # into `units`
    units: Sequence[str]


@dataclass(frozen=True)
class NameColumns:
    """The display name of each symbol. Same-named statics of different files end in ` (FILE)`."""

    label: RowIndices  # into `labels`
    family: RowIndices  # into `families`
    is_instantiation: Mask  # of its family; False for a function's guard variable, for example
    labels: Sequence[str]  # demangled, distinct
    families: Sequence[str]  # distinct


@dataclass(frozen=True)
class LineSteps:
    """The source line of each instruction, and the file of data that no declaration or owner locates."""

    start: Int64Array
    file: RowIndices  # into `Snapshot.files`
    line: NDArray[np.int32]


@dataclass(frozen=True)
class NodeSteps:
    """The innermost node of `Snapshot.inlines` that contains each instruction."""

    start: Int64Array
    node: RowIndices


@dataclass(frozen=True)
class DuplicateColumns:
    """The symbols that duplicate the code of an earlier symbol."""

    identical: Mask  # with the same reference targets too, so that a linker could fold them
    similar: Mask  # `identical`, or different from another symbol of the family only in addresses


@dataclass(frozen=True)
class ReferenceColumns:
    """The calls to, and pointers to, the C++ symbols that may come from a header. Sorted by `source`."""

    source: Int64Array  # the position of the instruction or pointer, which is in the body of a symbol
    target: RowIndices  # into `SymbolColumns`


@dataclass(frozen=True)
class Snapshot:
    builds: tuple[BuildInfo, ...]
    producers: tuple[str, ...]  # from debug info: each compiler with its redacted flags, most used first
    notes: tuple[str, ...]  # the data that the input lacks, and the remedy
    length: int
    sections: SectionColumns
    files: Sequence[str] = ()
    spans: SpanColumns | None = None
    symbols: SymbolColumns | None = None
    origins: OriginColumns | None = None
    names: NameColumns | None = None
    lines: LineSteps | None = None
    inlines: InlineTree | None = None
    nodes: NodeSteps | None = None
    duplicates: DuplicateColumns | None = None
    references: ReferenceColumns | None = None
    commit: str | None = None  # the full hash of HEAD when the snapshot was first saved
    # The paths of the units of each producer. Empty in a file from the first release.
    producer_units: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


def find_step_indices(start: Int64Array, positions: Int64Array) -> NDArray[np.intp]:
    """For each of `positions`, the row of the step function `start` that contains it."""
    return np.searchsorted(start, positions, "right") - 1
