"""The options of `suggest` that need a linked binary."""

from dataclasses import dataclass

from sizetool.build.options import PathLike
from sizetool.validation.benchmarks import BenchOptions


@dataclass(frozen=True)
class ValidationOptions:
    profile: PathLike | None = None
    bench: BenchOptions | None = None
    test: str | None = None
    filter: str | None = None
