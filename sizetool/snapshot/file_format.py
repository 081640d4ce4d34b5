"""The snapshot file: a header, then one zstd frame per column, so that a query reads only its columns.

docs/reference/formats.md describes the format. A change to it, other than an optional header field, needs a
new `VERSION` and a reader for the old versions.
"""

import json
import os
import struct
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import zstandard
lazy import msgspec

from sizetool.errors import InputError
from sizetool.snapshot.producers import redact_stored_snapshot
from sizetool.snapshot.strings import PackedStrings, pack_strings
from sizetool.snapshot.tables import Snapshot, SnapshotFields
from sizetool.snapshot.validation import check_columns, check_header
from sizetool.support.atomic_write import write_atomically
from sizetool.support.bounded_read import parse_json
lazy from sizetool.snapshot import schema

MAGIC = b"\x89SIZETOOL\r\n\x1a"
VERSION = 1
# Limits on the decoded size, as (base_limit, max_ratio): `base_limit + max_ratio * stored_size` bytes.
_COLUMN_LIMIT, _HEADER_LIMIT = (128 << 20, 1000), (8 << 20, 50)
_STRING_OVERHEAD = 16  # bytes per string, in addition to its text
_PREAMBLE = struct.Struct(f"<{len(MAGIC)}sII")  # magic, version, length of the header's frame
_DELTA_ENCODED_SUFFIXES = (".start", ".source")
_INTEGER_DTYPES = ("|i1", "<i2", "<i4", "<i8")


def is_snapshot(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(MAGIC)) == MAGIC


def save_snapshot(snapshot: Snapshot, path: Path) -> None:
    """Write `snapshot`, which must have all fields. The output is deterministic."""
    write_atomically(path, encode_snapshot(snapshot))


def encode_snapshot(snapshot: Snapshot) -> bytes:
    columns = schema.extract_columns(snapshot)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        encoded = dict(
            zip(columns, pool.map(lambda name: _encode_column(name, *columns[name]), columns), strict=True)
        )
    entries = {
        name: (dtype, stored_dtype, len(frame)) for name, (dtype, stored_dtype, frame) in encoded.items()
    }
    header_frame = _compress_frame(
        json.dumps(msgspec.to_builtins(schema.build_header(snapshot, entries))).encode()
    )
    frames = [frame for _, _, frame in encoded.values()]
    return b"".join([_PREAMBLE.pack(MAGIC, VERSION, len(header_frame)), header_frame, *frames])


def export_snapshot(snapshot: Snapshot, path: Path, inputs: Sequence[Path]) -> None:
    """Like `save_snapshot`, but raise InputError if `path` is a binary, or a non-snapshot in `inputs`."""
    if path.is_file():
        with path.open("rb") as file:
            is_binary = file.read(4) in (b"\x7fELF", b"!<ar", b"!<th")
        if is_binary or (any(map(path.samefile, inputs)) and not is_snapshot(path)):
            raise InputError(f"{path} is a binary, and the snapshot would replace it; choose another name")
    save_snapshot(snapshot, path)


def load_snapshot(path: Path, fields: SnapshotFields = SnapshotFields.ALL) -> Snapshot:
    return parse_snapshot(memoryview(np.memmap(path, np.uint8, "r").data), str(path), fields)


def parse_snapshot(
    data: memoryview, description: str, fields: SnapshotFields = SnapshotFields.ALL
) -> Snapshot:
    """Decode the content of a snapshot file. `description` names it in error messages."""
    return redact_stored_snapshot(_parse_unredacted(data, description, fields))


def has_unredacted_flags(data: memoryview) -> bool:
    """Whether the snapshot file in `data` holds arguments that `parse_snapshot` removes."""
    stored = _parse_unredacted(data, "the file", SnapshotFields.SECTIONS)
    redacted = redact_stored_snapshot(stored)
    return (stored.producers, stored.builds) != (redacted.producers, redacted.builds)


def _parse_unredacted(data: memoryview, description: str, fields: SnapshotFields) -> Snapshot:
    try:
        _, version, header_length = _PREAMBLE.unpack_from(data)
        if version > VERSION:
            raise InputError(
                f"{description} is a snapshot of format {version}, from a newer sizetool; upgrade sizetool"
            )
        header_end = _PREAMBLE.size + header_length
        header_frame = data[_PREAMBLE.size : header_end]
        _check_size("header", _read_content_size(header_frame), len(data), *_HEADER_LIMIT)
        header = msgspec.convert(parse_json(_decompress_frame(header_frame)), schema.HeaderDocument)
        return _decode_snapshot(header, data[header_end:], fields.include_dependencies())
    except (ValueError, TypeError, LookupError, AttributeError, struct.error, zstandard.ZstdError) as error:
        advice = "recreate it with `sizetool scan BINARY --save`"
        raise InputError(f"{description} is a damaged snapshot ({error}); {advice}") from None


def _decode_snapshot(header: schema.HeaderDocument, body: memoryview, fields: SnapshotFields) -> Snapshot:
    check_header(header)
    frames, offset = {}, 0
    for name, (dtype, stored_dtype, length) in header.columns.items():
        frames[name], offset = (dtype, stored_dtype, body[offset : offset + length]), offset + length
    if offset != len(body):
        raise ValueError(f"its columns take {len(body):,} bytes and should take {offset:,}")
    if "references.source" not in frames:
        fields &= ~SnapshotFields.REFERENCES
    column_types = schema.list_column_types(header, fields)
    size = sum(_compute_decoded_size(name, dtype, *frames[name]) for name, dtype in column_types.items())
    _check_size("columns", size, len(body), *_COLUMN_LIMIT)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        columns = dict(
            zip(
                column_types,
                pool.map(lambda name: _decode_column(name, *frames[name]), column_types),
                strict=True,
            )
        )
    string_count = sum(len(columns[name]) for name, dtype in column_types.items() if dtype == schema.TEXT)
    _check_size("columns", size + _STRING_OVERHEAD * string_count, len(body), *_COLUMN_LIMIT)
    check_columns(columns, header.length)
    return schema.assemble_snapshot(header, fields, lambda name, _: columns[name])


def _compute_decoded_size(
    name: str, expected_dtype: str, dtype: str, stored_dtype: str, frame: memoryview
) -> int:
    if dtype != expected_dtype or not (stored_dtype == dtype or {stored_dtype, dtype} <= {*_INTEGER_DTYPES}):
        raise ValueError(f"{name} has the wrong type")
    widening_factor = (
        1 if dtype == schema.TEXT else max(np.dtype(dtype).itemsize // np.dtype(stored_dtype).itemsize, 1)
    )
    return _read_content_size(frame) * widening_factor


def _check_size(part_name: str, decoded_size: int, stored_size: int, base_limit: int, max_ratio: int) -> None:
    if decoded_size > base_limit + max_ratio * stored_size:
        raise ValueError(
            f"its {part_name} would take {decoded_size:,} bytes, "
            f"over the limit of {base_limit >> 20} MiB and {max_ratio:,} times its length"
        )


def _encode_column(name: str, dtype: str, column: Any) -> tuple[str, str, bytes]:
    """Return the dtype in memory, the dtype on disk, and the compressed frame of `column`."""
    if dtype == schema.TEXT:
        return dtype, dtype, _compress_frame(pack_strings(column))
    stored_dtype = dtype
    if name.endswith(_DELTA_ENCODED_SUFFIXES):
        column = np.diff(column, prepend=0)
    if dtype in _INTEGER_DTYPES:
        max_magnitude = max(column.max(initial=0), ~column.min(initial=0))
        stored_dtype = next(
            candidate for candidate in _INTEGER_DTYPES if max_magnitude <= np.iinfo(candidate).max
        )
    return dtype, stored_dtype, _compress_frame(column.astype(stored_dtype).tobytes())


def _decode_column(name: str, dtype: str, stored_dtype: str, frame: memoryview) -> Any:
    if dtype == schema.TEXT:
        return PackedStrings(_decompress_frame(frame))
    column = np.frombuffer(_decompress_frame(frame), stored_dtype)
    if not name.endswith(_DELTA_ENCODED_SUFFIXES):
        return column.astype(dtype, copy=False)
    start = column.astype(dtype)
    return np.cumsum(start, out=start)


def _compress_frame(data: bytes) -> bytes:
    return zstandard.ZstdCompressor(level=6, write_checksum=True).compress(data)


def _read_content_size(frame: memoryview) -> int:
    if (size := zstandard.frame_content_size(frame)) < 0:
        raise ValueError("a zstd frame has no content size")
    return size


def _decompress_frame(frame: memoryview) -> bytes:
    return zstandard.ZstdDecompressor().decompress(frame)
