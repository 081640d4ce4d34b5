"""Oversized and malformed configurations, build commands, patches, profiles and report data."""

import json
import os
import shutil

import pytest

from sizetool import InputError
from sizetool.build.discovery.build_systems import read_build
from sizetool.patch.diff_parser import read_diff
from sizetool.report.documents import read_suggestion
from sizetool.validation.profiles import callgrind, llvm, perf
from sizetool.validation.profiles.code_map import CodeMap
from tests.fuzz.malformed_inputs import SPECIAL_FILE_FACTORIES, run_expecting_error
from tests.support.commands import write_files
from tests.support.report_samples import create_suggestion_json

OVERSIZED_CONFIGS = {
    "arrays": ("a = " + "[" * 100_000, "nested over 100 levels"),
    "tables": ("a = " + "{a=" * 100_000, "nested over 100 levels"),
    "dotted key": ("a." * 100_000 + "a = 1", "nested over 100 levels"),
    "size": ("#" * (2 << 20), "limit of 1 MiB"),
    "digits": ("[check]\nnoise = " + "9" * 5000, "not valid TOML"),
    "hexadecimal digits": ("[check]\nnoise = 0x" + "f" * 5000, "not a size"),
    "stars": (f'[[budget]]\nmax = 1\npath = "{"**/" * 50}{"*" * 100}nothing"', "matches nothing"),
}


@pytest.mark.parametrize("kind", OVERSIZED_CONFIGS)
def test_an_oversized_configuration_is_rejected(kind, snapshot_path, tmp_path):
    write_files(tmp_path, {"sizetool.toml": OVERSIZED_CONFIGS[kind][0]})
    assert OVERSIZED_CONFIGS[kind][1] in run_expecting_error(
        "check", snapshot_path, snapshot_path, cwd=tmp_path
    )


def test_an_infinite_file_is_rejected_by_each_option(sample_binary, tmp_path):
    assert "limit of 1 MiB" in run_expecting_error(
        "check", sample_binary, sample_binary, "--config", "/dev/zero"
    )
    for option in ("--suggestions", "--flags"):
        assert "limit of 64 MiB" in run_expecting_error(
            "report", option, "/dev/zero", "-o", tmp_path / "a.svg"
        )
    assert "not a regular file" in run_expecting_error("scan", "/dev/zero")


def test_deeply_nested_json_is_rejected(sample_binary, tmp_path):
    json_path = write_files(tmp_path, {"compile_commands.json": "[" * 100_000}) / "compile_commands.json"
    assert "nested over 100 levels" in run_expecting_error("candidates", sample_binary, "-p", tmp_path)
    assert "nested over 100 levels" in run_expecting_error(
        "report", "--suggestions", json_path, "-o", tmp_path / "a.svg"
    )


def write_compile_commands(directory, *commands):
    entries = [{"directory": ".", "command": command} for command in commands]
    return write_files(directory, {"compile_commands.json": json.dumps(entries)})


INVALID_RESPONSE_FILES = {
    "itself": (lambda path: path.write_text("@a.rsp"), "includes itself"),
    "itself twice": (lambda path: path.write_text("@a.rsp @a.rsp"), "limit of 1,000"),
    "large": (lambda path: path.write_text("x" * (12 << 20) + " @a.rsp"), "limit of 32 MiB"),
    "pipe": (SPECIAL_FILE_FACTORIES["pipe"], "not a regular file"),
    "zeros": (SPECIAL_FILE_FACTORIES["zeros"], "not a regular file"),
    "loop": (SPECIAL_FILE_FACTORIES["loop"], "symbolic links"),
}


@pytest.mark.parametrize("kind", INVALID_RESPONSE_FILES)
def test_an_unbounded_response_file_is_rejected(kind, sample_binary, tmp_path):
    create_file, message = INVALID_RESPONSE_FILES[kind]
    create_file(tmp_path / "a.rsp")
    assert message in run_expecting_error(
        "candidates", sample_binary, "-p", write_compile_commands(tmp_path, "cc @a.rsp -c a.c")
    )


def test_cyclic_and_overlong_link_chains_are_rejected(sample_binary, tmp_path):
    binary = shutil.copy(sample_binary, tmp_path / "0")
    assert "no C or C++ compile" in run_expecting_error(
        "candidates", binary, "-p", write_compile_commands(tmp_path, "cc 1 -o 0", "cc 0 -o 1")
    )
    chain = write_compile_commands(tmp_path, *(f"cc {number + 1} -o {number}" for number in range(5000)))
    assert "limit of 500" in run_expecting_error("candidates", binary, "-p", chain)


@pytest.mark.parametrize("kind", ["pipe", "zeros"])
def test_a_profile_that_is_a_special_file_is_rejected(kind, sample_binary, tmp_path):
    SPECIAL_FILE_FACTORIES[kind](tmp_path / "profile")
    options = (
        "-p",
        write_compile_commands(tmp_path, f"cc a.c -o {sample_binary}"),
        "--profile",
        tmp_path / "profile",
    )
    assert "not a regular file" in run_expecting_error("suggest", sample_binary, *options)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"compile_commands.json": r'[{"directory": "\u0000", "command": "cc -c a.c"}]'}, "has a NUL"),
        ({"compile_commands.json": r'[{"directory": ".", "arguments": ["cc", "-D\ud800"]}]'}, "locale lacks"),
        ({"compile_commands.json": '[{"directory": ".", "command": "cc @a"}]', "a": "-D\0"}, "has a NUL"),
        ({"compile_commands.json": json.dumps([{"directory": ".", "command": "cd a;" * 9000}])}, "4,096"),
        ({"meson-info/meson-info.json": "{"}, "not valid JSON"),
        ({"meson-info/meson-info.json": "{}"}, "names no source directory"),
        ({"CMakeFiles/Makefile.cmake": ""}, "TargetDirectories.txt is missing"),
    ],
)
def test_a_malformed_build_directory_is_rejected(files, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_build(write_files(tmp_path, files))


@pytest.mark.parametrize(
    ("name", "encoding", "source"),
    [
        ("A.JSON", "utf-8-sig", "é.c"),
        ("a.json", "utf-16", "é.c"),
        ("a.json", "latin-1", os.fsdecode(b"\xe9.c")),
    ],
)
def test_a_compilation_database_is_read_in_each_encoding(name, encoding, source, tmp_path):
    text = '[{"directory": ".",\r\n"command": "cc -c é.c -o a.o"}]'
    build = read_build(write_files(tmp_path, {name: text.encode(encoding)}) / name)
    assert build.find_step(str(tmp_path / "a.o")).source == source


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("@@ -3 +3 @@", "@@ -3 +x @@", "malformed at line 6"),  # must not parse as a patch with one hunk
        ("@@ -3 ", f"@@ -{'9' * 5000} ", "malformed at line 6"),
        ("b/a.h", "b/a\0.h", "has a NUL"),
        ("b/a.h", r'"b/a\000.h"', "has a NUL"),
        ("b/a.h", "b/" * 100_000, "limit of 4,096"),
        ("a/a.h\n+++ b/a.h", '"\\x"\n+++ "\\u20ac"', "does not apply"),
        ("a/a.h\n+++ b/a.h", "/dev/null\n+++ /dev/null", "does not apply"),
    ],
    ids=lambda value: value[:20],
)
def test_a_malformed_patch_is_rejected(old, new, message, tmp_path):
    patch = "--- a/a.h\n+++ b/a.h\n@@ -1 +1 @@\n-a\n+A\n@@ -3 +3 @@\n-c\n+C\n"
    write_files(tmp_path, {"a.h": "a\nb\nc\n"})
    assert list(read_diff(patch.encode(), "p", tmp_path).after.values()) == [b"A\nb\nC\n"]
    with pytest.raises(InputError, match=message):
        read_diff(patch.replace(old, new).encode(), "p", tmp_path)


def test_out_of_range_numbers_in_a_profile_are_rejected_or_skipped(sample_binary):
    code_map, huge_number = CodeMap(sample_binary, sample_binary), "9" * 400
    with pytest.raises(InputError, match="malformed at line 3"):
        callgrind.read_costs(
            sample_binary, [f"ob={sample_binary}\n", "fn=start\n", f"0 {huge_number}\n"], code_map
        )
    with pytest.raises(InputError, match="0xg is missing"):
        callgrind.read_costs(sample_binary, [f"ob={sample_binary}\n", "fn=0xg\n", "0 1\n"], code_map)
    assert (
        llvm.read_samples(sample_binary, f"start:9:1\n 1: {huge_number}\n 2: 7\n 3: :5\n", code_map).total
        == 7
    )
    with pytest.raises(InputError, match="no samples"):
        perf.read_costs(
            sample_binary, ["a 1 1.0: PERF_RECORD_MMAP2 1/1: [7f(0x10) @ 0 0]: r-xp /a\n"], code_map
        )


@pytest.mark.parametrize(
    "changes",
    [
        *({"trials": [[1, number]]} for number in (10**400, 1 << 60, float("nan"))),
        {"relink": [{"size": 0, "saved": 0}]},
    ],
)
def test_an_out_of_range_number_in_a_report_is_rejected(changes, tmp_path):
    with pytest.raises(InputError, match="is not the JSON of `suggest`"):
        read_suggestion(
            write_files(tmp_path, {"a.json": json.dumps(create_suggestion_json(**changes))}) / "a.json"
        )
