"""End-to-end tests of `suggest`, from a CMake build to a measured patch."""

import csv
import io
import sys

import pytest

import sizetool as api
from tests.support.commands import (
    REPOSITORY,
    read_binutils_size,
    run_command,
    run_sizetool,
    run_sizetool_json,
    write_files,
)
from tests.support.search_projects import (
    assert_patch_matches_result,
    build_cmake_project,
    build_demo_project,
    configure_and_build,
    format_cmake_lists,
    get_function_names,
    get_patch_path,
    run_suggest,
)

WORKLOAD = REPOSITORY / "benchmarks/workloads/mlir_dialects.py"


def test_the_default_patch_is_exact_at_both_levels(tmp_path):
    root = build_demo_project(tmp_path / "demo")
    result = run_suggest(root, binary="build/shapes")
    assert [config["name"] for config in result["configs"]] == ["O2", "Os"]
    assert {change["category"] for change in result["changes"]} >= {"diagnostic", "type-id", "lifetime"}
    assert "general" not in {change["category"] for change in result["changes"]}
    added = [line for line in get_patch_path(root).read_text().splitlines() if line.startswith("+ ")]
    assert any("SHAPES_NOINLINE" in line for line in added)

    configure_and_build(root, "clang++-19", "-Os", build_directory="small")
    assert read_binutils_size(root / "small/shapes") == result["configs"][1]["before"]
    assert_patch_matches_result(root, result, "build/shapes")
    run_command("ninja", "-C", root / "small")
    assert read_binutils_size(root / "small/shapes") == result["configs"][1]["after"]


def test_the_result_does_not_depend_on_jobs(tmp_path):
    root = build_demo_project(tmp_path / "demo")
    serial_result, parallel_result = (
        run_suggest(
            root, "--all", "--opt", "O2", "-j", jobs, "--cache-dir", tmp_path / jobs, binary="build/shapes"
        )
        for jobs in ("1", "6")
    )
    assert {**serial_result, "command": None} == {**parallel_result, "command": None}
    assert len(serial_result["trials"]) >= len(serial_result["changes"]) > 2


@pytest.mark.parametrize("seed", [0, 7])
def test_the_patch_is_exact_for_the_mlir_workload(tmp_path, seed):
    root = tmp_path / "mlir"
    run_command(sys.executable, WORKLOAD, root, "--dialects", "1", "--ops", "6", "--seed", seed)
    configure_and_build(root, "clang++-19")
    result = run_suggest(root, "--opt", "O2", "--min-saving", "600", binary="build/dialects")
    assert {change["category"] for change in result["changes"]} >= {"diagnostic", "type-id"}
    assert "LLVM_ATTRIBUTE_NOINLINE" in get_patch_path(root).read_text()
    assert_patch_matches_result(root, result, "build/dialects", run_arguments=["3"])


@pytest.fixture(scope="module")
def project_root(tmp_path_factory):
    return build_cmake_project(tmp_path_factory.mktemp("shared") / "app")


def test_candidates_are_ranked_with_reasons(project_root):
    result = run_sizetool_json("candidates", "build/app", "-p", "build", cwd=project_root)
    first = result["candidates"][0]
    assert result["size"] == read_binutils_size(project_root / "build/app")
    assert (first["function"], first["path"], first["line"]) == ("report_error", "include/report.h", 7)
    assert first["sites"] == 12
    assert first["category"] in ("diagnostic", "error-path")
    assert first["reason"]
    assert 0 < first["estimated"] < first["inclusive"]


def test_table_csv_and_progress_report_the_json_saving(project_root, tmp_path):
    options = ("suggest", "build/app", "-p", "build", "--cache-dir", tmp_path)
    process = run_sizetool(*options, cwd=project_root)
    result = run_sizetool_json(*options, cwd=project_root)
    config = result["configs"][0]
    saved = config["before"] - config["after"]
    assert f"saved {saved:,} bytes" in process.stderr
    assert f"{100 * saved / config['before']:.2f}%" in process.stdout
    [row] = csv.DictReader(io.StringIO(run_sizetool(*options, "--format", "csv", cwd=project_root).stdout))
    assert (row["function"], int(row["saved -O2"])) == ("report_error", saved)


def test_a_change_below_min_saving_is_omitted(project_root):
    result = run_suggest(project_root, "--opt", "O2", "--min-saving", "1MiB")
    assert result["changes"] == []
    assert get_patch_path(project_root).read_bytes() == b""


def test_the_attribute_option_sets_the_inserted_text(project_root):
    run_suggest(project_root, "--opt", "O2", "--attribute", "__attribute__((__noinline__))")
    assert "__noinline__" in get_patch_path(project_root).read_text()


def test_a_change_that_does_not_build_is_rejected(project_root):
    result = run_suggest(
        project_root, "--opt", "O2", "--attribute", "__attribute__((noinline, no_such_attribute))"
    )
    assert result["changes"] == []
    assert result["configs"][0]["after"] == read_binutils_size(project_root / "build/app")
    [rejection] = (row for row in result["rejected"] if row["function"] == "report_error")
    assert "does not build" in rejection["reason"]
    assert "no_such_attribute" in rejection["reason"]


def test_the_python_api_returns_the_changes_and_the_patch(project_root):
    result = api.suggest(project_root / "build/app", project_root / "build", opt="-O2")
    assert [step.function for step in result.changes] == ["report_error"]
    assert result.patch.startswith(b"--- a/include/report.h")
    assert (
        api.suggest(project_root / "build/app", project_root / "build", opt="O2", only=["mix"]).changes == ()
    )


def test_files_outside_the_root_are_listed_but_not_patched(project_root):
    result = run_suggest(project_root, "--opt", "O2", "--root", "src")
    assert "report.h" not in get_patch_path(project_root).read_text().replace('#include "report.h"', "")
    assert "report_error" in get_function_names(result["changes"] + result["rejected"])
    listing = run_sizetool_json("candidates", "build/app", "-p", "build", "--root", "src", cwd=project_root)
    assert listing["candidates"][0]["path"] == str(project_root / "include/report.h")


def test_a_generated_header_is_never_patched(tmp_path):
    root = build_cmake_project(tmp_path / "app")
    (root / "include/report.h").rename(root / "report.in")
    body = """\
configure_file(report.in made/report.h COPYONLY)
add_executable(app src/main.c src/checks.c src/note.c)
target_include_directories(app PRIVATE ${CMAKE_BINARY_DIR}/made)"""
    configure_and_build(write_files(root, {"CMakeLists.txt": format_cmake_lists(body)}))
    result = run_suggest(root, "--opt", "O2", "--all")
    assert "made/report.h" not in get_patch_path(root).read_text()
    assert "generated" in next(
        row["reason"] for row in result["rejected"] if row["function"] == "report_error"
    )


def test_a_forced_inline_is_removed_only_under_all(tmp_path):
    root = build_cmake_project(tmp_path / "app", flags="-Oz")
    header = root / "include/report.h"
    header.write_text(header.read_text().replace("inline void", "inline __attribute__((always_inline)) void"))
    run_command("ninja", "-C", root / "build")
    assert run_suggest(root, "--opt", "Oz")["changes"] == []
    result = run_suggest(root, "--opt", "Oz", "--all")
    assert [change["kind"] for change in result["changes"]] == ["unforce"]
    assert_patch_matches_result(root, result)


def test_each_call_site_attribute_must_reach_the_minimum_saving(tmp_path):
    steps = "".join(f"  sink = sink * {3 + 2 * n} + value;\n" for n in range(2))
    checks = "".join(
        f"  if (__builtin_expect(sink == {n}, 0)) {{\n    stir(n + {n});\n  }}\n" for n in range(12)
    )
    source = f"""volatile int sink = 100;
inline void stir(int value) {{\n{steps}}}
int main(int n, char **) {{\n{checks}  stir(n);\n}}
"""
    cmake_text = format_cmake_lists("add_executable(app a.cpp)", language="CXX")
    root = configure_and_build(
        write_files(tmp_path / "app", {"a.cpp": source, "CMakeLists.txt": cmake_text}), "clang++-19"
    )
    result = run_suggest(root, "--opt", "O2")
    assert not result["changes"] and "too few for marks on 12 calls" in result["rejected"][0]["reason"]
    (change,) = run_suggest(root, "--opt", "O2", "--min-saving", "4")["changes"]
    assert (change["kind"], change["places"]) == ("call-site", 12)
