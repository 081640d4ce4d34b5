"""Snapshots with valid checksums and invalid contents, as a faulty or malicious writer would produce."""

import json
import struct

import numpy as np
import zstandard

import sizetool
from sizetool.analysis.comparison.diff import SnapshotComparison
from sizetool.analysis.grouping.query import make_query
from sizetool.analysis.grouping.views import build_view
from sizetool.report.contents import ReportContents
from sizetool.snapshot.columns import append_values
from sizetool.snapshot.file_format import MAGIC, load_snapshot
from tests.fuzz import oracle
from tests.fuzz.engine import FuzzSeed
from tests.fuzz.mutations import BOUNDARY_NUMBERS, mutate_fields, mutate_text, mutate_value
from tests.support.scan_assertions import CXX, build_binary
from tests.unit.conftest import APP_SOURCES


def unpack_snapshot(data):
    """Return the header, and the decompressed columns by name."""
    offset = len(MAGIC) + 8 + int.from_bytes(data[len(MAGIC) + 4 : len(MAGIC) + 8], "little")
    header, columns = json.loads(zstandard.decompress(data[len(MAGIC) + 8 : offset])), {}
    for name, (*_, length) in header["columns"].items():
        columns[name], offset = zstandard.decompress(data[offset : offset + length]), offset + length
    return header, columns


def compress_frame(data):
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(data)


def pack_snapshot(header, frames, serialize_header=json.dumps):
    """Return a snapshot file. `serialize_header` receives `header` with the lengths of `frames` filled in."""
    lengths = {name: [*header["columns"][name][:2], len(frame)] for name, frame in frames.items()}
    header_frame = compress_frame(serialize_header(header | {"columns": lengths}).encode())
    return b"".join([MAGIC, struct.pack("<II", 1, len(header_frame)), header_frame, *frames.values()])


def _mutate_snapshot(data, rng):
    if rng.random() < 0.05:
        return mutate_fields(data, rng, [(len(MAGIC), 16), (0, len(data))])
    header, columns = unpack_snapshot(data)
    should_mutate_header = rng.random() < 0.2
    for name in rng.sample(list(columns), 0 if should_mutate_header else rng.choice((1, 1, 2))):
        stored_type = header["columns"][name][1]
        if stored_type == "text":
            columns[name] = mutate_text(columns[name], rng)
        else:
            values = _mutate_column(np.frombuffer(columns[name], stored_type).astype("<i8"), rng)
            header["columns"][name][1] = stored_type = rng.choice((stored_type, header["columns"][name][0]))
            columns[name] = values.astype(stored_type).tobytes()
    frames = {name: compress_frame(column) for name, column in columns.items()}
    return pack_snapshot(
        header, frames, lambda value: json.dumps(mutate_value(value, rng) if should_mutate_header else value)
    )


def _mutate_column(values, rng):
    if not len(values) or rng.random() < 0.15:
        return np.resize(append_values(values, 0), rng.choice((0, 1, len(values) + 1, len(values) // 2)))
    index, other_index = rng.randrange(len(values)), rng.randrange(len(values))
    if rng.random() < 0.3:  # in a delta-encoded column, a swap preserves the sum
        values[index], values[other_index] = values[other_index], values[index]
    else:
        incremented = values.item(index) + rng.randint(-3, 3)
        value = rng.choice(
            (values.item(other_index), incremented, min(rng.choice(BOUNDARY_NUMBERS), 2**63 - 1))
        )
        values[index : index + rng.choice((1, 1, 1, len(values)))] = value
    return values


def iter_snapshot_seeds(directory):
    oracle.disable_plotly_bundle()
    app, path = build_binary(directory, APP_SOURCES, CXX, "-O2", "-g", "-fuse-ld=lld"), directory / "app.size"
    original = sizetool.scan(app)
    original.save(path)

    def check_snapshot(rng):
        query = make_query(rng.choice(oracle.ALL_KEYS))
        build_view(
            load_snapshot(path, query.required_fields), query
        )  # a partial load has fewer cross-column checks
        snapshot = sizetool.scan(path).snapshot
        oracle.assert_view_sums(snapshot, oracle.ALL_KEYS)
        snapshot_pair = rng.sample([original.snapshot, snapshot], 2)
        oracle.assert_diff_sums(*snapshot_pair, rng.sample(oracle.ALL_KEYS, 3))
        if rng.random() < 0.3:
            oracle.assert_page_renders(ReportContents(snapshot, SnapshotComparison(*snapshot_pair)))
        sizetool.explain(path, "note")

    yield FuzzSeed(path, _mutate_snapshot, check_snapshot)
