"""Reports whether mlir-opt inlined each call, and why not, from the IR after the inliner pass."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

import numpy as np

from sizetool.errors import BuildError, InputError
from sizetool.languages.mlir import edits as mlir_edits
from sizetool.languages.mlir.calls import MlirCallGraph, MlirCallSite
from sizetool.languages.mlir.generic_form import MlirOperation, parse_generic_form
from sizetool.languages.mlir.lowering import MlirLowering
from sizetool.languages.mlir.pipeline import Pipeline, disable_inliner_simplification, prepend_lower_affine
from sizetool.languages.mlir.text import parse_symbol_path, strip_locations
from sizetool.patch.edits import Edit
from sizetool.patch.unified_diff import format_unified_diff
from sizetool.results.mlir_explanation import MlirCallOutcome, MlirExplanation, MlirRemedy, NotInlinedCause

log = logging.getLogger(__name__)
# Operations whose regions may have several blocks.
_MULTI_BLOCK_OPS = ("func.func", "llvm.func", "scf.execute_region")
_AFFINE_REGION_OPS = ("affine.for", "affine.parallel", "affine.if")
_AFFINE_SAFE_PREFIXES = (
    "arith.",
    "math.",
    "index.",
    "affine.load",
    "affine.store",
    "affine.apply",
    "func.return",
)
_FIXABLE_CAUSES = (NotInlinedCause.BLOCKS, NotInlinedCause.AFFINE, NotInlinedCause.OTHER)


@dataclass(frozen=True)
class _Fix:
    pipeline: Pipeline
    edits: tuple[Edit, ...]
    advice: dict[int, str]  # by the offset of each call that it inlines


class MlirExplainer:
    def __init__(self, lowering: MlirLowering, root: Path, function: str) -> None:
        self._lowering, self._source, self._root = lowering, lowering.source, root
        self._callee = _resolve_function_name(function, lowering.source.call_graph)
        self._sites = lowering.source.call_graph.get_calls_to(self._callee)

    def explain_calls(self) -> MlirExplanation:
        source = self._source
        with ThreadPoolExecutor(1) as pool:  # build the object while the inliner's output is parsed
            sizes_future = pool.submit(self._measure_inlined_sizes)
            inlined_graph = self._run_inliner(self._lowering.pipeline, ())
            causes = {
                site.op.offset: _determine_cause(site, inlined_graph)
                for site in inlined_graph.get_calls_to(self._callee)
            }
            dead_offsets = self._find_dead_calls(
                [site for site in self._sites if site.op.offset not in causes]
            )
        size, copies_by_location = sizes_future.result()
        blocked_sites = [
            site
            for site in self._sites
            if site.op.offset in causes and causes[site.op.offset][0] in _FIXABLE_CAUSES
        ]
        has_affine_parent = any(site.parent_op_name in _AFFINE_REGION_OPS for site in blocked_sites)
        fix, remedy = (
            self._choose_best_fix(blocked_sites, has_affine_parent, size) if blocked_sites else (None, None)
        )

        def explain_call(site: MlirCallSite) -> MlirCallOutcome:
            offset = site.op.offset
            default_outcome = (
                (NotInlinedCause.DEAD, "no path reaches it, so it was deleted")
                if offset in dead_offsets
                else (None, "")
            )
            cause, reason = causes.get(offset, default_outcome)
            copy_count, inclusive_size = (
                (None, None)
                if size is None
                else copies_by_location.get(source.get_line_and_column(offset), (0, 0))
            )
            if cause and copy_count:
                reason += "; LLVM inlined it later"
            advice = fix.advice.get(offset, "") if fix else ""
            is_in_loop = source.call_graph.is_repeated(site)
            return MlirCallOutcome(
                *source.get_line_and_column(offset),
                site.caller,
                is_in_loop,
                not cause,
                cause,
                reason,
                copy_count,
                inclusive_size,
                advice,
            )

        line = source.get_line_and_column(source.call_graph.functions[self._callee].offset)[0]
        patch = format_unified_diff(
            self._root, {source.path: (source.text, source.apply_edits(fix.edits if fix else ()).text)}
        )
        return MlirExplanation(
            self._callee,
            source.compiler.file_name,
            line,
            size,
            tuple(map(explain_call, self._sites)),
            remedy,
            patch,
            str(self._root),
        )

    def _run_inliner(self, pipeline: Pipeline, edits: Iterable[Edit]) -> MlirCallGraph:
        edited = self._source.apply_edits(edits)
        generic_form = self._source.compiler.dump_after_inlining(pipeline, strip_locations(edited.text))
        return MlirCallGraph(parse_generic_form(generic_form, edited.find_original_offset))

    def _find_remaining_calls(
        self, sites: Sequence[MlirCallSite], pipeline: Pipeline, edits: Iterable[Edit]
    ) -> list[MlirCallSite]:
        remaining_offsets = {
            site.op.offset for site in self._run_inliner(pipeline, edits).get_calls_to(self._callee)
        }
        return [site for site in sites if site.op.offset in remaining_offsets]

    def _find_dead_calls(self, removed_sites: Sequence[MlirCallSite]) -> set[int]:
        """Return the offsets of dead calls. Unlike inlined calls, they are removed even with `no_inline`."""
        sites = [site for site in removed_sites if site.op.name == "func.call"]
        unmarked_calls = [site.op for site in sites if "no_inline" not in site.op.attributes]
        edits = [mlir_edits.mark_call(self._source.path, self._source.text, op) for op in unmarked_calls]
        live_sites = self._find_remaining_calls(sites, self._lowering.pipeline, edits) if edits else []
        return {site.op.offset for site in set(sites) - set(live_sites)}

    def _measure_inlined_sizes(self) -> tuple[int | None, dict[tuple[int, int], tuple[int, int]]]:
        """Return the object's size, and the inlined copy count and bytes at each line and column."""
        try:
            scan = self._lowering.scan_inlines()
        except BuildError as error:
            log.warning("no sizes: %s", error.summary)
            return None, {}
        tree = scan.tree
        copies_by_location: dict[tuple[int, int], tuple[int, int]] = {}
        for node in np.flatnonzero(tree.parent >= 0).tolist():
            location = tree.call_line.item(node), tree.call_column.item(node)
            copy_count, inclusive_size = copies_by_location.get(location, (0, 0))
            copies_by_location[location] = copy_count + 1, inclusive_size + tree.inclusive.item(node)
        return scan.size, copies_by_location

    def _choose_best_fix(
        self, blocked_sites: Sequence[MlirCallSite], has_affine_parent: bool, size: int | None
    ) -> tuple[_Fix | None, MlirRemedy | None]:
        """Return the first fix that inlines the most calls, among those with which the program compiles."""
        best: tuple[_Fix | None, MlirRemedy | None] = None, None
        for fix in self._iter_fixes(blocked_sites, has_affine_parent):
            if len(fix.advice) > (len(best[0].advice) if best[0] else 0):
                try:
                    best = fix, self._create_remedy(fix, can_compile=size is not None)
                except BuildError:
                    continue
                if len(fix.advice) == len(blocked_sites):
                    break
        return best

    def _create_remedy(self, fix: _Fix, can_compile: bool) -> MlirRemedy:
        if not can_compile:
            return MlirRemedy(bool(fix.edits), self._source.compiler.format_opt_command(fix.pipeline), None)
        lowering = MlirLowering(self._source, fix.pipeline, self._lowering.level)
        return MlirRemedy(bool(fix.edits), lowering.command, lowering.measure_size(fix.edits))

    def _iter_fixes(self, blocked_sites: Sequence[MlirCallSite], has_affine_parent: bool) -> Iterator[_Fix]:
        original_pipeline = self._lowering.pipeline
        for pipeline in (
            [prepend_lower_affine(original_pipeline), original_pipeline]
            if has_affine_parent
            else [original_pipeline]
        ):
            # `no_inline` on the region stops the canonicaliser from removing it. MLIR 21 lacks that keyword.
            for keyword, trial_pipeline in (
                (b"no_inline ", pipeline),
                (b"", disable_inliner_simplification(pipeline)),
            ):
                try:
                    yield self._try_fix(
                        blocked_sites,
                        trial_pipeline,
                        keyword,
                        lowers_affine_first=pipeline != original_pipeline,
                        is_inlining_only=trial_pipeline != pipeline,
                    )
                except BuildError:
                    continue

    def _try_fix(
        self,
        blocked_sites: Sequence[MlirCallSite],
        pipeline: Pipeline,
        keyword: bytes,
        lowers_affine_first: bool,
        is_inlining_only: bool,
    ) -> _Fix:
        wrapped_sites = (
            self._find_remaining_calls(blocked_sites, pipeline, ())
            if lowers_affine_first
            else list(blocked_sites)
        )
        while True:
            edits = tuple(
                edit
                for site in wrapped_sites
                for edit in mlir_edits.wrap_call(self._source.path, self._source.text, site.op, keyword)
            )
            remaining_sites = self._find_remaining_calls(blocked_sites, pipeline, edits)
            if not (unfixed_sites := set(remaining_sites) & set(wrapped_sites)):
                break
            wrapped_sites = [site for site in wrapped_sites if site not in unfixed_sites]
        advice = {}
        for site in set(blocked_sites) - set(remaining_sites):
            steps = []
            if site in wrapped_sites:
                steps.append("wrap it in scf.execute_region")
            if lowers_affine_first and site.parent_op_name in _AFFINE_REGION_OPS:
                steps.append("run --lower-affine before the inliner")
            if is_inlining_only:
                steps.append("give the inliner an empty default-pipeline")
            advice[site.op.offset] = ", and ".join(steps) or "use the command below"
        return _Fix(pipeline, edits, advice)


def _resolve_function_name(query: str, graph: MlirCallGraph) -> str:
    """`query` is `@f` or `f`; in a nested module `@a::@f`, `a::f`, or `f` if only one module defines it."""
    name = (
        "::".join(parse_symbol_path(query.encode(errors="surrogateescape")))
        if query.startswith("@")
        else query
    )
    for spelling in (query.removeprefix("@"), name, name.replace("::@", "::")):
        if spelling in graph.functions:
            return spelling
    suffix_matches = [
        candidate
        for candidate in graph.functions
        if candidate.endswith(f"::{name}") or (candidate == "main" and name.endswith("::main"))
    ]
    if len(suffix_matches) == 1:
        return suffix_matches[0]
    if suffix_matches:
        raise InputError(f"several modules define {query}; name one of {', '.join(suffix_matches)}")
    close_matches = get_close_matches(name, graph.functions, n=3)
    advice = (
        f"did you mean @{' or @'.join(close_matches)}?"
        if close_matches
        else "`sizetool scan` lists those with code"
    )
    raise InputError(f"the module has no function {query}; {advice}")


def _determine_cause(site: MlirCallSite, graph: MlirCallGraph) -> tuple[NotInlinedCause, str]:
    callee = graph.functions[site.callee]
    if "no_inline" in site.op.attributes:
        return NotInlinedCause.CALL_MARKED, "the call has no_inline"
    if not any(callee.regions):
        return NotInlinedCause.NO_BODY, "the function has no body in this module"
    if "no_inline" in callee.attributes:
        return NotInlinedCause.FUNCTION_MARKED, "the function has no_inline"
    if site.callee in graph.recursive_functions:
        return NotInlinedCause.RECURSION, "the function is recursive"
    if (block_count := len(callee.regions[0])) > 1 and site.parent_op_name not in _MULTI_BLOCK_OPS:
        reason = f"the function has {block_count} blocks, and {site.parent_op_name} holds only one"
        return NotInlinedCause.BLOCKS, reason
    if site.parent_op_name in _AFFINE_REGION_OPS:
        operations = _describe_side_effect_ops(callee)
        return (
            NotInlinedCause.AFFINE,
            f"{site.parent_op_name} admits no side effect that it cannot analyse{operations}",
        )
    return (
        NotInlinedCause.OTHER,
        f"refused by the dialect of {site.parent_op_name} or of an operation in the function, "
        "or by a threshold",
    )


def _describe_side_effect_ops(callee: MlirOperation) -> str:
    names = dict.fromkeys(op.name for op in callee.children if not op.name.startswith(_AFFINE_SAFE_PREFIXES))
    return f"; the function has {', '.join(list(names)[:3])}" if names else ""
