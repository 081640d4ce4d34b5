"""Finds functions with duplicate code, as a linker's identical code folding does."""

import numpy as np
from numpy.typing import NDArray

from sizetool.binary.attribution.byte_owners import ByteAttribution
from sizetool.binary.attribution.range_map import compute_span_ends, find_owners_at
from sizetool.binary.attribution.symbol_owners import SymbolOwners
from sizetool.binary.attribution.symbol_references import AddressFields
from sizetool.binary.elf.layout import SectionLayout
from sizetool.snapshot.columns import append_values, expand_ranges
from sizetool.snapshot.tables import (
    DuplicateColumns,
    Int64Array,
    Mask,
    NameColumns,
    SpanRole,
    find_step_indices,
)


def find_copies(
    layout: SectionLayout,
    owners: SymbolOwners,
    attribution: ByteAttribution,
    names: NameColumns,
    fields: AddressFields,
) -> DuplicateColumns:
    spans, symbol_count = attribution.spans, len(owners.symbols.kind)
    code_spans = np.flatnonzero(spans.role == SpanRole.CODE)
    masked_data, field_positions, targets = _mask_addresses(layout, owners, attribution, names, fields)
    bodies_by_owner: dict[int, list[bytes]] = {}
    ends = compute_span_ends(spans, layout.length)[code_spans].tolist()
    for owner, start, end in zip(
        spans.owner[code_spans].tolist(), spans.start[code_spans].tolist(), ends, strict=True
    ):
        bodies_by_owner.setdefault(owner, []).append(masked_data[start:end].tobytes())
    first_owner_by_body: dict[tuple[bytes, ...], int] = {}
    body_class = np.arange(symbol_count)
    body_class[list(bodies_by_owner)] = [
        first_owner_by_body.setdefault(tuple(body), owner) for owner, body in bodies_by_owner.items()
    ]

    # Exception tables are not compared, so a function that has one is never identical. lld does the same.
    has_exception_table = np.zeros(symbol_count, bool)
    has_exception_table[spans.owner[(spans.role == SpanRole.EXCEPTIONS) & (spans.owner >= 0)]] = True
    source_span, target_span = (
        find_step_indices(spans.start, field_positions),
        find_step_indices(spans.start, np.maximum(targets, 0)),
    )
    is_call = (spans.role[target_span] == SpanRole.CODE) & (targets >= 0)
    reference_hash = _hash_values(
        _hash_values(field_positions - spans.start[source_span])
        + np.where(is_call, targets - spans.start[target_span], targets)
    )
    callee = np.where(is_call, spans.owner[target_span], -1).astype(np.int64)
    start = np.where(has_exception_table, symbol_count + np.arange(symbol_count), body_class)
    is_identical = _mark_duplicates(
        _refine_partition(start, spans.owner[source_span], reference_hash, callee)
    )
    return DuplicateColumns(is_identical, is_identical | _mark_duplicates(body_class << 32 | names.family))


def _mask_addresses(
    layout: SectionLayout,
    owners: SymbolOwners,
    attribution: ByteAttribution,
    names: NameColumns,
    fields: AddressFields,
) -> tuple[NDArray[np.uint8], Int64Array, Int64Array]:
    """Return the input with the address fields of its code zeroed, and their positions and targets."""
    spans, relocations = attribution.spans, attribution.relocations
    masked_data = np.frombuffer(layout.data, np.uint8).copy()
    is_code_relocation = append_values(layout.is_relocatable & layout.is_code, False)[
        layout.find_section_rows(relocations.position)
    ]
    is_code_relocation &= find_owners_at(spans, relocations.position) >= 0
    import_label = append_values(names.label, -1)[
        append_values(owners.entry_owner, -1)[relocations.symbol_row]
    ]
    positions = [relocations.position[is_code_relocation]]
    targets = [np.where(relocations.target >= 0, relocations.target, -2 - import_label)[is_code_relocation]]
    for byte_index in range(4):
        masked_data[fields.position + byte_index] &= ~(fields.bit_mask >> 8 * byte_index).astype(np.uint8)
    has_owner = find_owners_at(spans, fields.position) >= 0
    positions.append(fields.position[has_owner])
    targets.append(fields.target[has_owner])
    return masked_data, np.concatenate(positions), np.concatenate(targets)


def _refine_partition(
    classes: Int64Array, caller: NDArray[np.int32], reference_hash: Int64Array, callee: Int64Array
) -> Int64Array:
    """Split `classes` until the members of each refer to the same data, and to functions of the same class.

    A call chain takes one iteration per call, so an iteration visits only the calls to the functions that
    the previous one reclassified.
    """
    _, classes, class_sizes = np.unique(classes, return_inverse=True, return_counts=True)
    pending_calls = np.flatnonzero(class_sizes[classes[caller]] > 1)
    pending_calls = pending_calls[np.argsort(callee[pending_calls])]
    caller, reference_hash, callee = (
        caller[pending_calls],
        reference_hash[pending_calls],
        callee[pending_calls],
    )
    first_call = callee.searchsorted(np.arange(len(classes) + 1))
    next_class, class_sizes = len(class_sizes), append_values(class_sizes, np.zeros(len(classes), np.int64))
    calls = np.arange(len(caller), dtype=np.int64)
    while len(calls):
        affected_callers, caller_index = np.unique(caller[calls], return_inverse=True)
        signature, callees = _hash_values(classes[affected_callers]), callee[calls]
        np.add.at(
            signature,
            caller_index,
            _hash_values(reference_hash[calls] + np.where(callees < 0, -1, classes[callees])),
        )
        _, first_member, subclass, subclass_sizes = np.unique(
            signature, return_index=True, return_inverse=True, return_counts=True
        )
        class_id = classes[affected_callers[first_member]]
        np.subtract.at(class_sizes, class_id, subclass_sizes)
        # A class's unaffected members keep its ID. If there are none, its largest subclass does.
        size_order = np.argsort(-subclass_sizes)
        largest_subclasses = size_order[np.unique(class_id[size_order], return_index=True)[1]]
        needs_new_class = np.ones(len(class_id), bool)
        needs_new_class[largest_subclasses] = class_sizes[class_id[largest_subclasses]] > 0
        class_id[needs_new_class] = np.arange(
            next_class, next_class := next_class + int(needs_new_class.sum())
        )
        class_sizes[class_id], classes[affected_callers] = subclass_sizes, class_id[subclass]
        reclassified = affected_callers[needs_new_class[subclass]]
        calls = expand_ranges(
            first_call[reclassified], first_call[reclassified + 1] - first_call[reclassified]
        )
    return classes


def _hash_values(values: Int64Array) -> Int64Array:
    """Return a 64-bit hash of each value. A sum of these hashes identifies a multiset."""
    for _ in range(3):
        values = (values + 0x632BE59BD9B4E019) * 0x2545F4914F6CDD1D
        values ^= values >> 29 & 0x7_FFFF_FFFF
    return values


def _mark_duplicates(classes: Int64Array) -> Mask:
    is_duplicate = np.ones(len(classes), bool)
    is_duplicate[np.unique(classes, return_index=True)[1]] = False
    return is_duplicate
