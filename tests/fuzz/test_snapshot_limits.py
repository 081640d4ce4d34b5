"""Snapshots with valid checksums that exceed a limit or are inconsistent."""

import json

import numpy as np
import pytest
import zstandard

import sizetool
from sizetool.snapshot.columns import append_values
from tests.fuzz.malformed_inputs import SPECIAL_FILE_FACTORIES, run_expecting_error, run_with_limits
from tests.fuzz.snapshots import compress_frame, pack_snapshot, unpack_snapshot


def rewrite_snapshot(snapshot_path, directory, changes=None, header=None, serialize_header=json.dumps):
    """`changes` maps a column name to its new frame, or to a function that transforms its values."""
    original_header, columns = unpack_snapshot(snapshot_path.read_bytes())
    frames = {name: compress_frame(column) for name, column in columns.items()}
    for name, change in (changes or {}).items():
        kind, stored_type, _ = original_header["columns"][name]
        if isinstance(change, bytes):
            frames[name] = change
        elif kind == "text":
            frames[name] = compress_frame(change(columns[name]))
        else:
            frames[name] = compress_frame(
                np.array(change(np.frombuffer(columns[name], stored_type)), kind).tobytes()
            )
            original_header["columns"][name][1] = kind
    (directory / "odd.size").write_bytes(
        pack_snapshot(original_header | (header or {}), frames, serialize_header)
    )
    return directory / "odd.size"


def compress_zeros(mebibytes):
    compressor, block = zstandard.ZstdCompressor(level=1).compressobj(mebibytes << 20), bytes(1 << 20)
    return b"".join([*(compressor.compress(block) for _ in range(mebibytes)), compressor.flush()])


@pytest.mark.parametrize(
    ("column", "mebibytes"),
    [("spans.role", 2048), ("spans.start", 100), ("names.labels", 100)],
    ids=["as it is", "once widened", "as empty strings"],
)
def test_a_compression_bomb_in_a_column_is_rejected(column, mebibytes, snapshot_path, tmp_path):
    path = rewrite_snapshot(snapshot_path, tmp_path, {column: compress_zeros(mebibytes)})
    assert path.stat().st_size < 100_000
    assert "limit of 128 MiB and 1,000 times its length" in run_expecting_error("scan", path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"serialize_header": lambda _: "[" + "[]," * 20_000_000 + "[]]"}, "limit of 8 MiB"),
        ({"serialize_header": lambda _: "[" * 100_000}, "nested over 100 levels"),
        ({"header": {"length": 1 << 62}}, "limit of 1 PiB"),
        (
            {"changes": {"spans.role": b"\x28\xb5\x2f\xfd\xe0" + (4 << 30).to_bytes(8, "little")}},
            "limit of 128",
        ),
    ],
)
def test_an_oversized_header_is_rejected(options, message, snapshot_path, tmp_path):
    assert message in run_expecting_error("scan", rewrite_snapshot(snapshot_path, tmp_path, **options))


def test_a_length_within_the_limit_allocates_no_memory(snapshot_path, tmp_path):
    path = rewrite_snapshot(
        snapshot_path, tmp_path, {"sections.counts": lambda counts: counts | 2}, {"length": 1 << 50}
    )
    process = run_with_limits("scan", path, "--format", "json")
    document = json.loads(process.stdout)
    assert sum(row["file_size"] for row in document["rows"]) == document["total"]["file_size"] == 1 << 50


@pytest.mark.parametrize(("depth", "status"), [(4096, 0), (4097, 2), (300_000, 2)])
def test_inline_depth_is_limited(depth, status, snapshot_path, tmp_path):
    names = ("function", "own", "inclusive", "unit", "call_file", "call_line", "call_column")
    changes = {f"inlines.{name}": lambda values: np.resize(values, depth) for name in names}
    path = rewrite_snapshot(
        snapshot_path, tmp_path, changes | {"inlines.parent": lambda _: np.arange(depth) - 1}
    )
    errors = run_with_limits("scan", path, "--by", "inline", status=status).stderr
    assert ("limit of 4,096 levels" in errors) == bool(status)


@pytest.mark.parametrize(
    ("changes", "header", "message"),
    [
        ({"spans.owner": lambda values: values[1:]}, {}, "not as long as"),
        ({"symbols.aliases": lambda text: text + b"\0"}, {}, "not as long as"),
        ({"spans.section": lambda values: values * 0}, {}, "not within its section"),
        ({"spans.start": lambda values: append_values(values[:-2], [2**63 - 1] * 2)}, {}, "in order"),
        ({"symbols.kind": lambda values: values + 9}, {}, "outside 0 to 2"),
        ({"lines.line": lambda values: -values}, {}, "outside 0 to"),
        ({"names.labels": lambda text: text + b"spare\0"}, {}, "belongs to no symbol"),
        ({"files": lambda text: b"\xff" + text}, {}, "can't decode"),
        (
            {"inlines.parent": lambda values: append_values(values[:-1], 0)},
            {},
            "not contiguous with its function",
        ),
        ({}, {"notes": [1]}, r"Expected `str`.*notes"),
        ({}, {"builds": []}, "names no input"),
        ({}, {"length": 1e9}, "Expected `int`.*length"),
    ],
)
def test_an_inconsistent_snapshot_is_rejected(changes, header, message, snapshot_path, tmp_path):
    with pytest.raises(sizetool.InputError, match=message):
        sizetool.scan(rewrite_snapshot(snapshot_path, tmp_path, changes, header))


def test_a_column_of_another_type_is_rejected(snapshot_path, tmp_path):
    path = rewrite_snapshot(
        snapshot_path, tmp_path, serialize_header=lambda header: json.dumps(header).replace('"|b1"', '"|u1"')
    )
    with pytest.raises(sizetool.InputError, match="has the wrong type"):
        sizetool.scan(path)


@pytest.mark.parametrize("kind", [*SPECIAL_FILE_FACTORIES, "endless"])
def test_a_special_source_file_is_omitted(kind, snapshot_path, tmp_path):
    source = tmp_path / "source"
    source.symlink_to("/proc/self/pagemap") if kind == "endless" else SPECIAL_FILE_FACTORIES[kind](source)
    path = rewrite_snapshot(
        snapshot_path, tmp_path, {"files": lambda text: b"%b\0" % bytes(source) * text.count(0)}
    )
    assert (
        "source files are missing"
        in run_with_limits("report", path, "--with-source", "-o", tmp_path / "a.html").stderr
    )
