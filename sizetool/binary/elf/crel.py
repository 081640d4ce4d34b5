# cython: wraparound=False, boundscheck=True
"""Decodes SHT_CREL, LLVM's compact relocations: each field is a LEB128 delta from the previous entry."""

import cython
import numpy as np
from numpy.typing import NDArray

from sizetool.binary.elf.image import Elf

_MAX_LEB128_LENGTH = cython.declare(cython.int, 10)


def decode_crel_section(elf_file: Elf, section_index: int) -> tuple[NDArray[np.int64], bool]:
    """Return the entries as five columns, and whether they have explicit addends.

    The columns are the offset, symbol index, type, addend, and the end of the encoded entry in the section.
    Raises InputError if the section is truncated.
    """
    header, reader = elf_file.sections[section_index], elf_file.reader
    data = reader.read_bytes(int(header["offset"]), int(header["size"]))
    cursor: _Leb128Cursor = _Leb128Cursor(data)
    try:
        # The entry count, then a flag for explicit addends, then two bits for the shift of the offsets.
        header_value: cython.ulonglong = cursor.read_leb128(False) if data else 0
        if header_value >> 3 > len(data):  # an entry has at least one byte
            raise IndexError
        columns = np.empty((5, header_value >> 3), np.int64)
        _decode_entries(cursor, header_value & 4 != 0, columns)
    except IndexError:
        raise reader.make_format_error(
            f"its CREL section {elf_file.section_names[section_index]} is truncated or invalid"
        ) from None
    columns[0] <<= header_value & 3
    columns[1:3] &= 0xFFFFFFFF
    if reader.word_size == 4:
        columns[0], columns[3] = columns[0].astype(np.uint32), columns[3].astype(np.int32)
    return columns, header_value & 4 != 0


@cython.final
@cython.cclass
class _Leb128Cursor:
    """Reads raise IndexError past the end of `data`, and for a number of excessive length."""

    data: bytes
    position: cython.Py_ssize_t

    def __init__(self, data: bytes) -> None:
        self.data, self.position = data, 0

    @cython.cfunc
    def read_byte(self) -> cython.uchar:
        self.position += 1
        return self.data[self.position - 1]

    @cython.cfunc
    def read_leb128(self, is_signed: cython.bint) -> cython.longlong:
        value: cython.ulonglong = 0
        shift: cython.int
        for shift in range(0, 7 * _MAX_LEB128_LENGTH, 7):
            byte: cython.ulonglong = self.read_byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value - ((byte & 0x40) << shift << 1 if is_signed else 0)
        raise IndexError


@cython.cfunc
def _decode_entries(
    cursor: _Leb128Cursor, has_addends: cython.bint, columns: cython.long[:, ::1]
) -> cython.int:
    flag_count: cython.int = 3 if has_addends else 2
    index: cython.Py_ssize_t
    field: cython.int
    for index in range(columns.shape[1]):
        for field in range(4):
            columns[field, index] = columns[field, index - 1] if index else 0
        # One ULEB128 of up to 67 bits: a flag for each field that changes, then the delta of the offset.
        first_byte: cython.int = cursor.read_byte()
        columns[0, index] += (first_byte & 0x7F) >> flag_count
        if first_byte & 0x80:
            columns[0, index] += cursor.read_leb128(False) << (7 - flag_count)
        for field in range(flag_count):
            if first_byte >> field & 1:
                columns[field + 1, index] += cursor.read_leb128(True)
        columns[4, index] = cursor.position
    return 0
