"""Finds the function that each entry of the unwind and exception tables describes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from sizetool.binary.elf.layout import MemberImage, SectionLayout
from sizetool.binary.elf.relocations import Relocations
from sizetool.binary.range_kernels import find_record_offsets
from sizetool.snapshot.columns import append_values
from sizetool.snapshot.tables import Int64Array, SpanRole, find_step_indices

_DW_EH_PE_PCREL, _DW_EH_PE_OMIT = 0x10, 0xFF
# The relevant bits of a pointer encoding. Each distinct value takes one pass over the FDEs.
_ENCODING_MASK = _DW_EH_PE_PCREL | 0xF
# By DW_EH_PE_* format. DW_EH_PE_absptr (0) has the word size.
_POINTER_DTYPES = {0x2: "u2", 0x3: "u4", 0x4: "u8", 0xA: "i2", 0xB: "i4", 0xC: "i8"}
_EH_FRAME_HDR_PREFIX = b"\x01\x1b\x03\x3b"  # version 1, and the only encodings that linkers write
_EXIDX_CANTUNWIND = 1


@dataclass(frozen=True)
class UnwindEntries:
    """Table entries, each with a position in the function that it describes."""

    start: Int64Array
    end: Int64Array
    function_position: Int64Array
    role: SpanRole


class UnwindTables:
    def __init__(self, layout: SectionLayout, relocations: Relocations) -> None:
        self.layout = layout
        self.relocations = relocations

    def iter_entries(self) -> Iterator[UnwindEntries]:
        layout = self.layout
        image_formats = [(image.elf.reader.word_size, image.elf.reader.byte_order) for image in layout.images]
        is_present = layout.is_stored & layout.is_allocated & (layout.size > 0)
        is_eh_frame_hdr = layout.match_prefixes(".eh_frame_hdr") & is_present
        for word_size, byte_order in sorted(set(image_formats)):
            has_format = (
                is_present
                & np.array([image_format == (word_size, byte_order) for image_format in image_formats])[
                    layout.image_index
                ]
            )
            yield from self._iter_eh_frame(
                np.flatnonzero(layout.match_prefixes(".eh_frame") & ~is_eh_frame_hdr & has_format),
                word_size,
                byte_order,
            )
            yield from self._iter_arm_exidx(
                np.flatnonzero(layout.match_prefixes(".ARM.exidx") & has_format), byte_order
            )
        for row in np.flatnonzero(is_eh_frame_hdr).tolist():
            yield from self._iter_eh_frame_hdr(layout.images[layout.image_index[row]], row)

    @cached_property
    def _sorted_relocations(self) -> tuple[Int64Array, Int64Array]:
        """Sorted positions and their targets. Omits the targetless second relocation of an exidx entry."""
        resolved_rows = np.flatnonzero(self.relocations.target >= 0)
        resolved_rows = resolved_rows[np.argsort(self.relocations.position[resolved_rows], kind="stable")]
        return append_values(-1, self.relocations.position[resolved_rows]), append_values(
            -1, self.relocations.target[resolved_rows]
        )

    def _resolve_pointers(
        self, positions: Int64Array, values: Int64Array, is_pc_relative: bool
    ) -> Int64Array:
        """Return the target positions of the pointer fields at `positions`, which hold `values`."""
        layout, section = self.layout, self.layout.find_section_rows(positions)
        shift = layout.address[section] - layout.position[section]
        bias = layout.address[section] - layout.headers["addr"][section]
        targets = layout.convert_addresses(values + (positions + shift if is_pc_relative else bias))
        is_relocatable = layout.is_relocatable[section]
        if not is_relocatable.any():
            return targets
        relocation_positions, relocation_targets = self._sorted_relocations
        row = find_step_indices(relocation_positions, positions)
        return np.where(
            is_relocatable,
            np.where(relocation_positions[row] == positions, relocation_targets[row], -1),
            targets,
        )

    def _iter_eh_frame(self, rows: Int64Array, word_size: int, byte_order: str) -> Iterator[UnwindEntries]:
        layout = self.layout
        start = find_record_offsets(layout.data, layout.position[rows], layout.end[rows], byte_order == ">")
        end, cie_pointer = (
            start + 4 + layout.read_integers(start, f"{byte_order}u4"),
            layout.read_integers(start + 4, f"{byte_order}u4"),
        )
        cie_starts = np.sort(start[cie_pointer == 0])
        start, end, cie = (
            start[cie_pointer != 0],
            end[cie_pointer != 0],
            (start + 4 - cie_pointer)[cie_pointer != 0],
        )
        if not len(cie_starts):
            return
        has_cie = cie_starts[find_step_indices(cie_starts, cie)] == cie
        cie = find_step_indices(cie_starts, cie)
        cie_encodings = [
            _parse_cie_encodings(layout.data[position + 8 : position + 72], word_size)
            for position in cie_starts.tolist()
        ]
        index_by_encoding = {
            encoding: encoding_index
            for encoding_index, encoding in enumerate(
                sorted({encoding for encoding in cie_encodings if encoding})
            )
        }
        fde_encoding = np.array(
            [index_by_encoding[encoding] if encoding else -1 for encoding in cie_encodings]
        )[cie]
        for (pointer_encoding, lsda_encoding), encoding_index in index_by_encoding.items():
            is_selected = (fde_encoding == encoding_index) & has_cie
            position, dtype = start[is_selected] + 8, _get_pointer_dtype(pointer_encoding, word_size)
            function_position = self._resolve_pointers(
                position,
                layout.read_integers(position, byte_order + dtype),
                bool(pointer_encoding & _DW_EH_PE_PCREL),
            )
            yield UnwindEntries(start[is_selected], end[is_selected], function_position, SpanRole.UNWIND)
            if lsda_encoding != _DW_EH_PE_OMIT:
                position = position + 2 * int(dtype[1]) + 1  # skip to the augmentation data
                values = layout.read_integers(
                    position, byte_order + _get_pointer_dtype(lsda_encoding, word_size)
                )
                lsda_positions = self._resolve_pointers(
                    position, values, bool(lsda_encoding & _DW_EH_PE_PCREL)
                )
                yield self._build_lsda_entries(
                    lsda_positions, function_position, ".gcc_except_table", SpanRole.EXCEPTIONS
                )

    def _build_lsda_entries(
        self, lsda_positions: Int64Array, function_position: Int64Array, section_name: str, role: SpanRole
    ) -> UnwindEntries:
        """An LSDA has no length field, so each extends to the next."""
        row = self.layout.find_section_rows(lsda_positions)
        is_valid = (lsda_positions >= 0) & append_values(self.layout.match_prefixes(section_name), False)[row]
        return UnwindEntries(
            lsda_positions[is_valid], self.layout.end[row[is_valid]], function_position[is_valid], role
        )

    def _iter_eh_frame_hdr(self, image: MemberImage, row: int) -> Iterator[UnwindEntries]:
        layout = self.layout
        position = int(layout.position[row])
        if layout.data[position : position + 4] == _EH_FRAME_HDR_PREFIX:
            starts = np.arange(position + 12, layout.end[row] - 7, 8)
            function_position = layout.convert_addresses(
                layout.address[row] + layout.read_integers(starts, f"{image.elf.reader.byte_order}i4")
            )
            yield UnwindEntries(starts, starts + 8, function_position, SpanRole.UNWIND)

    def _iter_arm_exidx(self, rows: Int64Array, byte_order: str) -> Iterator[UnwindEntries]:
        """An entry is two words: a function, then unwind opcodes or (top bit clear) a .ARM.extab offset."""
        if not len(rows):
            return
        layout = self.layout
        starts = np.concatenate([np.arange(layout.position[row], layout.end[row] - 7, 8) for row in rows])
        first_word, second_word = (
            layout.read_integers(starts, f"{byte_order}u4"),
            layout.read_integers(starts + 4, f"{byte_order}u4"),
        )
        function_position = self._resolve_pointers(starts, _decode_prel31(first_word), True)
        yield UnwindEntries(starts, starts + 8, function_position, SpanRole.UNWIND)
        uses_extab = (second_word >> 31 == 0) & (second_word != _EXIDX_CANTUNWIND)
        lsda_positions = self._resolve_pointers(
            starts[uses_extab] + 4, _decode_prel31(second_word[uses_extab]), True
        )
        # The compact model has only unwind opcodes, and no handlers.
        is_compact = layout.read_integers(lsda_positions, f"{byte_order}u4") >> 31 == 1
        for is_selected, role in ((is_compact, SpanRole.UNWIND), (~is_compact, SpanRole.EXCEPTIONS)):
            yield self._build_lsda_entries(
                lsda_positions[is_selected], function_position[uses_extab][is_selected], ".ARM.extab", role
            )


def _decode_prel31(words: Int64Array) -> Int64Array:
    return words << 33 >> 33


def _get_pointer_dtype(encoding: int, word_size: int) -> str:
    return _POINTER_DTYPES.get(encoding & 0xF, f"u{word_size}")


def _parse_cie_encodings(body: bytes, word_size: int) -> tuple[int, int] | None:
    """Return the FDE pointer encoding and the LSDA encoding from `body`, the bytes after a CIE's ID."""
    augmentation, _, rest = body[1:].partition(b"\0")
    pointer_encoding, lsda_encoding = 0, _DW_EH_PE_OMIT
    if not augmentation.startswith(b"z"):
        return None if augmentation else (pointer_encoding, lsda_encoding)
    leb128_ends = [offset for offset, byte in enumerate(rest) if byte < 0x80]
    if len(leb128_ends) < 4:
        return None
    # Skip the two alignment factors, the return address register and the augmentation length.
    augmentation_data = iter(rest[leb128_ends[3] + 1 :])
    for letter in augmentation[1:].decode("latin-1"):
        if letter == "R":
            pointer_encoding = next(augmentation_data, 0)
        elif letter == "L":
            lsda_encoding = next(augmentation_data, _DW_EH_PE_OMIT)
        elif letter == "P":
            for _ in range(int(_get_pointer_dtype(next(augmentation_data, 0), word_size)[1])):
                next(augmentation_data, 0)
    return (
        pointer_encoding & _ENCODING_MASK,
        lsda_encoding if lsda_encoding == _DW_EH_PE_OMIT else lsda_encoding & _ENCODING_MASK,
    )
