"""The search's use of its budget, on a program in which each new trial takes one simulated second."""

from types import SimpleNamespace

import pytest

from sizetool.search.time_budget import TimeBudget
from tests.support.formula_programs import FormulaProgram, build_tree, create_search


@pytest.mark.parametrize("remaining_seconds", [45, 50, 60, 70])
def test_revisiting_leaves_time_to_measure_the_changes_after_a_dropped_one(remaining_seconds, monkeypatch):
    measured_patches = set()

    def compute_saving(names):
        measured_patches.add(frozenset(names))
        return sum(1 if name == "f02" else 200 for name in names)

    monkeypatch.setattr(
        "sizetool.search.time_budget.time", SimpleNamespace(monotonic=lambda: len(measured_patches))
    )
    tree = build_tree(*([("caller", 9), (f"f{index:02}", 400)] for index in range(40)))
    budget = TimeBudget(remaining_seconds)
    state, search = create_search(FormulaProgram(tree, compute_saving), budget)
    changes = [candidate.changes[0] for candidate in state.candidate_set.candidates]
    state.add_changes(*changes)
    budget.start_time, search._time_estimator.trial_durations = (
        len(measured_patches),
        dict.fromkeys(changes, 1.0),
    )
    assert search._revisit_changes()
    assert state.patch == (*changes[:2], *changes[3:])
    assert budget.elapsed <= remaining_seconds
