"""Marks a diagnostic or error function noinline and cold, so that it is also optimised for size."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sizetool.languages.cxx.transformations.context import DefinitionContext
from sizetool.languages.cxx.transformations.noinline import NoinlineTransformation
from sizetool.patch.delta import AttributeChange
from sizetool.protocols.changes import Category, Change, ChangeKind, Evidence, Proposal
from sizetool.protocols.transformation import SavingEstimates, Transformation
from sizetool.results.rejections import Rejection, RejectionCause

_COLD_CATEGORIES = (Category.DIAGNOSTIC, Category.ERROR_PATH)
_IR_ATTRIBUTES = AttributeChange(("noinline", "cold", "optsize"))  # clang adds optsize to a cold function
_CALLER_RISK = Rejection(RejectionCause.NO_EVIDENCE, "the attribute also slows the code around its calls")


class ColdTransformation(Transformation[DefinitionContext]):
    kind = ChangeKind("cold", affects_out_of_line_copies=True)

    def find_candidates(self, estimates: SavingEstimates) -> NDArray[np.float64]:
        return np.maximum(estimates.out_of_line, estimates.size_optimized / 2)

    def estimate_saving(self, change: Change, estimates: SavingEstimates, definition_index: int) -> float:
        out_of_line_saving = super().estimate_saving(change, estimates, definition_index)
        if size_optimized_saving := float(estimates.size_optimized[definition_index]):
            return max(out_of_line_saving, 0) + size_optimized_saving
        return out_of_line_saving

    def propose_changes(self, context: DefinitionContext, proposal: Proposal) -> Sequence[Change]:
        """The preconditions are those of NoinlineTransformation."""
        if proposal.category not in _COLD_CATEGORIES or not any(
            each.kind == NoinlineTransformation.kind for each in proposal.changes
        ):
            return ()
        cost = context.whole_function_cost
        # The attribute also affects the calls that were never inlined, which `cost` does not cover.
        are_calls_cold = cost.evidence is Evidence.COLD and not context.inlined.emitting_units
        if not (context.finding.is_cold or are_calls_cold):
            cost = replace(cost, risk=cost.risk or _CALLER_RISK)
        edits = context.create_attribute_edits(["noinline", "cold"])
        return [context.create_whole_function_change(self.kind, edits, _IR_ATTRIBUTES, cost)]
