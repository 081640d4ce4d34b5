"""Times `sizetool suggest` against a clean build, and against one full rebuild for each candidate.

Each search starts with an empty cache. Its JSON result is saved in WORK. Run it on an idle machine.
"""

import argparse
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.options import add_selection, add_work_directory
from benchmarks.processes import MIB, SIZETOOL, BenchmarkError, run_command
from benchmarks.projects import (
    GOOGLETEST,
    JSON_PACKAGES,
    Program,
    apply_patch,
    build_project,
    configure_project,
    create_mlir_project,
    create_program_project,
    verify_reported_size,
)
from benchmarks.rebuild_baseline import SearchOutcome, compare_with_full_rebuilds

PROGRAMS = {"googletest": GOOGLETEST, "json": Program(JSON_PACKAGES, "json_diff.cpp")}
DIALECT_COUNTS = {"mlir": 2, "tenfold": 20}


@dataclass(frozen=True)
class Case:
    workload: str  # a key of PROGRAMS or of DIALECT_COUNTS
    level: str = "O2"
    budgets: tuple[int | None, ...] = (None,)  # one search for each, in multiples of the clean build's time
    use_defaults: bool = False  # omits --all and --opt
    verify_patch: bool = False
    compare_baseline: bool = False


CASES = {
    "budget": Case("mlir", budgets=(4, 5), compare_baseline=True),
    "all": Case("mlir", budgets=(12,)),
    "tenfold": Case("tenfold", budgets=(4,)),
    "default": Case("mlir", use_defaults=True, verify_patch=True),
    "small": Case("mlir", "Os", budgets=(12,), verify_patch=True),
    **{
        f"{name}-{level}": Case(name, level, verify_patch=True) for name in PROGRAMS for level in ("O2", "Os")
    },
}


@dataclass(frozen=True)
class Project:
    root: Path
    binary: Path
    clean_build_seconds: float


def prepare_project(work_directory: Path, case: Case) -> Project:
    root = work_directory / f"{case.workload}-{case.level}"
    if case.workload in PROGRAMS:
        create_program_project(root, PROGRAMS[case.workload])
        binary = root / "build/app"
    else:
        create_mlir_project(root, "--dialects", DIALECT_COUNTS[case.workload])
        binary = root / "build/dialects"
    configure_project(root, f"-{case.level}")
    return Project(root, binary, build_project(root))


def run_search(project: Project, case: Case, budget: int | None) -> SearchOutcome:
    options = () if case.use_defaults else ("--all", "--opt", case.level)
    build_seconds = project.clean_build_seconds
    title = " ".join((project.root.name, *options))
    with tempfile.TemporaryDirectory(dir=project.root.parent) as cache_directory:
        command = [*SIZETOOL, "suggest", project.binary, "-p", project.root / "build", *options]
        command += ["--format", "json", "--cache-dir", cache_directory]
        if budget:
            command += ["--budget", budget * build_seconds]
            title += f", budget of {budget} builds"
        stdout, cost = run_command(*command)
        result = json.loads(stdout)
        cache_bytes = sum(path.stat().st_size for path in Path(cache_directory).rglob("*"))
        print(title)
        for level in result["configs"]:
            saved_fraction = 1 - level["after"] / level["before"]
            print(
                f"  -{level['name']}: {level['before']:,} to {level['after']:,}, {saved_fraction:.2%} saved"
            )
        print(
            f"  {len(result['changes'])} changes; {result['ended']} after {cost.wall_seconds:.0f} s", end=""
        )
        print(f" = {cost.wall_seconds / build_seconds:.1f} clean builds of {build_seconds:.1f} s")
        print(f"  largest process {cost.peak_bytes / MIB:.0f} MiB, cache {cache_bytes / MIB:.0f} MiB")
        print_estimate_accuracy(result["trials"])
        if result["ended"] == "finished":
            rerun_seconds = run_command(*command).cost.wall_seconds
            print(
                f"  unchanged rerun: {rerun_seconds:.2f} s = {rerun_seconds / build_seconds:.3f} clean builds"
            )
    project.root.with_name(f"{project.root.name}{''.join(options)}{budget or ''}.json").write_bytes(stdout)
    if case.verify_patch:
        verify_patch(project, result)
    return SearchOutcome(result["configs"][0]["before"] - result["configs"][0]["after"], cost.wall_seconds)


def print_estimate_accuracy(trials: list[list[int]]) -> None:
    estimated, saved = np.array(trials).reshape(-1, 2).T
    if len(saved) > 2:
        correlation = np.corrcoef(estimated.argsort().argsort(), saved.argsort().argsort())[0, 1]
        accurate_fraction = np.mean((saved >= estimated / 2) & (saved <= estimated * 2))
        print(f"  estimates of {len(saved)} trials: rank correlation {correlation:.2f}, ", end="")
        print(f"{accurate_fraction:.0%} within a factor of 2, {np.mean(saved <= 0):.0%} saved nothing")


def verify_patch(project: Project, result: dict) -> None:
    """Apply the patch to `project`, rebuild it, and compare the size and the MLIR workload's checksum."""
    prints_checksum = project.binary.name == "dialects"
    expected_output = run_command(project.binary).stdout if prints_checksum else None
    patch_path = project.root / "fix.patch"
    patch_path.write_bytes(result["patch"].encode(errors="surrogateescape"))
    apply_patch(patch_path, project.root)
    build_project(project.root)
    verify_reported_size(project.binary, result)
    if prints_checksum and run_command(project.binary).stdout != expected_output:
        raise BenchmarkError(f"{patch_path} changes the output of {project.binary}")
    print("  applied and rebuilt: the size equals the reported size")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_work_directory(parser)
    add_selection(parser, "cases", CASES)


def run_benchmark(arguments: argparse.Namespace) -> None:
    for name in arguments.cases:
        case = CASES[name]
        project = prepare_project(arguments.work_directory, case)
        outcomes = [run_search(project, case, budget) for budget in case.budgets]
        if case.compare_baseline:
            compare_with_full_rebuilds(project.binary, outcomes)
