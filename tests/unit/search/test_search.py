"""The search's choices, on programs whose size is a formula and whose best patch is therefore known."""

from dataclasses import replace

import pytest

from sizetool.analysis.inlining.estimates import FUNCTION_OVERHEAD, SavingEstimator
from sizetool.errors import BuildError
from sizetool.languages.cxx.transformations.cold import ColdTransformation
from sizetool.languages.cxx.transformations.noinline import NoinlineTransformation
from sizetool.protocols.changes import merge_changes
from sizetool.results.benchmark import BenchmarkResult
from sizetool.search.constraints import SlowdownConstraint
from tests.support.formula_programs import (
    DISJOINT_TREE,
    NESTED_TREE,
    FormulaProgram,
    build_tree,
    create_additive_saving,
    get_changed_names,
    search_savings,
)

CALL_SIZE = 13  # with the two arguments that a C name is assumed to have


def test_the_estimate_follows_accepted_steps():
    estimates = SavingEstimator(NESTED_TREE)
    assert estimates.savings.tolist() == [
        0,
        10 * (420 - CALL_SIZE) - 420 - FUNCTION_OVERHEAD,
        10 * (400 - CALL_SIZE) - 400 - FUNCTION_OVERHEAD,
    ]
    estimates.apply_outlining([2])
    assert estimates.savings[1] == 10 * 20 - (20 + CALL_SIZE) - FUNCTION_OVERHEAD
    estimates.apply_outlining([1])
    # One copy is left, in the body of `outer`.
    assert estimates.savings[2] == -CALL_SIZE - FUNCTION_OVERHEAD


def test_estimate_accounts_for_arguments_and_accessors():
    def estimate_saving(symbol, name, size):
        tree = build_tree([("f", 9), (name, size)])
        return SavingEstimator(replace(tree, symbol=["f", symbol])).savings[1]

    assert (
        estimate_saving("_ZN1A1fEv", "A::f", 100) - estimate_saving("_ZN1A1fEiSt4pairIiiE", "A::f", 100)
        == 10 * 2 * 4
    )
    assert estimate_saving("_ZN1A1fEv", "A::f", 20) < 0 < estimate_saving("_ZN1AD2Ev", "A::~A", 20)
    assert estimate_saving("_ZN1AC2Ev", "A::A", 30) < estimate_saving("_ZN1A1fEv", "A::f", 30)


def test_only_changes_with_a_measured_saving_are_kept():
    assert search_savings(FormulaProgram(DISJOINT_TREE, create_additive_saving(a=-500, b=900, c=99))) == {
        "b": 900
    }


def test_optimistic_estimate_does_not_override_a_measurement():
    accessor = build_tree([("f", 9), ("a", 23)], copies=400)
    assert search_savings(FormulaProgram(accessor, create_additive_saving(a=50))) == {}


def test_best_function_of_an_inline_chain_is_chosen():
    def compute_saving(names):
        if "outer" in names:
            return 1000
        return 3000 if "inner" in names else 0

    assert search_savings(FormulaProgram(NESTED_TREE, compute_saving)) == {"inner": 3000}


def test_pair_that_saves_only_in_combination_is_found():
    def compute_saving(names):
        return {2: 3000, 1: -200, 0: 0}[len(names & {"outer", "inner"})]

    result = search_savings(FormulaProgram(NESTED_TREE, compute_saving))
    assert (set(result), sum(result.values())) == ({"outer", "inner"}, 3000)


def test_change_made_redundant_by_later_changes_is_dropped():
    def compute_saving(names):
        if {"b", "c"} <= names:
            return 5000
        return (3000 if "a" in names else 0) + 500 * len(names & {"b", "c"})

    assert search_savings(FormulaProgram(DISJOINT_TREE, compute_saving)) == {"b": 500, "c": 4500}


def test_cold_is_kept_only_where_it_measures_smaller():
    saving = create_additive_saving(a=3000, a_cold=3000, b=2000, b_cold=2001)
    assert search_savings(
        FormulaProgram(DISJOINT_TREE, saving, kinds=(NoinlineTransformation.kind, ColdTransformation.kind))
    ) == {
        "a": 3000,
        "b!": 2001,
    }


def test_change_that_grows_a_constraint_level_is_rejected():
    constraint_program = FormulaProgram(DISJOINT_TREE, create_additive_saving(a=0, b=-1, c=5))
    assert search_savings(
        FormulaProgram(DISJOINT_TREE, create_additive_saving(a=3000, b=2000, c=1000)),
        constraint_programs=[constraint_program],
    ) == {"a": 3000, "c": 1000}


def test_verification_builds_correct_each_step():
    program = FormulaProgram(
        DISJOINT_TREE,
        create_additive_saving(a=3000, b=2000, c=1000),
        create_additive_saving(a=3000, b=1984, c=1000),
    )
    assert search_savings(program) == {"a": 3000, "b": 1984, "c": 1000}


@pytest.mark.parametrize("fault", ["fails", "grows"])
def test_verification_builds_reject_a_change(fault):
    def compute_verified_saving(names):
        if fault == "fails" and "b" in names:
            raise BuildError("error: no")
        return create_additive_saving(a=3000, b=-1, c=1000)(names)

    assert search_savings(
        FormulaProgram(DISJOINT_TREE, create_additive_saving(a=3000, b=2000, c=1000), compute_verified_saving)
    ) == {"a": 3000, "c": 1000}


def test_benchmark_drops_the_change_with_the_highest_slowdown_per_byte():
    def compare_speed(patch):
        slowdown = create_additive_saving(a=1.5, b=0.1, c=1.0)(get_changed_names(merge_changes(patch)))
        verdict = "within" if slowdown <= 2 else "beyond"
        return BenchmarkResult("", "instructions", 1, 1, slowdown, slowdown, slowdown, 1, 2, verdict)

    program = FormulaProgram(DISJOINT_TREE, create_additive_saving(a=3000, b=2000, c=1000))
    assert search_savings(program, slowdown_constraint=SlowdownConstraint(compare_speed)) == {
        "a": 3000,
        "b": 2000,
    }


@pytest.mark.parametrize(("inner_saving", "expected"), [(2900, {"inner": 2900}), (1000, {"outer": 3000})])
def test_a_members_destructor_is_preferred_to_new_declarations(inner_saving, expected):
    class ImplicitOuter(FormulaProgram):
        def analyze_definitions(self, definitions):
            return [
                replace(each, changes=(replace(each.changes[0], declaration_count=6),))
                if inlined.name == "outer"
                else each
                for inlined, each in zip(definitions, super().analyze_definitions(definitions), strict=True)
            ]

    def compute_saving(names):
        if "outer" in names:
            return 3000
        return inner_saving if "inner" in names else 0

    assert search_savings(ImplicitOuter(NESTED_TREE, compute_saving)) == expected
