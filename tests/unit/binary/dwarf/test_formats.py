"""The same code gives the same tables for every encoding, storage format and path form of its debug info."""

import shutil
from pathlib import Path

import pytest

from sizetool.binary.dwarf import collect
from tests.support.commands import run_command, write_files
from tests.support.dwarf_samples import (
    CLANG,
    GCC,
    LINK_FLAGS,
    SOURCES,
    build_sample,
    read_sample_debug_info,
    summarize_debug_info,
)


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [
        *((GCC, f"-gdwarf-{version}") for version in (2, 3, 4)),
        (CLANG, "-gdwarf-4"),
        *((compiler, f"-gdwarf-{version} -gdwarf64") for compiler in (CLANG, GCC) for version in (4, 5)),
        (CLANG, "-g -fdebug-types-section"),
        *((CLANG, f"-g -mllvm -minimize-addr-in-v5={mode}") for mode in ("Ranges", "Expressions", "Form")),
        (CLANG, "-g -Wl,--emit-relocs"),
        (CLANG, "-g -fuse-ld=lld -Wl,--compress-debug-sections=zstd"),
        (GCC, "-g -fdebug-types-section"),
        (GCC, "-g -gno-as-loc-support"),
        (GCC, "-g -gz=zlib"),
        (GCC, "-g -Wl,--compress-debug-sections=zlib-gnu"),
    ],
)
def test_each_encoding_gives_the_same_summary(tmp_path, expected_summary, compiler, flags):
    assert summarize_debug_info(
        read_sample_debug_info(build_sample(tmp_path, compiler, *flags.split()))
    ) == expected_summary(compiler)


@pytest.mark.parametrize(("compiler", "old_version_flag"), [(CLANG, "-gdwarf-4"), (GCC, "-gdwarf-2")])
def test_mixed_dwarf_versions_give_the_same_summary(tmp_path, expected_summary, compiler, old_version_flag):
    first_unit_sources = {name: SOURCES[name] for name in ("include/shared.h", "a.cc")}
    build_sample(tmp_path, compiler, old_version_flag, "-c", sources=first_unit_sources, output="a.o")
    binary = build_sample(
        tmp_path, compiler, "-gdwarf-5", "-gdwarf64", "a.o", sources={"b.cc": SOURCES["b.cc"]}
    )
    assert summarize_debug_info(read_sample_debug_info(binary)) == expected_summary(compiler)


def test_dwarf_6_gives_the_same_summary_as_dwarf_5(tmp_path):
    version_5, version_6 = (
        summarize_debug_info(read_sample_debug_info(build_sample(tmp_path, "clang++-22", *flags)))
        for flags in (["-gdwarf-5"], ["-gdwarf-6", "-fuse-ld=lld-22"])
    )
    assert version_6 == version_5


def test_unit_groups_are_merged_and_reread_when_referenced(tmp_path, monkeypatch):
    binary = build_sample(tmp_path, GCC, "-g", "-gz", "-flto", "-flto-partition=max")
    ungrouped_summary = summarize_debug_info(read_sample_debug_info(binary))
    for name, value in {"_MAX_GROUP_UNITS": 1, "_MAX_PENDING_GROUPS": 0, "_MAX_RETAINED_BYTES": -1}.items():
        monkeypatch.setattr(collect, name, value)
    assert summarize_debug_info(read_sample_debug_info(binary)) == ungrouped_summary


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("compiler", [CLANG, GCC])
def test_split_dwarf_is_read_from_dwo_and_dwp_files(tmp_path, expected_summary, compiler, version):
    build_directory, moved_directory = tmp_path / "built", tmp_path / "moved"
    binary = build_sample(build_directory, compiler, f"-gdwarf-{version}", "-gsplit-dwarf")
    assert summarize_debug_info(read_sample_debug_info(binary)) == expected_summary(compiler)

    build_directory.rename(moved_directory)
    assert summarize_debug_info(read_sample_debug_info(moved_directory / "app")) == expected_summary(compiler)

    copied_binary = shutil.copy(moved_directory / "app", tmp_path / "app")
    info = read_sample_debug_info(copied_binary)
    [note] = info.notes
    assert ".dwo is missing" in note and "1 more" in note and "--debug-file" in note
    assert len(info.lines.start) and len(info.unit_ranges.start)
    assert summarize_debug_info(
        read_sample_debug_info(copied_binary, debug_file=moved_directory)
    ) == expected_summary(compiler)

    if (compiler, version) != (GCC, 5):  # which neither llvm-dwp 19 nor binutils' dwp can pack
        run_command(
            "llvm-dwp-19" if compiler == CLANG else "dwp",
            *sorted(moved_directory.glob("*.dwo")),
            "-o",
            tmp_path / "other.dwp",
        )
        assert summarize_debug_info(
            read_sample_debug_info(copied_binary, debug_file=tmp_path / "other.dwp")
        ) == expected_summary(compiler)
        (tmp_path / "other.dwp").rename(tmp_path / "app.dwp")
        assert summarize_debug_info(read_sample_debug_info(copied_binary)) == expected_summary(compiler)


def test_a_dwo_from_another_build_is_not_used(tmp_path):
    old_binary = build_sample(tmp_path, CLANG, "-g", "-gsplit-dwarf").rename(tmp_path / "old")
    build_sample(
        tmp_path,
        CLANG,
        "-g",
        "-gsplit-dwarf",
        sources={**SOURCES, "b.cc": SOURCES["b.cc"].replace("helper", "aide")},
    )
    info = read_sample_debug_info(old_binary)
    assert "aide" not in info.inlines.name and "first" in info.inlines.name
    assert "b.dwo is missing or from another build" in info.notes[0]


@pytest.mark.parametrize(("compiler", "version"), [(CLANG, 5), (GCC, 4), (GCC, 5)])
@pytest.mark.parametrize(
    ("recorded_prefix", "expected_prefix"), [(".", ""), ("/no/where", "/no/where/"), ("C:\\src", "C:/src/")]
)
def test_prefix_maps_rewrite_recorded_paths(
    tmp_path, monkeypatch, compiler, version, recorded_prefix, expected_prefix
):
    binary = build_sample(
        tmp_path, compiler, f"-gdwarf-{version}", f"-ffile-prefix-map={tmp_path}={recorded_prefix}"
    )
    names = ["a.cc", "b.cc", "include/shared.h"]
    monkeypatch.chdir(tmp_path)  # files in the working directory must not be assumed to be the recorded ones
    assert read_sample_debug_info(binary).files == [expected_prefix + name for name in names]
    mapped_info = read_sample_debug_info(
        binary,
        prefix_map=(
            (recorded_prefix, "/wrong"),
            (recorded_prefix, str(tmp_path)),
            (recorded_prefix + "x", "/wrong"),
        ),
    )
    assert mapped_info.files == [str(tmp_path / name) for name in names]
    assert mapped_info.units == mapped_info.files[:2]


@pytest.mark.parametrize("prefix", [".", "project"])
@pytest.mark.parametrize(("compiler", "version"), [(CLANG, 4), (CLANG, 5), (GCC, 4), (GCC, 5)])
def test_relative_prefix_map_covers_a_build_directory(tmp_path, compiler, version, prefix):
    """As in Debian's packages that are built with CMake."""
    source_root = write_files(tmp_path / "top", {**SOURCES, "build/one/empty": "", "build/two/empty": ""})
    flags = [
        "-O2",
        f"-gdwarf-{version}",
        f"-ffile-prefix-map={source_root}={prefix}",
        f"-I{source_root}/include",
    ]
    run_command(compiler, *flags, "-c", source_root / "a.cc", cwd=source_root / "build/one")
    run_command(compiler, *flags, "-c", source_root / "b.cc", cwd=source_root / "build/two")
    run_command(compiler, *LINK_FLAGS, "one/a.o", "two/b.o", "-o", "app", cwd=source_root / "build")
    names = ["a.cc", "b.cc", "include/shared.h"]
    assert read_sample_debug_info(source_root / "build/app").files == [
        str(Path(prefix, name)) for name in names
    ]
    assert read_sample_debug_info(
        source_root / "build/app", prefix_map=((prefix, str(source_root)),)
    ).files == [str(source_root / name) for name in names]


def test_symlinks_are_resolved_before_parent_components(tmp_path):
    write_files(tmp_path, {"include/deep/empty.h": ""})
    (tmp_path / "link").symlink_to("include/deep")
    (tmp_path / "alias.h").symlink_to("include/shared.h")
    sources = {
        **SOURCES,
        "a.cc": SOURCES["a.cc"].replace('"shared.h"', '"alias.h"'),
        "b.cc": SOURCES["b.cc"].replace("include/../include/", "link/../"),
    }
    info = read_sample_debug_info(build_sample(tmp_path, CLANG, "-g", sources=sources))
    assert info.files == [str(tmp_path / name) for name in ("a.cc", "b.cc", "include/shared.h")]
