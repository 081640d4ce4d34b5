"""Bounds-checked reading. Every access to the bytes of a section is validated by a `Cursor`."""

import cython
from cython import bint, cclass, cfunc, exceptval, final, inline, nogil, p_uchar
from cython import longlong as i64
from cython import ulonglong as u64
from cython.cimports.libc.string import memchr


class MalformedDwarfError(Exception):
    """Debug info that violates the DWARF format or a limit. The unit that contains it is skipped."""


class UnsupportedDwarfError(MalformedDwarfError):
    """Debug info that may be valid, but uses a version or an extension that is not implemented."""


@cfunc
@nogil
@exceptval(-1)
def raise_unsupported(template: cython.p_char, code: i64) -> i64:
    """Raise UnsupportedDwarfError for the feature that `template`, formatted with `code`, describes."""
    raise UnsupportedDwarfError(f"{template.decode('ascii').format(code)} is unsupported")


@cfunc
@nogil
@exceptval(-1)
def raise_truncated_record() -> i64:
    """A separate function, so that the read methods are small enough to be inlined."""
    raise MalformedDwarfError("a record is truncated")


@final
@cclass
class Cursor:
    """A position in a buffer. Invariant: 0 <= position <= end <= size."""

    view: cython.const[cython.uchar][::1]  # type: ignore[valid-type]
    data: p_uchar
    position: i64
    end: i64
    size: i64
    big_endian: bint
    value_length: i64  # of the last string or block read

    def __init__(self, buffer: object, big_endian: bint) -> None:
        self.view = buffer
        self.size = self.end = len(self.view)
        self.data = cython.cast(p_uchar, cython.address(self.view[0]))
        self.big_endian = big_endian

    @cfunc
    @inline
    @nogil
    @exceptval(-1)
    def seek(self, position: i64) -> i64:
        if position < 0 or position > self.end:
            raise MalformedDwarfError("an offset points outside its section")
        self.position = position
        return 0

    @cfunc
    @inline
    @nogil
    @exceptval(-1)
    def skip(self, byte_count: i64) -> i64:
        """Advance by `byte_count` bytes, and return the previous position."""
        if byte_count < 0 or byte_count > self.end - self.position:
            return raise_truncated_record()
        self.position += byte_count
        return self.position - byte_count

    @cfunc
    @inline
    @nogil
    @exceptval(-1)
    def read_byte(self) -> i64:
        return self.data[self.skip(1)]

    @cfunc
    @inline
    @nogil
    @exceptval(-0x7EADBEEF, check=True)
    def read_fixed(self, size: i64) -> i64:
        start: p_uchar = self.data + self.skip(size)
        value: u64 = 0
        index: i64
        for index in range(size):
            value = value << 8 | start[index if self.big_endian else size - 1 - index]
        return value

    @cfunc
    @nogil
    @exceptval(-0x7EADBEEF, check=True)
    def read_leb128(self, is_signed: bint) -> i64:
        value: u64 = 0
        shift: i64 = 0
        byte: u64 = 0x80
        while byte & 0x80:
            byte = self.read_byte()
            if shift < 64:
                value |= (byte & 0x7F) << shift
            elif shift > 256:  # longer than any padding that assemblers emit
                raise MalformedDwarfError("a LEB128 number is unterminated")
            shift += 7
        if is_signed and byte & 0x40 and shift < 64:
            value |= ~cython.cast(u64, 0) << shift
        return value

    @cfunc
    @inline
    @nogil
    @exceptval(-0x7EADBEEF, check=True)
    def read_uleb128(self) -> i64:
        if self.position < self.end and self.data[self.position] < 0x80:
            self.position += 1
            return self.data[self.position - 1]
        return self.read_leb128(False)

    @cfunc
    @nogil
    @exceptval(-1)
    def skip_string(self) -> i64:
        """Advance past a string and its NUL terminator, set `value_length`, and return its offset."""
        start: p_uchar = self.data + self.position
        terminator: p_uchar = cython.cast(p_uchar, memchr(start, 0, self.end - self.position))
        if terminator == cython.NULL:
            raise MalformedDwarfError("a string is unterminated")
        self.value_length = terminator - start
        return self.skip(self.value_length + 1)

    @cfunc
    @nogil
    @exceptval(-1)
    def read_initial_length(self) -> i64:
        """Read an initial length field, restrict `end` to that length, and return the offset size."""
        offset_size: i64 = 4
        length: i64 = self.read_fixed(4)
        if length + 1 >> 32:  # 0xffffffff: the 64-bit DWARF format
            offset_size = 8
            length = self.read_fixed(8)
        start: i64 = self.skip(length)
        self.end = self.position
        self.position = start
        return offset_size
