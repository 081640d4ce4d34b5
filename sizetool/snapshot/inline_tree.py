"""The tree of functions and their inlined copies, as columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class InlineTree:
    """Three tables, each with indices into the next.

    A *node* is machine code: an out-of-line function, or an inlined copy (a *site*) within another node.
    A *function* is the instantiation that a node is a copy of, merged across units.
    A *definition* is the source text that its functions were instantiated from.

    Nodes are in preorder, so a parent comes before its children and a subtree is contiguous.
    Code that the linker discarded has no node, and each byte counts in `exclusive` of at most one node.
    """

    parent: NDArray[np.int32]  # -1 for an out-of-line function
    function: NDArray[np.int32]
    exclusive: NDArray[np.int64]  # bytes in no child
    inclusive: NDArray[np.int64]
    unit: NDArray[np.int32]
    call_file: NDArray[np.int32]  # -1 where unknown or out of line
    call_line: NDArray[np.int32]
    call_column: NDArray[np.int32]

    symbol: Sequence[str]  # by function: the linkage name, or the plain name where there is none
    definition: NDArray[np.int32]  # by function

    name: Sequence[str]  # by definition: qualified, without template arguments or parameters
    file: NDArray[np.int32]  # by definition; -1 where unknown
    line: NDArray[np.int32]  # by definition

    files: Sequence[str]  # normalised; absolute where the debug info allows
    units: Sequence[str]  # each unit's main source file, normalised like `files`


@dataclass(frozen=True)
class LinkedInlineTree(InlineTree):
    """The tree of a linked binary, for the search. Snapshots store a plain `InlineTree`."""

    special_sections: Mapping[int, str]  # by node, for code outside the main code section
