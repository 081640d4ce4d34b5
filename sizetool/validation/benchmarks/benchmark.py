"""Compares the speed of two binaries under the user's benchmark."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from sizetool.build.execution.cache import compute_digest
from sizetool.build.execution.context import BuildContext
from sizetool.errors import InputError
from sizetool.results.benchmark import BenchmarkMode, BenchmarkResult, BenchmarkVerdict
from sizetool.validation.benchmarks.counters import InstructionCounter
from sizetool.validation.benchmarks.statistics import INTERIM_SAMPLE_SIZES, estimate_slowdown
from sizetool.validation.benchmarks.user_command import UserCommand

_MAX_STABLE_JITTER = 0.02  # percent; instruction counts with less jitter need no repeated runs


@dataclass(frozen=True)
class BenchOptions:
    command: str  # for the shell; `{}` is the binary
    mode: str = BenchmarkMode.TIME
    max_slowdown: float = 2.0  # percent
    seconds: float = 30.0  # per comparison; the first 8 pairs of runs are always completed


def parse_percent(text: str) -> float:
    """`2%` or `2`, both two percent."""
    try:
        percent = float(text.strip().removesuffix("%").replace(",", "."))
    except ValueError:
        percent = -1
    if not 0 <= percent < 1e6:
        raise InputError(f"{text!r} is not a percentage; write it like 2% or 0.8%")
    return percent


class Benchmark:
    """Use it from one thread, and in time mode while no build runs."""

    def __init__(self, options: BenchOptions, binary: Path, build_context: BuildContext) -> None:
        if options.mode not in list(BenchmarkMode):
            raise InputError(f"{options.mode!r} is not a benchmark mode; use {' or '.join(BenchmarkMode)}")
        self.options = options
        self.command = UserCommand("--bench", options.command, binary, build_context.scratch_directory)
        self._build_context = build_context
        self._counter = (
            InstructionCounter(build_context) if options.mode == BenchmarkMode.INSTRUCTIONS else None
        )
        self._counts: dict[str, float] = {}  # by content; for this run only, since the inputs may change
        self._jitter: float | None = None  # percent between two runs of the baseline

    def check_baseline(self, baseline: Path) -> None:
        """Raise InputError if the command fails on `baseline`. `compare_binaries` also calls this."""
        if self._jitter is None:
            first = self._measure_cost(baseline, self.command.run_unpatched)
            self._jitter = abs(100 * self._measure_cost(baseline, self.command.run_unpatched) / first - 100)

    def compare_binaries(self, baseline: Path, trial: Path) -> BenchmarkResult:
        """Raises BuildError if the command fails on `trial`."""
        self.check_baseline(baseline)
        if self._counter and self._jitter is not None and self._jitter < _MAX_STABLE_JITTER:
            old, new = (
                self._measure_cost(binary, self.command.run_binary, use_cache=True)
                for binary in (baseline, trial)
            )
            slowdown, margin = 100 * new / old - 100, self._jitter if old != new else 0.0
            return self._create_result(old, new, (slowdown, slowdown - margin, slowdown + margin), 1)
        deadline = time.monotonic() + self.options.seconds
        old_costs: list[float] = []
        new_costs: list[float] = []
        while True:
            sides = [(old_costs, baseline), (new_costs, trial)]
            # Alternating the order cancels drift.
            for costs, binary in sides[:: -1 if len(old_costs) % 2 else 1]:
                costs.append(self._measure_cost(binary, self.command.run_binary))
            is_last = len(old_costs) == INTERIM_SAMPLE_SIZES[-1] or (
                len(old_costs) >= INTERIM_SAMPLE_SIZES[0] and time.monotonic() > deadline
            )
            if is_last or len(old_costs) in INTERIM_SAMPLE_SIZES:
                result = self._create_result(
                    median(old_costs),
                    median(new_costs),
                    estimate_slowdown(old_costs, new_costs),
                    len(old_costs),
                )
                if is_last or result.verdict != BenchmarkVerdict.INCONCLUSIVE:
                    return result

    def _measure_cost(self, binary: Path, run: Callable[..., float], use_cache: bool = False) -> float:
        if self._counter is None:
            return run(binary)
        with self._build_context.create_temporary_directory() as directory:
            stripped = self._counter.strip_debug_info(binary, directory)
            key = compute_digest(stripped.read_bytes())
            if not (use_cache and key in self._counts):
                run(stripped, self._counter.build_wrapper_command(directory))
                self._counts[key] = self._counter.read_total_count(directory)
            return self._counts[key]

    def _create_result(
        self, old: float, new: float, percents: tuple[float, float, float], run_count: int
    ) -> BenchmarkResult:
        _, low, high = percents
        options = self.options
        limit = options.max_slowdown
        verdict = (
            BenchmarkVerdict.WITHIN
            if high <= limit
            else BenchmarkVerdict.BEYOND
            if low > limit
            else BenchmarkVerdict.INCONCLUSIVE
        )
        return BenchmarkResult(
            options.command, str(options.mode), old, new, *percents, run_count, limit, verdict.value
        )
