"""The patch that a search has so far, and the operations that keep it measured and within its constraints."""

from collections.abc import Callable, Mapping, Sequence

from sizetool.process.parallel import map_in_threads
from sizetool.protocols.changes import Change, Patch
from sizetool.protocols.evaluator import ExactBuild
from sizetool.protocols.validator import PatchCheck
from sizetool.results.rejections import Rejection, RejectionCause
from sizetool.search.candidate_set import CandidateSet
from sizetool.search.constraints import SlowdownConstraint
from sizetool.search.measured_patch import MeasuredPatch
from sizetool.search.time_budget import Progress, TimeBudget
from sizetool.search.trial_runner import TrialError, TrialRunner

_BENCHMARK_FAILURE = "fails the benchmark"


class SearchState:
    """`measured` is valid at every moment, so a search may stop at any."""

    def __init__(
        self,
        runner: TrialRunner,
        candidate_set: CandidateSet,
        budget: TimeBudget,
        baseline_size: int,
        min_saving: int,
        constraint_runners: Sequence[TrialRunner] = (),
        slowdown_constraint: SlowdownConstraint | None = None,
    ) -> None:
        """A change must save `min_saving` bytes, and not grow the level of any of `constraint_runners`."""
        self.runner = runner
        self.candidate_set = candidate_set
        self.budget = budget
        self.min_saving = min_saving
        self.constraint_runners = constraint_runners
        self.slowdown_constraint = slowdown_constraint
        self.measured = MeasuredPatch((), (baseline_size,))
        self.scanned_patch: Patch = ()

    @property
    def patch(self) -> Patch:
        return self.measured.patch

    def report_progress(self, activity: str) -> None:
        measured = self.measured
        self.budget.report_progress(
            Progress(activity, measured.sizes[0], measured.saved, len(measured.patch))
        )

    def load_scan(self) -> None:
        """Give the candidate set the scan of `patch`. The evaluator prepares trials in the meantime."""
        patch = self.scanned_patch = self.patch
        tasks: list[Callable[[], None]] = [
            lambda: self.candidate_set.load_scan(self.runner.scan_inlines(patch), patch, self.min_saving),
            lambda: self.runner.prepare_trials(patch),
        ]
        map_in_threads(lambda task: task(), tasks, len(tasks))

    def correct_sizes(self, build: ExactBuild, activity: str) -> MeasuredPatch:
        """The patch with the sizes of `build`, after dropping any change with which that fails."""
        results: dict[Patch, MeasuredPatch] = {}

        def correct_prefix(prefix: Patch) -> None:
            scanned_count = len(self.scanned_patch)
            is_exact = build is ExactBuild.SCAN and prefix[:scanned_count] == self.scanned_patch
            measured = self.measured.get_prefix(len(prefix))
            results[prefix] = self.runner.correct_sizes(measured, build, scanned_count if is_exact else 0)

        self.enforce_check(PatchCheck(correct_prefix, activity))
        return results[self.patch]

    def enforce_check(self, check: PatchCheck) -> bool:
        """Drop changes until the patch passes `check`. Return whether any was dropped."""
        self.report_progress(check.activity)
        original_patch = self.patch
        while failing := self.runner.find_failing_change(check, self.patch):
            self.drop_changes(dict([failing]))
        return self.patch != original_patch

    def enforce_slowdown_limit(self) -> bool:
        """Drop the changes that are too slow. Return whether any ever was; new ones are then benchmarked."""
        if (constraint := self.slowdown_constraint) is None:
            return False

        def benchmark_prefix(prefix: Patch) -> None:
            constraint.select_changes_to_drop(self.measured.get_prefix(len(prefix)))

        while True:
            if self.enforce_check(PatchCheck(benchmark_prefix, "running the benchmark", _BENCHMARK_FAILURE)):
                constraint.was_violated = True
            if not (rejections := constraint.select_changes_to_drop(self.measured)):
                return constraint.was_violated
            self.drop_changes(rejections)

    def add_changes(self, *changes: Change) -> None:
        """Append `changes`, or reject the first of them if together they violate a constraint."""
        if not (measured := self._extend_checked(self.measured, *changes)):
            return
        if (constraint := self.slowdown_constraint) and constraint.was_violated:
            try:
                rejection = self.runner.run_check(
                    constraint.find_rejection, measured.patch, _BENCHMARK_FAILURE
                )
            except TrialError as failure:
                rejection = failure.rejection
            if rejection:
                self.candidate_set.reject_change(changes[0], rejection, include_similar=True)
                return
        self._set_measured(measured)

    def drop_changes(self, rejections: Mapping[Change, Rejection]) -> None:
        for change, rejection in rejections.items():
            self.candidate_set.reject_change(change, rejection, include_similar=True)
        self.replace_patch(tuple(change for change in self.patch if change not in rejections))

    def replace_patch(self, patch: Patch) -> None:
        """Measure `patch` from its first difference, omitting the changes that fail or grow another level."""
        shared_count = 0
        while (
            shared_count < min(len(patch), len(self.patch))
            and patch[shared_count] is self.patch[shared_count]
        ):
            shared_count += 1
        measured = self.measured.get_prefix(shared_count)
        for change in patch[shared_count:]:
            self.report_progress(f"measuring {change.definition.name} again")
            measured = self._extend_checked(measured, change) or measured
        self._set_measured(measured)

    def _set_measured(self, measured: MeasuredPatch) -> None:
        self.measured = measured
        self.report_progress("choosing the next change")
        self.candidate_set.update_estimates(measured.patch, self.min_saving)

    def _extend_checked(self, measured: MeasuredPatch, *changes: Change) -> MeasuredPatch | None:
        """`measured` with `changes`. None, with the first rejected, if they fail or grow another level."""
        try:
            extended = self.runner.extend_patch(measured, *changes)
            for runner in self.constraint_runners:
                zeroed = MeasuredPatch(measured.patch, (0,) * len(measured.sizes))
                if (growth := runner.extend_patch(zeroed, *changes).size) > 0:
                    message = f"grows -{runner.level} by {growth:,} bytes"
                    self.candidate_set.reject_change(
                        changes[0], Rejection(RejectionCause.GROWS_OTHER_LEVEL, message)
                    )
                    return None
        except TrialError as failure:
            self.candidate_set.reject_change(changes[0], failure.rejection)
            return None
        return extended
