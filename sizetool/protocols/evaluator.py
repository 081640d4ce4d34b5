"""PatchEvaluator: the size of a program under a BuildDelta."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Protocol

from sizetool.patch.delta import BuildDelta
from sizetool.snapshot.inline_tree import InlineTree


class ExactBuild(Enum):
    """The builds that a trial approximates."""

    VERIFICATION = auto()  # that of `measure_size`
    SCAN = auto()  # that of `scan_inlines`


@dataclass(frozen=True)
class InlineScan:
    size: int
    tree: InlineTree  # its locations are those of the unpatched source


class PatchEvaluator(Protocol):
    """Builds one program at one optimisation level.

    A delta that does not build raises BuildError, and a tool that times out or is killed UnfinishedError.
    An implementation needs only the first three methods; the others let it make trials cheaper.
    """

    level: str

    def open_binary(self, delta: BuildDelta) -> AbstractContextManager[Path]:
        """The verification build: patched source with the user's own flags. It is deleted on exit."""

    def measure_size(self, delta: BuildDelta) -> int:
        """The size of the verification build."""

    def scan_inlines(self, delta: BuildDelta) -> InlineScan:
        """Build with inline info, which may itself change the size slightly."""

    @property
    def has_fast_trials(self) -> bool:
        """Whether a trial is cheaper than a scan. If not, a scan after its trial is nearly free."""
        return False

    def measure_trial_size(self, delta: BuildDelta, base: BuildDelta) -> int:
        """The size, possibly approximated from `base`, a similar delta that was scanned or tried."""
        return self.measure_size(delta)

    def prepare_trials(self, base: BuildDelta) -> None:
        """Do now the work that the first trial from `base`, which was scanned, would do."""
        return None

    def count_idle_slots(self, delta: BuildDelta) -> int:
        """How many other trials could run during that of `delta` without slowing it."""
        return 0

    def create_corrector(self, delta: BuildDelta, build: ExactBuild) -> Callable[[BuildDelta], int]:
        """Given that the trial of `delta` was wrong, a function for the size of its prefixes in `build`."""
        return self.measure_size if build is ExactBuild.VERIFICATION else lambda d: self.scan_inlines(d).size
