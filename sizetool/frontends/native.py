"""The Frontend of ELF files, and of their C or C++ builds."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

from sizetool.analysis.grouping.query import GroupingQuery
from sizetool.build.options import BuildOptions, MlirOptions, PathLike
from sizetool.snapshot.debug_info import DebugOptions
from sizetool.snapshot.tables import Snapshot, SnapshotFields
lazy from sizetool.binary.load import read_snapshot
lazy from sizetool.experiments.build_details import add_build_details
lazy from sizetool.languages.cxx.program import CxxProgram, open_cxx_program
lazy from sizetool.patch.delta import BuildDelta
lazy from sizetool.protocols.transformation import Transformation
lazy from sizetool.protocols.validator import Validator
lazy from sizetool.results.suggestion import Suggestion
lazy from sizetool.validation.options import ValidationOptions
lazy from sizetool.validation.validator import PatchValidator


class NativeFrontend:
    explains_with_remedies = False

    def read_snapshot(
        self,
        paths: Sequence[Path],
        fields: SnapshotFields,
        debug: DebugOptions | None,
        mlir: MlirOptions | None,
    ) -> Snapshot:
        return read_snapshot(paths, fields, debug)

    def open_program(
        self,
        binary: PathLike,
        build: PathLike | None,
        options: BuildOptions,
        extra_transformations: Sequence[Transformation[Any]] = (),
    ) -> AbstractContextManager[CxxProgram]:
        return open_cxx_program(binary, build, options, extra_transformations)

    def open_linked_program(
        self, binary: PathLike, build: PathLike | None, options: BuildOptions
    ) -> AbstractContextManager[CxxProgram]:
        return open_cxx_program(binary, build, options)

    def create_validator(
        self, program: CxxProgram, level: str, options: ValidationOptions, stack: ExitStack
    ) -> Validator:
        return PatchValidator(program, level, options, stack)

    def add_build_details(
        self,
        suggestion: Suggestion,
        program: CxxProgram,
        delta: BuildDelta,
        options: ValidationOptions,
        query: GroupingQuery | None,
    ) -> Suggestion:
        return add_build_details(suggestion, program, delta, options.filter, query)
