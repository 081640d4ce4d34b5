"""Fake programs whose size is computed by a formula, so that the optimal patch is known."""

import numpy as np

from sizetool.languages.cxx.transformations.cold import ColdTransformation
from sizetool.languages.cxx.transformations.noinline import NoinlineTransformation
from sizetool.patch.edits import Edit
from sizetool.protocols.changes import Category, Change, Evidence, Proposal, create_rewrite_delta
from sizetool.protocols.evaluator import InlineScan, PatchEvaluator
from sizetool.protocols.language import Language
from sizetool.search.candidate_set import CandidateSet
from sizetool.search.confirmation import confirm_patch
from sizetool.search.greedy import GreedySearch
from sizetool.search.state import SearchState
from sizetool.search.time_budget import TimeBudget
from sizetool.search.time_estimator import TimeEstimator
from sizetool.search.trial_runner import TrialRunner
from sizetool.snapshot.inline_tree import InlineTree

BASELINE_SIZE = 100_000
MIN_SAVING = 100


def build_tree(*chains, copies=10):
    """Each chain lists (name, self size) from an out-of-line function inwards, and occurs `copies` times."""
    names = list(dict.fromkeys(name for chain in chains for name, _ in chain))
    parent, function, self_size, inclusive = [], [], [], []
    for chain in chains * copies:
        for depth, (name, size) in enumerate(chain):
            parent.append(len(parent) - 1 if depth else -1)
            function.append(names.index(name))
            self_size.append(size)
            inclusive.append(sum(size for _, size in chain[depth:]))
    zeros, name_indices = np.zeros(len(parent), np.int32), np.arange(len(names), dtype=np.int32)
    columns = [
        np.array(parent, np.int32),
        np.array(function, np.int32),
        np.array(self_size),
        np.array(inclusive),
    ]
    return InlineTree(
        *columns,
        *[zeros] * 4,
        names,
        name_indices,
        names,
        name_indices * 0,
        name_indices + 1,
        ["/a.h"],
        ["/a.c"],
    )


DISJOINT_TREE = build_tree([("f", 9), ("a", 400)], [("g", 9), ("b", 300)], [("h", 9), ("c", 200)])
NESTED_TREE = build_tree([("f", 9), ("outer", 20), ("inner", 400)])


class FormulaProgram(PatchEvaluator, Language):
    """`compute_saving` maps a set of function names, with `!` after the cold ones, to bytes."""

    level = "O2"
    has_fast_trials = True
    transformations = (NoinlineTransformation(), ColdTransformation())

    def __init__(self, tree, compute_saving, compute_exact_saving=None, kinds=(NoinlineTransformation.kind,)):
        self.tree, self.kinds = tree, kinds
        self.compute_saving, self.compute_exact_saving = (
            compute_saving,
            compute_exact_saving or compute_saving,
        )

    def analyze_definitions(self, definitions):
        return [
            Proposal(each, Category.DIAGNOSTIC, "", tuple(create_change(each, kind) for kind in self.kinds))
            for each in definitions
        ]

    def measure_size(self, delta):
        return BASELINE_SIZE - self.compute_exact_saving(get_changed_names(delta))

    def scan_inlines(self, delta):
        return InlineScan(self.measure_trial_size(delta, delta), self.tree)

    def measure_trial_size(self, delta, base):
        return BASELINE_SIZE - self.compute_saving(get_changed_names(delta))


def create_change(definition, kind):
    edit = Edit(
        definition.path,
        definition.line,
        definition.line,
        b"noinline cold" if kind == ColdTransformation.kind else b"noinline",
    )
    return Change(
        definition=definition,
        kind=kind,
        delta=create_rewrite_delta(definition, [edit]),
        category=Category.DIAGNOSTIC,
        reason="",
        evidence=Evidence.COLD,
    )


def get_changed_names(delta):
    return {each.symbols[0] + ("!" if b"cold" in each.edits[0].text else "") for each in delta.rewrites}


def create_additive_saving(**savings):
    return lambda names: sum(savings.get(name.replace("!", "_cold"), 0) for name in names)


def create_search(program, budget, constraint_programs=(), slowdown_constraint=None):
    state = SearchState(
        TrialRunner(program),
        CandidateSet(program, try_all=True),
        budget,
        BASELINE_SIZE,
        MIN_SAVING,
        [TrialRunner(each) for each in constraint_programs],
        slowdown_constraint,
    )
    state.load_scan()
    return state, GreedySearch(state, TimeEstimator(budget, program.has_fast_trials))


def search_savings(program, **constraints):
    """Run a search, and map each accepted change's function name to its confirmed saving."""
    state, search = create_search(program, TimeBudget(), **constraints)
    search.run_phases()
    return {
        get_changed_names(change.delta).pop(): saved for change, saved in confirm_patch(state).iter_savings()
    }
