"""The PatchEvaluator that changes attributes in clang's IR, and recompiles only the affected functions."""

import logging
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial

import numpy as np

from sizetool.build.discovery.steps import CompileStep
from sizetool.build.execution.context import BuildContext
from sizetool.build.graph.build_graph import BuildGraph
from sizetool.build.toolchain import flags
from sizetool.build.toolchain.compilers import identify_compiler
from sizetool.errors import BuildError
from sizetool.evaluation.replay import splice
from sizetool.evaluation.replay.backend import ClangBackend
from sizetool.evaluation.replay.code import UnitCode
from sizetool.evaluation.replay.ir import IrModule
from sizetool.evaluation.source import SourceEvaluator
from sizetool.patch.delta import NO_DELTA, AttributeChange, BuildDelta, Rewrite
from sizetool.protocols.evaluator import InlineScan
from sizetool.protocols.language import Language
from sizetool.snapshot.inline_tree import InlineTree
from sizetool.support.lru_cache import LruCache

log = logging.getLogger(__name__)
# This debug info is all that a scan needs, and far smaller than -g. Only the front end may get these flags:
# the optimiser treats -fdebug-info-for-profiling as a profile build, and then inlines differently.
_FRONT_END_FLAGS = (
    *("-S", "-emit-llvm", "-Xclang", "-disable-llvm-passes"),
    *("-gline-tables-only", "-fdebug-info-for-profiling"),
)
# Each adds tables that span the whole unit.
_INSTRUMENTATION_FLAGS = (
    *("-fsanitize", "-fprofile-", "--coverage", "-fxray", "-fcoverage"),
    "-fbasic-block-sections",
)


class ReplayEvaluator(SourceEvaluator):
    """Units that cannot be replayed, and deltas with more than rewrites, are compiled from source."""

    def __init__(
        self, graph: BuildGraph, build_context: BuildContext, get_language: Callable[[], Language]
    ) -> None:
        super().__init__(graph, build_context, get_language)
        self._replayed_steps = {step.output: step for step in self._steps if _can_replay(step)}
        self._bases: dict[BuildDelta, BuildDelta] = {}  # what each trial is spliced into
        self._modules = LruCache(3 * len(self._steps))
        self._codes = LruCache(48 * len(self._steps))
        self._objects = LruCache(4 * len(self._steps))

    @property
    def has_fast_trials(self) -> bool:
        return bool(self._replayed_steps)

    def prepare_trials(self, base: BuildDelta) -> None:
        for step in list(self._replayed_steps.values()):
            if self._is_replayed(step, base):
                self._get_code(step, base)
                self._get_module(step, base).origins  # noqa: B018 (computes the cached property)

    def measure_trial_size(self, delta: BuildDelta, base: BuildDelta) -> int:
        if not (self._replayed_steps and delta.has_only_rewrites) or delta in self._scans:
            return super().measure_trial_size(delta, base)
        self._bases.setdefault(delta, base if base.has_only_rewrites else NO_DELTA)
        try:
            return super().measure_trial_size(delta, base)
        except BuildError as error:
            log.debug("spliced code does not build, so whole units are compiled: %s", error)
            return self.scan_inlines(delta).size

    def _build_scan(self, delta: BuildDelta) -> InlineScan:
        try:
            return super()._build_scan(delta)
        except BuildError as error:
            if delta != NO_DELTA or not self._replayed_steps:
                raise
            self.measure_size(NO_DELTA)  # if the user's own build fails, that is the error to report
            log.warning("this build cannot be replayed, so trials compile from source: %s", error.summary)
            self._replayed_steps = {}
            return super()._build_scan(delta)

    def _compile_for_scan(self, step: CompileStep, delta: BuildDelta) -> bytes:
        if not self._is_replayed(step, delta):
            return super()._compile_for_scan(step, delta)
        return ClangBackend(step, self._build_context).assemble_object(self._compile_whole_unit(step, delta))

    def _compile_for_trial(self, step: CompileStep, delta: BuildDelta, *, ignore_scan: bool = False) -> bytes:
        if not self._is_replayed(step, delta):
            return super()._compile_for_scan(step, delta)
        code = self._get_code(step, delta, ignore_scan=ignore_scan)
        # The entry holds `code`, so that its id is not reused.
        _, data = self._objects.get_or_compute(
            id(code),
            lambda: (code, ClangBackend(step, self._build_context).assemble_object(code.render_assembly())),
        )
        return data

    def _select_compiled_rewrites(self, delta: BuildDelta) -> Iterable[Rewrite]:
        if not (self._replayed_steps and delta.has_only_rewrites):
            return delta.rewrites
        return [rewrite for rewrite in delta.rewrites if not rewrite.is_attribute_change]

    def _list_trial_inputs(self, delta: BuildDelta) -> list[BuildDelta]:
        """`delta` and its chain of bases, which ends at one that was scanned."""
        chain = [delta]
        while chain[-1] not in self._scans and chain[-1] in self._bases:
            chain.append(self._bases[chain[-1]])
        return chain

    def _is_replayed(self, step: CompileStep, delta: BuildDelta) -> bool:
        return step.output in self._replayed_steps and delta.has_only_rewrites

    def _compile_whole_unit(self, step: CompileStep, delta: BuildDelta) -> bytes:
        """Return the unit's assembly, with debug info."""
        backend = ClangBackend(step, self._build_context)
        if delta == NO_DELTA:  # the compiler need not wait for the IR to be parsed
            return backend.compile_to_assembly(self.scan_builder.run_compiler(step, {}, _FRONT_END_FLAGS))
        module = self._get_module(step, delta)
        return backend.compile_to_assembly(
            module.render_with_debug_info(self._map_attribute_changes(module, delta))
        )

    def _get_code(self, step: CompileStep, delta: BuildDelta, *, ignore_scan: bool = False) -> UnitCode:
        scanned = self._list_trial_inputs(self._bases.get(delta, delta) if ignore_scan else delta)[-1]

        def compile_code(target: BuildDelta, base_code: UnitCode | None) -> UnitCode:
            module = self._get_module(step, target)
            attribute_changes = self._map_attribute_changes(module, target)
            if base_code is not None:
                return splice.apply_attribute_changes(
                    base_code, attribute_changes, ClangBackend(step, self._build_context)
                )
            inlined_pairs = self._results.get_or_compute(
                ("inlined pairs", scanned), lambda: _list_inlined_pairs(self._scans[scanned].tree)
            )
            return splice.create_baseline_code(
                module, attribute_changes, self._compile_whole_unit(step, target), inlined_pairs
            )

        def get_key(target: BuildDelta) -> Hashable:
            return step.output, target, scanned

        # Each delta is spliced into the code of its base. A chain may have hundreds, too many for recursion.
        missing = []
        while (code := self._codes.get_value(get_key(delta))) is None:
            missing.append(delta)
            if delta == scanned:
                break
            base = self._bases[delta]
            if self._select_front_end_rewrites(step, base) != self._select_front_end_rewrites(step, delta):
                break
            delta = base
        for target in reversed(missing):
            code = self._codes.get_or_compute(get_key(target), partial(compile_code, target, code))
        assert isinstance(code, UnitCode)
        return code

    def _select_front_end_rewrites(self, step: CompileStep, delta: BuildDelta) -> tuple[Rewrite, ...]:
        """The rewrites of the unit's files that have no equivalent in its IR."""
        rewrites = [rewrite for rewrite in delta.rewrites if not rewrite.is_attribute_change]
        paths = self.scan_builder.list_input_paths(step) if rewrites else ()
        return tuple(rewrite for rewrite in rewrites if any(edit.path in paths for edit in rewrite.edits))

    def _get_module(self, step: CompileStep, delta: BuildDelta) -> IrModule:
        rewrites = self._select_front_end_rewrites(step, delta)

        def run_front_end() -> IrModule:
            ir = self.scan_builder.run_compiler(step, self._apply_rewrites(rewrites), _FRONT_END_FLAGS)
            return IrModule(ir, step.directory)

        return self._modules.get_or_compute((step.output, rewrites), run_front_end)

    def _map_attribute_changes(self, module: IrModule, delta: BuildDelta) -> Mapping[str, AttributeChange]:
        """The attribute changes of `delta`, by the name of each affected function in `module`."""
        find_source_path = self._amalgamations.get_source_path
        return {
            name: rewrite.attribute_change
            for rewrite in delta.rewrites
            if rewrite.is_attribute_change
            for name in self._results.get_or_compute(rewrite, partial(self._find_instantiations, rewrite))
            if name in module.origins and find_source_path(module.origins[name].path) == rewrite.path
        }

    def _find_instantiations(self, rewrite: Rewrite) -> set[str]:
        """Debug info omits instantiations that were optimised out, but the IR has all of them."""
        modules = [self._get_module(step, NO_DELTA) for step in self._replayed_steps.values()]
        origins = {
            origin
            for module in modules
            for symbol in rewrite.symbols
            if (origin := module.origins.get(symbol) or module.origins.get(f'"{symbol}"'))
            if self._amalgamations.get_source_path(origin.path) == rewrite.path
        }
        return {
            name for module in modules for origin in origins for name in module.get_instantiations(origin)
        }


def _can_replay(step: CompileStep) -> bool:
    """LTO units cannot be replayed, since inlining happens at link time."""
    is_instrumented = any(option[0].startswith(_INSTRUMENTATION_FLAGS) for option in step.options)
    return (
        identify_compiler(step.program).is_clang and not flags.uses_lto(step.options) and not is_instrumented
    )


def _list_inlined_pairs(tree: InlineTree) -> list[tuple[str, str]]:
    """The symbols of each caller and callee."""
    sites = np.flatnonzero(tree.parent >= 0)
    pairs = np.unique(tree.function[tree.parent[sites]].astype(np.int64) << 32 | tree.function[sites])
    return [(tree.symbol[pair >> 32], tree.symbol[pair & 0xFFFFFFFF]) for pair in pairs.tolist()]
