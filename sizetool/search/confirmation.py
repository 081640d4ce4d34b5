"""Replaces the trial sizes of a search by those of verification builds from patched source."""

from collections.abc import Sequence

from sizetool.protocols.evaluator import ExactBuild
from sizetool.protocols.validator import PatchCheck
from sizetool.results.rejections import Rejection, RejectionCause
from sizetool.search.measured_patch import MeasuredPatch
from sizetool.search.state import SearchState

_NO_SAVING = Rejection(RejectionCause.SAVING_TOO_SMALL, "saves nothing in a verification build")


def confirm_patch(state: SearchState, checks: Sequence[PatchCheck] = ()) -> MeasuredPatch:
    """The state's patch with exact sizes, after dropping any change that those or `checks` reject."""
    while True:
        state.enforce_slowdown_limit()
        patch = state.patch
        exact = state.correct_sizes(ExactBuild.VERIFICATION, "confirming with a verification build")
        # The last change has no later one to pay for it; an earlier one was judged with those after it.
        trial_savings = dict(state.measured.iter_savings())
        for change, saved in exact.iter_savings():
            if saved <= 0 and (trial_savings[change] > 0 or change is exact.patch[-1]):
                state.drop_changes({change: _NO_SAVING})
                break
        for check in checks:
            if patch and state.patch == patch:
                state.enforce_check(check)
        if state.patch == patch:
            return exact
