"""Finds the alignment padding that a snapshot attributes to functions, so that moved code yields no rows.

An unwind entry or a literal extends to the start of the next one, so its size varies with its position.
"""

import numpy as np
from numpy.typing import NDArray

from sizetool.analysis.comparison.matching import RowMatching, hash_integers, sum_by_index
from sizetool.analysis.comparison.symbol_matching import EntityTable
from sizetool.snapshot.columns import append_values
from sizetool.snapshot.tables import Int64Array, Mask, SpanRole, SpecialOwner

_FRAME_ALIGNMENT = 8
_DATA_ALIGNMENT = 32


def compute_entity_padding(matching: RowMatching[EntityTable]) -> Int64Array:
    """Two rows, by joint index: the padding by which an unchanged function exceeds its match."""
    old, new = matching.old, matching.new
    joint_index, joint_count = matching.compute_joint_indices()
    new_rows = np.flatnonzero(matching.new_to_old >= 0)
    new_rows = new_rows[new.body_size[new_rows] == old.body_size[matching.new_to_old[new_rows]]]
    old_rows = matching.new_to_old[new_rows]

    unwind_excess = np.array([_sum_unwind_bytes(old)[old_rows], _sum_unwind_bytes(new)[new_rows]])
    unwind_excess = (unwind_excess - unwind_excess.min(axis=0)) * unwind_excess.all(axis=0)
    literal_excess = np.array([old.literal_size[old_rows], new.literal_size[new_rows]])
    literal_excess -= literal_excess.min(axis=0)
    old_max_padding, old_layout = _describe_literal_layout(old, joint_index)
    new_max_padding, new_layout = _describe_literal_layout(new, np.arange(len(new.names)))
    # A literal with the same offset and the same successor has the same padding, so a difference is an edit.
    is_padding = (old_layout[old_rows] != new_layout[new_rows]) & (
        literal_excess <= [old_max_padding[old_rows], new_max_padding[new_rows]]
    )

    padding = np.zeros((2, joint_count), np.int64)
    padding[:, new_rows] = unwind_excess * (unwind_excess < _FRAME_ALIGNMENT) + literal_excess * is_padding
    return padding


def find_unowned_padding(side: EntityTable) -> Mask:
    """Mark the unowned spans that only pad preceding data to an aligned address."""
    spans = side.spans
    is_data = (spans.role == SpanRole.LITERAL) | (spans.role == SpanRole.DATA)
    follows_data = append_values(False, is_data[:-1] & (spans.section[:-1] == spans.section[1:]))
    is_below_alignment = side.span_bytes < _compute_alignment(spans.start + side.span_bytes)
    is_padding: Mask = (spans.owner == SpecialOwner.SECTION) & follows_data & is_below_alignment
    return is_padding


def _sum_unwind_bytes(side: EntityTable) -> Int64Array:
    is_frame = (side.spans.role == SpanRole.UNWIND) | (side.spans.role == SpanRole.EXCEPTIONS)
    return sum_by_index(side.entity_of_span, side.span_bytes * is_frame, len(side.names) + 1)


def _describe_literal_layout(
    side: EntityTable, joint_index: Int64Array
) -> tuple[Int64Array, NDArray[np.uint64]]:
    """By entity: the maximum padding after its literals, and a hash of the inputs that determine it."""
    rows = np.flatnonzero(side.spans.role[:-1] == SpanRole.LITERAL)
    start, end, owner = side.spans.start[rows], side.spans.start[rows + 1], side.entity_of_span[rows]
    max_padding = np.zeros(len(side.names) + 1, np.int64)
    np.maximum.at(max_padding, owner, _compute_alignment(end) - 1)
    layout_hash = np.zeros(len(max_padding), np.uint64)
    next_entity = append_values(joint_index, -1)[side.entity_of_span[rows + 1]]
    np.add.at(layout_hash, owner, hash_integers(next_entity * _DATA_ALIGNMENT + start % _DATA_ALIGNMENT))
    return max_padding, layout_hash


def _compute_alignment(position: Int64Array) -> Int64Array:
    """The alignment of `position`, up to `_DATA_ALIGNMENT`. It equals that of the address."""
    alignment: Int64Array = np.minimum(position & -position, _DATA_ALIGNMENT)
    return alignment
