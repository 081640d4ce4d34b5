"""The two MLIR transformations: `no_inline` on a function, or on some of its calls."""

from collections import Counter
from collections.abc import Sequence

from sizetool.analysis.inlining.definitions import InlinedDefinition
from sizetool.languages.mlir.calls import MlirCallSite
from sizetool.languages.mlir.edits import mark_call, mark_function
from sizetool.languages.mlir.generic_form import MlirOperation
from sizetool.languages.mlir.source import MlirSource
from sizetool.protocols.changes import (
    Category,
    Change,
    ChangeKind,
    Evidence,
    MovedCalls,
    Proposal,
    create_rewrite_delta,
)
from sizetool.protocols.transformation import Transformation

# Bytes. A call is no smaller than such a copy, which results when constant arguments fold.
_MAX_SMALL_COPY_SIZE = 16


class FunctionContext:
    """A func.func of the file, with its calls that may be inlined."""

    def __init__(self, source: MlirSource, inlined: InlinedDefinition, function: MlirOperation) -> None:
        self.source, self.inlined = source, inlined
        graph = source.call_graph
        self.calls = [
            site for site in graph.get_calls_to(inlined.symbols[0]) if "no_inline" not in site.op.attributes
        ]
        self.loop_call_count = sum(map(graph.is_repeated, self.calls))
        self.calls_outside_loops = [
            site for site in self.calls if site.op.name == "func.call" and not graph.is_repeated(site)
        ]
        # Empty if the function cannot be marked.
        self.function_edits = mark_function(source.path, source.text, function)
        self._sizes: Counter[tuple[int, int]] = Counter()  # by the line and column of a call
        self._copy_counts: Counter[tuple[int, int]] = Counter()
        for call in inlined.calls:
            self._sizes[call.line, call.column] += call.size
            self._copy_counts[call.line, call.column] += call.copy_count

    def locate_call(self, site: MlirCallSite) -> tuple[int, int]:
        return self.source.get_line_and_column(site.op.offset)

    def has_large_copies(self, site: MlirCallSite) -> bool:
        location = self.locate_call(site)
        return self._sizes[location] > _MAX_SMALL_COPY_SIZE * self._copy_counts[location]

    def compute_share(self, sites: Sequence[MlirCallSite]) -> float:
        """The fraction of the function's inlined bytes that `sites` hold."""
        return sum(self._sizes[self.locate_call(site)] for site in sites) / max(self._sizes.total(), 1)


class MlirNoinlineTransformation(Transformation[FunctionContext]):
    kind = ChangeKind("noinline")

    def propose_changes(self, context: FunctionContext, proposal: Proposal) -> Sequence[Change]:
        if not context.function_edits:
            return ()
        change = Change(
            definition=context.inlined,
            kind=self.kind,
            delta=create_rewrite_delta(context.inlined, context.function_edits),
            category=Category.GENERAL if context.loop_call_count else Category.OUTSIDE_LOOPS,
            reason=proposal.reason,
            evidence=Evidence.NONE if context.loop_call_count else Evidence.OUTSIDE_LOOPS,
        )
        return [change]


class MlirCallSiteTransformation(Transformation[FunctionContext]):
    kind = ChangeKind("call-site", is_partial=True)

    def propose_changes(self, context: FunctionContext, proposal: Proposal) -> Sequence[Change]:
        sites, has_loop_calls = context.calls_outside_loops, context.loop_call_count > 0
        large_sites = list(filter(context.has_large_copies, sites))
        changes = []
        if 0 < len(large_sites) < len(sites):
            remark = "the others are small, or in loops" if has_loop_calls else "the others are small"
            changes.append(self._create_change(context, large_sites, remark))
        if sites and (has_loop_calls or not context.function_edits):
            remark = "the others are in loops" if has_loop_calls else "which is all of them"
            changes.append(self._create_change(context, sites, remark))
        return changes

    def _create_change(self, context: FunctionContext, sites: Sequence[MlirCallSite], remark: str) -> Change:
        source = context.source
        return Change(
            definition=context.inlined,
            kind=self.kind,
            delta=create_rewrite_delta(
                context.inlined, (mark_call(source.path, source.text, site.op) for site in sites)
            ),
            category=Category.OUTSIDE_LOOPS,
            reason=f"marks {len(sites)} of its {len(context.calls)} calls, outside loops; {remark}",
            evidence=Evidence.OUTSIDE_LOOPS,
            moved_code=MovedCalls(tuple((source.path, context.locate_call(site)[0]) for site in sites)),
            share=context.compute_share(sites),
            mark_count=len(sites),
        )
