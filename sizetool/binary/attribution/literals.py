"""Attributes the bytes between symbols: padding, and referenced strings, constants and jump tables."""

from dataclasses import dataclass

import numpy as np

from sizetool.binary.attribution.pointer_tables import TEXT_BYTES
from sizetool.binary.attribution.range_map import RangeMap, compute_span_ends, find_owners_at
from sizetool.binary.attribution.references import DataReferences, can_find_references, find_literal_sections
from sizetool.binary.attribution.symbol_owners import SymbolBodies
from sizetool.binary.elf.layout import SectionLayout
from sizetool.binary.range_kernels import find_run_ends
from sizetool.snapshot.columns import append_values
from sizetool.snapshot.tables import Int64Array, Mask, SpanColumns, SpanRole, SpecialOwner, find_step_indices


def _make_byte_table(allowed_bytes: bytes) -> bytes:
    return bytes(byte in allowed_bytes for byte in range(256))


_ZERO_BYTES = _make_byte_table(b"\0")
_TEXT_BYTES = _make_byte_table(TEXT_BYTES)
_STRING_TABLE_BYTES = _make_byte_table(TEXT_BYTES + b"\0")
# The bytes of the NOPs and traps that toolchains pad code with: x86, AArch64, Arm, RISC-V and PowerPC.
_PADDING_BYTES = _make_byte_table(
    bytes.fromhex("00 cc 90 66 2e 0f 1f 40 44 80 84  20 03 d5 d4  bf c0 46 e3 f0 f3 af  01 13  60 7f e0 08")
)
_MAX_NOP_LENGTH = 15
_MIN_STRING_LENGTH = 3  # fewer printable bytes before a NUL could be an integer
_ARRAY_PROBE_LENGTH = 256
_MAX_REFERENCE_DEPTH = 8


@dataclass(frozen=True)
class Literals:
    """The referenced data that has no name in the source, sorted and disjoint, and the references to it."""

    start: Int64Array
    end: Int64Array
    is_string: Mask
    source: Int64Array  # by reference
    index: Int64Array  # by reference: the literal that it targets


def attribute_padding(range_map: RangeMap, layout: SectionLayout, spans: SpanColumns) -> None:
    """A gap after a symbol is padding if it has only padding bytes and is shorter than the next alignment."""
    section = layout.regions[1][spans.section]
    follows_symbol = append_values(False, spans.owner[:-1] >= 0) & (np.diff(spans.section, prepend=-1) == 0)
    gaps = np.flatnonzero((spans.owner == SpecialOwner.SECTION) & follows_symbol)
    start, end, section = spans.start[gaps], compute_span_ends(spans, layout.length)[gaps], section[gaps]
    address = end - layout.position[section] + layout.headers["addr"][section]
    alignment = np.minimum(address & -address, layout.headers["addralign"][section])
    padding_end = np.where(
        layout.is_code[section],
        find_run_ends(layout.data, start, end, _PADDING_BYTES),
        find_run_ends(layout.data, start, end, _ZERO_BYTES),
    )
    is_short_code_gap = (
        layout.is_code[section] & (end - start <= _MAX_NOP_LENGTH) & (alignment > _MAX_NOP_LENGTH)
    )
    is_padding = (end - start < alignment) & (
        (padding_end == end) | is_short_code_gap | ~layout.is_stored[section]
    )
    range_map.add_ranges(start[is_padding], end[is_padding], SpecialOwner.PADDING, SpanRole.PADDING)


def attribute_literals(
    range_map: RangeMap,
    layout: SectionLayout,
    spans: SpanColumns,
    bodies: SymbolBodies,
    references: DataReferences,
) -> Literals:
    """Attribute each literal to the sole symbol that references it, directly or through other literals.

    An anonymous symbol that several symbols reference remains the owner of its bytes and of its literals.
    """
    literals = _find_literals(layout, spans, bodies, references)
    start, source = literals.start, literals.source
    is_code = append_values(layout.is_code, False)
    referrer, anonymous_owner = find_owners_at(spans, source), find_owners_at(spans, start)
    # Code whose symbol was stripped is a second user of any literal that a symbol references.
    is_from_unnamed_code = is_code[layout.find_section_rows(source)] & (referrer < 0)
    owner = resolve_sole_values(literals, referrer, anonymous_owner)
    owner[literals.index[is_from_unnamed_code & (owner[literals.index] >= 0)]] = SpecialOwner.SHARED
    # In a code section, a target that is not a string may be a function without a symbol.
    owner[is_code[layout.find_section_rows(start)] & ~literals.is_string & (anonymous_owner < 0)] = (
        SpecialOwner.SECTION
    )
    owner = np.where((owner < 0) & (anonymous_owner >= 0), anonymous_owner, owner)
    range_map.add_ranges(start, literals.end, owner, SpanRole.LITERAL, merge_adjacent=False)
    return literals


def _find_literals(
    layout: SectionLayout, spans: SpanColumns, bodies: SymbolBodies, references: DataReferences
) -> Literals:
    """A literal starts at a reference's target. It ends at the end of its string, or at the next literal.

    The body of an anonymous symbol is one literal.
    """
    is_decodable = np.array([can_find_references(image) for image in layout.images], bool)[layout.image_index]
    section = layout.regions[1][spans.section]
    is_unowned = (spans.owner < 0) & append_values(find_literal_sections(layout) & is_decodable, False)[
        section
    ]
    is_unowned &= (spans.owner == SpecialOwner.SECTION) | ~append_values(layout.is_code, False)[section]
    is_anonymous = (
        bodies.is_anonymous & append_values(is_decodable, False)[layout.find_section_rows(bodies.start)]
    )
    body_start, body_end = (append_values(column[is_anonymous], -1) for column in (bodies.start, bodies.end))
    body = find_step_indices(body_start[:-1], references.target)
    targets_body = references.target < body_end[body]
    is_used = targets_body | is_unowned[find_step_indices(spans.start, references.target)]
    source, target = references.source[is_used], np.where(targets_body, body_start[body], references.target)
    start, literal_index = np.unique(target[is_used], return_inverse=True)
    end = np.minimum(
        append_values(start, layout.length)[1:],
        compute_span_ends(spans, layout.length)[find_step_indices(spans.start, start)],
    )
    body = find_step_indices(body_start[:-1], start)
    is_body = start < body_end[body]
    text_end = find_run_ends(layout.data, start, end, _TEXT_BYTES)
    is_terminated = (text_end < end) & (layout.read_integers(text_end, "u1") == 0)
    is_string = is_terminated & (text_end - start >= _MIN_STRING_LENGTH)
    is_string &= ~_mark_arrays(layout, start, text_end, end, source)
    string_end = find_run_ends(layout.data, text_end, np.minimum(end, text_end + 32), _ZERO_BYTES)
    end = np.where(is_body, np.minimum(end, body_end[body]), np.where(is_string, string_end, end))
    return Literals(start, end, is_string, source, literal_index)


def _mark_arrays(
    layout: SectionLayout, start: Int64Array, text_end: Int64Array, end: Int64Array, pointers: Int64Array
) -> Mask:
    """Mark the literals whose first integer is only printable by chance: binary data or `pointers` follow."""
    limit = np.minimum(end, text_end + _ARRAY_PROBE_LENGTH)
    has_binary_data = find_run_ends(layout.data, text_end, limit, _STRING_TABLE_BYTES) < limit
    pointers = np.sort(pointers)
    has_pointer = pointers.searchsorted(start) < pointers.searchsorted(limit)
    is_array: Mask = (start % 4 == 0) & (text_end - start < 8) & (has_binary_data | has_pointer)
    return is_array


def resolve_sole_values(
    literals: Literals, source_value: Int64Array, default: Int64Array | None = None
) -> Int64Array:
    """Return the value on which each literal's references agree: `SHARED` if they differ, `SECTION` if none.

    `source_value` is by reference. A reference from inside a literal has that literal's value instead.
    `default` is by literal, and applies where it is non-negative and the references give no value.
    """
    enclosing_literal = find_step_indices(literals.start, literals.source)
    is_nested = literals.source < append_values(literals.end, -1)[enclosing_literal]
    is_external = ~is_nested | (enclosing_literal != literals.index)
    value = np.full(len(literals.start), int(SpecialOwner.SECTION))
    for _ in range(_MAX_REFERENCE_DEPTH):
        referrer = np.where(is_nested, value[enclosing_literal], source_value)
        has_referrer = is_external & (referrer != SpecialOwner.SECTION)
        previous_value, value = value, np.full(len(value), int(SpecialOwner.SECTION))
        value[literals.index[has_referrer]] = referrer[has_referrer]
        value[literals.index[has_referrer & (referrer != value[literals.index])]] = SpecialOwner.SHARED
        if default is not None:
            value = np.where((value < 0) & (default >= 0), default, value)
        if np.array_equal(value, previous_value):
            break
    return value
