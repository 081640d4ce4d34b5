"""Finds references from relocations where they exist, and otherwise by decoding code and data."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from sizetool.binary.attribution.pointer_tables import find_relative_pointers, iter_absolute_pointers
from sizetool.binary.attribution.range_map import compute_span_ends
from sizetool.binary.attribution.symbol_owners import SymbolBodies
from sizetool.binary.elf import image as elf
from sizetool.binary.elf import machine_code
from sizetool.binary.elf.image import Machine
from sizetool.binary.elf.layout import MemberImage, SectionLayout
from sizetool.binary.elf.relocations import Relocations
from sizetool.binary.elf.symbol_tables import STT_SECTION, SymbolEntries
from sizetool.snapshot.columns import append_values
from sizetool.snapshot.tables import Int64Array, Mask, SpanColumns, SpanRole, find_step_indices

_SHF_MERGE = 0x10
_BATCH_SIZE = 4 << 20  # bytes of code that a thread decodes at a time
_DECODER_MODES = {
    Machine.X86_64.value: machine_code.X86_64,
    Machine.AARCH64.value: machine_code.AARCH64,
    Machine.ARM.value: machine_code.ARM,
    Machine.RISCV.value: machine_code.RISCV,
}


@dataclass(frozen=True)
class DataReferences:
    source: Int64Array
    target: Int64Array


def can_find_references(image: MemberImage) -> bool:
    """Return whether the references in `image`'s code can be found."""
    elf_file = image.elf
    is_decodable = elf_file.machine in _DECODER_MODES and elf_file.reader.byte_order == "<"
    return elf_file.is_relocatable or is_decodable


def find_code_references(
    layout: SectionLayout,
    image: MemberImage,
    spans: SpanColumns,
    bodies: SymbolBodies,
    span_indices: Int64Array,
    target_sections: Mask,
    include_branches: bool,
) -> tuple[Int64Array, Int64Array, Int64Array]:
    """Return (position, target, bit mask) of the instruction fields that point into `target_sections`.

    `span_indices` selects from `spans` the code to decode, which must belong to the linked `image`.
    """
    sections = image.first_row + np.flatnonzero(
        target_sections[image.section_rows] & (layout.size[image.section_rows] > 0)
    )
    if not (len(sections) and len(span_indices) and can_find_references(image)):
        return span_indices[:0], span_indices[:0], span_indices[:0]
    address = layout.headers["addr"]
    address_bounds = int(address[sections].min()), int((address + layout.size)[sections].max())
    start, end = spans.start[span_indices], compute_span_ends(spans, layout.length)[span_indices]
    section = layout.find_section_rows(start)
    modes = np.full(len(span_indices), _DECODER_MODES[image.elf.machine])
    if image.elf.machine == Machine.ARM and len(bodies.start):
        modes[bodies.is_thumb[find_step_indices(bodies.start, start)]] = machine_code.THUMB
    addresses = start - layout.position[section] + address[section]
    is_absolute = image.elf.type == elf.ET_EXEC

    def decode_batch(batch: slice) -> tuple[Int64Array, Int64Array, Int64Array]:
        columns = (start[batch], end[batch], addresses[batch], modes[batch])
        return machine_code.find_addresses(
            layout.data, *columns, address_bounds, is_absolute, include_branches
        )

    batch_starts = np.flatnonzero(np.diff(np.cumsum(end - start) // _BATCH_SIZE, prepend=-1)).tolist()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        batch_results = pool.map(
            decode_batch, map(slice, batch_starts, [*batch_starts[1:], None], strict=False)
        )
    field_positions, target, field_masks = (
        np.concatenate(column) for column in zip(*batch_results, strict=True)
    )
    return field_positions, layout.convert_addresses(target + image.address_bias), field_masks


def find_data_references(
    layout: SectionLayout,
    entries: SymbolEntries,
    spans: SpanColumns,
    bodies: SymbolBodies,
    relocations: Relocations,
) -> DataReferences:
    """Return the references to data. `spans` must hold the symbol bodies and the padding."""
    section = layout.regions[1][spans.section]
    is_code = append_values(layout.is_code & ~layout.match_prefixes(".plt"), False)[section]
    references = [(relocations.position, _find_relocation_targets(layout, entries, relocations))]
    for image_index, image in enumerate(layout.images):
        if image.elf.is_relocatable or not can_find_references(image):
            continue
        is_in_image = (section >= 0) & (layout.image_index[section] == image_index)
        code_spans = np.flatnonzero(
            is_in_image & is_code & ~np.isin(spans.role, (SpanRole.DATA, SpanRole.PADDING))
        )
        source, target, _ = find_code_references(
            layout, image, spans, bodies, code_spans, find_literal_sections(layout) | layout.is_data, False
        )
        references.append((source, target))
        if image.elf.reader.word_size == 8:
            references.append(find_relative_pointers(layout, image, spans, target))
        if image.elf.type == elf.ET_EXEC:
            references += iter_absolute_pointers(layout, image, spans)
    source, target = (np.concatenate(column) for column in zip(*references, strict=True))
    is_resolved = (source >= 0) & (target >= 0)
    return DataReferences(source[is_resolved], target[is_resolved])


def _find_relocation_targets(
    layout: SectionLayout, entries: SymbolEntries, relocations: Relocations
) -> Int64Array:
    """Ignore the addend of a label in a mergeable section: in a relative lookup table, it is an index."""
    is_mergeable = append_values(layout.is_relocatable & (layout.headers["flags"] & _SHF_MERGE != 0), False)
    is_label = append_values(is_mergeable[entries.section] & (entries.type != STT_SECTION), False)
    return np.where(
        is_label[relocations.symbol_row],
        append_values(entries.position, -1)[relocations.symbol_row],
        relocations.target,
    )


def find_literal_sections(layout: SectionLayout) -> Mask:
    """Select data sections, and code too in an image without read-only data: linker scripts merge the two."""
    is_data: Mask = layout.is_data & layout.is_stored
    is_read_only = is_data & (layout.headers["flags"] & elf.SHF_WRITE == 0) & (layout.size > 0)
    lacks_read_only_data: Mask = (
        np.bincount(layout.image_index[is_read_only], minlength=len(layout.images)) == 0
    )
    return is_data | (layout.is_code & lacks_read_only_data[layout.image_index] & ~layout.is_relocatable)
