"""Transformation: one kind of change, from finding its candidates to its BuildDelta."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from sizetool.protocols.changes import Change, ChangeKind, Proposal
from sizetool.snapshot.inline_tree import InlineTree


class PreconditionError(Exception):
    """No change can be offered, for the reason in the message."""


@dataclass(frozen=True)
class SavingEstimates:
    """Estimated bytes for each definition of `tree`, after the changes that the search has taken."""

    tree: InlineTree
    out_of_line: NDArray[np.float64]  # saved by calling the definition instead of inlining it
    size_optimized: NDArray[np.float64]  # saved by compiling its out-of-line copies as cold code


class Transformation[Context]:
    """A subclass sets `kind`, and overrides `propose_changes` or `extend_proposals`.

    `Context` is a language's view of one editable definition. The default estimates suit a change that moves
    code out of line. Estimates only order the search: every reported saving is measured.
    """

    kind: ChangeKind

    def find_candidates(self, estimates: SavingEstimates) -> NDArray[np.float64]:
        """A priority in bytes for each definition. Those that reach the minimum saving are analysed."""
        return estimates.out_of_line

    def estimate_saving(self, change: Change, estimates: SavingEstimates, definition_index: int) -> float:
        return float(estimates.out_of_line[definition_index]) * change.share

    def propose_changes(self, context: Context, proposal: Proposal) -> Sequence[Change]:
        """The changes to one editable definition. Raises PreconditionError if none would be safe.

        `proposal` has the definition, its category, and the changes of the preceding transformations.
        """
        return ()

    def extend_proposals(self, proposals: Sequence[Proposal]) -> Iterable[Change]:
        """The changes that leave the definition's own text alone, so that it need not be editable.

        It is called after every `propose_changes`, with all the proposals of one batch.
        """
        return ()


def collect_changes[Context](
    transformations: Iterable[Transformation[Context]], context: Context, proposal: Proposal
) -> Proposal:
    """`proposal` with the changes of each transformation's `propose_changes`."""
    for transformation in transformations:
        try:
            changes = transformation.propose_changes(context, proposal)
            proposal = replace(proposal, changes=(*proposal.changes, *changes))
        except PreconditionError as error:
            if not (transformation.kind.is_partial or proposal.refusal):
                proposal = replace(proposal, refusal=str(error))
    return proposal
