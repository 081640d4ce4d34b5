"""Runs commands with their output captured, and measures their time, memory and instruction counts."""

import compileall
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import sizetool

SIZETOOL = (sys.executable, "-m", "sizetool")
MIB = 2**20


class BenchmarkError(Exception):
    """A command failed, an input is missing or a result missed its target."""


class Cost(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    peak_bytes: float = 0  # the resident size of the largest process; 0 if it is not measured


class CommandResult(NamedTuple):
    stdout: bytes
    cost: Cost


def run_command(
    *command: object,
    cwd: Path | None = None,
    environment: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    expected_statuses: Iterable[int] = (0,),
) -> CommandResult:
    """Run `command`, with `environment` added to os.environ. Raise BenchmarkError on an unexpected status."""
    argv = [str(argument) for argument in command]
    with (
        tempfile.TemporaryFile() as input_file,
        tempfile.TemporaryFile() as output_file,
        tempfile.TemporaryFile() as error_file,
    ):
        input_file.write(stdin)
        input_file.seek(0)
        variables = {**os.environ, **(environment or {})}
        start_time = time.perf_counter()
        try:
            process = subprocess.Popen(
                argv, cwd=cwd, env=variables, stdin=input_file, stdout=output_file, stderr=error_file
            )
        except OSError as error:
            raise BenchmarkError(f"cannot run `{shlex.join(argv)}`: {error}") from None
        _, wait_status, usage = os.wait4(process.pid, 0)
        cost = Cost(time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
        process.returncode = os.waitstatus_to_exitcode(wait_status)
        output_file.seek(0)
        error_file.seek(0)
        stdout, stderr = output_file.read(), error_file.read()
    if process.returncode not in expected_statuses:
        output = (stdout[-3000:] + stderr[-3000:]).decode(errors="replace")
        raise BenchmarkError(f"`{shlex.join(argv)}` exited with {process.returncode}:\n{output}")
    return CommandResult(stdout, cost)


def compute_median_cost(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def compile_bytecode() -> None:
    """Compile sizetool's modules, as pip does for an installed package, so that no run is timed doing it."""
    compileall.compile_dir(Path(sizetool.__file__).parent, quiet=1)


def measure_binutils_size(binary: Path) -> int:
    """Return text + data, as `size` prints them."""
    return sum(map(int, run_command("size", binary).stdout.splitlines()[1].split()[:2]))


def count_instructions(tool: str, *command: object, cwd: Path | None = None) -> tuple[int, bytes]:
    """Return the instruction count and the stdout of `command`. `tool` is cachegrind or callgrind."""
    with tempfile.NamedTemporaryFile() as profile:
        options = (f"--tool={tool}", "--cache-sim=no", f"--{tool}-out-file={profile.name}")
        stdout = run_command("valgrind", *options, *command, cwd=cwd).stdout
        totals = re.findall(rb"^(?:summary|totals): (\d+)", Path(profile.name).read_bytes(), re.MULTILINE)
    return int(totals[-1]), stdout
