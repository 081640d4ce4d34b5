"""Ranks inlined definitions, searches for a patch, and verifies it."""

from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from copy import replace
from pathlib import Path
from typing import Any

from sizetool.build.execution.result_cache import load_result, store_result
from sizetool.build.options import BuildOptions, PathLike, parse_levels, select_report_levels
from sizetool.errors import InputError
from sizetool.frontends import select_frontend
from sizetool.protocols.changes import merge_changes
from sizetool.protocols.transformation import Transformation
from sizetool.results.suggestion import CandidateRanking, Suggestion
from sizetool.search.session import SearchOptions, rank_candidates, search_program
from sizetool.search.time_budget import Progress, TimeBudget
from sizetool.validation.benchmarks import BenchOptions
from sizetool.validation.options import ValidationOptions
lazy from sizetool.api.scan import create_query


def candidates(
    binary: PathLike,
    build: PathLike | None = None,
    *,
    everything: bool = False,
    options: BuildOptions | None = None,
) -> CandidateRanking:
    """Rank and classify the definitions whose inlined copies cost most, with no trial build."""
    with select_frontend(binary).open_program(binary, build, options or BuildOptions()) as program:
        return rank_candidates(program, everything)


def suggest(
    binary: PathLike,
    build: PathLike | None = None,
    *,
    opt: str | None = None,
    everything: bool = False,
    budget: float | None = None,
    min_saving: int | None = None,
    only: Collection[str] | None = None,
    other_levels: bool = True,
    profile: PathLike | None = None,
    bench: BenchOptions | str | None = None,
    test: str | None = None,
    filter: str | None = None,
    options: BuildOptions | None = None,
    transformations: Sequence[Transformation[Any]] = (),
    progress: Callable[[Progress], None] = lambda _: None,
) -> Suggestion:
    """Search for the patch that makes `binary` smallest, and confirm it with a verification build.

    `build` is the build directory; an .mlir file needs none. `opt` names levels, such as "O2,Os": the first
    is optimised for and the others must not grow. `everything` also tries code not classified as cold.
    `budget` is in seconds. `only` limits the search to the definitions of those names. Without `opt`, O2 and
    Os are measured too, unless `other_levels` is false. `transformations` are tried in addition to the
    built-in ones. The other parameters are the command's options of those names.
    """
    time_budget = TimeBudget(budget, report_progress=progress)
    validation = ValidationOptions(
        profile, BenchOptions(bench) if isinstance(bench, str) else bench, test, filter
    )
    query = create_query("file", filter, "file,symbol") if filter else None
    frontend = select_frontend(binary)
    with (
        frontend.open_program(binary, build, options or BuildOptions(), transformations) as program,
        ExitStack() as stack,
    ):
        level, *constraint_levels = parse_levels(opt) if opt else (program.level,)
        validator = frontend.create_validator(program, level, validation, stack)
        if level == "O0":
            raise InputError("a build without optimisation inlines nothing; pass --opt O2 or --opt Os")
        search_options = SearchOptions(
            level,
            tuple(constraint_levels),
            select_report_levels(level) if other_levels and not opt else (),
            everything,
            min_saving,
            None if only is None else tuple(sorted(only)),
        )

        def compute_cache_key() -> object:
            """Return None while any input is unknown, as before a build's first compilation."""
            input_keys = program.compute_cache_key(level), validator.compute_cache_key()
            return (input_keys, search_options, filter) if all(input_keys) else None

        if (cache_key := compute_cache_key()) and (
            cached := load_result(program.build_context, cache_key, Suggestion)
        ):
            return cached
        outcome = search_program(program, search_options, validator, time_budget)
        suggestion = replace(outcome.suggestion, binary=Path(binary).name)
        suggestion = frontend.add_build_details(
            suggestion, program, merge_changes(outcome.patch), validation, query
        )
        if outcome.is_reproducible and (cache_key := compute_cache_key()):
            store_result(program.build_context, cache_key, suggestion, validator.list_input_paths())
        return suggestion
