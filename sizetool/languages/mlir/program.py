"""The Program of MLIR: an .mlir file with its tools and pipeline. Its size is that of its object."""

import logging
import os
import re
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from sizetool.build.execution.context import BuildContext, open_build_context
from sizetool.build.options import BuildOptions, MlirOptions, PathLike
from sizetool.errors import InputError
from sizetool.patch.delta import NO_DELTA, BuildDelta
from sizetool.patch.diff_parser import FileChanges
from sizetool.protocols.transformation import Transformation
from sizetool.support.extras import format_install_command
from sizetool.support.terminal_text import escape_unprintable

# These need xDSL, which is optional.
lazy from sizetool.languages.mlir.compiler import MlirCompiler
lazy from sizetool.languages.mlir.evaluator import MlirEvaluator
lazy from sizetool.languages.mlir.language import MlirLanguage
lazy from sizetool.languages.mlir.slices import ModuleSlicer
lazy from sizetool.languages.mlir.source import MlirSource
lazy from sizetool.languages.mlir.tools import find_tools

log = logging.getLogger(__name__)


class MlirProgram:
    def __init__(
        self,
        file: Path,
        root: Path,
        options: MlirOptions,
        build_context: BuildContext,
        extra_transformations: Sequence[Transformation[Any]] = (),
    ) -> None:
        self.root = root
        self.build_context = build_context
        self.build_time = 0.0
        path = os.path.realpath(file)
        build_context.source_tracker.hash_files([path], {})  # so that a change during the run is detected
        tools = find_tools(options, build_context.runner)
        levels = [word[1:] for word in tools.clang.command if re.fullmatch(r"-O[0-3sz]", word)]
        self.level = levels[-1] if levels else "O2"
        self._parse_source = cache(
            partial(MlirSource, path, compiler=MlirCompiler(os.fspath(file), tools, build_context))
        )
        self.source = self._parse_source(file.read_bytes())
        self.language = MlirLanguage(self.source, root, extra_transformations)
        self._pipeline = options.pipeline
        # A custom pipeline may have passes that analyse the whole module.
        self._slicer = ModuleSlicer(self.source) if options.pipeline is None else None
        self._evaluators: dict[str, MlirEvaluator] = {}

    def get_evaluator(self, level: str) -> MlirEvaluator:
        evaluator = MlirEvaluator(self.source, self._pipeline, level, self._slicer, self._parse_source)
        return self._evaluators.setdefault(level, evaluator)

    def build_baseline(self, level: str) -> int:
        start_time = time.monotonic()
        size = self.get_evaluator(level).scan_inlines(NO_DELTA).size
        self.build_time = max(self.build_time, time.monotonic() - start_time)
        return size

    def find_input_paths(self, file_changes: FileChanges) -> set[str]:
        return {self.source.path}

    def describe_suggestion(self, level: str, delta: BuildDelta) -> tuple[str, ...]:
        repairs = [f"The patch also repairs the file: {defect}." for defect in self.source.defects]
        condition = "With the patch applied" if repairs else "Before and after the patch"
        return *repairs, *self._describe_command(condition, level, NO_DELTA)

    def describe_measurement(self, level: str, delta: BuildDelta) -> tuple[str, ...]:
        defects = self.get_evaluator(level).get_lowering(delta).source.defects
        condition = "With the patch applied and the file repaired" if defects else "With the patch applied"
        return self._describe_command(condition, level, delta)

    def compute_cache_key(self, level: str) -> str:
        """Always empty, since the libraries of a downstream mlir-opt may have changed."""
        return ""

    def _describe_command(self, condition: str, level: str, delta: BuildDelta) -> tuple[str, str]:
        command = self.get_evaluator(level).get_lowering(delta).command
        return f"{condition}, this gives the size at -{level} as text + data:", command


@contextmanager
def open_mlir_program(
    path: PathLike, options: BuildOptions, extra_transformations: Sequence[Transformation[Any]] = ()
) -> Iterator[MlirProgram]:
    file = Path(path)
    if not file.is_file():
        raise InputError(f"{file} {'is not a file' if file.exists() else 'does not exist'}; check the path")
    root = file.resolve().parent if options.root is None else Path(options.root).resolve()
    if not file.resolve().is_relative_to(root):
        raise InputError(f"{file} is not under {options.root}; pass a directory that holds it to --root")
    if not find_spec("xdsl"):
        raise InputError(f"reading an .mlir file needs xDSL; run: {format_install_command('mlir')}")
    with open_build_context(replace(options, scheduler=None)) as build_context:
        program = MlirProgram(file, root, options.mlir, build_context, extra_transformations)
        for defect in program.source.defects:
            log.warning("%s", escape_unprintable(f"{file}: {defect}"))
        if program.source.defects:
            command = shlex.join(["sizetool", "suggest", os.fspath(file), "-o", "fix.patch"])
            message = f"measuring a repaired copy; the patch of `{command}` repairs the file"
            log.warning("%s", escape_unprintable(message))
        yield program
