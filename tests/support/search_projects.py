"""Small projects for `suggest`, and the assertions that every patch must pass."""

import hashlib
import os
import shutil

from tests.support.commands import FIXTURES, read_binutils_size, run_command, run_sizetool_json, write_files

REPORT_H = """\
#ifndef REPORT_H
#define REPORT_H
#include <assert.h>
void note(const char *text, int value);
extern int failures;

static inline void report_error(const char *what, int value) {
  assert(value != 12345);
  note(__FILE__, value);
  note(what, value * 3);
  note("while checking", value + failures);
  failures += value;
}

static inline int mix(int value) { return value * 31 + 7; }
#endif
"""
NOTE_C = """\
#include "report.h"
int failures;
int total;
void note(const char *text, int value) { total += text[1] + value; }
"""
MAIN_C = """\
#include <stdio.h>
extern int total;
int check_all(int value);
int main(int argc, char **argv) {
  (void)argv;
  int result = check_all(argc);
  printf("%d %d\\n", result, total);
  return 0;
}
"""


def generate_checks_source(count=12, prefix="check"):
    text = '#include "report.h"\n'
    for n in range(count):
        text += f"""\
int {prefix}{n}(int value) {{
  if (value % {n + 2} == 1)
    report_error("{prefix} {n}", value + {n});
  return mix(value) + {n};
}}
"""
    table = ", ".join(f"{prefix}{n}" for n in range(count))
    return f"""{text}int (*volatile {prefix}_table[])(int) = {{{table}}};
int {prefix}_all(int value) {{
  int sum = 0;
  for (int i = 0; i < {count}; i++)
    sum += {prefix}_table[i](value + i);
  return sum;
}}
"""


def write_c_project(root, extension="c", **extra_files):
    """Write a program that uses `__FILE__` and `assert` in the header that `suggest` should patch."""
    files = {"note": NOTE_C, "checks": generate_checks_source(), "main": MAIN_C}
    sources = {f"src/{name}.{extension}": text for name, text in files.items()}
    return write_files(root, {"include/report.h": REPORT_H, **sources, **extra_files})


def format_cmake_lists(body="add_executable(app src/main.c src/checks.c src/note.c)", language="C"):
    return f"""\
cmake_minimum_required(VERSION 3.16)
project(app {language})
add_compile_options(-Wall -Wextra -Werror)
include_directories(include)
{body}
"""


def configure_and_build(
    root, compiler="clang-19", flags="-O2", generator="Ninja", build_directory="build", extra_arguments=()
):
    language = "CXX" if "++" in compiler else "C"
    definitions = [
        f"-DCMAKE_{language}_COMPILER={compiler}",
        f"-DCMAKE_{language}_FLAGS={flags}",
        *extra_arguments,
    ]
    run_command("cmake", "-S", root, "-B", root / build_directory, "-G", generator, *definitions)
    run_command("cmake", "--build", root / build_directory)
    return root


def build_cmake_project(root, compiler="clang-19", flags="-O2", body=(), **settings):
    extension, language = ("cpp", "CXX") if "++" in compiler else ("c", "C")
    text = format_cmake_lists(*([body] if body else []), language=language).replace(".c", f".{extension}")
    write_c_project(root, extension, **{"CMakeLists.txt": text})
    return configure_and_build(root, compiler, flags, **settings)


def build_demo_project(root, compiler="clang++-19", flags="-O2", **settings):
    shutil.copytree(FIXTURES / "demo", root, dirs_exist_ok=True)
    return configure_and_build(root, compiler, flags, **settings)


def compute_fingerprint(root):
    """Map each path under `root` to its mtime and content hash."""
    return {
        path: (path.lstat().st_mtime_ns, path.is_file() and hashlib.sha256(path.read_bytes()).digest())
        for path in root.rglob("*")
    }


def get_patch_path(root):
    return root.parent / f"{root.name}.patch"


def run_suggest(root, *options, binary="build/app", build="build", **settings):
    """Run `suggest`, and assert that the project is unmodified and that the savings sum to the total."""
    expected_fingerprint = compute_fingerprint(root)
    result = run_sizetool_json(
        "suggest", binary, "-p", build, "-o", get_patch_path(root), *options, cwd=root, **settings
    )
    assert compute_fingerprint(root) == expected_fingerprint
    for config in result["configs"]:
        savings = [change["saved"][config["name"]] for change in result["changes"]]
        assert sum(savings) == config["before"] - config["after"]
    return result


def apply_patch(root):
    run_command(
        "git",
        "apply",
        get_patch_path(root),
        cwd=root,
        env={**os.environ, "GIT_CEILING_DIRECTORIES": str(root.parent)},
    )


def assert_patch_matches_result(
    root, result, binary="build/app", rebuild_command=("cmake", "--build", "build"), run_arguments=()
):
    """Apply the patch, run `rebuild_command`, and assert the reported size and an unchanged stdout."""
    config = result["configs"][0]
    assert read_binutils_size(root / binary) == config["before"] > config["after"]
    expected_stdout = run_arguments is not None and run_command(root / binary, *run_arguments).stdout
    apply_patch(root)
    run_command(*rebuild_command, cwd=root)
    assert read_binutils_size(root / binary) == config["after"]
    assert run_arguments is None or run_command(root / binary, *run_arguments).stdout == expected_stdout


def get_function_names(rows):
    return [row["function"] for row in rows]
