"""Finds the references between symbols, from which a comparison finds the users of a library template."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sizetool.binary.attribution.byte_owners import ByteAttribution
from sizetool.binary.attribution.references import find_code_references
from sizetool.binary.attribution.symbol_owners import SymbolOwners
from sizetool.binary.elf.image import ET_EXEC, Machine
from sizetool.binary.elf.layout import SectionLayout
from sizetool.binary.elf.machine_code import AARCH64, X86_64, find_addresses
from sizetool.snapshot.columns import append_values, expand_ranges
from sizetool.snapshot.tables import (
    Int64Array,
    Mask,
    NameColumns,
    OriginColumns,
    ReferenceColumns,
    SpanColumns,
    SpanRole,
    find_step_indices,
)

_OBJECT_DECODER_MODES = {Machine.X86_64.value: X86_64, Machine.AARCH64.value: AARCH64}
_SOURCE_ROLES = (SpanRole.CODE, SpanRole.DATA, SpanRole.LITERAL)


@dataclass(frozen=True)
class AddressFields:
    """The instruction fields that hold an address, in the functions of linked images."""

    position: Int64Array
    target: Int64Array  # -1 where it is in no section
    bit_mask: Int64Array


def decode_address_fields(layout: SectionLayout, owners: SymbolOwners, spans: SpanColumns) -> AddressFields:
    code_spans = np.flatnonzero(spans.role == SpanRole.CODE)
    span_image = owners.image_index[spans.owner[code_spans]]
    parts = [
        find_code_references(
            layout, image, spans, owners.bodies, code_spans[span_image == index], layout.is_allocated, True
        )
        for index, image in enumerate(layout.images)
        if not image.elf.is_relocatable
    ]
    return AddressFields(*map(np.concatenate, zip(*parts, (code_spans[:0],) * 3, strict=True)))


def find_symbol_references(
    layout: SectionLayout,
    owners: SymbolOwners,
    attribution: ByteAttribution,
    fields: AddressFields,
    names: NameColumns,
    origins: OriginColumns,
    files: Sequence[str],
) -> ReferenceColumns | None:
    """Return None if there is no reference to a C++ symbol that may come from a header."""
    units = set(origins.units)
    is_header = np.array([*(path not in units for path in files), False])
    is_target = append_values(_mark_header_symbols(owners, names, is_header[origins.file]), False)
    if not is_target.any():
        return None
    spans, relocations = attribution.spans, attribution.relocations
    is_class_table = np.array([*(name.startswith("_ZT") for name in owners.symbols.symbol), False])
    relocation_symbol = append_values(owners.entry_owner, -1)[relocations.symbol_row]
    has_symbol = relocation_symbol >= 0
    parts = [
        (fields.position, fields.target),
        (relocations.position[~has_symbol], relocations.target[~has_symbol]),
        _decode_resolved_calls(layout, owners, attribution, is_target),
        _read_absolute_pointers(layout, owners, is_class_table),
    ]
    source, target_position = map(np.concatenate, zip(*parts, strict=True))
    source = append_values(source, relocations.position[has_symbol])
    target = append_values(
        _find_target_symbols(owners, spans, target_position, is_target, is_class_table),
        relocation_symbol[has_symbol],
    )
    rows = np.flatnonzero(is_target[target] & (source >= 0))
    rows = rows[np.argsort(source[rows], kind="stable")]
    span = find_step_indices(spans.start, source[rows])
    owner = spans.owner[span]
    rows = rows[(owner >= 0) & (owner != target[rows]) & np.isin(spans.role[span], _SOURCE_ROLES)]
    return ReferenceColumns(source[rows], target[rows].astype(np.int32)) if len(rows) else None


def _mark_header_symbols(owners: SymbolOwners, names: NameColumns, is_in_header: Mask) -> Mask:
    """Select the C++ symbols that are instantiations, members of `std`, or marked in `is_in_header`."""
    is_cxx = np.array([name.startswith("_Z") for name in owners.symbols.symbol], bool)
    is_library_name = np.array(["<" in label or label.startswith("std::") for label in names.labels], bool)
    is_selected: Mask = is_cxx & (is_library_name[names.label] | is_in_header)
    return is_selected


def _find_target_symbols(
    owners: SymbolOwners, spans: SpanColumns, positions: Int64Array, is_target: Mask, is_class_table: Mask
) -> Int64Array:
    """Return the symbol that each of `positions` denotes, or -1.

    A decoded constant may only look like an address, so a position must be the first byte of a body, or be in
    a vtable, a PLT stub or a GOT slot.
    """
    span = find_step_indices(spans.start, positions)
    symbol = np.where(positions >= 0, np.maximum(spans.owner[span], -1), -1).astype(np.int64)
    rows = np.flatnonzero(is_target[symbol] & ~is_class_table[symbol])
    rows = rows[spans.role[span[rows]] != SpanRole.LINKAGE]
    if len(rows):
        bodies = owners.bodies
        body = find_step_indices(bodies.start, positions[rows])
        symbol[rows[(body < 0) | (positions[rows] - bodies.start[body] > bodies.is_thumb[body])]] = -1
    return symbol


def _decode_resolved_calls(
    layout: SectionLayout, owners: SymbolOwners, attribution: ByteAttribution, is_target: Mask
) -> tuple[Int64Array, Int64Array]:
    """In an object, a call to a local function of the same section has no relocation."""
    bodies = owners.bodies
    image_modes = np.array([_OBJECT_DECODER_MODES.get(image.elf.machine, -1) for image in layout.images])
    section = layout.find_section_rows(bodies.start)
    mode = image_modes[layout.image_index[section]]
    is_decodable = bodies.is_code & layout.is_relocatable[section] & (mode >= 0)
    is_local_target = is_target[bodies.owner] & (owners.symbols.scope[bodies.owner] >= 0)
    rows = np.flatnonzero(is_decodable & np.isin(section, section[is_local_target]))
    if not len(rows):
        return rows, rows
    start = bodies.start[rows]
    source, target, _ = find_addresses(
        layout.data, start, bodies.end[rows], start, mode[rows], (0, layout.length), False, True
    )
    is_resolved = (
        (target >= 0)
        & ~np.isin(source, attribution.relocations.position)
        & (layout.find_section_rows(source) == layout.find_section_rows(target))
    )
    return source[is_resolved], target[is_resolved]


def _read_absolute_pointers(
    layout: SectionLayout, owners: SymbolOwners, is_class_table: Mask
) -> tuple[Int64Array, Int64Array]:
    """The pointers in the vtables and typeinfo objects of an ET_EXEC image have no relocations."""
    bodies = owners.bodies
    parts = [(bodies.start[:0], bodies.start[:0])]
    for index, image in enumerate(layout.images):
        if image.elf.type == ET_EXEC:
            rows = np.flatnonzero(
                is_class_table[bodies.owner] & ~bodies.is_code & (owners.image_index[bodies.owner] == index)
            )
            rows = rows[bodies.end[rows] <= len(layout.data)]  # not those that a copy relocation fills
            word_size, start = image.elf.reader.word_size, bodies.start[rows]
            word_counts = (bodies.end[rows] - start) // word_size
            source = np.repeat(start, word_counts) + word_size * expand_ranges(0 * start, word_counts)
            address = layout.read_integers(source, f"{image.elf.reader.byte_order}u{word_size}")
            parts.append(
                (source[address > 0], layout.convert_addresses(address[address > 0] + image.address_bias))
            )
    source, target = map(np.concatenate, zip(*parts, strict=True))
    return source, target
