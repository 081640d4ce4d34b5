"""Predicts whether more work fits in the time budget, after the time that confirming the patch takes."""

from dataclasses import dataclass, field

from sizetool.protocols.changes import Change, Patch
from sizetool.search.constraints import SlowdownConstraint
from sizetool.search.time_budget import TimeBudget

# Durations in clean builds.
_FAST_TRIAL_BASELINE = 1.3  # it also writes IR, assembly and debug info
_SCAN = 0.8
_OTHER_CONFIGURATIONS = 0.7
_REPORT_LEVEL = 2.5  # its baseline and its verification build


@dataclass
class TimeEstimator:
    budget: TimeBudget
    has_fast_trials: bool
    searched_level_count: int = 1  # measured during the search
    report_level_count: int = 0  # measured after it
    slowdown_constraint: SlowdownConstraint | None = None
    verifies_configurations: bool = False
    trial_durations: dict[Change, float] = field(default_factory=dict)  # 0 until the trial ends

    def fits_time_budget(
        self, patch: Patch, trial_count: int = 0, scan_count: float = 0, changes_to_remeasure: Patch = ()
    ) -> bool:
        """Whether that work fits, and confirming `patch` after it."""
        build_time = self.budget.build_time / (_FAST_TRIAL_BASELINE if self.has_fast_trials else 1)
        patch_time = self._estimate_patch_time(patch)
        seconds = self.searched_level_count * build_time
        seconds += self.report_level_count * (_REPORT_LEVEL * build_time + patch_time)
        if self.verifies_configurations:
            seconds += _OTHER_CONFIGURATIONS * build_time
        if (constraint := self.slowdown_constraint) and not constraint.was_violated:
            # A bisection, then the trials of the patch without its slow changes.
            seconds += constraint.benchmark_time * len(patch) / 2 + patch_time
        seconds += trial_count * self._estimate_trial_time() + scan_count * _SCAN * build_time
        return self.budget.fits_duration(seconds + self._estimate_patch_time(changes_to_remeasure))

    def _estimate_trial_time(self) -> float:
        recent = list(self.trial_durations.values())[-5:]
        return sum(recent) / len(recent) if recent else self.budget.build_time / 8

    def _estimate_patch_time(self, patch: Patch) -> float:
        return sum(self.trial_durations.get(change) or self._estimate_trial_time() for change in patch)
