"""The Program of C and C++: a linked binary with the build that produces it."""

import logging
import os
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from sizetool.binary.elf.image import measure_size
from sizetool.build.configurations import find_other_compiler
from sizetool.build.discovery.build_systems import BuildDatabase, read_build
from sizetool.build.discovery.includes import IncludeScanner
from sizetool.build.discovery.metadata import read_installed_paths, read_project_name
from sizetool.build.discovery.steps import CompileStep, is_c_unit
from sizetool.build.execution.builder import Builder
from sizetool.build.execution.cache import compute_digest
from sizetool.build.execution.context import BuildContext, list_implicit_inputs, open_build_context
from sizetool.build.execution.file_delta_builder import FileDeltaBuilder
from sizetool.build.graph.build_graph import BuildGraph, extract_build_graph
from sizetool.build.graph.delta_commands import list_compile_flags
from sizetool.build.options import BuildOptions, PathLike
from sizetool.build.other_targets import Dialect, OtherTargets, get_dialect, remove_precompiled_header
from sizetool.build.toolchain import flags
from sizetool.build.toolchain.compilers import identify_compiler
from sizetool.config import Config, load_config
from sizetool.errors import InputError
from sizetool.evaluation.replay.evaluator import ReplayEvaluator
from sizetool.evaluation.source import SourceEvaluator
from sizetool.languages.cxx.source_root import find_source_root, resolve_exclusions
from sizetool.languages.cxx.syntax.units import CxxUnit
from sizetool.patch.delta import NO_DELTA, BuildDelta
from sizetool.patch.diff_parser import FileChanges
from sizetool.protocols.language import Language
from sizetool.protocols.transformation import Transformation
from sizetool.support.run_cache import clear_run_caches
lazy from sizetool.languages.cxx.language import CxxLanguage  # a cached result needs no libclang
lazy from sizetool.languages.cxx.project import ProjectOptions

log = logging.getLogger(__name__)


class CxxProgram:
    def __init__(
        self,
        binary: Path,
        build: BuildDatabase,
        graph: BuildGraph,
        build_context: BuildContext,
        options: BuildOptions,
        extra_transformations: Sequence[Transformation[Any]] = (),
    ) -> None:
        self.binary = binary
        self.graph = graph
        self.level = graph.level
        self.build_context = build_context
        self.root = find_source_root(build, graph, options)
        self.config: Config = load_config(Path(options.config) if options.config else None, self.root)
        self.build_time = 0.0
        self.include_scanner = IncludeScanner()
        self._build = build
        self._options = options
        self._extra_transformations = extra_transformations
        self._evaluators: dict[str, SourceEvaluator] = {}
        self._baseline_sizes: dict[str, int] = {}  # by level, in the order of their builds
        self._exclusions = resolve_exclusions(options.exclude, self.config, self.root)
        self._commands_hash = compute_digest(build.list_commands())

    @cached_property
    def other_targets(self) -> OtherTargets:
        return OtherTargets(self._build, self._first_builder, self.include_scanner)

    @cached_property
    def installed_paths(self) -> list[str]:
        return read_installed_paths(self._build)

    @cached_property
    def language(self) -> Language:
        builder = self._first_builder
        steps_by_output = {
            step.output: step for step in self.graph.replace_level(builder.graph.level).compile_steps
        }
        exports_symbols, dialects = self.graph.exports_symbols, self._map_dialects_to_steps()
        units = [
            _create_unit(steps_by_output[step.output], builder.list_input_paths(step), exports_symbols)
            for step in builder.graph.compile_steps
        ]

        def find_other_units(path: str) -> list[CxxUnit]:
            steps = self.other_targets.find_readers(path, dialects.keys())
            return [_create_unit(step, builder.list_input_paths(step), False) for step in steps]

        name, attribute = read_project_name(self._build), self._options.attribute
        options = ProjectOptions(name, attribute, self._exclusions, find_other_units, self.include_scanner)
        job_count = self.build_context.runner.job_count
        return CxxLanguage(
            self.root, units, self._is_generated, self.config, job_count, options, self._extra_transformations
        )

    def get_evaluator(self, level: str) -> SourceEvaluator:
        if level not in self._evaluators:
            evaluator_type = ReplayEvaluator if self._options.replay else SourceEvaluator
            self._evaluators[level] = evaluator_type(
                self.graph.replace_level(level), self.build_context, lambda: self.language
            )
        return self._evaluators[level]

    def build_baseline(self, level: str) -> int:
        if level not in self._baseline_sizes:
            self._baseline_sizes[level] = self._build_checked_baseline(level)
        return self._baseline_sizes[level]

    def find_input_paths(self, file_changes: FileChanges) -> set[str]:
        self.build_baseline(self.level)  # which also checks that the build produces the user's binary
        builder = self.get_evaluator(self.level).scan_builder
        file_builders = [
            FileDeltaBuilder(builder, files)
            for files in (file_changes.before, {**file_changes.before, **file_changes.after})
        ]
        return {
            path
            for file_builder in file_builders
            for step in builder.graph.compile_steps
            for path in file_builder.list_input_paths(step)
        }

    def describe_suggestion(self, level: str, delta: BuildDelta) -> tuple[str, ...]:
        """The flags of `delta` become notes, because a diff cannot represent them."""
        flags_by_step = {"compile": list_compile_flags(delta), "link": delta.link_flags}
        return tuple(
            f"The sizes need these {step} flags too: {shlex.join(step_flags)}"
            for step, step_flags in flags_by_step.items()
            if step_flags
        )

    def describe_measurement(self, level: str, delta: BuildDelta) -> tuple[str, ...]:
        return ()

    def compute_cache_key(self, level: str) -> str:
        """Empty with extra transformations, whose code is not part of sizetool's version."""
        builder = self.get_evaluator(level).scan_builder
        if self._extra_transformations or not (
            build_key := builder.compute_build_key(compile_if_unknown=False)
        ):
            return ""
        directory_names = {
            os.path.dirname(path)
            for step in builder.graph.compile_steps
            for path in builder.list_input_paths(step)
        }
        directories = [Path(name) for name in directory_names if Path(name).is_relative_to(self.root)]
        ancestors = {ancestor for directory in directories for ancestor in (directory, *directory.parents)}
        style_files = sorted(
            str(each / name) for each in ancestors for name in (".clang-format", "_clang-format")
        )
        contents_hash = self.build_context.source_tracker.hash_files([self.graph.binary, *style_files], {})
        options = self._options.attribute, self._options.replay, self._exclusions
        metadata = read_project_name(self._build), self.installed_paths
        compilers = sorted(
            {
                os.path.realpath(find_other_compiler(step) or "/")
                for step in self._map_dialects_to_steps().values()
            }
        )
        return compute_digest(
            build_key,
            contents_hash,
            self.root,
            self.config.sections,
            options,
            self._commands_hash,
            metadata,
            compilers,
        )

    @property
    def _first_builder(self) -> Builder:
        """The builder of the first baseline, which has recorded the input files of each unit."""
        return self.get_evaluator(next(iter(self._baseline_sizes), self.level)).scan_builder

    def _map_dialects_to_steps(self) -> dict[Dialect, CompileStep]:
        return {get_dialect(step): step for step in self.graph.compile_steps}

    def _build_checked_baseline(self, level: str) -> int:
        """At the build's own level, raises InputError unless the size is that of the user's binary."""
        evaluator = self.get_evaluator(level)
        size = self._time_baseline_scan(evaluator)
        builder, binary_mtime = evaluator.scan_builder, os.stat(self.binary).st_mtime_ns
        inputs = {path for step in builder.graph.compile_steps for path in builder.list_input_paths(step)}
        newer_input = min((path for path in inputs if os.stat(path).st_mtime_ns > binary_mtime), default=None)
        if level == self.level and size != (expected_size := measure_size(self.binary)):
            size = evaluator.measure_size(NO_DELTA)
            if size != expected_size and newer_input:
                raise InputError(
                    f"{self.binary} is older than {newer_input}; run the build, then run sizetool again"
                )
            if size != expected_size:
                raise InputError(
                    f"{self.binary} has {expected_size:,} bytes, but its build commands produce {size:,}; "
                    "run the build again, and pass the linker's output file, before any post-processing"
                )
        elif newer_input:
            log.warning(
                "%s is older than %s; all sizes are those of the current source", self.binary, newer_input
            )
        return size

    def _time_baseline_scan(self, evaluator: SourceEvaluator) -> int:
        """Return the baseline size. Also cache the build's duration, which a cache hit cannot measure."""
        cache, processes, builder = (
            self.build_context.cache,
            self.build_context.runner,
            evaluator.scan_builder,
        )
        key = compute_digest("time", builder.graph.steps, processes.job_count)
        is_uncached = all(
            builder.find_cached_input_names(step) is None for step in builder.graph.compile_steps
        )
        start_time = time.monotonic()
        size = evaluator.scan_inlines(NO_DELTA).size
        stored_seconds = None if is_uncached else cache.read_blob(key)
        seconds = max(time.monotonic() - start_time, float(stored_seconds or 0))
        self.build_time = max(self.build_time, seconds)
        if is_uncached or stored_seconds:  # else an interrupted run did part of the work, in an unknown time
            cache.write_blob(key, str(seconds).encode())
            processes.set_build_time(self.build_time)
        return size

    def _is_generated(self, path: str) -> bool:
        build_directory = self._build.directory
        is_in_source_build = self.root.is_relative_to(build_directory)
        return path in self._build.generated_paths or (
            not is_in_source_build and Path(path).is_relative_to(build_directory)
        )


def _create_unit(step: CompileStep, inputs: frozenset[str], exports_symbols: bool) -> CxxUnit:
    options = flags.remove_debug_flags(remove_precompiled_header(step).options)
    language_flags = (
        [] if any(option[0] == "-x" for option in options) else ["-x", "c" if is_c_unit(step) else "c++"]
    )
    arguments = (step.program, *flags.flatten_options(options), *language_flags)
    return CxxUnit(
        step.path,
        step.directory,
        arguments,
        inputs,
        not identify_compiler(step.program).is_clang,
        exports_symbols,
    )


@contextmanager
def open_cxx_program(
    binary: PathLike,
    build_directory: PathLike | None,
    options: BuildOptions,
    extra_transformations: Sequence[Transformation[Any]] = (),
) -> Iterator[CxxProgram]:
    if build_directory is None:
        raise InputError(f"rebuilding {binary} needs its build commands; pass its build directory with -p")
    measure_size(Path(binary))  # a file that is not ELF gets its own error, before the build is read
    clear_run_caches()
    build = read_build(Path(build_directory))
    if options.link_command:
        build.add_link_command(options.link_command, Path(binary))
    graph = extract_build_graph(build, Path(binary))
    with open_build_context(options) as build_context:
        option_files = (path for step in graph.compile_steps for path in list_implicit_inputs(step))
        build_context.source_tracker.register_paths([*graph.list_prebuilt_inputs(), *option_files])
        yield CxxProgram(Path(binary), build, graph, build_context, options, extra_transformations)
