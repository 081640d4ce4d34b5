"""What the search asks about a patch besides its size."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from sizetool.protocols.changes import Change, Patch
from sizetool.results.benchmark import BenchmarkResult
from sizetool.results.rejections import Rejection
from sizetool.results.suggestion import Suggestion


class ExecutionProfile(Protocol):
    def find_rejection(self, change: Change) -> Rejection | None:
        """Why `change` must not be tried, if the code that it moves is hot."""

    def is_cold(self, change: Change) -> bool:
        """Whether the code that `change` moves hardly runs."""


@dataclass(frozen=True)
class PatchCheck:
    """A condition on a whole patch."""

    run: Callable[[Patch], object]  # raises BuildError if the patch fails it
    activity: str  # the progress text while it runs
    failure_prefix: str = "does not build"  # of the message of a rejection


class Validator:
    """Accepts every patch. A subclass adds the checks of its language, at the level that is optimised for."""

    verifies_configurations = False  # whether the time budget must allow for further compilations

    def compute_cache_key(self) -> str:
        """A hash of its inputs; empty where they are unknown, so that no result is cached."""
        return "no validation"

    def list_input_paths(self) -> Sequence[str]:
        """The files that its checks have read, which the binary may not depend on."""
        return ()

    def read_profile(self) -> ExecutionProfile | None:
        return None

    def prepare_benchmark(self) -> Callable[[Patch], BenchmarkResult] | None:
        """A function that compares the speed of a patch that was tried with the unpatched program's."""
        return None

    def list_checks(self) -> Sequence[PatchCheck]:
        """What a patch must pass besides its verification build."""
        return ()

    def complete_suggestion(self, suggestion: Suggestion, patch: Patch) -> Suggestion:
        """`suggestion` with the outcomes of the checks of `patch`."""
        return suggestion
