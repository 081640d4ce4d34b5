"""Separate debug files are found, and used only if they belong to the binary."""

import shutil

import pytest

from sizetool.binary.dwarf.locate import find_debug_file
from sizetool.errors import InputError
from sizetool.snapshot.debug_info import DebugOptions
from tests.support.commands import run_command
from tests.support.dwarf_samples import (
    GCC,
    SOURCES,
    build_sample,
    read_sample_debug_info,
    summarize_debug_info,
)

BUILD_ID = "ab0123456789"


def split_debug_info(binary, debug_path, add_debuglink=False):
    debug_path.parent.mkdir(parents=True, exist_ok=True)
    run_command("objcopy", "--only-keep-debug", "--compress-debug-sections", binary, debug_path)
    run_command(
        "objcopy", "--strip-all", *([f"--add-gnu-debuglink={debug_path}"] if add_debuglink else []), binary
    )


def build_mismatched_debug_file(directory, *flags):
    binary = build_sample(directory, GCC, "-g", "-O1", *flags)
    split_debug_info(binary, directory / "app.debug")
    return directory / "app.debug"


def test_debug_file_is_found_by_build_id(tmp_path, expected_summary):
    binary = build_sample(tmp_path / "root/usr/bin", GCC, "-g", f"-Wl,--build-id=0x{BUILD_ID}")
    debug_path = tmp_path / "root/usr/lib/debug/.build-id/ab/0123456789.debug"
    split_debug_info(binary, debug_path)
    assert find_debug_file(binary, DebugOptions()) == debug_path
    assert summarize_debug_info(read_sample_debug_info(binary)) == expected_summary(GCC)

    binary = binary.rename(tmp_path / "app")
    assert "no debug info" in read_sample_debug_info(binary).notes[0]
    for search_path in (debug_path, tmp_path / "root", tmp_path / "root/usr/lib/debug"):
        assert summarize_debug_info(
            read_sample_debug_info(binary, debug_file=search_path)
        ) == expected_summary(GCC)

    with pytest.raises(InputError, match=f"build ID is .*, not {BUILD_ID}"):
        read_sample_debug_info(
            binary, debug_file=build_mismatched_debug_file(tmp_path / "other", "-Wl,--build-id")
        )


@pytest.mark.parametrize("relative_path", ["app.debug", ".debug/app.debug"])
def test_debug_file_is_found_by_debuglink(tmp_path, expected_summary, relative_path):
    binary = build_sample(tmp_path, GCC, "-g", "-Wl,--build-id=none")
    split_debug_info(binary, tmp_path / relative_path, add_debuglink=True)
    assert summarize_debug_info(read_sample_debug_info(binary)) == expected_summary(GCC)

    shutil.copy(
        build_mismatched_debug_file(tmp_path / "other", "-Wl,--build-id=none"), tmp_path / relative_path
    )
    info = read_sample_debug_info(binary)
    assert not info.units and any("checksum" in note for note in info.notes)
    with pytest.raises(InputError, match="checksum"):
        read_sample_debug_info(binary, debug_file=tmp_path / relative_path)


def test_sections_must_match_without_a_build_id_or_debuglink(tmp_path, expected_summary):
    binary = build_sample(tmp_path, GCC, "-g", "-Wl,--build-id=none")
    split_debug_info(binary, tmp_path / "symbols")
    assert summarize_debug_info(
        read_sample_debug_info(binary, debug_file=tmp_path / "symbols")
    ) == expected_summary(GCC)
    with pytest.raises(InputError, match="other addresses or sizes"):
        read_sample_debug_info(
            binary, debug_file=build_mismatched_debug_file(tmp_path / "other", "-Wl,--build-id=none")
        )
    with pytest.raises(InputError, match="not an ELF file"):
        read_sample_debug_info(binary, debug_file=tmp_path / "a.cc")
    with pytest.raises(InputError, match="No such file"):
        read_sample_debug_info(binary, debug_file=tmp_path / "absent")


@pytest.mark.parametrize(("version", "flags"), [(4, []), (5, []), (5, ["--dwarf-5"])])
def test_dwz_supplementary_file_is_found_and_validated(tmp_path, expected_summary, version, flags):
    binary = build_sample(tmp_path, GCC, f"-gdwarf-{version}")
    run_command(
        "dwz", *flags, "-m", "common.debug", "app", shutil.copy(binary, tmp_path / "twin"), cwd=tmp_path
    )
    assert (
        "DW_TAG_subprogram" in run_command("readelf", "--debug-dump=info", tmp_path / "common.debug").stdout
    )
    assert summarize_debug_info(read_sample_debug_info(binary)) == expected_summary(GCC)

    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "common.debug").rename(tmp_path / "elsewhere/common.debug")
    assert summarize_debug_info(
        read_sample_debug_info(binary, debug_file=tmp_path / "elsewhere")
    ) == expected_summary(GCC)

    sources = {name: text.replace("twice", "again") for name, text in SOURCES.items()}
    other_binary = build_sample(tmp_path, GCC, f"-gdwarf-{version}", sources=sources, output="other")
    run_command(
        "dwz",
        *flags,
        "-m",
        "common.debug",
        "other",
        shutil.copy(other_binary, tmp_path / "twin"),
        cwd=tmp_path,
    )
    info = read_sample_debug_info(binary)
    assert any("dwz file common.debug" in note for note in info.notes)
    assert "Box::again" not in info.inlines.name
    assert info.inlines.exclusive.sum() == sum(
        row[1] for rows in expected_summary(GCC)["definitions"].values() for row in rows
    )
