"""The selection: repeatedly takes the change with the best measured saving, then revisits those it took."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice

from sizetool.process.runner import CommandCancelledError
from sizetool.protocols.changes import Change, Patch
from sizetool.protocols.evaluator import ExactBuild
from sizetool.results.rejections import Rejection, RejectionCause
from sizetool.search.candidate_set import MIN_SAVING_PER_LINE, CandidateState
from sizetool.search.state import SearchState
from sizetool.search.time_budget import SearchStoppedError
from sizetool.search.time_estimator import TimeEstimator
from sizetool.search.trial_runner import TrialError, TrialRunner

MIN_OVERLAP = 0.3  # the share of a candidate's bytes that another must claim to compete with it
COMPETITOR_MARGIN = 1.15  # by which a competitor's priority must exceed a measured saving to get a trial
SIMPLER_SHARE = 0.5  # of the saving of new declarations, with which a simpler change is preferred
FEW_TRIALS = 12  # with time for fewer trials than this, the fast ones go first
LINK_COST = 0.15  # the fixed cost of a trial, as a share of compiling all the code
RESCAN_CHANGE_COUNT = 16
RESCAN_SAVING = 10  # times the minimum saving: a smaller saving hardly changes what else is inlined


class GreedySearch:
    def __init__(self, state: SearchState, time_estimator: TimeEstimator) -> None:
        self.first_trials: list[tuple[float, int]] = []  # the estimate and the saving of each
        self._state = state
        self._runner = state.runner
        self._candidate_set = state.candidate_set
        self._min_saving = state.min_saving
        self._time_estimator = time_estimator
        self._paired: set[CandidateState] = set()

    def run_phases(self) -> None:
        """Improve the state's patch until no change helps, the time budget ends or the user interrupts."""
        with suppress(SearchStoppedError, CommandCancelledError):
            self._add_best_changes()
            while self._try_pairs():
                self._add_best_changes()
            self._candidate_set.includes_low_priority = True
            self._candidate_set.update_estimates(self._state.patch, self._min_saving)
            self._add_best_changes()
            if self._revisit_changes():
                self._add_best_changes()
            if self._state.enforce_slowdown_limit():  # others may now save what the dropped changes did
                self._add_best_changes()

    def _add_best_changes(self) -> None:
        while True:
            leader = max(self._list_open_candidates(), key=lambda each: each.priority, default=None)
            is_exhausted = leader is None or leader.priority < self._min_saving
            if self._is_rescan_due(is_exhausted) and self._rescan_patch():
                continue
            if leader is None or is_exhausted:
                return
            if self._runner.has_fast_trials and not self._fits_trials(FEW_TRIALS):
                leader = max(self._list_worthwhile_candidates(), key=self._estimate_saving_rate)
            best = self._select_simpler(self._select_best_in_chain(leader))
            if best.best_change and best.saved >= self._min_saving:
                self._state.add_changes(best.best_change)

    def _list_open_candidates(self) -> list[CandidateState]:
        taken = set(self._state.patch)
        return [
            each
            for each in self._candidate_set.candidates
            if each.open_changes and taken.isdisjoint(each.changes)
        ]

    def _list_worthwhile_candidates(self) -> list[CandidateState]:
        return [each for each in self._list_open_candidates() if each.priority >= self._min_saving]

    def _estimate_saving_rate(self, candidate: CandidateState) -> float:
        """Its priority divided by the cost of its trial, which compiles the callers of its copies."""
        index = candidate.definition_index
        return candidate.priority / (
            LINK_COST
            + (0.0 if index is None else self._candidate_set.estimates.compute_affected_fraction(index))
        )

    def _is_rescan_due(self, is_exhausted: bool) -> bool:
        """Estimates follow each change, but only a rescan shows what the compiler inlines instead."""
        state = self._state
        if not self._runner.has_fast_trials or not set(state.scanned_patch) <= set(state.patch):
            return state.patch != state.scanned_patch
        savings = [
            saved for change, saved in state.measured.iter_savings() if change not in state.scanned_patch
        ]
        return sum(savings) >= RESCAN_SAVING * self._min_saving and (
            is_exhausted or len(savings) >= RESCAN_CHANGE_COUNT
        )

    def _rescan_patch(self) -> bool:
        state = self._state
        scan_count = 2.5 if self._runner.has_fast_trials else 0  # with time to use what the scan finds
        if not self._time_estimator.fits_time_budget(state.patch, scan_count=scan_count):
            return False
        state.measured = state.correct_sizes(ExactBuild.SCAN, "scanning the patched build")
        state.load_scan()
        return True

    def _select_best_in_chain(self, candidate: CandidateState) -> CandidateState:
        """Also measure the definitions of its inline chains, which claim the same bytes, if they may win."""
        self._measure_candidate(candidate)
        while candidate.saved >= self._min_saving:
            competitors = [
                each
                for each in self._find_competitors(candidate)
                if each.trial_base != self._state.patch
                and each.priority > candidate.saved * COMPETITOR_MARGIN
            ]
            if not competitors or not self._fits_trials(3):
                break
            competitor = max(competitors, key=lambda each: each.priority)
            self._measure_candidate(competitor)
            candidate = max(candidate, competitor, key=lambda each: each.saved)
        return candidate

    def _select_simpler(self, candidate: CandidateState) -> CandidateState:
        """Instead of new special members, a simpler change to the same bytes, if it saves nearly as much."""
        change = candidate.best_change
        if not (change and change.declaration_count > 1 and candidate.saved >= self._min_saving):
            return candidate
        competitors = [
            each
            for each in self._find_competitors(candidate)
            if each.priority >= SIMPLER_SHARE * candidate.saved
            and not any(other.declaration_count for other in each.open_changes)
        ]
        for competitor in sorted(competitors, key=lambda each: -each.priority)[:2]:
            if self._fits_trials(2):
                self._measure_candidate(competitor)
                if competitor.saved >= max(self._min_saving, SIMPLER_SHARE * candidate.saved):
                    return competitor
        return candidate

    def _find_competitors(self, candidate: CandidateState) -> list[CandidateState]:
        open_candidates = set(self._list_open_candidates())
        return [
            each
            for each in self._candidate_set.find_overlapping(candidate, MIN_OVERLAP)
            if each in open_candidates
        ]

    def _measure_candidate(self, candidate: CandidateState) -> None:
        """Try its changes after the current patch, and record the best."""
        if candidate.trial_base == self._state.patch and candidate.best_change not in candidate.rejections:
            candidate.estimate_at_trial = candidate.best_estimate  # the measurement outranks a new estimate
            return
        is_first_trial = candidate.trial_base is None
        savings: dict[Change, int] = {}
        for change in sorted(candidate.open_changes, key=lambda each: -candidate.change_estimates[each]):
            if (
                self._should_try(candidate, change, savings)
                and (saved := self._try_change(candidate, change)) is not None
            ):
                savings[change] = saved

        def rank_change(change: Change) -> tuple[float, int]:
            """Among equal savings, the smaller patch."""
            is_long = change.declaration_count > 1 and savings[change] * SIMPLER_SHARE >= self._min_saving
            edit_length = sum(len(edit.text) + edit.end - edit.start for edit in change.delta.edits)
            return savings[change] * (SIMPLER_SHARE if is_long else 1), -edit_length

        candidate.best_change = max(savings, key=rank_change, default=None)
        candidate.saved = savings[candidate.best_change] if candidate.best_change else 0
        candidate.trial_base, candidate.estimate_at_trial = self._state.patch, candidate.best_estimate
        if is_first_trial and savings and not self._candidate_set.includes_low_priority:
            self.first_trials.append((candidate.estimate, next(iter(savings.values()))))

    def _should_try(self, candidate: CandidateState, change: Change, savings: dict[Change, int]) -> bool:
        """`savings` are those of the candidate's changes that were tried before `change`."""
        if not savings:
            return True
        best_saving = max(savings.values())
        if change.kind.is_partial:  # each costs a whole build, and moves only part of the bytes
            if any(each.declaration_count > 1 for each in savings):
                return change.share >= SIMPLER_SHARE
            return best_saving < self._min_saving <= candidate.estimate * change.share / 4
        if change.kind.affects_out_of_line_copies:
            return best_saving > -candidate.estimate / 2 and self._fits_trials(6)
        # The plainer change replaces one that saves no more.
        return bool(candidate.definition.calls) and best_saving >= self._min_saving

    def _try_change(self, candidate: CandidateState, change: Change) -> int | None:
        """What `change` saves after the current patch; None if that rejects it."""
        self._require_trial_time()
        self._state.report_progress(f"trying {change.definition.name}")
        with ThreadPoolExecutor() as executor:
            # Idle cores run the likely next trials. Those only fill the cache, so -j changes no result.
            for other in islice(
                self._iter_likely_changes(candidate, change), self._runner.count_idle_slots(change)
            ):
                self._time_estimator.trial_durations[other] = 0.0
                executor.submit(self._time_trial, self._runner.create_silent_runner(), other)
            try:
                saved = self._time_trial(self._runner, change)
            except TrialError as failure:
                candidate.rejections[change] = failure.rejection
                return None
        if review_cost := self._describe_review_cost(change, saved):
            message = f"saves {saved:,} bytes, too few for {review_cost}"
            candidate.rejections[change] = Rejection(RejectionCause.SAVING_TOO_SMALL, message)
            return None
        return saved

    def _time_trial(self, runner: TrialRunner, change: Change) -> int:
        """Return the saving of `change`, and record the duration of its trial."""
        start_time, measured = time.monotonic(), self._state.measured
        saved = measured.size - runner.extend_patch(measured, change).size
        durations = self._time_estimator.trial_durations
        durations[change] = max(time.monotonic() - start_time, durations.get(change, 0.0))
        return saved

    def _describe_review_cost(self, change: Change, saved: int) -> str:
        """What makes `change` too long for a saving that would pay for one line; empty if it is not."""
        min_saving = self._min_saving
        if min_saving <= saved < change.mark_count * min(min_saving, MIN_SAVING_PER_LINE):
            return f"marks on {change.mark_count:,} calls"
        if min_saving <= saved < change.declaration_count * min_saving:
            return f"{change.declaration_count} new declarations"
        return ""

    def _iter_likely_changes(self, current: CandidateState, running: Change) -> Iterator[Change]:
        others = sorted(self._list_worthwhile_candidates(), key=lambda each: -each.priority)
        for candidate in (current, *others):
            for change in candidate.open_changes:
                is_likely = (
                    not change.kind.is_partial and candidate.change_estimates[change] >= self._min_saving
                )
                if is_likely and change is not running and change not in self._time_estimator.trial_durations:
                    yield change

    def _try_pairs(self) -> bool:
        """Without its callee's body a wrapper may be inlined itself, so the two can pay only together."""
        original_patch = self._state.patch
        for candidate in sorted(self._list_open_candidates(), key=lambda each: -each.estimate):
            callee = candidate.best_change
            if callee and candidate not in self._paired and (wrapper := self._find_wrapper_change(candidate)):
                self._paired.add(candidate)
                self._require_trial_time()
                self._state.report_progress(f"trying {callee.definition.name} with {wrapper.definition.name}")
                with suppress(TrialError):  # each of the two keeps the result of its own trial
                    self._try_pair(wrapper, callee)
        return self._state.patch != original_patch

    def _find_wrapper_change(self, candidate: CandidateState) -> Change | None:
        index = candidate.definition_index
        if (
            candidate.estimate < 4 * self._min_saving
            or index is None
            or candidate not in self._list_open_candidates()
        ):
            return None
        if (wrapper_index := self._candidate_set.estimates.find_dominant_caller(index)) is None:
            return None
        (wrapper,) = self._candidate_set.add_definitions([wrapper_index])
        if wrapper not in self._list_open_candidates():
            return None
        return next((change for change in wrapper.open_changes if not change.kind.is_partial), None)

    def _try_pair(self, wrapper: Change, callee: Change) -> None:
        patch, measure = self._state.patch, self._runner.measure_trial_size
        pair_size = measure((*patch, wrapper, callee), patch)
        if measure(patch, patch[:-1]) - pair_size < 2 * self._min_saving:
            return
        if measure((*patch, wrapper), patch) - pair_size >= self._min_saving:
            self._state.add_changes(wrapper, callee)
        else:
            self._state.add_changes(wrapper)

    def _revisit_changes(self) -> bool:
        """Drop the changes that later ones made useless, and swap in alternatives that now save more."""
        original_patch = patch = self._state.patch
        intact_count = 0  # the changes before the first that differs; all others must be measured again
        for index, change in enumerate(original_patch[:-1]):
            if patch == original_patch:
                intact_count = index
            if self._time_estimator.fits_time_budget(
                original_patch, trial_count=1, changes_to_remeasure=original_patch[intact_count:]
            ):
                self._state.report_progress(f"revisiting {change.definition.name}")
                with suppress(TrialError):  # the change stays, since the patch is not measured without it
                    patch = self._revisit_change(patch, change)
        if patch != original_patch:
            self._state.replace_patch(patch)
        return patch != original_patch

    def _revisit_change(self, patch: Patch, change: Change) -> Patch:
        """`patch` without `change`, with an alternative to it, or as it is."""
        measure = self._runner.measure_trial_size
        size = measure(patch, patch[:-1])
        remainder = tuple(other for other in patch if other is not change)
        if measure(remainder, patch) < size + self._min_saving:
            rejection = Rejection(RejectionCause.SAVING_TOO_SMALL, "later changes made it useless")
            self._candidate_set.reject_change(change, rejection, include_similar=True)
            return remainder
        for alternative in self._candidate_set.get_candidate(change).open_changes:
            if alternative.kind.is_partial or alternative.declaration_count > change.declaration_count:
                continue
            swapped = tuple(alternative if other is change else other for other in patch)
            try:
                if measure(swapped, patch) < size:
                    return swapped
            except TrialError as failure:
                self._candidate_set.reject_change(alternative, failure.rejection)
        return patch

    def _fits_trials(self, trial_count: int) -> bool:
        return self._time_estimator.fits_time_budget(self._state.patch, trial_count)

    def _require_trial_time(self) -> None:
        if not self._fits_trials(1):
            raise SearchStoppedError
