"""The JSON schema of `flags`. Field names are public, as keys and as attributes."""

from msgspec import Struct

from sizetool.results.benchmark import BenchmarkResult
from sizetool.results.numbers import Integer, Real


class FlagMatrixRow(Struct, frozen=True):
    name: str
    group: str = ""
    flags: tuple[str, ...] = ()
    compiler: str = ""
    cost: str = ""
    size: Integer | None = None  # None where the toolchain cannot build it
    percent: Real | None = None  # `size` against the unmodified build
    patched: Integer | None = None
    patch_percent: Real | None = None  # `patched` against `size`
    bench: BenchmarkResult | None = None  # both against the unmodified build
    patched_bench: BenchmarkResult | None = None
    problem: str = ""  # why a measurement is missing


class FlagMatrix(Struct, frozen=True, kw_only=True):
    binary: str
    baseline: Integer
    patch: str | None = None
    rows: tuple[FlagMatrixRow, ...]
    notes: tuple[str, ...] = ()
