"""TrialRunner: calls a PatchEvaluator, and turns each way in which that can fail into a Rejection."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from sizetool.errors import BuildError, SizetoolError, UnfinishedError
from sizetool.patch.delta import NO_DELTA, BuildDelta
from sizetool.patch.edits import EditConflictError
from sizetool.protocols.changes import Change, Patch, merge_changes
from sizetool.protocols.evaluator import ExactBuild, PatchEvaluator
from sizetool.protocols.validator import PatchCheck
from sizetool.results.rejections import Rejection, RejectionCause
from sizetool.search.bisection import bisect_prefixes
from sizetool.search.measured_patch import MeasuredPatch
from sizetool.snapshot.inline_tree import InlineTree

_PARALLEL_BUILDS = 4  # of a correction; a build with a single large unit leaves the other cores idle


class TrialError(Exception):
    """A delta could not be measured, or failed a check. `error` is what the evaluator or check raised."""

    def __init__(self, rejection: Rejection, error: SizetoolError) -> None:
        super().__init__(rejection.message)
        self.rejection, self.error = rejection, error


class TrialRunner:
    """Its methods raise TrialError, except where they say otherwise."""

    def __init__(
        self,
        evaluator: PatchEvaluator,
        on_failure: Callable[[TrialError], None] = lambda _: None,
        failure_prefix: str = "does not build",
    ) -> None:
        """`failure_prefix` starts the message of the rejection for a BuildError."""
        self._evaluator = evaluator
        self._on_failure = on_failure
        self._failure_prefix = failure_prefix

    @property
    def level(self) -> str:
        return self._evaluator.level

    @property
    def has_fast_trials(self) -> bool:
        return self._evaluator.has_fast_trials

    def create_silent_runner(self) -> TrialRunner:
        """A runner for speculative trials, whose failures are not recorded."""
        return TrialRunner(self._evaluator)

    def count_idle_slots(self, change: Change) -> int:
        return self._evaluator.count_idle_slots(change.delta)

    def scan_inlines(self, patch: Patch) -> InlineTree:
        """`patch` is known to build, so a failure is raised as it is, and ends the search."""
        return self._evaluator.scan_inlines(merge_changes(patch)).tree

    def prepare_trials(self, patch: Patch) -> None:
        """`patch` was scanned. A failure is raised as it is."""
        self._evaluator.prepare_trials(merge_changes(patch))

    @contextmanager
    def open_binary(self, delta: BuildDelta) -> Iterator[Path]:
        """The verification build. A failure of the caller's use of it is a TrialError too."""
        with self._convert_failures(), self._evaluator.open_binary(delta) as binary:
            yield binary

    def measure_size(self, delta: BuildDelta) -> int:
        with self._convert_failures():
            return self._evaluator.measure_size(delta)

    def measure_trial_size(self, patch: Patch, base: Patch) -> int:
        with self._convert_failures():
            return self._evaluator.measure_trial_size(_merge_checked(patch), merge_changes(base))

    def extend_patch(self, measured: MeasuredPatch, *changes: Change) -> MeasuredPatch:
        """`measured` with further `changes`, each measured by a trial."""
        for change in changes:
            base = measured.patch
            # A difference of two trials, so that an error that was corrected earlier does not return.
            growth = self.measure_trial_size((*base, change), base) - self.measure_trial_size(base, base[:-1])
            measured = measured.append_change(change, growth)
        return measured

    def measure_patch(self, patch: Patch) -> MeasuredPatch:
        """The exact size after each change, at a level for which the search did not choose them."""
        with self._convert_failures():
            scanned_size = self._evaluator.scan_inlines(NO_DELTA).size
        measured = self.extend_patch(MeasuredPatch((), (scanned_size,)), *patch)
        if self.measure_size(merge_changes(patch)) == measured.size:
            return measured
        offset = self.measure_size(NO_DELTA) - scanned_size  # the error may be in the baseline already
        return self.correct_sizes(measured.shift_sizes(offset), ExactBuild.VERIFICATION)

    def correct_sizes(
        self, measured: MeasuredPatch, build: ExactBuild, exact_count: int = 0
    ) -> MeasuredPatch:
        """`measured` with the sizes of `build`, given that the size after `exact_count` changes is right.

        One exact build suffices where the trials add up to it. Otherwise, bisection finds the changes at
        which the error changes.
        """
        evaluator, patch = self._evaluator, measured.patch
        with self._convert_failures():
            delta = _merge_checked(patch)
            if build is ExactBuild.VERIFICATION:
                offset, size = 0, evaluator.measure_size(delta)
            else:  # debug info may itself change the size
                offset = measured.sizes[0] - evaluator.scan_inlines(NO_DELTA).size
                size = evaluator.scan_inlines(delta).size
            if not (error := size + offset - measured.size):
                return measured
            measure_prefix = evaluator.create_corrector(delta, build)
            ranges = bisect_prefixes(
                {exact_count: 0, len(patch): error},
                lambda count: measure_prefix(merge_changes(patch[:count])) + offset - measured.sizes[count],
                thread_count=_PARALLEL_BUILDS,
            )
        errors = {count: each.before for each in ranges for count in range(each.start, each.end)}
        errors[len(patch)] = error
        return MeasuredPatch(
            patch, tuple(size + errors.get(count, 0) for count, size in enumerate(measured.sizes))
        )

    def run_check[Result](self, run: Callable[[Patch], Result], patch: Patch, failure_prefix: str) -> Result:
        with self._convert_failures(failure_prefix):
            _merge_checked(patch)
            return run(patch)

    def find_failing_change(self, check: PatchCheck, patch: Patch) -> tuple[Change, Rejection] | None:
        """The first change with which `patch` fails `check`; None if it passes.

        A failure of the unpatched program is raised as it is, and ends the run.
        """

        def find_failure(change_count: int) -> TrialError | None:
            try:
                self.run_check(check.run, patch[:change_count], check.failure_prefix)
            except TrialError as failure:
                return failure
            return None

        if (first_failure := find_failure(len(patch))) is None:
            return None
        with raise_original_error():
            check.run(())
        # The upper bound lies beyond the patch, so that the whole patch is blamed only if it fails again.
        ranges = bisect_prefixes(
            {0: None, len(patch) + 1: first_failure},
            find_failure,
            lambda each: each.before is None and each.after is not None,
        )
        for each in ranges:
            if each.after is not None and each.end <= len(patch):
                return patch[each.start], each.after.rejection
        if first_failure.rejection.cause is RejectionCause.UNFINISHED:
            return None
        raise BuildError(
            "error: the same patch passed once and failed once; make the build and --test repeatable"
        )

    @contextmanager
    def _convert_failures(self, failure_prefix: str = "") -> Iterator[None]:
        try:
            yield
        except (EditConflictError, BuildError, UnfinishedError) as error:
            failure = TrialError(_create_rejection(error, failure_prefix or self._failure_prefix), error)
            self._on_failure(failure)
            raise failure from None


@contextmanager
def raise_original_error() -> Iterator[None]:
    """For a build that the run cannot continue without: its failure is the user's error, not a rejection."""
    try:
        yield
    except TrialError as failure:
        raise failure.error from None


def _merge_checked(patch: Patch) -> BuildDelta:
    delta = merge_changes(patch)
    delta.check_conflicts()
    return delta


def _create_rejection(error: SizetoolError, failure_prefix: str) -> Rejection:
    match error:
        case EditConflictError():
            return Rejection(RejectionCause.CONFLICT, "another change rewrites the same text")
        case UnfinishedError():
            return Rejection(RejectionCause.UNFINISHED, f"not measured: {error.summary}")
    return Rejection(RejectionCause.BUILD_FAILED, f"{failure_prefix}: {error.summary}")
