"""The PatchEvaluator that compiles a C or C++ build from patched source."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from sizetool.binary.elf.image import measure_size
from sizetool.binary.load import read_inline_tree
from sizetool.build.discovery.steps import CompileStep
from sizetool.build.execution.builder import Builder, PatchedFiles
from sizetool.build.execution.cache import compute_digest, compute_program_version
from sizetool.build.execution.context import BuildContext
from sizetool.build.execution.file_delta_builder import FileDeltaBuilder
from sizetool.build.graph.build_graph import BuildGraph
from sizetool.build.graph.delta_commands import apply_delta
from sizetool.build.toolchain import flags
from sizetool.build.toolchain.compilers import get_inline_info_options
from sizetool.evaluation.amalgamations import Amalgamations
from sizetool.evaluation.line_mapping import map_to_unpatched_lines
from sizetool.patch.delta import NO_DELTA, BuildDelta, Rewrite
from sizetool.process.parallel import map_in_threads
from sizetool.protocols.evaluator import ExactBuild, InlineScan, PatchEvaluator
from sizetool.protocols.language import Language
from sizetool.support.lru_cache import LruCache


class SourceEvaluator(PatchEvaluator):
    """A trial compiles the same objects as a scan, so scanning a delta after its trial costs only a link."""

    def __init__(
        self, graph: BuildGraph, build_context: BuildContext, get_language: Callable[[], Language]
    ) -> None:
        """`get_language` is called for the first delta with rewrites, since loading libclang is slow."""
        self.level = graph.level
        self.verification_builder = Builder(graph, build_context)
        self.scan_builder = Builder(graph.add_inline_info(get_inline_info_options), build_context)
        self._build_context = build_context
        self._get_language = get_language
        self._steps = self.scan_builder.list_steps_largest_first()
        self._uses_lto = any(flags.uses_lto(step.options) for step in self._steps)
        self._inexact_units: set[str] = set()  # by output: those whose trial ever had the wrong size
        self._scans: dict[BuildDelta, InlineScan] = {}  # with the line numbers of the patched source
        self._results = LruCache(1 << 20)

    def open_binary(self, delta: BuildDelta) -> AbstractContextManager[Path]:
        builder, files = self._prepare_build(self.verification_builder, delta, is_trial=False)
        return _delete_on_exit(builder.build_binary(files))

    def open_scan_binary(self, delta: BuildDelta) -> AbstractContextManager[Path]:
        """The program with inline info."""
        return self._link_objects(delta, lambda step: self._compile_for_scan(step, delta))

    def open_trial_binary(self, delta: BuildDelta) -> AbstractContextManager[Path]:
        """The program of a delta that was tried or scanned."""
        return self._link_objects(delta, lambda step: self._compile_for_trial(step, delta))

    def measure_size(self, delta: BuildDelta) -> int:
        return self._results.get_or_compute(delta, lambda: _measure_binary(self.open_binary(delta)))

    def scan_inlines(self, delta: BuildDelta) -> InlineScan:
        if delta not in self._scans:
            self._scans[delta] = self._build_scan(delta)
        scan = self._scans[delta]
        files = {path: text for path, text in delta.files.items() if text and os.path.isfile(path)}
        files |= self._apply_rewrites(self._select_compiled_rewrites(delta))
        tree = self._amalgamations.remap_locations(scan.tree, files)
        return InlineScan(scan.size, map_to_unpatched_lines(tree, files))

    def measure_trial_size(self, delta: BuildDelta, base: BuildDelta) -> int:
        if delta in self._scans:
            return self._scans[delta].size
        build_key = self._results.get_or_compute("identity", self.scan_builder.compute_build_key)
        key = compute_digest("trial", compute_program_version(), build_key, self._list_trial_inputs(delta))
        if (stored_size := self._build_context.cache.read_blob(key)) is None:
            stored_size = b"%d" % _measure_binary(self.open_trial_binary(delta))
            # `key` holds the contents at the start of the run.
            self._build_context.source_tracker.check_unchanged()
            self._build_context.cache.write_blob(key, stored_size)
        return int(stored_size)

    def count_idle_slots(self, delta: BuildDelta) -> int:
        if not delta.has_only_rewrites:
            return 0
        paths = {rewrite.path for rewrite in delta.rewrites}
        unit_count = sum(
            not paths.isdisjoint(self.scan_builder.list_input_paths(step)) for step in self._steps
        )
        return max(self._build_context.executor.slot_count // max(unit_count, 1) - 1, 0)

    def create_corrector(self, delta: BuildDelta, build: ExactBuild) -> Callable[[BuildDelta], int]:
        """The corrector compiles exactly only the units whose trial size was wrong."""
        if not delta.has_only_rewrites:
            return super().create_corrector(delta, build)

        def compile_exactly(step: CompileStep, prefix: BuildDelta) -> bytes:
            verification_step = self.verification_builder.graph.steps[step.output]
            if build is ExactBuild.VERIFICATION and isinstance(verification_step, CompileStep):
                files = self._apply_rewrites(prefix.rewrites, is_trial=False)
                return self.verification_builder.compile_unit(verification_step, files)
            return self._compile_for_scan(step, prefix)

        def measure_prefix(prefix: BuildDelta) -> int:
            def compile_step(step: CompileStep) -> bytes:
                is_trusted = self._inexact_units and step.output not in self._inexact_units
                return self._compile_for_trial(step, prefix) if is_trusted else compile_exactly(step, prefix)

            return _measure_binary(self._link_objects(prefix, compile_step))

        for step in self._steps:
            trial_object = self._compile_for_trial(step, delta, ignore_scan=build is ExactBuild.SCAN)
            if self._measure_object(trial_object) != self._measure_object(compile_exactly(step, delta)):
                self._inexact_units.add(step.output)
        return measure_prefix

    # ReplayEvaluator overrides the next five methods.

    def _build_scan(self, delta: BuildDelta) -> InlineScan:
        with self.open_scan_binary(delta) as binary:
            return InlineScan(measure_size(binary), read_inline_tree(binary))

    def _compile_for_scan(self, step: CompileStep, delta: BuildDelta) -> bytes:
        builder, files = self._prepare_build(self.scan_builder, delta, is_trial=True)
        changed_step = builder.graph.steps[step.output]
        assert isinstance(changed_step, CompileStep)
        return builder.compile_unit(changed_step, files, allow_remote=True)

    def _compile_for_trial(self, step: CompileStep, delta: BuildDelta, *, ignore_scan: bool = False) -> bytes:
        """With `ignore_scan`, the object of the original trial, even if `delta` was scanned since."""
        return self._compile_for_scan(step, delta)

    def _select_compiled_rewrites(self, delta: BuildDelta) -> Iterable[Rewrite]:
        """The rewrites whose text a scan compiles, and which therefore shift its line numbers."""
        return delta.rewrites

    def _list_trial_inputs(self, delta: BuildDelta) -> list[BuildDelta]:
        """The deltas on which the trial size of `delta` depends."""
        return [delta]

    @property
    def _amalgamations(self) -> Amalgamations:
        inputs = (
            (step.directory, path)
            for step in self._steps
            for path in self.scan_builder.list_input_paths(step)
        )
        return self._results.get_or_compute("amalgamations", lambda: Amalgamations(inputs))

    def _prepare_build(
        self, base: Builder, delta: BuildDelta, *, is_trial: bool
    ) -> tuple[Builder, PatchedFiles]:
        """The builder with the commands of `delta`, and the patched files to give it."""
        builder = self._get_builder(base, delta)
        files = self._apply_rewrites(delta.rewrites, is_trial=is_trial)
        if not delta.files:
            return builder, files
        file_builder = FileDeltaBuilder(builder, {**files, **delta.files})
        return file_builder, file_builder.files

    def _get_builder(self, base: Builder, delta: BuildDelta) -> Builder:
        if (command_delta := delta.command_delta) == NO_DELTA:
            return base
        return self._results.get_or_compute(
            (base, command_delta),
            lambda: Builder(apply_delta(base.graph, command_delta), self._build_context),
        )

    def _apply_rewrites(self, rewrites: Iterable[Rewrite], *, is_trial: bool = True) -> PatchedFiles:
        edits = [edit for rewrite in rewrites for edit in rewrite.edits]
        return self._get_language().apply_edits(edits, is_trial=is_trial) if edits else {}

    def _link_objects(
        self, delta: BuildDelta, compile_step: Callable[[CompileStep], bytes]
    ) -> AbstractContextManager[Path]:
        objects = map_in_threads(compile_step, self._steps, self._build_context.thread_count)
        objects_by_output = {step.output: data for step, data in zip(self._steps, objects, strict=True)}
        return _delete_on_exit(
            self._get_builder(self.scan_builder, delta).linker.link_binary(objects_by_output)
        )

    def _measure_object(self, data: bytes) -> int:
        """0 for the bitcode of an LTO build, whose units therefore all count as inexact."""
        if self._uses_lto:
            return 0
        with self._build_context.create_temporary_directory() as directory:
            (directory / "unit.o").write_bytes(data)
            return measure_size(directory / "unit.o")


def _measure_binary(opened_binary: AbstractContextManager[Path]) -> int:
    with opened_binary as binary:
        return measure_size(binary)


@contextmanager
def _delete_on_exit(binary: Path) -> Iterator[Path]:
    try:
        yield binary
    finally:
        shutil.rmtree(binary.parent, ignore_errors=True)
