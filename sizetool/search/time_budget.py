"""The deadline of a run, and its progress reports."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field


class SearchStoppedError(Exception):
    """Ends the search with the changes that it has taken."""


@dataclass(frozen=True)
class Progress:
    activity: str
    before: int = 0
    saved: int = 0
    changes: int = 0


@dataclass
class TimeBudget:
    seconds: float | None = None  # for the whole run; None until the default is known
    build_time: float = 0.0  # seconds for a clean build
    report_progress: Callable[[Progress], None] = lambda _: None
    start_time: float = field(default_factory=time.monotonic)
    is_interrupted: bool = False
    is_exhausted: bool = False  # whether any work did not fit

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.start_time

    def fits_duration(self, seconds: float) -> bool:
        """Whether `seconds` more work meets the deadline. Raises SearchStoppedError after an interrupt."""
        if self.is_interrupted:
            raise SearchStoppedError
        fits = self.seconds is None or self.elapsed + seconds <= self.seconds
        self.is_exhausted |= not fits
        return fits
