"""Reports a function's inlined copies, their sizes, and the compiler's inlining decisions."""

import os
from collections.abc import Callable, Iterable, Iterator
from copy import replace
from pathlib import Path

from sizetool.analysis.grouping.views import compute_totals
from sizetool.analysis.inlining.copies import (
    EXPLAIN_FIELDS,
    FunctionCopies,
    UnknownFunctionError,
    resolve_function_name,
)
from sizetool.api.scan import open_snapshot, parse_debug_options
from sizetool.build.options import BuildOptions, PathLike
from sizetool.errors import InputError
from sizetool.results.explanation import ExplainedDefinition, ExplainedLine, Explanation
from sizetool.search.time_budget import Progress
from sizetool.snapshot.tables import Snapshot
from sizetool.support.bounded_read import MAX_SOURCE_SIZE, read_regular_file
lazy from sizetool.build import remarks
lazy from sizetool.build.toolchain import flags
lazy from sizetool.languages.cxx.program import open_cxx_program
lazy from sizetool.languages.mlir.explain import MlirExplainer
lazy from sizetool.languages.mlir.program import open_mlir_program
lazy from sizetool.patch.delta import NO_DELTA
lazy from sizetool.results.mlir_explanation import MlirExplanation

_MAX_CONTEXT_LINES = 12  # the longest run of lines without code that is shown between two lines with code


def explain(
    binary: PathLike,
    function: str,
    build: PathLike | None = None,
    *,
    debug_file: PathLike | None = None,
    prefix_map: Iterable[str] = (),
    options: BuildOptions | None = None,
    progress: Callable[[Progress], None] = lambda _: None,
) -> Explanation:
    """Explain `function`, a name or a `FILE:LINE`, in a binary or a snapshot.

    With its `build` directory, the binary needs no debug info, and the compiler's remarks are added.
    """
    if not function.strip():
        raise InputError("the function's name is empty; `sizetool scan --by inline` lists the names")
    if build is not None:
        return _explain_with_remarks(binary, function, build, options or BuildOptions(), progress)
    snapshot = open_snapshot([Path(binary)], EXPLAIN_FIELDS, parse_debug_options(debug_file, prefix_map))
    return _explain_snapshot(snapshot, function, os.stat(binary).st_mtime)


def explain_mlir(path: PathLike, function: str, *, options: BuildOptions | None = None) -> MlirExplanation:
    """Report for each call to `function` whether mlir-opt inlines it, why not, and which remedy works."""
    with open_mlir_program(path, options or BuildOptions()) as program:
        return MlirExplainer(
            program.get_evaluator(program.level).get_lowering(), program.root, function
        ).explain_calls()


def _explain_with_remarks(
    binary: PathLike,
    function: str,
    build: PathLike,
    options: BuildOptions,
    progress: Callable[[Progress], None],
) -> Explanation:

    with open_cxx_program(binary, build, options) as program:
        progress(Progress("rebuilding with inline info"))
        size = program.build_baseline(program.level)
        evaluator = program.get_evaluator(program.level)
        with evaluator.open_scan_binary(NO_DELTA) as rebuilt_path:
            snapshot = open_snapshot([rebuilt_path], EXPLAIN_FIELDS)
        steps = evaluator.scan_builder.list_steps_largest_first()
        progress(Progress("collecting inlining remarks"))
        decisions = remarks.read_decisions(evaluator.scan_builder, steps)
    callee_names = {
        callee: remarks.derive_function_name(callee) for callee in {decision.callee for decision in decisions}
    }
    try:
        result = _explain_snapshot(snapshot, function, float("inf"))
    except UnknownFunctionError as error:
        try:  # it is defined in a library, or all of its code was optimised away
            result = Explanation(resolve_function_name(function, set(callee_names.values())), size)
        except UnknownFunctionError:
            raise error from None
    notes = result.notes
    if any(flags.uses_lto(step.options) for step in steps):
        notes = (*notes, "The linker inlines further under LTO, and those decisions are not listed.")
    return replace(
        result,
        remarks=remarks.summarize_decisions(
            d for d in decisions if callee_names[d.callee] == result.function
        ),
        notes=notes,
    )


def _explain_snapshot(snapshot: Snapshot, function: str, binary_mtime: float) -> Explanation:
    copies = FunctionCopies(snapshot, function)
    definitions = copies.list_definitions()
    notes = [
        f"{path} is newer than the binary, so its lines may have moved."
        if os.path.isfile(path)
        else f"{path} is not here to show; --prefix-map OLD=NEW says where a binary's sources are."
        for path in dict.fromkeys(definition.path for definition in definitions)
        if path and (not os.path.isfile(path) or os.stat(path).st_mtime > binary_mtime)
    ]
    annotated = tuple(replace(each, source=tuple(_iter_annotated_lines(each))) for each in definitions)
    size = compute_totals(snapshot).size
    return Explanation(
        copies.name,
        size,
        copies.inclusive,
        annotated,
        copies.list_sites(),
        copies.list_chains(),
        notes=tuple(notes),
    )


def _iter_annotated_lines(definition: ExplainedDefinition) -> Iterator[ExplainedLine]:
    """Yield the lines from `definition.line` to the last with code, then any row for bytes without a line."""
    source_lines = (read_regular_file(definition.path, MAX_SOURCE_SIZE) or b"").splitlines()
    rows_by_line = {row.line: row for row in definition.source}
    next_line = definition.line
    for last_line in sorted({definition.line, *rows_by_line} - {0}):
        first_line = next_line if source_lines and last_line - next_line <= _MAX_CONTEXT_LINES else last_line
        for line in range(first_line, last_line + 1):
            text = (
                b"".join(source_lines[line - 1 : line]).decode("utf-8-sig", "backslashreplace").expandtabs(4)
            )
            yield replace(rows_by_line.get(line, ExplainedLine(line, 0, 0)), text=text.rstrip())
        next_line = last_line + 1
    if 0 in rows_by_line:
        yield rows_by_line[0]
