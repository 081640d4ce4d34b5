"""The JSON schema of a speed comparison under `--bench`."""

from enum import StrEnum

from msgspec import Struct

from sizetool.results.numbers import Real

CONFIDENCE = 0.95  # of the interval from `low` to `high`


class BenchmarkMode(StrEnum):
    TIME = "time"
    INSTRUCTIONS = "instructions"


class BenchmarkVerdict(StrEnum):
    WITHIN = "within"
    BEYOND = "beyond"
    INCONCLUSIVE = "inconclusive"


class BenchmarkResult(Struct, frozen=True):
    """Slowdowns are percentages of the baseline's cost."""

    command: str
    mode: str  # a BenchmarkMode
    baseline: float  # seconds or instructions
    trial: float
    slowdown: Real
    low: float
    high: float
    runs: int  # of each binary
    max_slowdown: float
    verdict: str  # a BenchmarkVerdict

    @property
    def metric(self) -> str:
        return "instructions" if self.mode == BenchmarkMode.INSTRUCTIONS else "run time"

    @property
    def figures(self) -> str:
        text = f"{self.slowdown:+.2f}% {self.metric}"
        if self.runs > 1:
            text += (
                f" ({CONFIDENCE:.0%} interval {self.low:+.2f}% to {self.high:+.2f}%, {self.runs} runs each)"
            )
        return text

    def __str__(self) -> str:
        relation = "inconclusive against" if self.verdict == BenchmarkVerdict.INCONCLUSIVE else self.verdict
        return f"{self.figures}: {relation} the limit of {self.max_slowdown:g}%"
