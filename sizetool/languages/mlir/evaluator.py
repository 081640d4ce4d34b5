"""The PatchEvaluator of an .mlir file, which measures the object that the file lowers to."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from sizetool.errors import BuildError, InputError
from sizetool.languages.mlir.lowering import MlirLowering
from sizetool.languages.mlir.pipeline import choose_pipeline
from sizetool.languages.mlir.slices import ModuleSlicer, SizeBreakdown
from sizetool.languages.mlir.source import MlirSource
from sizetool.patch.delta import NO_DELTA, BuildDelta
from sizetool.protocols.evaluator import ExactBuild, InlineScan, PatchEvaluator


class MlirEvaluator(PatchEvaluator):
    def __init__(
        self,
        source: MlirSource,
        pipeline: str | None,
        level: str,
        slicer: ModuleSlicer | None,
        parse_source: Callable[[bytes], MlirSource],
    ) -> None:
        """`pipeline` is the user's, if any. `parse_source` parses modified contents of the file."""
        self.level = level
        self._source, self._pipeline, self._slicer, self._parse_source = (
            source,
            pipeline,
            slicer,
            parse_source,
        )
        self._lowerings: dict[bytes, MlirLowering] = {}
        self._size_breakdowns: dict[BuildDelta, SizeBreakdown] = {}

    def get_lowering(self, delta: BuildDelta = NO_DELTA) -> MlirLowering:
        """Return the lowering of the file's contents in `delta`, before its rewrites."""
        if delta.command_delta != NO_DELTA:
            raise BuildError("error: an .mlir file has no build flags to change")
        text = delta.files.get(self._source.path, self._source.text) or b""
        if text not in self._lowerings:
            try:
                source = self._source if text == self._source.text else self._parse_source(text)
            except InputError as error:  # the file itself was valid, so this is a patch that does not build
                raise BuildError(str(error)) from None
            self._lowerings.setdefault(
                text, MlirLowering(source, choose_pipeline(self._pipeline, text), self.level)
            )
        return self._lowerings[text]

    def open_binary(self, delta: BuildDelta) -> AbstractContextManager[Path]:
        return self.get_lowering(delta).open_object(delta.edits)

    def measure_size(self, delta: BuildDelta) -> int:
        return self.get_lowering(delta).measure_size(delta.edits)

    def scan_inlines(self, delta: BuildDelta) -> InlineScan:
        return self.get_lowering(delta).scan_inlines(delta.edits)

    @property
    def has_fast_trials(self) -> bool:
        return True

    def measure_trial_size(self, delta: BuildDelta, base: BuildDelta) -> int:
        """On a large module this is a sum over slices, which each scan and verification build checks."""
        if not (
            self._slicer and self._slicer.should_slice and delta.has_only_rewrites and base.has_only_rewrites
        ):
            return self.measure_size(delta)
        breakdown, baseline_breakdown = (
            self._measure_breakdown(self._slicer, *pair) for pair in ((delta, base), (NO_DELTA, NO_DELTA))
        )
        return self.measure_size(NO_DELTA) + breakdown.size - baseline_breakdown.size

    def prepare_trials(self, base: BuildDelta) -> None:
        if self._slicer and self._slicer.should_slice:
            self._measure_breakdown(self._slicer, NO_DELTA, NO_DELTA)

    def count_idle_slots(self, delta: BuildDelta) -> int:
        return self._source.compiler.build_context.runner.job_count - 1

    def create_corrector(self, delta: BuildDelta, build: ExactBuild) -> Callable[[BuildDelta], int]:
        """A scan reports the size of the object without debug info."""
        return self.measure_size

    def _measure_breakdown(self, slicer: ModuleSlicer, delta: BuildDelta, base: BuildDelta) -> SizeBreakdown:
        if delta in self._size_breakdowns:
            return self._size_breakdowns[delta]
        lowering = self.get_lowering()
        changed_functions = {each.symbols[0] for each in set(delta.rewrites) ^ set(base.rewrites)}
        marked_functions = {each.symbols[0] for each in (*delta.rewrites, *base.rewrites)}
        if changed_functions and (
            omitted_functions := slicer.find_omittable_functions(changed_functions, marked_functions)
        ):
            before, after = (
                lowering.measure_breakdown(slicer.create_slice(omitted_functions, each.edits))
                for each in (base, delta)
            )
            breakdown = self._measure_breakdown(slicer, base, base).add_difference(before, after)
        else:
            breakdown = lowering.measure_breakdown(self._source.apply_edits(delta.edits).text)
        return self._size_breakdowns.setdefault(delta, breakdown)
