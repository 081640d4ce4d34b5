"""The profile, benchmark and test options of `suggest` and `flags`."""

from pathlib import Path
from typing import Annotated, Literal

from sizetool.cli.parameters import Option
lazy from sizetool.validation.benchmarks import BenchOptions, parse_percent

Profile = Annotated[
    Path | None,
    Option(metavar="FILE", help="LLVM .profdata, callgrind output or `perf script` output, of BINARY."),
]
BenchCommand = Annotated[
    str | None, Option(metavar="CMD", help="A benchmark for the shell, with {} for the trial binary.")
]
BenchMode = Annotated[
    Literal["time", "instructions"],
    Option(help="Repeat and time the benchmark, or count its instructions on a noisy machine."),
]
MaxSlowdown = Annotated[str, Option(metavar="PERCENT", help="The maximum slowdown under --bench.")]
TestCommand = Annotated[
    str | None, Option(metavar="CMD", help="A test that must pass, with {} for the final binary.")
]


def create_bench_options(
    bench: str | None, mode: str = "time", max_slowdown: str = "2%"
) -> BenchOptions | None:
    limit = parse_percent(max_slowdown)
    return None if bench is None else BenchOptions(bench, mode, limit)
