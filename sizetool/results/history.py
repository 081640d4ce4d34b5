"""Sizes over commits."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

lazy import pandas as pd

from sizetool.results.diff import compute_optional_percent


@dataclass(frozen=True)
class HistoryPoint:
    """One binary at one commit."""

    commit: str
    time: datetime  # of the commit, in UTC
    subject: str
    binary: str
    size: int
    file_size: int
    vm_size: int
    ram: int
    base: str | None = None  # the nearest recorded commit before it
    old: int | None = None  # the size at `base`
    cause: str = ""  # the first notice or row of the comparison with `base`, if there was one

    @property
    def delta(self) -> int | None:
        return None if self.old is None else self.size - self.old

    @property
    def percent(self) -> float | None:
        """`delta` as a percentage of `old`."""
        return None if self.old is None else compute_optional_percent(self.size - self.old, self.old)


@dataclass(frozen=True)
class SizeHistory:
    points: tuple[HistoryPoint, ...]  # oldest first
    budgets: Mapping[str, int] = field(default_factory=dict)  # by binary: the largest size allowed

    @property
    def binaries(self) -> tuple[str, ...]:
        return tuple(sorted({point.binary for point in self.points}))

    def frame(self) -> pd.DataFrame:
        """The points, with their deltas and percentages."""
        columns = {
            "commit": [point.commit for point in self.points],
            "time": [point.time for point in self.points],
            "subject": [point.subject for point in self.points],
            "binary": [point.binary for point in self.points],
            "size": [point.size for point in self.points],
            "file_size": [point.file_size for point in self.points],
            "vm_size": [point.vm_size for point in self.points],
            "ram": [point.ram for point in self.points],
            "base": [point.base for point in self.points],
            "old": [point.old for point in self.points],
            "cause": [point.cause for point in self.points],
            "delta": [point.delta for point in self.points],
            "percent": [point.percent for point in self.points],
        }
        frame = pd.DataFrame(columns, dtype=None if self.points else object)  # as in `Diff.frame`
        return frame.astype({"old": "Int64", "delta": "Int64", "percent": float})

    def grew_most(self) -> tuple[HistoryPoint, ...]:
        """The commits that added bytes, largest growth first."""
        grown_points = (point for point in self.points if (point.delta or 0) > 0)
        return tuple(sorted(grown_points, key=lambda point: -(point.delta or 0)))


@dataclass(frozen=True)
class BackfillResult:
    recorded: tuple[str, ...]  # commits
    known: tuple[str, ...]  # were already recorded
    failed: tuple[str, ...]  # did not build
