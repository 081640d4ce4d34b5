"""The input of each C and C++ transformation: one parsed definition, with its analyses."""

from collections.abc import Sequence
from functools import cached_property

from sizetool.analysis.inlining.definitions import InlinedDefinition, SourceFunction
from sizetool.languages.cxx.classification.analyses import CxxAnalyses
from sizetool.languages.cxx.classification.categories import Classification, classify_definition
from sizetool.languages.cxx.classification.costs import estimate_sequence_cost
from sizetool.languages.cxx.classification.definitions import CxxDefinition
from sizetool.languages.cxx.classification.forced_inline import is_always_inline
from sizetool.languages.cxx.classification.linkage import check_symbol_binding
from sizetool.languages.cxx.classification.loops import CallCost
from sizetool.languages.cxx.project import CxxProject
from sizetool.languages.cxx.rewriting.attribute_syntax import AttributeFormatter
from sizetool.languages.cxx.rewriting.function_attributes import add_function_attributes
from sizetool.languages.cxx.rewriting.regions import find_guarded_steps
from sizetool.languages.cxx.rewriting.special_members import count_declarations, declare_special_members
from sizetool.patch.delta import AttributeChange
from sizetool.patch.edits import Edit
from sizetool.protocols.changes import Category, Change, ChangeKind, Evidence, create_rewrite_delta
from sizetool.results.rejections import Rejection, RejectionCause

FORCED_INLINE = Classification(
    Category.GENERAL, "always_inline, so it is left alone unless --all removes that"
)
_EARLY_CHECK_RISK = Rejection(
    RejectionCause.NO_EVIDENCE, "it begins with a cheap check, which a call would cost more than"
)


class DefinitionContext:
    """Its cursors are valid only during `Transformation.propose_changes`."""

    def __init__(
        self,
        program: CxxProject,
        attribute_formatter: AttributeFormatter,
        analyses: CxxAnalyses,
        inlined: InlinedDefinition,
        definitions: Sequence[CxxDefinition],
    ) -> None:
        """`definitions` are all the source definitions of `inlined`, such as overloads on one line."""
        self.program, self.attribute_formatter, self.analyses = program, attribute_formatter, analyses
        self.inlined, self.definitions = inlined, definitions
        self.is_forced = any(map(is_always_inline, definitions))
        self.guarded_steps = [find_guarded_steps(program, each, analyses.branches) for each in definitions]
        findings = (
            classify_definition(inlined, definition, analyses.branches, program.patterns, steps)
            for definition, steps in zip(definitions, self.guarded_steps, strict=True)
        )
        weakest_finding = min(
            findings, key=lambda finding: (finding.category is not Category.GENERAL, finding.is_cold)
        )
        self.finding = FORCED_INLINE if self.is_forced else weakest_finding

    def check_frames(self) -> None:
        """Raise PreconditionError if the code observes its stack frame, which any change would alter."""
        inlined = self.inlined
        self.analyses.frames.check_functions(
            SourceFunction(inlined.name, inlined.path, inlined.line), inlined.callees
        )

    def check_whole_function(self) -> None:
        """Raise PreconditionError unless an out-of-line copy would behave like the inlined ones."""
        self.analyses.placement.check_function(self.inlined)
        for definition in self.definitions:
            check_symbol_binding(self.program, definition, self.inlined)

    @cached_property
    def whole_function_cost(self) -> CallCost:
        """The run-time cost of calling the function instead of inlining it."""
        if self.finding.is_cold:
            return CallCost(Evidence.COLD)
        body_cost = min(
            estimate_sequence_cost(self.program, each.text, each.body.sequence if each.body else ())
            for each in self.definitions
        )
        cost = self.analyses.loops.estimate_call_cost(self.inlined.chains, body_cost)
        if any(self.guarded_steps) and cost.evidence is not Evidence.COLD and not cost.risk:
            return CallCost(Evidence.NONE, _EARLY_CHECK_RISK)
        return cost

    def create_attribute_edits(self, attributes: Sequence[str]) -> list[Edit]:
        """Return the edits that add `attributes` to the function, and declare an implicit member."""
        edits = []
        for definition in self.definitions:
            if definition.is_implicit:
                edits += declare_special_members(
                    self.program, self.attribute_formatter, definition, self.inlined, attributes
                )
            else:
                edits += add_function_attributes(
                    self.program, self.attribute_formatter, definition, attributes
                )
        return edits

    def create_whole_function_change(
        self, kind: ChangeKind, edits: Sequence[Edit], attribute_change: AttributeChange, cost: CallCost
    ) -> Change:
        is_implicit = any(definition.is_implicit for definition in self.definitions)
        return Change(
            definition=self.inlined,
            kind=kind,
            delta=create_rewrite_delta(self.inlined, edits, attribute_change),
            category=self.finding.category,
            reason=self.finding.reason,
            evidence=cost.evidence,
            speed_risk=cost.risk,
            declaration_count=count_declarations(edits) if is_implicit else 0,
        )
