"""Marks a whole function noinline."""

from collections.abc import Sequence

from sizetool.languages.cxx.transformations.context import DefinitionContext
from sizetool.patch.delta import AttributeChange
from sizetool.protocols.changes import Change, ChangeKind, Proposal
from sizetool.protocols.transformation import Transformation


class NoinlineTransformation(Transformation[DefinitionContext]):
    kind = ChangeKind("noinline")

    def propose_changes(self, context: DefinitionContext, proposal: Proposal) -> Sequence[Change]:
        if context.is_forced:
            return ()
        context.check_whole_function()
        cost = context.whole_function_cost
        edits = context.create_attribute_edits(["noinline"])
        return [context.create_whole_function_change(self.kind, edits, AttributeChange(("noinline",)), cost)]
