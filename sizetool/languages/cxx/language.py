"""The Language of C and C++: parses a unit that contains each definition, and runs the transformations."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sizetool.analysis.inlining.definitions import InlinedDefinition
from sizetool.config import Config
from sizetool.languages.cxx.classification.analyses import CxxAnalyses
from sizetool.languages.cxx.classification.categories import classify_definition
from sizetool.languages.cxx.classification.definitions import DefinitionNotFoundError, locate_definitions
from sizetool.languages.cxx.patterns import NamePatterns
from sizetool.languages.cxx.project import CxxProject, ProjectOptions
from sizetool.languages.cxx.rewriting.attribute_syntax import AttributeFormatter
from sizetool.languages.cxx.rewriting.formatting import ClangFormatter
from sizetool.languages.cxx.rewriting.portable_macros import MacroRegistry
from sizetool.languages.cxx.syntax.translation_unit import ParsedUnit
from sizetool.languages.cxx.syntax.units import CxxUnit
from sizetool.languages.cxx.transformations.call_sites import CallSiteTransformation
from sizetool.languages.cxx.transformations.cold import ColdTransformation
from sizetool.languages.cxx.transformations.context import DefinitionContext
from sizetool.languages.cxx.transformations.noinline import NoinlineTransformation
from sizetool.languages.cxx.transformations.outline import OutlineTransformation
from sizetool.languages.cxx.transformations.unforce import UnforceTransformation
from sizetool.patch.edits import Edit, apply_edits, group_edits_by_path
from sizetool.protocols.changes import Proposal
from sizetool.protocols.language import Language
from sizetool.protocols.transformation import PreconditionError, Transformation, collect_changes

_MAX_UNITS_PER_DEFINITION = 3  # limits the retries if a parsed unit lacks the definition


class CxxLanguage(Language):
    def __init__(
        self,
        root: Path,
        units: Sequence[CxxUnit],
        is_generated: Callable[[str], bool],
        config: Config,
        job_count: int = 1,
        options: ProjectOptions | None = None,
        extra_transformations: Sequence[Transformation[Any]] = (),
    ) -> None:
        options = options or ProjectOptions()
        self._project = CxxProject(root, units, is_generated, NamePatterns(config), job_count, options)
        self._macro_registry = MacroRegistry(self._project, options.name or self._project.root.name)
        self._attribute_formatter = AttributeFormatter(self._project, options.attribute, self._macro_registry)
        self._formatter = ClangFormatter()
        self._analyses = CxxAnalyses.from_project(self._project)
        self.root = self._project.root
        self.transformations = (
            UnforceTransformation(),
            NoinlineTransformation(),
            ColdTransformation(),
            OutlineTransformation(),
            CallSiteTransformation(self._project, self._analyses, self._macro_registry),
            *extra_transformations,
        )

    def analyze_definitions(self, definitions: Sequence[InlinedDefinition]) -> list[Proposal]:
        parser_pool = self._project.parser_pool
        refusals = [self._project.get_refusal(definition.path) for definition in definitions]
        untried_units = {
            index: set(parser_pool.get_unit_indices(definitions[index].path))
            for index, refusal in enumerate(refusals)
            if not refusal
        }
        proposals: dict[int, Proposal] = {}
        for _ in range(_MAX_UNITS_PER_DEFINITION):
            indices_by_unit = parser_pool.assign_units(untried_units)
            for unit_index, parse in parser_pool.iter_parses(indices_by_unit):
                analyses = self._analyses.bind_parse(self._project, parse)
                for index in indices_by_unit[unit_index]:
                    try:
                        proposals[index] = self._analyze_definition(definitions[index], parse, analyses)
                        del untried_units[index]
                    except DefinitionNotFoundError as error:
                        refusals[index] = str(error)
                        untried_units[index] = self._select_inlining_units(
                            definitions[index], untried_units[index] - {unit_index}
                        )
        for index, definition in enumerate(definitions):
            if index not in proposals:
                parse_errors = (
                    parser_pool.parse_errors.get(unit_index, "")
                    for unit_index in parser_pool.get_unit_indices(definition.path)
                )
                proposals[index] = self._create_refusal(
                    definition, refusals[index] or next(filter(None, parse_errors))
                )
        return [proposals[index] for index in range(len(definitions))]

    def apply_edits(self, edits: Iterable[Edit], *, is_trial: bool = False) -> Mapping[str, bytes]:
        """With `is_trial`, each edited file defines its own macros, so that no other file changes."""
        edits_by_path = group_edits_by_path(edits)
        for edit in self._macro_registry.build_definitions(edits_by_path, use_shared_header=not is_trial):
            edits_by_path.setdefault(edit.path, []).append(edit)
        contents = {}
        for path, file_edits in sorted(edits_by_path.items()):
            original = self._project.texts[path].data
            contents[path] = self._formatter.format_changed_lines(
                path, original, apply_edits(original, file_edits)
            )
        return contents

    def _select_inlining_units(self, definition: InlinedDefinition, unit_indices: set[int]) -> set[int]:
        """A unit that reads a file usually contains its definitions. One that inlines `definition` must."""
        return {
            index
            for index in unit_indices
            if self._project.parser_pool.units[index].source in definition.units
        }

    def _create_refusal(self, definition: InlinedDefinition, refusal: str) -> Proposal:
        classification = classify_definition(
            definition, None, self._analyses.branches, self._project.patterns
        )
        return Proposal(definition, classification.category, classification.reason, refusal=refusal)

    def _analyze_definition(
        self, inlined: InlinedDefinition, parse: ParsedUnit, analyses: CxxAnalyses
    ) -> Proposal:
        """Raise DefinitionNotFoundError if `parse` does not contain the definition of `inlined`."""
        try:
            definitions = locate_definitions(self._project, parse, inlined)
        except DefinitionNotFoundError:
            raise
        except PreconditionError as error:
            return self._create_refusal(inlined, str(error))
        context = DefinitionContext(self._project, self._attribute_formatter, analyses, inlined, definitions)
        category, reason = context.finding.category, context.finding.reason
        try:
            context.check_frames()
        except PreconditionError as error:
            return Proposal(inlined, category, reason, refusal=str(error))
        return collect_changes(self.transformations, context, Proposal(inlined, category, reason))
