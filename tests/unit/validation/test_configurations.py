"""A patch is checked in the configurations that were not measured, and its exports are reported."""

import json
import re

import pytest

from tests.support.commands import run_command, run_sizetool, write_files
from tests.support.search_projects import (
    REPORT_H,
    apply_patch,
    assert_patch_matches_result,
    configure_and_build,
    format_cmake_lists,
    generate_checks_source,
    get_function_names,
    get_patch_path,
    run_suggest,
    write_c_project,
)

APP_TARGET = "add_executable(app src/main.c src/checks.c src/note.c)\n"


def build_project(root, body=APP_TARGET, compiler="clang-19", flags="-O2", **files):
    write_c_project(root, **files, **{"CMakeLists.txt": format_cmake_lists(body)})
    return configure_and_build(root, compiler, flags)


def get_reason(result, function="report_error"):
    return next(row["reason"] for row in result["rejected"] if row["function"] == function)


@pytest.mark.parametrize("compiler", ["clang-19", "gcc"])
def test_the_pull_request_lists_what_was_verified(tmp_path, compiler):
    body = APP_TARGET + "add_executable(tool tool.c)\ntarget_compile_definitions(tool PRIVATE TOOL)\n"
    body += "install(DIRECTORY include/ DESTINATION include)"
    tool_source = '#include "report.h"\nint main(void) { return mix(0) - 7; }\n'
    root = build_project(tmp_path / "app", body, compiler, "-O2 -DNDEBUG", **{"tool.c": tool_source})
    result = run_suggest(root, "--opt", "O2")
    verified_rows = [row for row in result["verified"] if row["sources"] == ["src/checks.c"]]
    assert {row["result"] for row in verified_rows} == {
        "compiles",
        "compiles, with no new undefined reference",
    }
    labels = " ".join(row["configuration"] for row in verified_rows)
    assert all(word in labels for word in ("gcc", "clang", "-std=gnu2", "-O0", "-UNDEBUG"))
    assert f"{compiler}, in another target" in [row["configuration"] for row in result["verified"]]
    assert [change["installed_headers"] for change in result["changes"]] == [["include/report.h"]]
    assert result["installed_headers"] == ["include/report.h"]
    text = run_sizetool(
        "suggest", "build/app", "-p", "build", "--opt", "O2", "--format", "markdown", cwd=root
    ).stdout
    assert all(row["configuration"] in text for row in result["verified"])
    assert "edits an installed header: `include/report.h`" in text
    assert_patch_matches_result(root, result)


# The condition under which the project's own macro is not usable, and the configuration that shows it.
BROKEN_MACROS = {
    "defined(NDEBUG)": "-DNDEBUG",
    "!defined(__clang__)": "gcc",
    "__STDC_VERSION__ > 201710L": "-std=gnu23",
    "defined(TOOL)": "tool.c under clang-19, in another target",
}


@pytest.mark.parametrize("condition", BROKEN_MACROS)
def test_a_change_that_breaks_another_configuration_is_dropped_and_the_rest_kept(tmp_path, condition):
    macro = f"#if {condition}\n#define KEEP 1\n#else\n#define KEEP __attribute__((noinline))\n#endif\n"
    files = {
        "include/report.h": REPORT_H.replace("#include", macro + "#include"),
        "include/second.h": REPORT_H.replace("REPORT_H", "SECOND_H").replace("report_error", "log_error"),
        "src/more.c": generate_checks_source(prefix="more")
        .replace("report.h", "second.h")
        .replace("report_error", "log_error"),
        "tool.c": '#include "report.h"\nint main(void) { return 0; }\n',
    }
    body = APP_TARGET.replace(")", " src/more.c)") + "add_executable(tool tool.c)\n"
    root = build_project(tmp_path / "app", body + "target_compile_definitions(tool PRIVATE TOOL)", **files)
    result = run_suggest(root, "--opt", "O2")
    assert get_function_names(result["changes"]) == ["log_error"]
    assert get_reason(result).startswith("breaks another configuration")
    assert BROKEN_MACROS[condition] in get_reason(result)
    assert_patch_matches_result(root, result)


def test_a_new_undefined_reference_without_optimisation_drops_the_change(tmp_path):
    macro = "#ifdef __OPTIMIZE__\n#define KEEP __attribute__((noinline))\n"
    macro += "#else\n#define KEEP __attribute__((used))\n#endif\n"
    files = {
        "include/report.h": REPORT_H.replace("#include", macro + "#include"),
        "tool.cpp": '#include "report.h"\nint main() {}\n',
    }
    root = write_c_project(tmp_path / "app", "cpp", **files)
    body = APP_TARGET.replace(".c", ".cpp") + "add_executable(tool tool.cpp)"
    configure_and_build(write_files(root, {"CMakeLists.txt": format_cmake_lists(body, "CXX")}), "clang++-19")
    result = run_suggest(root, "--opt", "O2")
    assert not result["changes"]
    assert re.search("tool.cpp under g.* -O0.*new undefined reference to (note|failures)", get_reason(result))


def test_configuration_that_fails_without_the_patch_is_not_checked(tmp_path):
    header = REPORT_H.replace("#include", "#ifndef __clang__\n#error needs clang\n#endif\n#include")
    root = build_project(tmp_path / "app", **{"include/report.h": header})
    result = run_suggest(root, "--opt", "O2")
    assert get_function_names(result["changes"]) == ["report_error"]
    results = {row["configuration"]: row["result"] for row in result["verified"]}
    assert results["gcc"].startswith("not checked")
    assert results["clang-19 -O0"] == "compiles, with no new undefined reference"


def test_a_cached_result_is_not_used_once_another_target_changes(tmp_path):
    body = APP_TARGET + "add_executable(tool tool.c)"
    root = build_project(tmp_path / "app", body, **{"tool.c": "int main(void) { return 0; }\n"})
    assert "tool.c" not in str(run_suggest(root, "--opt", "O2")["verified"])
    write_files(root, {"tool.c": '#include "report.h"\nint main(void) { return 0; }\n'})
    assert "tool.c" in str(run_suggest(root, "--opt", "O2")["verified"])


def test_a_c_target_makes_a_cxx_binarys_patch_plain_c(tmp_path):
    header = """\
#include <stdio.h>
static inline int get(const int *items, int index) {
  if (__builtin_expect(index < 0, 0)) {
    printf("bad index %d of %p\\n", index, (const void *)items);
    printf("the first items are %d and %d\\n", items[0], items[1]);
  }
  return items[index];
}
"""
    callers = "".join(f"int get{n}(const int *p, int i) {{ return get(p, i) + {n}; }}\n" for n in range(12))
    files = {
        "include/get.h": header,
        "a.cpp": f'#include "get.h"\n{callers}int main() {{}}\n',
        "b.c": '#include "get.h"\nint main(void) { return 0; }\n',
        "CMakeLists.txt": format_cmake_lists("add_executable(app a.cpp)\nadd_executable(b b.c)", "C CXX"),
    }
    root = configure_and_build(write_files(tmp_path / "app", files), "clang++-19")
    result = run_suggest(root, "--opt", "O2")
    assert "static void get_cold(" in get_patch_path(root).read_text()
    assert_patch_matches_result(root, result)


def test_added_exports_are_those_that_nm_shows(tmp_path):
    root = write_c_project(
        tmp_path / "app", "cpp", **{"include/report.h": REPORT_H.replace("static inline", "inline")}
    )
    body = "add_library(app SHARED src/checks.cpp src/note.cpp)"
    configure_and_build(write_files(root, {"CMakeLists.txt": format_cmake_lists(body, "CXX")}), "clang++-19")

    def list_exports():
        lines = run_command("nm", "-DC", "--defined-only", root / "build/libapp.so").stdout.splitlines()
        return {line.split(None, 2)[2] for line in lines}

    result, exports_before = run_suggest(root, "--opt", "O2", binary="build/libapp.so"), list_exports()
    assert (
        "Exported symbols: 1 added, 0 removed"
        in run_sizetool("suggest", "build/libapp.so", "-p", "build", "--opt", "O2", cwd=root).stdout
    )
    assert_patch_matches_result(root, result, "build/libapp.so", run_arguments=None)
    assert result["exports"] == {"added": sorted(list_exports() - exports_before), "removed": []}


def test_units_with_other_target_flags_do_not_share_a_copy(tmp_path):
    files = {
        "include/report.h": REPORT_H.replace("static inline", "inline"),
        "src/more.cpp": generate_checks_source(prefix="more"),
    }
    root = write_c_project(tmp_path / "app", "cpp", **files)
    body = APP_TARGET.replace(")", " src/more.c)").replace(".c", ".cpp")
    body += "set_source_files_properties(src/more.cpp PROPERTIES COMPILE_OPTIONS -mavx2)"
    configure_and_build(write_files(root, {"CMakeLists.txt": format_cmake_lists(body, "CXX")}), "clang++-19")
    assert "differ in -mavx2" in get_reason(run_suggest(root, "--opt", "O2"))


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*(.text.note)", ""),
        ("*(.text.check1)", "inlined into check1 (checks.c:7), in section .ram"),
        ("*(.text.report_*) *(.text.unlikely.report_*)", "the linker moves code into section .ram"),
    ],
)
def test_a_linker_scripts_placement_is_kept(tmp_path, pattern, expected):
    header = REPORT_H.replace("#include <assert.h>", "#define assert(x)")
    linker_script = f"""MEMORY {{ FLASH : ORIGIN = 0, LENGTH = 64K  RAM : ORIGIN = 0x20000, LENGTH = 64K }}
    SECTIONS {{ .ram : {{ {pattern} }} > RAM  .text : {{ *(.text*) }} > FLASH }}"""
    root = write_c_project(tmp_path / "app", **{"include/report.h": header, "link.ld": linker_script})
    command = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-O2", "-ffunction-sections", "-Iinclude", "-nostdlib"]
    command += ["-Tlink.ld", "src/checks.c", "src/note.c", "-o", "app"]
    run_command(*command, cwd=root)
    entry = {"directory": str(root), "arguments": command, "file": "src/note.c"}
    (root / "compile_commands.json").write_text(json.dumps([entry]))
    result = run_suggest(root, "--opt", "O2", binary="app", build=".")
    if expected:
        assert not result["changes"] and expected in get_reason(result)
    else:
        assert get_function_names(result["changes"]) == ["report_error"]
        assert any(
            row["configuration"].startswith("clang") and row["result"] == "compiles"
            for row in result["verified"]
        )
        apply_patch(root)
        run_command(*command, cwd=root)


def test_excluded_files_are_never_edited(tmp_path):
    root = build_project(tmp_path / "app")
    for glob in ("report.h", "include", "./include/", "include/*.h", str(root / "include")):
        result = run_suggest(root, "--opt", "O2", "--exclude", "other", "--exclude", glob)
        assert not result["changes"] and get_reason(result).startswith("excluded by")
    assert run_suggest(root, "--opt", "O2", "--exclude", "src/*.h")["changes"]
    write_files(root, {"sizetool.toml": '[suggest]\nexclude = ["include/**"]\n'})
    assert get_reason(run_suggest(root, "--opt", "O2")) == "excluded by include/**"
    write_files(root, {"sizetool.toml": "[suggest]\nexclude = 3\n"})
    assert (
        "must be a list of globs"
        in run_sizetool("suggest", "build/app", "-p", "build", cwd=root, status=2).stderr
    )
