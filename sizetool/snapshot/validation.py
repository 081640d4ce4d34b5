"""Validates a snapshot's invariants. Checksums detect corruption; these detect an incorrectly written file.

Each check raises ValueError. Only the tables that were read are checked.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from sizetool.snapshot.columns import append_values
from sizetool.snapshot.tables import QuantityFlags, SpanRole, SpecialOwner, SymbolKind, find_step_indices
lazy from sizetool.snapshot.schema import HeaderDocument

MAX_INPUT_SIZE = 1 << 50  # bytes, so that sums stay exact as floats
MAX_INLINE_DEPTH = 4096  # a power of 2
# Groups of columns of equal length. The first column of each group defines the row count.
_EQUAL_LENGTH_COLUMNS = (
    "sections.start sections.name sections.counts sections.member sections.segment",
    "spans.start spans.section spans.owner spans.role",
    "symbols.kind symbols.symbol symbols.aliases symbols.position symbols.scope origins.file origins.line "
    "origins.unit names.label names.family names.instance copies.identical copies.similar",
    "lines.start lines.file lines.line",
    "nodes.start nodes.node",
    "references.source references.target",
    "inlines.parent inlines.function inlines.own inlines.inclusive inlines.unit inlines.call_file "
    "inlines.call_line inlines.call_column",
    "inlines.definition inlines.symbol",
    "inlines.name inlines.file inlines.line",
)
# By column: its minimum value, and either the column that it indexes or its maximum value.
_BOUNDS: dict[str, tuple[int, str | int]] = {
    "sections.counts": (0, sum(QuantityFlags)),
    "sections.member": (0, "sections.members"),
    "sections.segment": (-1, "sections.segments"),
    "spans.owner": (min(SpecialOwner), "symbols.kind"),
    "spans.role": (0, max(SpanRole)),
    "symbols.kind": (0, max(SymbolKind)),
    "symbols.position": (-1, MAX_INPUT_SIZE),
    "symbols.scope": (-1, "symbols.scopes"),
    "origins.file": (-1, "files"),
    "origins.unit": (-1, "origins.units"),
    "names.label": (0, "names.labels"),
    "names.family": (0, "names.families"),
    "references.source": (0, MAX_INPUT_SIZE),
    "references.target": (0, "symbols.kind"),
    "lines.file": (-1, "files"),
    "nodes.node": (-1, "inlines.parent"),
    "inlines.parent": (-1, "inlines.parent"),
    "inlines.function": (0, "inlines.definition"),
    "inlines.own": (0, MAX_INPUT_SIZE),
    "inlines.inclusive": (0, MAX_INPUT_SIZE),
    "inlines.unit": (0, "inlines.units"),
    "inlines.definition": (0, "inlines.name"),
    "inlines.file": (-1, "files"),
    "inlines.call_file": (-1, "files"),
    **dict.fromkeys(("origins.line", "lines.line", "inlines.line", "inlines.call_line"), (0, 2**31 - 1)),
}


def check_header(header: HeaderDocument) -> None:
    if not 0 < header.length <= MAX_INPUT_SIZE:
        raise ValueError(f"its length is not between 1 byte and the limit of {MAX_INPUT_SIZE >> 50} PiB")
    if not header.builds:
        raise ValueError("it names no input")
    if header.commit is not None and not re.fullmatch("[0-9a-f]{40}|[0-9a-f]{64}", header.commit):
        raise ValueError("its commit is not a full hash")


def check_columns(columns: Mapping[str, Any], length: int) -> None:
    for reference_name, *other_names in map(str.split, _EQUAL_LENGTH_COLUMNS):
        for name in columns.keys() & other_names:
            if len(columns[name]) != len(columns[reference_name]):
                raise ValueError(f"{name} is not as long as {reference_name}")
    for name, (min_value, upper_bound) in _BOUNDS.items():
        if len(values := columns.get(name, ())):
            max_value = len(columns[upper_bound]) - 1 if isinstance(upper_bound, str) else upper_bound
            if not min_value <= values.min() <= values.max() <= max_value:
                raise ValueError(f"{name} has a value outside {min_value:d} to {max_value:d}")
    for name, start in columns.items():
        if name.endswith(".start") and not _is_valid_step_function(start, length):
            raise ValueError(f"{name} does not cover the input in order")
    if "spans.start" in columns:
        _check_spans(columns["spans.start"], columns["spans.section"], columns["sections.start"])
    if "names.label" in columns:
        _check_names(columns)
    if "inlines.parent" in columns:
        _check_tree(columns["inlines.parent"])


def _is_valid_step_function(start: Any, length: int) -> bool:
    return bool(len(start) and start[0] == 0 and start[-1] < length and (start[1:] > start[:-1]).all())


def _check_spans(span_start: Any, span_section: Any, section_start: Any) -> None:
    first_span = find_step_indices(span_start, section_start)
    expected_section = np.repeat(
        np.arange(len(first_span), dtype=np.int32), np.diff(first_span, append=len(span_start))
    )
    if (span_start[first_span] != section_start).any() or (span_section != expected_section).any():
        raise ValueError("a span is not within its section")


def _check_names(columns: Mapping[str, Any]) -> None:
    for index_column, string_column in (("names.label", "names.labels"), ("names.family", "names.families")):
        if not np.bincount(columns[index_column], minlength=len(columns[string_column])).all():
            raise ValueError(f"one of {string_column} belongs to no symbol")


def _check_tree(parent: Any) -> None:
    nodes = np.arange(len(parent), dtype=np.int32)
    if (parent >= nodes).any():
        raise ValueError("an inlined copy comes before its parent")
    root = np.maximum.accumulate(nodes * (parent < 0))
    if ((parent >= 0) & (parent < root)).any():
        raise ValueError("an inlined copy is not contiguous with its function")
    if (nodes - root).max(initial=0) < MAX_INLINE_DEPTH:
        return
    ancestor, pending_nodes = append_values(parent, np.int32(-1)), np.flatnonzero(parent >= 0)
    for _ in range(MAX_INLINE_DEPTH.bit_length() - 1):  # pointer jumping
        ancestor[pending_nodes] = ancestor[ancestor[pending_nodes]]
        pending_nodes = pending_nodes[ancestor[pending_nodes] >= 0]
    if len(pending_nodes):
        raise ValueError(f"its inlined copies are nested over the limit of {MAX_INLINE_DEPTH:,} levels")
