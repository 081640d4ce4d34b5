"""Streams a section's bytes: uncompressed, SHF_COMPRESSED with zlib or zstd, or `.zdebug_*`."""

import io
from collections.abc import Iterator
from typing import Any
lazy from compression import zstd

from zlib_ng import zlib_ng

from sizetool.binary.dwarf.decoder import MalformedDwarfError, UnsupportedDwarfError
from sizetool.binary.dwarf.image import DebugImage

Chunks = Iterator[memoryview | bytes]

_SHF_COMPRESSED = 0x800
_UNCOMPRESSED, _ELFCOMPRESS_ZLIB, _ELFCOMPRESS_ZSTD = 0, 1, 2
# Each chunk acquires the GIL once, and may wait for it, so chunks are large.
_INPUT_CHUNK_SIZE, _OUTPUT_CHUNK_SIZE = 1 << 20, 4 << 20
_ZSTD_INPUT_SIZE = 256 << 10  # 1 MiB takes 60% more CPU time


class SectionStream(io.RawIOBase):
    """A short read raises MalformedDwarfError."""

    def __init__(self, image: DebugImage, section_index: int) -> None:
        content = image.get_section_data(section_index)
        method, self.size, start = _UNCOMPRESSED, len(content), 0
        if image.sections["flags"][section_index] & _SHF_COMPRESSED:
            method, self.size = image.unpack_header("I4xQ" if image.is_64_bit else "II", content)
            start = 24 if image.is_64_bit else 12
            if method not in (_ELFCOMPRESS_ZLIB, _ELFCOMPRESS_ZSTD):
                raise UnsupportedDwarfError(
                    f"section compression type {method} is unsupported; use zlib or zstd"
                )
        elif image.elf.section_names[section_index].startswith(".zdebug_") and bytes(content[:4]) == b"ZLIB":
            method, self.size, start = _ELFCOMPRESS_ZLIB, int.from_bytes(content[4:12], "big"), 12
        self.is_compressed = method != _UNCOMPRESSED
        self._chunks, chunk_size = (
            _iter_stored_chunks(image, section_index, start),
            min(_OUTPUT_CHUNK_SIZE, self.size + 1),
        )
        if self.is_compressed:
            self._chunks = (
                _decompress_zlib(self._chunks, chunk_size)
                if method == _ELFCOMPRESS_ZLIB
                else _decompress_zstd(content[start:], chunk_size)
            )
        self._pending = memoryview(b"")

    def readinto(self, buffer: Any) -> int:
        target, filled_size = memoryview(buffer), 0
        while filled_size < len(target):
            if not self._pending:
                chunk = next(self._chunks, None)
                if chunk is None:
                    raise MalformedDwarfError("a section is cut short")
                self._pending = memoryview(chunk)
            copy_size = min(len(self._pending), len(target) - filled_size)
            target[filled_size : filled_size + copy_size] = self._pending[:copy_size]
            self._pending = self._pending[copy_size:]
            filled_size += copy_size
        return filled_size


def _iter_stored_chunks(image: DebugImage, section_index: int, start_offset: int) -> Chunks:
    content = image.get_section_data(section_index)
    for start in range(start_offset, len(content), _INPUT_CHUNK_SIZE):
        chunk = content[start : start + _INPUT_CHUNK_SIZE]
        yield chunk
        image.evict_pages(section_index, start, len(chunk))


def _decompress_zlib(chunks: Chunks, chunk_size: int) -> Chunks:
    # Unlike decompressobj, this class allocates its output once, and buffers unused input.
    decompressor = zlib_ng._ZlibDecompressor()  # type: ignore[no-untyped-call]
    try:
        for chunk in chunks:
            yield decompressor.decompress(chunk, chunk_size)
            while not decompressor.needs_input and not decompressor.eof:
                yield decompressor.decompress(b"", chunk_size)
    except zlib_ng.error, EOFError:  # type: ignore[misc]
        raise MalformedDwarfError("a section does not inflate") from None


def _decompress_zstd(content: memoryview, chunk_size: int) -> Chunks:
    position = 0
    try:
        while position < len(content):  # lld compresses in shards, each its own frame
            decompressor = zstd.ZstdDecompressor()
            while not decompressor.eof and position < len(content):
                chunk = content[position : position + _ZSTD_INPUT_SIZE]
                position += len(chunk)
                yield decompressor.decompress(chunk, chunk_size)
                while not decompressor.needs_input and not decompressor.eof:
                    yield decompressor.decompress(b"", chunk_size)
            position -= len(decompressor.unused_data)
    except zstd.ZstdError:
        raise MalformedDwarfError("a section does not inflate") from None
