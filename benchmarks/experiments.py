"""Checks `measure`, `flags` and `suggest --bench` against the reference figures of the MLIR workload.

  measure   the patch of LLVM review D145762, change by change (30 builds)
  flags     the flag matrix, and g++ (20 builds)
  speed     the instructions that sizetool's own patches add (two searches)

Later runs reuse the build in WORK. Exits with 1 if a figure misses its target. Needs g++-12.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.options import add_work_directory
from benchmarks.processes import SIZETOOL, BenchmarkError, count_instructions, run_command
from benchmarks.projects import apply_patch, build_project, configure_project, create_mlir_project

BINARY = "build/dialects"
SIZE_TOLERANCE = 256  # bytes; the binary contains the path of its source directory
REFERENCE_SIZES = {
    "-O2": 684_350,
    "-Os": 512_869,
    "-Oz": 592_448,
    "-flto": 628_053,
    "-fno-asynchronous-unwind-tables": 554_078,
    "-Wl,--icf=all": 413_063,
    "g++-12": 532_528,
}


class Check(NamedTuple):
    name: str
    description: str  # the measured value and its target
    passed: bool


def run_sizetool(command: str, root: Path, *options: object) -> dict:
    """Print the wall time of `command`, and return its JSON."""
    stdout, cost = run_command(
        *SIZETOOL, command, root / BINARY, "-p", root / "build", *options, "--format", "json"
    )
    print(f"sizetool {command} {' '.join(map(str, options))}: {cost.wall_seconds:.0f} s")
    return json.loads(stdout)


def create_review_patch(root: Path) -> Path:
    """Write the patch of D145762 as a diff against `root`, and return its path."""
    create_mlir_project(root.with_name("review"), "--review-patch")
    diff = run_command(
        "diff", "-ru", "-x", "build", root.name, "review", cwd=root.parent, expected_statuses=(1,)
    )
    patch_path = root.with_name("review.patch")
    patch_path.write_bytes(diff.stdout)
    return patch_path


def compare_size(name: str, size: int | None, reference_size: int) -> Check:
    if size is None:
        return Check(name, f"not measured; reference {reference_size:,}", False)
    return Check(
        name, f"{size:,}; reference {reference_size:,}", abs(size - reference_size) <= SIZE_TOLERANCE
    )


def check_patch_measurement(root: Path) -> Iterator[Check]:
    result = run_sizetool("measure", root, create_review_patch(root), "--opt", "O2")
    print(f"{'alone':>8} {'in order':>8}")
    for change in result["changes"]:
        location = f"{Path(change['path']).name}:{change['line']}"
        note = "  (saves nothing)" if change["saves_nothing"] else ""
        print(
            f"{change['alone']['O2']:>8} {change['saved']['O2']:>8}  {location} {change['text'][:70]}{note}"
        )
    level = result["configs"][0]
    yield compare_size("before", level["before"], REFERENCE_SIZES["-O2"])
    yield compare_size("after", level["after"], 618_430)
    step_total = sum(change["saved"]["O2"] for change in result["changes"])
    saved_bytes = level["before"] - level["after"]
    yield Check("steps", f"sum to {step_total:,} of {saved_bytes:,}", step_total == saved_bytes)


def check_flag_matrix(root: Path) -> Iterator[Check]:
    patch_options = ("--patch", create_review_patch(root))
    runs = ((), (*patch_options, "--only", "Os"), (*patch_options, "--only", "build", "--compiler", "g++-12"))
    rows = {row["name"]: row for options in runs for row in run_sizetool("flags", root, *options)["rows"]}
    for name, row in rows.items():
        print(f"{name:34} {row['size'] or row['problem']} {row['patched'] or ''}")
    for name, reference_size in REFERENCE_SIZES.items():
        yield compare_size(name, rows[name]["size"], reference_size)
    yield compare_size("-Os with the review's patch", rows["-Os"]["patched"], 511_969)
    saved_percent = -(rows["g++-12"]["patch_percent"] or 0)
    description = f"saves {saved_percent:.2f}%; reference 2.8%"
    yield Check("g++-12 with the review's patch", description, round(saved_percent, 1) == 2.8)


def count_workload_instructions(root: Path) -> int:
    """Count with callgrind, so that the result is independent of the counter that sizetool uses."""
    stripped_binary = root.with_name("stripped")
    run_command("strip", "-o", stripped_binary, root / BINARY)
    return count_instructions("callgrind", stripped_binary, 100)[0]


def check_slowdown(root: Path) -> Iterator[Check]:
    instructions_before = count_workload_instructions(root)
    patch_path, patched_root = root.with_name("fix.patch"), root.with_name("fixed")
    limit_options = ("--all", "--bench", "{} 100", "--bench-mode", "instructions", "--max-slowdown", "0.8%")
    for name, options, max_slowdown, min_saving in (
        ("default", (), 2.0, 0.0),
        ("--all at 0.8%", limit_options, 0.8, 20.0),
    ):
        level = run_sizetool("suggest", root, "--opt", "O2", "-o", patch_path, *options)["configs"][0]
        create_mlir_project(patched_root)
        apply_patch(patch_path, patched_root)
        configure_project(patched_root, "-O2")
        build_project(patched_root)
        slowdown = 100 * count_workload_instructions(patched_root) / instructions_before - 100
        saving = 100 - 100 * level["after"] / level["before"]
        yield Check(
            f"{name}: instructions", f"{slowdown:+.2f}%; at most {max_slowdown}%", slowdown <= max_slowdown
        )
        yield Check(f"{name}: size", f"saves {saving:.1f}%; over {min_saving}%", saving > min_saving)


PARTS = {"measure": check_patch_measurement, "flags": check_flag_matrix, "speed": check_slowdown}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_work_directory(parser)
    parser.add_argument("parts", nargs="+", choices=PARTS)


def run_benchmark(arguments: argparse.Namespace) -> None:
    root = arguments.work_directory / "plain"
    if not (root / "build/build.ninja").exists():
        create_mlir_project(root)
        configure_project(root, "-O2")
    build_project(root)
    checks = [check for name in arguments.parts for check in PARTS[name](root)]
    for check in checks:
        print(f"{'ok  ' if check.passed else 'MISS'} {check.name}: {check.description}")
    if failed_checks := [check.name for check in checks if not check.passed]:
        raise BenchmarkError(f"targets missed: {'; '.join(failed_checks)}")
