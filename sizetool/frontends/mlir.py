"""The Frontend of .mlir files, which are lowered to an object and never linked."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

from sizetool.analysis.grouping.query import GroupingQuery
from sizetool.build.options import BuildOptions, MlirOptions, PathLike
from sizetool.errors import InputError
from sizetool.snapshot.debug_info import DebugOptions
from sizetool.snapshot.tables import Snapshot, SnapshotFields
lazy from sizetool.languages.cxx.program import CxxProgram
lazy from sizetool.languages.mlir.program import MlirProgram, open_mlir_program
lazy from sizetool.patch.delta import BuildDelta
lazy from sizetool.protocols.transformation import Transformation
lazy from sizetool.protocols.validator import Validator
lazy from sizetool.results.suggestion import Suggestion
lazy from sizetool.validation.options import ValidationOptions


class MlirFrontend:
    explains_with_remedies = True

    def read_snapshot(
        self,
        paths: Sequence[Path],
        fields: SnapshotFields,
        debug: DebugOptions | None,
        mlir: MlirOptions | None,
    ) -> Snapshot:
        if len(paths) > 1:
            raise InputError("an .mlir file is scanned by itself; give one input at a time")
        with open_mlir_program(paths[0], BuildOptions(mlir=mlir or MlirOptions())) as program:
            return program.get_evaluator(program.level).get_lowering().read_snapshot(fields)

    def open_program(
        self,
        binary: PathLike,
        build: PathLike | None,
        options: BuildOptions,
        extra_transformations: Sequence[Transformation[Any]] = (),
    ) -> AbstractContextManager[MlirProgram]:
        return open_mlir_program(binary, options, extra_transformations)

    def open_linked_program(
        self, binary: PathLike, build: PathLike | None, options: BuildOptions
    ) -> AbstractContextManager[CxxProgram]:
        raise InputError(
            "flags needs a C or C++ build; for an .mlir file, use `sizetool measure --opt O2,Os`"
        )

    def create_validator(
        self, program: MlirProgram, level: str, options: ValidationOptions, stack: ExitStack
    ) -> Validator:
        if options != ValidationOptions():
            raise InputError(
                "an .mlir file is measured as an object; drop --profile, --bench, --test and --filter"
            )
        return Validator()

    def add_build_details(
        self,
        suggestion: Suggestion,
        program: MlirProgram,
        delta: BuildDelta,
        options: ValidationOptions,
        query: GroupingQuery | None,
    ) -> Suggestion:
        return suggestion
