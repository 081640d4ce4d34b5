"""Containers that grow without the GIL."""

from typing import Any

import cython
import numpy as np
from cython import cclass, cfunc, exceptval, final, inline, nogil, p_longlong, p_uchar
from cython import longlong as i64
from cython import ulonglong as u64
from cython.cimports.cpython.buffer import PyBUF_READ
from cython.cimports.cpython.memoryview import PyMemoryView_FromMemory
from cython.cimports.libc.stdlib import free, realloc
from cython.cimports.libc.string import memcmp, memcpy, memset
from numpy.typing import NDArray

if not cython.compiled:
    from memoryviews.pxi import Int32View, Int64MatrixView

GOLDEN_RATIO = cython.declare(u64, 0x9E3779B97F4A7C15)


@final
@cclass
class ByteBuffer:
    data: p_uchar
    size: i64
    capacity: i64

    def __dealloc__(self) -> None:
        free(self.data)

    @cfunc
    @inline
    @nogil
    @exceptval(-1)
    def extend(self, byte_count: i64) -> i64:
        """Grow by `byte_count` bytes, and return their offset. Invalidates pointers into `data`."""
        if self.size + byte_count >= self.capacity:
            new_capacity: i64 = 2 * (self.size + byte_count) + 256
            new_data: p_uchar = cython.cast(p_uchar, realloc(self.data, new_capacity))
            if new_data == cython.NULL:
                raise MemoryError
            self.data, self.capacity = new_data, new_capacity
        self.size += byte_count
        return self.size - byte_count

    @cfunc
    @nogil
    @exceptval(-1)
    def append(self, text: p_uchar, length: i64) -> i64:
        position: i64 = self.extend(length)
        memcpy(self.data + position, text, length)
        return position


@final
@cclass
class Table:
    """Rows of 64-bit integers."""

    buffer: ByteBuffer
    width: i64
    row_count = cython.declare(i64, visibility="readonly")

    def __init__(self, width: i64) -> None:
        self.buffer = ByteBuffer()
        self.width = width

    @cfunc
    @inline
    @nogil
    @exceptval(check=False)
    def get_row(self, index: i64) -> p_longlong:
        return cython.cast(p_longlong, self.buffer.data) + index * self.width

    @cfunc
    @inline
    @nogil
    @exceptval(-1)
    def append_row(self) -> i64:
        """Append an uninitialised row, and return its index. Invalidates pointers to rows."""
        self.buffer.extend(8 * self.width)
        self.row_count += 1
        return self.row_count - 1

    @cfunc
    @inline
    @nogil
    @exceptval(-1)
    def truncate(self, row_count: i64) -> i64:
        self.row_count = row_count
        self.buffer.size = 8 * self.width * row_count
        return 0

    @cfunc
    @nogil
    @exceptval(-1)
    def fill(self, row_count: i64, byte: cython.int) -> i64:
        """Replace the contents with `row_count` rows in which every byte is `byte`."""
        self.truncate(0)
        self.buffer.extend(8 * self.width * row_count)
        memset(self.buffer.data, byte, self.buffer.size)
        return self.truncate(row_count)

    def to_records(self, dtype: np.dtype[Any]) -> NDArray[Any]:
        """Return a copy of the rows, with one field of `dtype` for each column."""
        if not self.row_count:
            return np.empty(0, dtype)
        cells = PyMemoryView_FromMemory(
            cython.cast(cython.p_char, self.buffer.data), self.buffer.size, PyBUF_READ
        )
        int64_dtype = (
            np.dtype([(name, np.int64) for name in dtype.names]) if dtype.names else np.dtype(np.int64)
        )
        return np.frombuffer(cells, int64_dtype).astype(dtype)


@cfunc
@nogil
@exceptval(check=False)
def hash_bytes(text: p_uchar, length: i64, seed: u64) -> u64:
    state: u64 = (seed + length) * GOLDEN_RATIO
    word: u64 = 0
    position: i64 = 0
    while position < length:
        if length - position >= 8:
            memcpy(cython.address(word), text + position, 8)
        else:
            word = 0
            memcpy(cython.address(word), text + position, length - position)
        state = (state ^ word) * GOLDEN_RATIO
        state ^= state >> 29
        position += 8
    return state


@final
@cclass
class Interner:
    """Assigns consecutive IDs to distinct byte strings, in order of first insertion."""

    text: ByteBuffer
    entries: Table  # offset in `text`, length, hash
    slots: Table  # open addressing: an index into `entries`, or -1
    lock: cython.pymutex

    def __init__(self) -> None:
        self.text, self.entries, self.slots = ByteBuffer(), Table(3), Table(1)
        self.slots.fill(64, 0xFF)

    def __len__(self) -> int:
        return self.entries.row_count

    def __getitem__(self, index: i64) -> bytes:
        if not 0 <= index < self.entries.row_count:
            raise IndexError(index)
        entry: p_longlong = self.entries.get_row(index)
        return cython.cast(cython.p_char, self.text.data + entry[0])[: entry[1]]  # type: ignore[no-any-return]

    def intern(self, text: bytes) -> int:
        """Return the ID of `text`, inserting it if it is absent."""
        characters: cython.p_char = text
        return self.intern_locked(cython.cast(p_uchar, characters), len(text))

    @cfunc
    @nogil
    @exceptval(-1)
    def intern_unlocked(self, text: p_uchar, length: i64) -> i64:
        """Return the ID of `text`. Not thread-safe."""
        return self.find_or_insert(text, length, hash_bytes(text, length, 0))

    @cfunc
    @nogil
    @exceptval(-1)
    def intern_locked(self, text: p_uchar, length: i64) -> i64:
        """Return the ID of `text`. Thread-safe, but IDs depend on scheduling and must not be output."""
        hash_value: i64 = hash_bytes(text, length, 0)
        with self.lock:
            return self.find_or_insert(text, length, hash_value)

    @cfunc
    @nogil
    @exceptval(check=False)
    def find_id(self, text: p_uchar, length: i64) -> i64:
        """Return the ID of `text`, or -1 if it is absent."""
        return self.slots.get_row(self.find_slot(text, length, hash_bytes(text, length, 0)))[0]

    @cfunc
    @nogil
    @exceptval(check=False)
    def find_slot(self, text: p_uchar, length: i64, hash_value: i64) -> i64:
        """Return the slot that contains `text`, or the empty slot in which to insert it."""
        slot: i64 = hash_value & self.slots.row_count - 1
        while self.slots.get_row(slot)[0] >= 0:
            entry: p_longlong = self.entries.get_row(self.slots.get_row(slot)[0])
            if (
                entry[2] == hash_value
                and entry[1] == length
                and not memcmp(self.text.data + entry[0], text, length)
            ):
                break
            slot = slot + 1 & self.slots.row_count - 1
        return slot

    @cfunc
    @nogil
    @exceptval(-1)
    def find_or_insert(self, text: p_uchar, length: i64, hash_value: i64) -> i64:
        slot: i64 = self.find_slot(text, length, hash_value)
        if self.slots.get_row(slot)[0] >= 0:
            return self.slots.get_row(slot)[0]
        start: i64 = self.text.append(text, length)
        entry: p_longlong = self.entries.get_row(self.entries.append_row())
        entry[0], entry[1], entry[2] = start, length, hash_value
        self.slots.get_row(slot)[0] = self.entries.row_count - 1
        if 2 * self.entries.row_count >= self.slots.row_count:
            self.rehash()
        return self.entries.row_count - 1

    @cfunc
    @nogil
    @exceptval(-1)
    def rehash(self) -> i64:
        self.slots.fill(4 * self.slots.row_count, 0xFF)
        mask: i64 = self.slots.row_count - 1
        index: i64
        for index in range(self.entries.row_count):
            slot: i64 = self.entries.get_row(index)[2] & mask
            while self.slots.get_row(slot)[0] >= 0:
                slot = (slot + 1) & mask
            self.slots.get_row(slot)[0] = index
        return 0


def group_rows(*columns: NDArray[np.generic]) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Group equal rows, in order of appearance. Return the group of each row, and the first row of each."""
    keys: Int64MatrixView = np.stack(columns, axis=1, dtype=np.int64, casting="unsafe")
    result = np.empty(len(keys), np.int32)
    group_ids: Int32View = result
    interner: Interner = Interner()
    first_rows: Table = Table(1)
    index: i64
    with nogil:
        for index in range(keys.shape[0]):
            group_ids[index] = interner.intern_unlocked(
                cython.cast(p_uchar, cython.address(keys[index, 0])), 8 * keys.shape[1]
            )
            if group_ids[index] == first_rows.row_count:
                first_rows.get_row(first_rows.append_row())[0] = index
    return result, first_rows.to_records(np.dtype(np.int64))
