"""Frontend: all that the commands do differently for each kind of input."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any, Protocol

from sizetool.analysis.grouping.query import GroupingQuery
from sizetool.build.options import BuildOptions, MlirOptions, PathLike
from sizetool.snapshot.debug_info import DebugOptions
from sizetool.snapshot.tables import Snapshot, SnapshotFields
lazy from sizetool.languages.cxx.program import CxxProgram
lazy from sizetool.patch.delta import BuildDelta
lazy from sizetool.protocols.program import Program
lazy from sizetool.protocols.transformation import Transformation
lazy from sizetool.protocols.validator import Validator
lazy from sizetool.results.suggestion import Suggestion
lazy from sizetool.validation.options import ValidationOptions


class Frontend[P: Program](Protocol):
    explains_with_remedies: bool  # whether `explain` is `explain_mlir`, which also writes a patch

    def read_snapshot(
        self,
        paths: Sequence[Path],
        fields: SnapshotFields,
        debug: DebugOptions | None,
        mlir: MlirOptions | None,
    ) -> Snapshot:
        """The parts of the snapshot that are in `fields`."""

    def open_program(
        self,
        binary: PathLike,
        build: PathLike | None,
        options: BuildOptions,
        extra_transformations: Sequence[Transformation[Any]] = (),
    ) -> AbstractContextManager[P]:
        """`build` is the build directory. On exit no tool is running, and no scratch file is left."""

    def open_linked_program(
        self, binary: PathLike, build: PathLike | None, options: BuildOptions
    ) -> AbstractContextManager[CxxProgram]:
        """The same for `flags`. Raises InputError if the input has no compile and link commands."""

    def create_validator(
        self, program: P, level: str, options: ValidationOptions, stack: ExitStack
    ) -> Validator:
        """Raises InputError for `options` that do not apply. `stack` owns its temporary files."""

    def add_build_details(
        self,
        suggestion: Suggestion,
        program: P,
        delta: BuildDelta,
        options: ValidationOptions,
        query: GroupingQuery | None,
    ) -> Suggestion:
        """`suggestion` with facts about the build. `query` selects the bytes of `options.filter`."""
