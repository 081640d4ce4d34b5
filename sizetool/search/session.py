"""One search on a program of any language, from the baseline to the confirmed patch."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

from sizetool.errors import UnfinishedError
from sizetool.process.interrupts import InterruptHandler
from sizetool.process.parallel import map_in_threads
from sizetool.process.runner import CommandCancelledError
from sizetool.protocols.changes import Patch, merge_changes
from sizetool.protocols.program import Program
from sizetool.protocols.validator import PatchCheck, Validator
from sizetool.results.benchmark import BenchmarkVerdict
from sizetool.results.levels import LevelSizes
from sizetool.results.rejections import RejectionCause
from sizetool.results.suggestion import CandidateRanking, Suggestion
from sizetool.search import records
from sizetool.search.candidate_set import CandidateSet, compute_min_saving
from sizetool.search.confirmation import confirm_patch
from sizetool.search.constraints import SlowdownConstraint
from sizetool.search.greedy import GreedySearch
from sizetool.search.measured_patch import MeasuredPatch
from sizetool.search.state import SearchState
from sizetool.search.time_budget import Progress, TimeBudget
from sizetool.search.time_estimator import TimeEstimator
from sizetool.search.trial_runner import TrialError, TrialRunner, raise_original_error

log = logging.getLogger(__name__)
DEFAULT_SECONDS = 600
DEFAULT_BUILDS_PER_LEVEL = 12
MIN_BUILDS_PER_LEVEL = 3  # its baseline, its trials and its verification build
_MAX_ROUNDS = 3  # of searching and confirming
_UNFINISHED_NOTE = "A change was not measured, since a tool hung or was killed; another run tries it again."


@dataclass(frozen=True)
class SearchOptions:
    level: str  # the one optimised for
    constraint_levels: tuple[str, ...] = ()  # no change may grow these
    report_levels: tuple[str, ...] = ()  # measured after the search, if the time budget allows
    try_all: bool = False
    min_saving: int | None = None
    only_names: tuple[str, ...] | None = None


@dataclass(frozen=True)
class SearchOutcome:
    suggestion: Suggestion
    patch: Patch
    is_reproducible: bool  # false after a timeout, an interrupt or a failure, which may be the machine's


def rank_candidates(program: Program, try_all: bool) -> CandidateRanking:
    size = program.build_baseline(program.level)
    candidate_set = CandidateSet(program.language, try_all)
    tree = TrialRunner(program.get_evaluator(program.level)).scan_inlines(())
    candidate_set.load_scan(tree, (), compute_min_saving(size))
    rows = (records.create_ranked_candidate(each, program.root) for each in candidate_set.candidates)
    return CandidateRanking(size, tuple(rows))


def search_program(
    program: Program, options: SearchOptions, validator: Validator, budget: TimeBudget
) -> SearchOutcome:
    """A `budget` without `seconds` gets the default. Trials that are in the cache take no time."""
    if budget.seconds:
        program.build_context.runner.set_time_budget(budget.seconds, budget.start_time)
    with InterruptHandler(program.build_context.executor.cancel_jobs).handle_signals() as interrupts:
        return _SearchSession(program, options, validator, budget, interrupts).run_search()


class _SearchSession:
    def __init__(
        self,
        program: Program,
        options: SearchOptions,
        validator: Validator,
        budget: TimeBudget,
        interrupts: InterruptHandler,
    ) -> None:
        self._program, self._validator, self._budget, self._interrupts = (
            program,
            validator,
            budget,
            interrupts,
        )
        self._failure_causes: set[RejectionCause] = set()
        budget.report_progress(Progress(f"building at -{options.level}"))
        baseline_size, *_ = map(program.build_baseline, (options.level, *options.constraint_levels))
        self._report_levels = _plan_time_budget(budget, options, program.build_time)
        runner = TrialRunner(program.get_evaluator(options.level), self._record_failure)
        constraint_runners = [
            TrialRunner(program.get_evaluator(level), self._record_failure, f"does not build at -{level}")
            for level in options.constraint_levels
        ]
        candidate_set = CandidateSet(
            program.language, options.try_all, validator.read_profile(), options.only_names
        )
        run_benchmark = validator.prepare_benchmark()
        slowdown_constraint = SlowdownConstraint(run_benchmark) if run_benchmark else None
        self._state = SearchState(
            runner,
            candidate_set,
            budget,
            baseline_size,
            options.min_saving or compute_min_saving(baseline_size),
            constraint_runners,
            slowdown_constraint,
        )
        time_estimator = TimeEstimator(
            budget,
            runner.has_fast_trials,
            searched_level_count=1 + len(constraint_runners),
            report_level_count=len(self._report_levels),
            slowdown_constraint=slowdown_constraint,
            verifies_configurations=validator.verifies_configurations,
        )
        self._search = GreedySearch(self._state, time_estimator)

    def run_search(self) -> SearchOutcome:
        state, budget = self._state, self._budget
        state.report_progress("reading the source")
        state.load_scan()
        for _ in range(_MAX_ROUNDS):
            self._select_changes()
            selected_patch = state.patch
            measured_by_level = self._confirm_patch()
            # Other changes may save what a rejected change did.
            has_failed_build = RejectionCause.BUILD_FAILED in self._failure_causes
            if budget.is_interrupted or state.patch == selected_patch or not has_failed_build:
                break
        if self._report_levels and not budget.is_interrupted:
            measured_by_level |= self._measure_report_levels()
        suggestion = self._create_suggestion(measured_by_level)
        is_reproducible = (
            suggestion.ended == "finished"
            and measured_by_level.keys() >= set(self._report_levels)
            and self._failure_causes <= {RejectionCause.CONFLICT}
        )
        return SearchOutcome(suggestion, state.patch, is_reproducible)

    def _record_failure(self, failure: TrialError) -> None:
        self._failure_causes.add(failure.rejection.cause)
        if failure.rejection.cause is RejectionCause.UNFINISHED:
            log.warning("going on without a trial that did not finish: %s", failure.error.summary)

    def _select_changes(self) -> None:
        budget = self._budget
        self._interrupts.on_first_interrupt = self._stop_trials
        try:
            self._search.run_phases()
        except UnfinishedError as error:
            if not budget.is_interrupted and budget.fits_duration(0):
                raise
            log.warning("the search ends here: %s", error.summary)
        self._interrupts.on_first_interrupt = None if budget.is_interrupted else self._stop_after_confirming
        self._program.build_context.runner.reset_cancellation()

    def _confirm_patch(self) -> dict[str, MeasuredPatch]:
        """The exact sizes at the searched levels, once the patch has passed every check."""
        state = self._state
        if self._budget.is_interrupted:
            log.warning("confirming the patch so far; Ctrl-C again gives up")
        measurers: dict[str, Callable[[Patch], MeasuredPatch]] = {
            runner.level: cache(runner.measure_patch) for runner in state.constraint_runners
        }
        checks = [
            *self._validator.list_checks(),
            *(PatchCheck(measure, f"confirming at -{level}") for level, measure in measurers.items()),
        ]
        measured_by_level = {state.runner.level: confirm_patch(state, checks)}
        state.report_progress("confirmed")
        with raise_original_error():
            return measured_by_level | {level: measure(state.patch) for level, measure in measurers.items()}

    def _measure_report_levels(self) -> dict[str, MeasuredPatch]:
        levels = self._report_levels
        self._interrupts.on_first_interrupt = self._stop_trials
        self._state.report_progress("measuring at " + " and ".join(f"-{level}" for level in levels))
        results = map_in_threads(self._measure_report_level, levels, len(levels))
        return {level: measured for level, measured in zip(levels, results, strict=True) if measured}

    def _measure_report_level(self, level: str) -> MeasuredPatch | None:
        with suppress(CommandCancelledError):
            try:
                return TrialRunner(self._program.get_evaluator(level)).measure_patch(self._state.patch)
            except TrialError as failure:
                is_unfinished = failure.rejection.cause is RejectionCause.UNFINISHED
                detail = "" if is_unfinished else ", at which the program does not build"
                log.warning("no figures for -%s%s: %s", level, detail, failure.error.summary)
        return None

    def _create_suggestion(self, measured_by_level: dict[str, MeasuredPatch]) -> Suggestion:
        program, state, budget = self._program, self._state, self._budget
        constraint, delta = state.slowdown_constraint, merge_changes(state.patch)
        benchmark = constraint.benchmark_patch(state.patch) if constraint and state.patch else None
        self._interrupts.on_first_interrupt = None
        program.build_context.runner.reset_cancellation()
        passed_benchmark = benchmark is not None and benchmark.verdict == BenchmarkVerdict.WITHIN
        notes = program.describe_suggestion(state.runner.level, delta)
        if RejectionCause.UNFINISHED in self._failure_causes:
            notes = (_UNFINISHED_NOTE, *notes)
        suggestion = Suggestion(
            configs=tuple(
                LevelSizes(level, each.sizes[0], each.size) for level, each in measured_by_level.items()
            ),
            changes=tuple(
                records.iter_suggested_changes(state, measured_by_level, passed_benchmark=passed_benchmark)
            ),
            rejected=tuple(records.list_rejected_candidates(state)),
            patch=program.language.format_diff(delta),
            root=str(program.root),
            ended="interrupted" if budget.is_interrupted else "budget" if budget.is_exhausted else "finished",
            trials=tuple((round(estimate), saved) for estimate, saved in self._search.first_trials),
            notes=notes,
            benchmark=benchmark,
        )
        return self._validator.complete_suggestion(suggestion, state.patch)

    def _stop_trials(self) -> None:
        self._budget.is_interrupted = True
        self._program.build_context.executor.cancel_jobs()

    def _stop_after_confirming(self) -> None:
        log.warning("stopping once the patch is confirmed; Ctrl-C again gives up")
        self._budget.is_interrupted = True


def _plan_time_budget(budget: TimeBudget, options: SearchOptions, build_time: float) -> Sequence[str]:
    """Set the default of `budget`, and return the report levels that fit in it."""
    budget.build_time = build_time
    if not budget.seconds:
        level_count = 1 + len(options.constraint_levels) + len(options.report_levels)
        budget.seconds = max(DEFAULT_SECONDS, DEFAULT_BUILDS_PER_LEVEL * level_count * build_time)
    min_seconds = MIN_BUILDS_PER_LEVEL * build_time * (1 + len(options.report_levels))
    if options.report_levels and budget.seconds < min_seconds:
        log.warning("the budget is too short to measure other levels, so only -%s is reported", options.level)
        return ()
    return options.report_levels
