"""Saved snapshots give the same results as their binaries, and corruption is reported."""

import io
import random
import shutil
import struct
from contextlib import chdir

import pytest
from elftools.elf.elffile import ELFFile

import sizetool as api
from sizetool.analysis.grouping.keys import GROUPING_KEYS
from sizetool.analysis.grouping.query import make_query
from sizetool.analysis.grouping.views import build_view
from sizetool.binary.load import read_snapshot
from sizetool.snapshot.file_format import MAGIC, load_snapshot
from tests.support.commands import run_command, run_sizetool, run_sizetool_json


@pytest.fixture(scope="module")
def snapshot_path(app_scan, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "app.size"
    with chdir(path.parent):  # outside any repository, so that no commit is recorded
        app_scan.save(path)
    return path


@pytest.mark.parametrize("key", [*GROUPING_KEYS, "file,inline"])
def test_reading_only_the_required_fields_gives_the_same_rows(app_binary, app_scan, snapshot_path, key):
    query = make_query(key)
    expected = build_view(app_scan.snapshot, query).rows
    assert build_view(load_snapshot(snapshot_path, query.required_fields), query).rows == expected
    assert build_view(read_snapshot([app_binary], query.required_fields), query).rows == expected


def test_snapshot_bytes_do_not_depend_on_the_directory(app_binary, snapshot_path, tmp_path):
    shutil.copy(app_binary, tmp_path)
    run_sizetool("scan", "app", "--by", "section", "--save", "again.size", cwd=tmp_path)
    api.scan(snapshot_path).save(tmp_path / "copy.size")
    assert (
        (tmp_path / "again.size").read_bytes()
        == (tmp_path / "copy.size").read_bytes()
        == snapshot_path.read_bytes()
    )
    assert snapshot_path.stat().st_size < app_binary.stat().st_size / 2


def test_snapshot_records_its_build_metadata(app_binary, snapshot_path):
    document = run_sizetool_json("scan", snapshot_path, "--waste")
    assert document == run_sizetool_json("scan", app_binary, "--waste")
    (build,) = document["builds"]
    assert f"Build ID: {build['build_id']}\n" in run_command("readelf", "-n", app_binary).stdout
    assert build["architecture"] == "x86_64 64-bit little-endian"
    assert any("clang version 19" in each for each in build["compilers"])
    assert "clang version 19" in document["producers"][0]


def test_corruption_is_reported(snapshot_path, tmp_path):
    original, rng, path = snapshot_path.read_bytes(), random.Random(1), tmp_path / "damaged.size"
    expected = api.scan(snapshot_path).view("file,symbol,inline")
    for _ in range(100):
        offset = rng.randrange(len(MAGIC), len(original))
        path.write_bytes(
            rng.choice(
                [
                    original[:offset],
                    original[:offset] + bytes([original[offset] ^ 0x55]) + original[offset + 1 :],
                ]
            )
        )
        try:
            assert api.scan(path).view("file,symbol,inline") == expected
        except api.InputError as error:
            assert "snapshot" in str(error)


def test_newer_format_is_rejected(snapshot_path, tmp_path):
    path = tmp_path / "new.size"
    path.write_bytes(MAGIC + struct.pack("<I", 99) + snapshot_path.read_bytes()[len(MAGIC) + 4 :])
    with pytest.raises(api.InputError, match=r"format 99.*upgrade"):
        api.scan(path)


def test_result_remains_valid_after_its_binary_is_overwritten(app_binary, app_scan, tmp_path):
    result = api.scan(shutil.copy(app_binary, tmp_path))
    (tmp_path / "app").write_bytes(b"")
    assert result.view("file,symbol,inline") == app_scan.view("file,symbol,inline")


def test_saving_never_replaces_a_binary(app_binary, app_scan):
    before = app_binary.read_bytes()
    with pytest.raises(api.InputError, match="would replace it"):
        app_scan.save(app_binary)
    assert app_binary.read_bytes() == before


def test_a_file_whose_code_sections_overlap_saves_a_snapshot_that_opens(tmp_path):
    body = "(volatile int *p) {\n" + "  p[0] += p[1];\n" * 4 + "  return p[0];\n}\n"
    (tmp_path / "a.c").write_text(f"int first{body}int second{body}")
    run_command("gcc", "-g", "-c", "-ffunction-sections", "a.c", cwd=tmp_path)
    data = bytearray((tmp_path / "a.o").read_bytes())
    elf = ELFFile(io.BytesIO(data))
    header_offset = elf["e_shoff"] + elf["e_shentsize"] * elf.get_section_index(".text.second")
    struct.pack_into("<Q", data, header_offset + 24, elf.get_section_by_name(".text.first")["sh_offset"] + 8)
    (tmp_path / "a.o").write_bytes(data)
    document = run_sizetool_json("scan", "a.o", "--by", "line", "--save", "a.size", cwd=tmp_path)
    assert run_sizetool_json("scan", "a.size", "--by", "line", cwd=tmp_path) == document
    assert sum(row["file_size"] for row in document["rows"]) == len(data)
