"""The Language of MLIR: classifies a function by whether its calls run in loops."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sizetool.analysis.inlining.definitions import InlinedDefinition
from sizetool.languages.mlir.source import MlirSource
from sizetool.languages.mlir.transformations import (
    FunctionContext,
    MlirCallSiteTransformation,
    MlirNoinlineTransformation,
)
from sizetool.patch.edits import Edit
from sizetool.protocols.changes import Category, Proposal
from sizetool.protocols.language import Language
from sizetool.protocols.transformation import Transformation, collect_changes


class MlirLanguage(Language):
    """Every patch also holds the source's repairs, since its sizes were measured with them."""

    def __init__(
        self, source: MlirSource, root: Path, extra_transformations: Sequence[Transformation[Any]] = ()
    ) -> None:
        self.root = root
        self.transformations = (
            MlirCallSiteTransformation(),
            MlirNoinlineTransformation(),
            *extra_transformations,
        )
        self._source = source

    def analyze_definitions(self, definitions: Sequence[InlinedDefinition]) -> list[Proposal]:
        return list(map(self._analyze_definition, definitions))

    def apply_edits(self, edits: Iterable[Edit], *, is_trial: bool = False) -> Mapping[str, bytes]:
        return {self._source.path: self._source.apply_edits(edits).text}

    def _analyze_definition(self, inlined: InlinedDefinition) -> Proposal:
        function = self._source.call_graph.functions.get(inlined.symbols[0])
        if function is None or function.name != "func.func":
            return Proposal(inlined, Category.GENERAL, "", refusal="not a func.func of this file")
        context = FunctionContext(self._source, inlined, function)
        if context.loop_call_count:
            category = Category.OUTSIDE_LOOPS if context.calls_outside_loops else Category.GENERAL
            reason = f"{context.loop_call_count} of its {len(context.calls)} calls run in loops"
        else:
            category, reason = Category.OUTSIDE_LOOPS, "none of its calls runs in a loop"
        return collect_changes(self.transformations, context, Proposal(inlined, category, reason))
