"""Program: a binary with the build that produces it, in any language."""

from collections.abc import Set
from pathlib import Path
from typing import Protocol

from sizetool.build.execution.context import BuildContext
from sizetool.patch.delta import BuildDelta
from sizetool.patch.diff_parser import FileChanges
from sizetool.protocols.evaluator import PatchEvaluator
from sizetool.protocols.language import Language


class Program(Protocol):
    root: Path
    build_context: BuildContext
    build_time: float  # seconds for a clean build, once `build_baseline` has run

    @property
    def level(self) -> str:
        """Its own optimisation level."""

    @property
    def language(self) -> Language: ...

    def get_evaluator(self, level: str) -> PatchEvaluator: ...

    def build_baseline(self, level: str) -> int:
        """Build the unpatched program and return its size."""

    def find_input_paths(self, file_changes: FileChanges) -> Set[str]:
        """The files that the build may read on either side of `file_changes`. It may build the baseline."""

    def describe_suggestion(self, level: str, delta: BuildDelta) -> tuple[str, ...]:
        """Notes on how to reproduce the size of `delta`, which the search found."""

    def describe_measurement(self, level: str, delta: BuildDelta) -> tuple[str, ...]:
        """The same for the user's own patch."""

    def compute_cache_key(self, level: str) -> str:
        """A hash of all the inputs of a search; empty where they are not known without building."""
