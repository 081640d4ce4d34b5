"""Adds to a suggestion what a reviewer asks of the build: its flags, and whether a link flag saves more."""

from contextlib import suppress
from copy import replace

from sizetool.analysis.grouping.query import GroupingQuery
from sizetool.analysis.grouping.views import build_view
from sizetool.binary.load import read_snapshot
from sizetool.build.graph.code_flags import list_code_flags
from sizetool.build.toolchain.compilers import identify_compiler
from sizetool.errors import BuildError
from sizetool.evaluation.source import SourceEvaluator
from sizetool.experiments.flag_variants import VARIANTS
from sizetool.languages.cxx.program import CxxProgram
from sizetool.patch.delta import NO_DELTA, BuildDelta, merge_deltas
from sizetool.results.suggestion import FilteredSizes, LinkFlagSaving, Suggestion
from sizetool.search.candidate_set import compute_min_saving
from sizetool.search.trial_runner import TrialRunner, raise_original_error


def add_build_details(
    suggestion: Suggestion,
    program: CxxProgram,
    delta: BuildDelta,
    filter: str | None,
    query: GroupingQuery | None,
) -> Suggestion:
    """`delta` is the suggested one. `query` selects the bytes that match `filter`."""
    sizes = suggestion.configs[0]
    graph, evaluator = program.graph.replace_level(sizes.name), program.get_evaluator(sizes.name)
    link_flag_savings = measure_link_flags(TrialRunner(evaluator), delta)
    part = None
    if filter and query:
        part = FilteredSizes(filter, *(_measure_query(evaluator, each, query) for each in (NO_DELTA, delta)))
    return replace(
        suggestion,
        compilers=tuple(
            dict.fromkeys(identify_compiler(step.program).version for step in graph.compile_steps)
        ),
        flags=list_code_flags(graph),
        part=part,
        relink=tuple(each for each in link_flag_savings if each.saved >= compute_min_saving(sizes.after)),
    )


def measure_link_flags(runner: TrialRunner, delta: BuildDelta) -> list[LinkFlagSaving]:
    """The linker flags that make the program smaller after `delta` without recompiling, best first."""
    with raise_original_error():
        base_size = runner.measure_size(delta)
    savings = []
    for variant in (variant for variant in VARIANTS if variant.linker_flags):
        with suppress(BuildError), raise_original_error():  # this linker may lack the flag
            size = runner.measure_size(merge_deltas([delta, BuildDelta(link_flags=variant.link_flags)]))
            if size < base_size:
                savings.append(
                    LinkFlagSaving(
                        flag=" ".join(variant.flags), size=size, saved=base_size - size, cost=variant.cost
                    )
                )
    return sorted(savings, key=lambda saving: saving.size)


def _measure_query(evaluator: SourceEvaluator, delta: BuildDelta, query: GroupingQuery) -> int:
    with evaluator.open_scan_binary(delta) as binary:
        return build_view(read_snapshot([binary], query.required_fields, None), query, 1).total.size
