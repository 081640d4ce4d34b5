"""Measures the instructions that the default patch of `sizetool suggest` adds to real programs.

Each library is copied from its Debian package to WORK/PROGRAM, which is left patched. The patch, the result
and the timestamped progress lines are WORK/PROGRAM.patch, .json and .log. `googletest-tests` runs
googletest's own test suite with WORK/googletest.patch applied. The times need an idle machine.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

from benchmarks.options import add_selection, add_work_directory
from benchmarks.processes import SIZETOOL, BenchmarkError, count_instructions, run_command
from benchmarks.projects import (
    GOOGLETEST,
    GOOGLETEST_DIRECTORY,
    JSON_PACKAGES,
    Program,
    apply_patch,
    build_project,
    configure_project,
    create_program_project,
    require_path,
    verify_reported_size,
)

GOOGLETEST_TESTS = "googletest-tests"
CTEST_FAILED_TESTS_STATUS = 8
ROW_FORMAT = "{:<14} {:<10} {:>9} {:>7} {:>7} {:>7} {:>12} {:>7} {:>7} {:>9} {:>8}"
COLUMN_NAMES = (
    *("program", "compiler", "bytes", "saved", "saved %", "changes"),
    *("instructions", "change", "build s", "suggest s", "verify s"),
)
PROGRAMS = {
    "googletest": GOOGLETEST,
    "nlohmann_json": Program(JSON_PACKAGES, "slowdown_drivers/nlohmann_json.cpp"),
    "tomlplusplus": Program(
        {"libtomlplusplus-dev": "/usr/include/toml++"}, "slowdown_drivers/tomlplusplus.cpp"
    ),
    "rapidjson": Program(
        {"rapidjson-dev": "/usr/include/rapidjson"}, "slowdown_drivers/rapidjson.cpp", compiler="g++"
    ),
    "stb": Program(
        {"libstb-dev": "/usr/include/stb"}, "slowdown_drivers/stb*.c", compiler="gcc", language="C"
    ),
    "spdlog": Program(
        {"libspdlog-dev": "/usr/include/spdlog", "libfmt-dev": "/usr/include/fmt"},
        "slowdown_drivers/spdlog.cpp",
    ),
}
PROGRAM_ARGUMENTS = {"googletest": ("--gtest_repeat=50", "--gtest_print_time=0")}


def run_suggest(root: Path) -> tuple[dict, float, float]:
    """Return the JSON result, the total seconds, and the summed seconds after each "verifying" line."""
    patch_path, result_path, log_path = (root.with_suffix(suffix) for suffix in (".patch", ".json", ".log"))
    patch_path.unlink(missing_ok=True)
    events = []
    with (
        tempfile.TemporaryDirectory(dir=root.parent) as cache_directory,
        result_path.open("wb") as result_file,
        log_path.open("w", buffering=1) as log_file,
    ):
        command = [*SIZETOOL, "suggest", root / "build/app", "-p", root / "build"]
        command += ["--opt", "O2", "--format", "json", "-o", patch_path, "--cache-dir", cache_directory]
        start_time = time.perf_counter()
        with subprocess.Popen(
            command, cwd=root, stdout=result_file, stderr=subprocess.PIPE, errors="replace"
        ) as process:
            for line in process.stderr:
                timestamp = time.perf_counter() - start_time
                events.append((timestamp, line))
                log_file.write(f"{timestamp:7.2f} {line}")
        total_seconds = time.perf_counter() - start_time
    if process.returncode:
        raise BenchmarkError(f"suggest exited with {process.returncode}; see {log_path}")
    intervals = pairwise([*events, (total_seconds, "")])
    verification_seconds = sum(
        end - start for (start, line), (end, _) in intervals if "verifying" in line.lower()
    )
    return json.loads(result_path.read_bytes()), total_seconds, verification_seconds


def benchmark_program(root: Path, program: Program) -> str:
    """Return the program's row of the table."""
    create_program_project(root, program)
    # No -g: Valgrind 3.19 cannot read the DWARF 5 that clang writes.
    configure_project(root, "-O2 -DNDEBUG", compiler=program.compiler, language=program.language)
    build_seconds = build_project(root)
    command = ("build/app", *PROGRAM_ARGUMENTS.get(root.name, ()))
    instructions_before, expected_output = count_instructions("cachegrind", *command, cwd=root)
    result, suggest_seconds, verification_seconds = run_suggest(root)
    if result["changes"]:
        apply_patch(root.with_suffix(".patch"), root)
        build_project(root)
    size_before, size_after = (result["configs"][0][key] for key in ("before", "after"))
    verify_reported_size(root / "build/app", result)
    instructions_after, actual_output = count_instructions("cachegrind", *command, cwd=root)
    if actual_output != expected_output:
        root.with_suffix(".expected").write_bytes(expected_output)
        root.with_suffix(".actual").write_bytes(actual_output)
        raise BenchmarkError(f"the patch changed the output; compare {root}.expected with {root}.actual")
    row = ROW_FORMAT.format(
        root.name,
        program.compiler,
        f"{size_before:,}",
        f"{size_before - size_after:,}",
        f"{1 - size_after / size_before:.2%}",
        len(result["changes"]),
        f"{instructions_before:,}",
        f"{instructions_after / instructions_before - 1:+.2%}",
        *(f"{seconds:.1f}" for seconds in (build_seconds, suggest_seconds, verification_seconds)),
    )
    return row if result["ended"] == "finished" else f"{row}  (search ended: {result['ended']})"


def configure_googletest_tests(root: Path, patch_path: Path | None) -> None:
    require_path(GOOGLETEST_DIRECTORY.parent, "googletest")
    shutil.rmtree(root, ignore_errors=True)
    shutil.copytree(GOOGLETEST_DIRECTORY.parent, root)
    if patch_path:
        apply_patch(patch_path, root / "googletest")
    require_path("/usr/bin/python3", "python3")  # the suite uses unittest aliases that Python 3.12 removed
    definitions = ("-Dgtest_build_tests=ON", "-DBUILD_GMOCK=OFF", "-DPython_EXECUTABLE=/usr/bin/python3")
    configure_project(root, "", *definitions)


def run_googletest_tests(root: Path, patch_path: Path | None) -> dict[str, bool]:
    """Return whether each CTest test passed, by name."""
    configure_googletest_tests(root, patch_path)
    build_project(root)
    report_path = root / "build/junit.xml"
    command = ["ctest", f"-j{os.process_cpu_count()}", "--timeout", "300", "--output-junit", report_path]
    run_command(*command, cwd=root / "build", expected_statuses=(0, CTEST_FAILED_TESTS_STATUS))
    return {
        test.get("name"): test.get("status") == "run"
        for test in ElementTree.parse(report_path).iter("testcase")
    }


def check_googletest_patch(work_directory: Path) -> str:
    """Return a summary. Raise BenchmarkError if a test fails only with the patch."""
    root, patch_path = work_directory / GOOGLETEST_TESTS, work_directory / "googletest.patch"
    if not patch_path.exists() or not patch_path.stat().st_size:
        raise BenchmarkError(f"{patch_path} is missing or empty; run the program googletest first")
    results = run_googletest_tests(root, patch_path)
    summary = f"{GOOGLETEST_TESTS}: {sum(results.values())} of {len(results)} tests pass with the patch"
    if failures := [name for name, passed in results.items() if not passed]:
        baseline = run_googletest_tests(work_directory / f"{GOOGLETEST_TESTS}-unpatched", None)
        if regressions := [name for name in failures if baseline[name]]:
            raise BenchmarkError(
                f"{', '.join(regressions)} fail only with the patch; see {root}/build/junit.xml"
            )
        summary += f"; {', '.join(failures)} also fail without it"
    return summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_work_directory(parser)
    add_selection(parser, "programs", [*PROGRAMS, GOOGLETEST_TESTS])


def run_benchmark(arguments: argparse.Namespace) -> None:
    print(ROW_FORMAT.format(*COLUMN_NAMES), flush=True)
    failed_programs = []
    for name in arguments.programs:
        try:
            if name == GOOGLETEST_TESTS:
                print(check_googletest_patch(arguments.work_directory), flush=True)
            else:
                print(benchmark_program(arguments.work_directory / name, PROGRAMS[name]), flush=True)
        except BenchmarkError as error:
            print(f"{name}: {error}", file=sys.stderr)
            failed_programs.append(name)
    if failed_programs:
        raise BenchmarkError(f"failed: {', '.join(failed_programs)}")
