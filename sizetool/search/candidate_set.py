"""The definitions that the search may change, with the estimates and trial results of each."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from sizetool.analysis.inlining.definitions import InlinedDefinition
from sizetool.analysis.inlining.estimates import DefinitionKey, SavingEstimator
from sizetool.protocols.changes import Category, Change, Patch, Proposal
from sizetool.protocols.language import Language
from sizetool.protocols.transformation import SavingEstimates
from sizetool.protocols.validator import ExecutionProfile
from sizetool.results.rejections import Rejection, RejectionCause
from sizetool.snapshot.inline_tree import InlineTree

MIN_SAVING_PER_LINE = 32  # bytes
_NO_EVIDENCE = Rejection(RejectionCause.NO_EVIDENCE, "not shown to be cold or cheap to call")


def compute_min_saving(binary_size: int) -> int:
    """The bytes that a change must save to be worth a line of review."""
    return max(MIN_SAVING_PER_LINE, binary_size // 5000)


@dataclass(eq=False)
class CandidateState:
    """One definition, with the alternative changes to it."""

    proposal: Proposal
    changes: list[Change]  # those of the proposal that may be tried
    exclusion: Rejection | None  # why the others may not
    definition_index: int | None = None  # in the latest scan
    estimate: float = 0.0  # the saving from keeping the whole definition out of line
    change_estimates: dict[Change, float] = field(default_factory=dict)
    rejections: dict[Change, Rejection] = field(default_factory=dict)
    # The latest trial: its best change, what that saved, after which patch, and `best_estimate` at the time.
    best_change: Change | None = None
    saved: int = 0
    trial_base: Patch | None = None
    estimate_at_trial: float = 0.0

    @property
    def definition(self) -> InlinedDefinition:
        return self.proposal.definition

    @property
    def key(self) -> DefinitionKey:
        return self.definition.path, self.definition.line, self.definition.name

    @property
    def open_changes(self) -> list[Change]:
        return [change for change in self.changes if change not in self.rejections]

    @property
    def best_estimate(self) -> float:
        return max((self.change_estimates[change] for change in self.open_changes), default=self.estimate)

    @property
    def reported_estimate(self) -> float:
        return self.best_estimate if self.trial_base is None else self.estimate_at_trial

    @property
    def priority(self) -> float:
        """The bytes that it is expected to save now: its last trial, adjusted as its estimate has changed."""
        if not self.open_changes:
            return 0.0
        estimate = self.best_estimate
        if self.trial_base is None:
            return estimate
        if estimate >= self.estimate_at_trial:
            return self.saved + (estimate - self.estimate_at_trial) / 2
        if self.saved <= 0:
            return self.saved
        return self.saved * max(estimate, 0) / max(self.estimate_at_trial, 1)


class CandidateSet:
    def __init__(
        self,
        language: Language,
        try_all: bool,
        profile: ExecutionProfile | None = None,
        only_names: Collection[str] | None = None,
    ) -> None:
        """`try_all` is --all. With `only_names`, other definitions have no changes to try."""
        self.language = language
        self.profile = profile
        self.candidates: list[CandidateState] = []
        self.includes_low_priority = False  # whether estimates are optimistic
        self.estimates: SavingEstimator
        self._savings: SavingEstimates
        self._tree: InlineTree
        self._try_all = try_all
        self._only_names = only_names
        self._transformations = {each.kind: each for each in language.transformations}
        self._by_change: dict[Change, CandidateState] = {}
        self._by_definition_index: dict[int, CandidateState] = {}
        self._scanned_patch: Patch = ()

    def load_scan(self, tree: InlineTree, patch: Patch, min_saving: float) -> None:
        """Load the inline tree of `patch`, and add the definitions that could save `min_saving` bytes."""
        self._tree, self.estimates = tree, SavingEstimator(tree)
        self._scanned_patch = patch
        self._by_definition_index = {}
        by_key: dict[DefinitionKey, list[CandidateState]] = defaultdict(list)
        for candidate in self.candidates:
            candidate.definition_index = None
            by_key[candidate.key].append(candidate)
        lines = {line for _, line, _ in by_key}
        for index in (index for index, line in enumerate(tree.line.tolist()) if line in lines):
            # A class's implicit constructors share one key, and only their symbols distinguish them.
            for candidate in by_key.get(self.estimates.get_key(index), ()):
                if not set(candidate.definition.symbols).isdisjoint(self.estimates.collect_symbols(index)):
                    candidate.definition_index = index
                    self._by_definition_index[index] = candidate
        self.update_estimates(patch, min_saving)

    def update_estimates(self, patch: Patch, min_saving: float) -> None:
        """Account for the changes of `patch` that were taken since the last scan."""
        estimates = self.estimates
        taken = (self.get_candidate(change) for change in patch if change not in self._scanned_patch)
        estimates.apply_outlining(
            [each.definition_index for each in taken if each.definition_index is not None]
        )
        if self.includes_low_priority:
            out_of_line, size_optimized = (
                np.maximum(estimates.savings, estimates.optimistic_savings),
                estimates.cold_savings,
            )
        else:
            out_of_line, size_optimized = estimates.savings, np.zeros_like(estimates.savings)
        self._savings = SavingEstimates(self._tree, out_of_line, size_optimized)
        priorities = [each.find_candidates(self._savings) for each in self._transformations.values()]
        ranked = estimates.rank_definitions(np.maximum.reduce(priorities), min_saving)
        self.add_definitions([index for index in ranked if self._is_selected(estimates.get_key(index)[2])])
        for candidate in self.candidates:
            self._estimate_candidate(candidate)

    def add_definitions(self, indices: list[int]) -> list[CandidateState]:
        """The candidates of the definitions at `indices`. The language analyses those that are new."""
        new_indices = [index for index in indices if index not in self._by_definition_index]
        definitions = [self.estimates.describe_definition(index) for index in new_indices]
        proposals = self.language.propose_changes(definitions) if definitions else []
        for index, proposal in zip(new_indices, proposals, strict=True):
            candidate = CandidateState(proposal, *self._filter_changes(proposal), index)
            self._estimate_candidate(candidate)
            self.candidates.append(candidate)
            self._by_definition_index[index] = candidate
            self._by_change.update(dict.fromkeys(candidate.changes, candidate))
        return [self._by_definition_index[index] for index in indices]

    def reject_change(self, change: Change, rejection: Rejection, *, include_similar: bool = False) -> None:
        """With `include_similar`, a whole-function change takes the other whole-function changes with it."""
        candidate = self.get_candidate(change)
        rejects_whole = include_similar and not change.kind.is_partial
        for other in candidate.changes:
            if other is change or (rejects_whole and not other.kind.is_partial):
                candidate.rejections.setdefault(other, rejection)

    def get_candidate(self, change: Change) -> CandidateState:
        return self._by_change[change]

    def find_overlapping(self, candidate: CandidateState, min_share: float) -> list[CandidateState]:
        """The candidates in its inline chains that claim at least `min_share` of its bytes."""
        if candidate.definition_index is None:
            return []
        return [
            self._by_definition_index[index]
            for index, share in self.estimates.compute_overlaps(candidate.definition_index).items()
            if share >= min_share and index in self._by_definition_index
        ]

    def _is_selected(self, name: str) -> bool:
        return self._only_names is None or name in self._only_names

    def _estimate_candidate(self, candidate: CandidateState) -> None:
        if (index := candidate.definition_index) is None:
            candidate.estimate, candidate.change_estimates = 0.0, dict.fromkeys(candidate.changes, 0.0)
            return
        candidate.estimate = float(self._savings.out_of_line[index])
        candidate.change_estimates = {
            change: self._transformations[change.kind].estimate_saving(change, self._savings, index)
            for change in candidate.changes
        }

    def _filter_changes(self, proposal: Proposal) -> tuple[list[Change], Rejection | None]:
        """The changes that may be tried, and the reason against the last one that may not."""
        if not self._is_selected(proposal.definition.name):
            return [], None
        changes, profile = [], self.profile
        exclusion = Rejection(RejectionCause.PRECONDITION, proposal.refusal) if proposal.refusal else None
        for change in proposal.changes:
            if not self._try_all and (change.category is Category.GENERAL or change.kind.requires_all):
                exclusion = _NO_EVIDENCE
            elif profile and (rejection := profile.find_rejection(change)):
                exclusion = rejection
            elif change.speed_risk and not (self._try_all or (profile and profile.is_cold(change))):
                if not change.kind.affects_out_of_line_copies:  # its plainer alternative gives the reason
                    exclusion = change.speed_risk
            else:
                changes.append(change)
        if exclusion and exclusion.cause.is_lifted_by_all:
            exclusion = replace(exclusion, message=f"{exclusion.message}; --all tries it")
        return changes, exclusion
