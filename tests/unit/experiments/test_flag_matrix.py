"""`flags`, checked against plain builds with each row's flags."""

import pytest

from sizetool import BenchOptions, BuildOptions, InputError, flags
from sizetool.build.graph.code_flags import list_code_flags
from sizetool.experiments.build_details import measure_link_flags
from sizetool.languages.cxx.program import open_cxx_program
from sizetool.patch.delta import NO_DELTA
from sizetool.search.trial_runner import TrialRunner
from tests.support.cmake_projects import compile_c_sources
from tests.support.commands import (
    read_binutils_size,
    run_command,
    run_sizetool,
    run_sizetool_json,
    write_files,
)
from tests.unit.experiments.test_patch_measurement import FILES, create_edited_files, write_diff

IDENTICAL_FUNCTIONS = {
    "twins.c": "".join(f"int twin{n}(int x) {{ return x * x / 7 + x % 13; }}\n" for n in range(20))
    + f"int (*twins[])(int) = {{{', '.join(f'twin{n}' for n in range(20))}}};\n"
}
LLD_FLAGS = ("-O2", "-fuse-ld=lld", "-ffunction-sections", "-fdata-sections")


def test_every_row_is_the_size_of_a_plain_build_with_its_flags(tmp_path):
    binary = compile_c_sources(
        root := write_files(tmp_path / "root", FILES | IDENTICAL_FUNCTIONS), flags=LLD_FLAGS
    )
    patched_root = write_files(tmp_path / "patched", create_edited_files(1, 2) | IDENTICAL_FUNCTIONS)
    unpatched_root = write_files(tmp_path / "plain", FILES | IDENTICAL_FUNCTIONS)
    result = run_sizetool_json(
        "flags", binary, "-p", root, "--patch", write_diff(tmp_path, create_edited_files(1, 2))
    )
    assert result["baseline"] == read_binutils_size(binary)
    assert len(result["rows"]) == 11
    for row in result["rows"]:
        sizes = [
            read_binutils_size(compile_c_sources(tree, flags=(*LLD_FLAGS, *row["flags"])))
            for tree in (unpatched_root, patched_root)
        ]
        assert [row["size"], row["patched"]] == sizes, row
        assert row["percent"] == pytest.approx(100 * (sizes[0] - result["baseline"]) / result["baseline"])
        assert row["patch_percent"] == pytest.approx(100 * (sizes[1] - sizes[0]) / sizes[0])
        assert row["cost"] or row["group"] == "build"


def test_other_compiler_is_measured_and_unsupported_flags_are_reported(tmp_path):
    binary = compile_c_sources(root := write_files(tmp_path / "root", FILES), flags=("-O2", "-fno-addrsig"))
    arguments = (
        "flags",
        binary,
        "-p",
        root,
        "--compiler",
        "g++",
        "--compiler",
        "gcc-99",
        "--only",
        "thinlto,icf-all",
    )
    result = run_sizetool_json(*arguments)
    rows = {row["name"]: row for row in result["rows"]}
    assert rows["g++"]["size"] == read_binutils_size(
        compile_c_sources(write_files(tmp_path / "plain", FILES), "gcc")
    )
    assert result["notes"] == ["g++ builds only without -fno-addrsig."]
    assert rows["-fuse-ld=lld -Wl,--icf=all"]["size"] > 0
    table = run_sizetool(*arguments).stdout
    for name, problem in (
        ("g++ -flto=thin", "no ThinLTO"),
        ("-Wl,--icf=all", "--icf"),
        ("gcc-99", "not installed"),
    ):
        assert rows[name]["size"] is None
        assert problem in rows[name]["problem"]
        assert f"{name}: {rows[name]['problem']}" in table


def test_pgo_row_is_measured_and_benchmarked(tmp_path):
    unpatched_root = write_files(tmp_path / "plain", FILES)
    run_command(compile_c_sources(unpatched_root, flags=("-O2", f"-fprofile-generate={tmp_path}/raw")))
    run_command("llvm-profdata-19", "merge", tmp_path / "raw", "-o", tmp_path / "app.profdata")
    binary = compile_c_sources(root := write_files(tmp_path / "root", FILES))
    bench = BenchOptions("{}", "instructions")
    _, row = flags(binary, root, profile=tmp_path / "app.profdata", only="pgo", bench=bench).rows
    expected = read_binutils_size(
        compile_c_sources(unpatched_root, flags=("-O2", f"-fprofile-use={tmp_path}/app.profdata"))
    )
    assert row.size == expected != read_binutils_size(binary)
    assert row.bench.trial > 100_000


def test_relinking_finds_the_flags_that_reduce_size(tmp_path):
    binary = compile_c_sources(
        root := write_files(tmp_path / "root", FILES | IDENTICAL_FUNCTIONS),
        flags=(*LLD_FLAGS, "-DKEY=secret", "-Wall"),
    )
    with open_cxx_program(binary, root, BuildOptions()) as program:
        savings = {
            saving.flag: saving
            for saving in measure_link_flags(TrialRunner(program.get_evaluator(program.level)), NO_DELTA)
        }
        assert sorted(list_code_flags(program.graph)) == sorted(LLD_FLAGS)
    baseline_size = read_binutils_size(binary)
    folded_size = read_binutils_size(compile_c_sources(root, flags=(*LLD_FLAGS, "-Wl,--icf=all")))
    assert (savings["-Wl,--icf=all"].size, savings["-Wl,--icf=all"].saved) == (
        folded_size,
        baseline_size - folded_size,
    )
    assert "-Wl,--icf=safe" not in savings  # the address of every identical function is taken


def test_invalid_options_are_rejected(tmp_path):
    binary = compile_c_sources(root := write_files(tmp_path, FILES))
    for options, message in (({"only": "O9"}, "no row 'o9'"), ({"compilers": ["rm"]}, "not gcc or clang")):
        with pytest.raises(InputError, match=message):
            flags(binary, root, **options)
    with pytest.raises(InputError, match="C or C"):
        flags("model.mlir", None)
