"""Finds the pointers in linked data that have no relocation: absolute words and relative lookup tables."""

from collections.abc import Iterator

import numpy as np

from sizetool.binary.attribution.range_map import compute_span_ends
from sizetool.binary.elf import image as elf
from sizetool.binary.elf.layout import MemberImage, SectionLayout
from sizetool.snapshot.columns import append_values, expand_ranges
from sizetool.snapshot.tables import Int64Array, Mask, SpanColumns, find_step_indices

TEXT_BYTES = bytes([*range(0x20, 0x7F), *range(0x80, 0xF5), *b"\t\n\r\x1b"])
_MAX_POINTER_STRIDE = 4  # in words, between the pointers of an array of structs
_OFFSET_SIZE = 4  # of an entry in a relative lookup table


def iter_absolute_pointers(
    layout: SectionLayout, image: MemberImage, spans: SpanColumns
) -> Iterator[tuple[Int64Array, Int64Array]]:
    """Yield (source, target) for each data section of the ET_EXEC `image`.

    A word is a pointer if its target follows a NUL or starts a span. So is a word near such a pointer whose
    target is text: the linker merges a string into the tail of another.
    """
    word_size = image.elf.reader.word_size
    address = image.elf.sections["addr"][layout.is_allocated[image.section_rows]]
    for row in image.first_row + np.flatnonzero(
        (layout.is_data & layout.is_stored & (layout.size > 0))[image.section_rows]
    ):
        values = image.elf.reader.read_words(
            int(layout.headers["offset"][row]), int(layout.size[row]), word_size
        )
        slots = np.flatnonzero(
            (values >= max(address.min(), 1)) & (values < address.max() + image.member.length)
        )
        target = layout.convert_addresses(values[slots] + image.address_bias)
        is_pointer = _mark_object_starts(layout, spans, target)
        run_index = np.cumsum(np.diff(slots, prepend=slots[:1]) > _MAX_POINTER_STRIDE)
        is_pointer_run = np.bincount(run_index, np.where(is_pointer, 1, -1)) >= 0
        is_pointer |= is_pointer_run[run_index] & _mark_text(layout, target)
        yield layout.position[row] + slots[is_pointer] * word_size, target[is_pointer]


def find_relative_pointers(
    layout: SectionLayout, image: MemberImage, spans: SpanColumns, code_targets: Int64Array
) -> tuple[Int64Array, Int64Array]:
    """Return (source, target) of the entries of each relative lookup table among `code_targets`.

    In 64-bit PIC, clang replaces a table of pointers with 32-bit offsets from the start of the table. An
    array of integers differs from one in that most of its values lead to the middle of an object.
    """
    is_read_only = append_values(
        layout.is_data & layout.is_stored & (layout.headers["flags"] & elf.SHF_WRITE == 0), False
    )
    dtype = f"{image.elf.reader.byte_order}i{_OFFSET_SIZE}"

    def read_targets(table_start: Int64Array, source: Int64Array) -> Int64Array:
        """Return -1 for an entry that leads into its own table, or to anything but read-only data."""
        section, offset = layout.find_section_rows(table_start), layout.read_integers(source, dtype)
        target = layout.convert_addresses(
            table_start - layout.position[section] + layout.address[section] + offset
        )
        is_outside = (offset < 0) | (offset >= source - table_start + _OFFSET_SIZE)
        return np.where(
            is_outside & (target >= 0) & is_read_only[layout.find_section_rows(target)], target, -1
        )

    start = np.unique(code_targets[code_targets >= 0])
    end = np.minimum(
        append_values(start[1:], layout.length)[: len(start)],
        compute_span_ends(spans, layout.length)[find_step_indices(spans.start, start)],
    )
    is_candidate = is_read_only[layout.find_section_rows(start)] & (start % _OFFSET_SIZE == 0)
    is_candidate &= read_targets(start, start) >= 0
    start, entry_counts = start[is_candidate], (end - start)[is_candidate] // _OFFSET_SIZE
    table = np.repeat(np.arange(len(start)), entry_counts)
    source = start[table] + _OFFSET_SIZE * expand_ranges(np.zeros_like(entry_counts), entry_counts)
    target = read_targets(start[table], source)

    # A table ends at its first invalid entry.
    table_end = start + _OFFSET_SIZE * entry_counts
    np.minimum.at(table_end, table[target < 0], source[target < 0])
    is_entry = source < table_end[table]
    table, source, target = table[is_entry], source[is_entry], target[is_entry]
    distinct_table, distinct_target = np.unique(np.column_stack([table, target]), axis=0).T
    is_object = (spans.start[find_step_indices(spans.start, distinct_target)] == distinct_target) | (
        _mark_object_starts(layout, spans, distinct_target)
        & _mark_text(layout, distinct_target)
        & (spans.owner[find_step_indices(spans.start, distinct_target)] < 0)
    )
    is_object &= (distinct_target < start[distinct_table]) | (distinct_target >= table_end[distinct_table])
    object_count = np.bincount(distinct_table[is_object], minlength=len(start))
    is_table = (object_count >= 2) & (2 * object_count >= np.bincount(distinct_table, minlength=len(start)))
    return source[is_table[table]], target[is_table[table]]


def _mark_object_starts(layout: SectionLayout, spans: SpanColumns, positions: Int64Array) -> Mask:
    is_start: Mask = (layout.read_integers(positions - 1, "u1") == 0) | (
        spans.start[find_step_indices(spans.start, positions)] == positions
    )
    return is_start & (positions >= 0)


def _mark_text(layout: SectionLayout, positions: Int64Array) -> Mask:
    return np.isin(layout.read_integers(positions, "u1"), list(TEXT_BYTES))
