"""Patches a batch of generated programs, and compares each with its original in every configuration."""

import difflib
import itertools
import os
import shutil
import subprocess
import tempfile
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import sizetool
from tests.integration.differential.generator import CXX_STANDARDS, GeneratedProgram, generate_program
from tests.integration.differential.matrix import (
    CONFIGURATIONS,
    ExecutionResult,
    ProgramCheckout,
    execute_batch,
)
from tests.support.commands import write_files

BATCH_SIZE = 10
MIN_SAVING = 4
MAX_DETAIL_LINES = 12

# Takes a program and the directory of its build. Returns the patch and the edit kind of each change.
PatchFactory = Callable[[GeneratedProgram, Path], tuple[bytes, list[str]]]


@dataclass(frozen=True)
class ProgramFailure:
    kind: str
    configuration: str
    detail: str


@dataclass
class ProgramResult:
    program: GeneratedProgram
    patch: bytes = b""
    edit_kinds: list[str] = field(default_factory=list)
    failures: list[ProgramFailure] = field(default_factory=list)
    cpu_seconds: Counter[str] = field(default_factory=Counter)  # by phase


def split_into_batches(seeds: Sequence[int]) -> list[tuple[int, ...]]:
    """The seeds of one batch have the same language standard."""
    seeds_by_standard = defaultdict(list)
    for seed in seeds:
        seeds_by_standard[CXX_STANDARDS[seed % len(CXX_STANDARDS)]].append(seed)
    return sorted(
        batch
        for group in seeds_by_standard.values()
        for batch in itertools.batched(group, BATCH_SIZE, strict=False)
    )


def suggest_patch(program: GeneratedProgram, directory: Path) -> tuple[bytes, list[str]]:
    suggestion = sizetool.suggest(
        directory / "app",
        directory,
        opt="O2",
        everything=program.everything,
        min_saving=MIN_SAVING,
        options=sizetool.BuildOptions(cache_dir=directory.parent / "cache", jobs=1),
    )
    return suggestion.patch, [str(change.kind) for change in suggestion.changes]


def run_batch(
    seeds: Sequence[int],
    work_directory: Path,
    keep_directory: Path | None = None,
    create_patch: PatchFactory = suggest_patch,
) -> list[ProgramResult]:
    """Test each of `seeds`, and copy the files of those that fail to `keep_directory`."""
    results = [ProgramResult(generate_program(seed)) for seed in seeds]
    with tempfile.TemporaryDirectory(dir=work_directory) as name:
        directories = {seed: Path(name, str(seed)) for seed in seeds}
        for result in results:
            _patch_program(result, directories[result.program.seed], create_patch)
        _compare_programs([result for result in results if result.patch and not result.failures], directories)
        for result in results:
            if result.failures and keep_directory:
                seed = result.program.seed
                ignore = shutil.ignore_patterns("cache", "*.o", ".ninja*")
                shutil.copytree(
                    directories[seed], keep_directory / str(seed), ignore=ignore, dirs_exist_ok=True
                )
    return results


@contextmanager
def _measure_cpu_time(phase: str, results: Sequence[ProgramResult]) -> Iterator[None]:
    """Divide the CPU time of this process and its subprocesses evenly among `results`."""
    start = sum(os.times()[:4])
    try:
        yield
    finally:
        seconds = sum(os.times()[:4]) - start
        for result in results:
            result.cpu_seconds[phase] += seconds / len(results)


def _patch_program(result: ProgramResult, directory: Path, create_patch: PatchFactory) -> None:
    """Write `original/`, `fix.patch` and `patched/` in `directory`."""
    original = write_files(directory / "original", result.program.files)
    with _measure_cpu_time("measured build", [result]):
        build = subprocess.run(["ninja", "-j1", "app"], cwd=original, capture_output=True, text=True)
    if build.returncode:
        result.failures.append(
            ProgramFailure("generator bug", "measured build", _truncate_lines(build.stdout))
        )
        return
    try:
        with _measure_cpu_time("suggest", [result]):
            result.patch, result.edit_kinds = create_patch(result.program, original)
    except Exception:
        result.failures.append(
            ProgramFailure("suggest raised", "measured build", traceback.format_exc(limit=-4))
        )
        return
    if result.patch:
        (directory / "fix.patch").write_bytes(result.patch)
        patched = write_files(directory / "patched", result.program.files)
        command = ["patch", "-p1", "--batch", "--fuzz=0", "--input=../fix.patch"]
        process = subprocess.run(command, cwd=patched, capture_output=True, text=True)
        if process.returncode:
            result.failures.append(
                ProgramFailure("patch does not apply", "", process.stdout + process.stderr)
            )


def _compare_programs(results: Sequence[ProgramResult], directories: dict[int, Path]) -> None:
    for configuration in CONFIGURATIONS:
        executions = {}
        for version in ("original", "patched"):
            checkouts = [
                ProgramCheckout(each.program, directories[each.program.seed] / version) for each in results
            ]
            with _measure_cpu_time(f"{version} matrix", results):
                executions[version] = execute_batch(checkouts, configuration)
        for result in results:
            seed = result.program.seed
            if difference := _find_difference(executions["original"][seed], executions["patched"][seed]):
                kind, detail = difference
                result.failures.append(ProgramFailure(kind, str(configuration), _truncate_lines(detail)))


def _find_difference(expected: ExecutionResult, actual: ExecutionResult) -> tuple[str, str] | None:
    """The kind and the detail of a failure, if there is one."""
    if expected.exit_status != 0:
        return "generator bug", f"unpatched exit status {expected.exit_status}\n{expected.stderr}"
    if actual.exit_status is None:
        return "patched build fails", actual.stderr
    if actual.exit_status != 0:
        return "exit status differs", f"expected 0, actual {actual.exit_status}\n{actual.stderr}"
    if actual.stdout != expected.stdout:
        lines = difflib.unified_diff(
            expected.stdout.splitlines(), actual.stdout.splitlines(), "original", "patched", n=1, lineterm=""
        )
        return "output differs", "\n".join(lines)
    return None


def _truncate_lines(text: str) -> str:
    return "\n".join(text.splitlines()[:MAX_DETAIL_LINES])
