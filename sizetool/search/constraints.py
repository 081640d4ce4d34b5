"""Keeps a patch within the slowdown limit of the user's benchmark."""

import time
from collections.abc import Callable

from sizetool.errors import BuildError
from sizetool.protocols.changes import Change, Patch
from sizetool.results.benchmark import BenchmarkResult, BenchmarkVerdict
from sizetool.results.rejections import Rejection, RejectionCause
from sizetool.search.bisection import PrefixRange, bisect_prefixes
from sizetool.search.measured_patch import MeasuredPatch

_RESOLUTION = 1 / 8  # changes that together cost under this fraction of the limit are not separated


class SlowdownConstraint:
    def __init__(self, run_benchmark: Callable[[Patch], BenchmarkResult]) -> None:
        """`run_benchmark` compares a patch that was tried with the unpatched program."""
        self._run_benchmark = run_benchmark
        self._results: dict[frozenset[Change], BenchmarkResult | BuildError] = {}
        self.benchmark_time = 0.0  # seconds for one comparison
        self.was_violated = False

    def benchmark_patch(self, patch: Patch) -> BenchmarkResult:
        """Raises BuildError if the benchmark fails. That is cached too, since a crash need not repeat."""
        key = frozenset(patch)
        if key not in self._results:
            start_time = time.monotonic()
            try:
                self._results[key] = self._run_benchmark(patch)
                self.benchmark_time = time.monotonic() - start_time
            except BuildError as error:
                self._results[key] = error
        if isinstance(result := self._results[key], BuildError):
            raise result
        return result

    def find_rejection(self, patch: Patch) -> Rejection | None:
        """Why the last change of `patch` must not be taken."""
        result = self.benchmark_patch(patch)
        if result.verdict != BenchmarkVerdict.BEYOND:
            return None
        return Rejection(RejectionCause.SLOWDOWN, f"slows the benchmark: with it, {result}")

    def select_changes_to_drop(self, measured: MeasuredPatch) -> dict[Change, Rejection]:
        """Enough to get within the limit, from those that cost the most time for each byte saved."""
        result = self.benchmark_patch(measured.patch) if measured.patch else None
        if result is None or result.verdict != BenchmarkVerdict.BEYOND:
            return {}
        self.was_violated = True
        resolution = max(result.max_slowdown * _RESOLUTION, (result.high - result.low) / 2)
        slowdowns = self._attribute_slowdown(measured.patch, resolution)
        savings = dict(measured.iter_savings())
        rejections, remaining_slowdown = {}, result.slowdown
        for change in sorted(slowdowns, key=lambda change: -slowdowns[change] / max(savings[change], 1)):
            message = (
                f"slows the benchmark by {slowdowns[change]:+.2f}% {result.metric}; the patch was {result}"
            )
            rejections[change] = Rejection(RejectionCause.SLOWDOWN, message)
            remaining_slowdown -= slowdowns[change]
            if remaining_slowdown <= result.max_slowdown:
                break
        return rejections

    def _attribute_slowdown(self, patch: Patch, resolution: float) -> dict[Change, float]:
        """Each change's slowdown in percent. A range that costs under `resolution` is split evenly."""

        def measure_slowdown(change_count: int) -> float:
            return self.benchmark_patch(patch[:change_count]).slowdown

        def should_split(each: PrefixRange[float]) -> bool:
            return each.after - each.before > resolution or each.end - each.start == len(patch)

        ranges = bisect_prefixes(
            {0: 0.0, len(patch): measure_slowdown(len(patch))}, measure_slowdown, should_split
        )
        return {
            change: (each.after - each.before) / (each.end - each.start)
            for each in reversed(ranges)
            for change in patch[each.start : each.end]
        }
