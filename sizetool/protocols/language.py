"""Language: the source analysis and the edits of one programming language."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from sizetool.analysis.inlining.definitions import InlinedDefinition
from sizetool.patch.delta import BuildDelta
from sizetool.patch.diff_parser import read_file
from sizetool.patch.edits import Edit
from sizetool.patch.unified_diff import format_unified_diff
from sizetool.protocols.changes import Proposal
from sizetool.protocols.transformation import Transformation


class Language(Protocol):
    root: Path
    transformations: Sequence[Transformation[Any]]

    def analyze_definitions(self, definitions: Sequence[InlinedDefinition]) -> list[Proposal]:
        """Classify each definition, and run `collect_changes` on those that are editable."""

    def apply_edits(self, edits: Iterable[Edit], *, is_trial: bool = False) -> Mapping[str, bytes]:
        """The new contents of each file, formatted and with any macro definitions that `edits` need.

        With `is_trial` the code is the same, but only the files that `edits` name may differ.
        """

    def propose_changes(self, definitions: Sequence[InlinedDefinition]) -> list[Proposal]:
        """One proposal for each definition, in order. Each rescan calls it with the new definitions."""
        proposals = {id(each.definition): each for each in self.analyze_definitions(definitions)}
        for transformation in self.transformations:
            for change in transformation.extend_proposals(list(proposals.values())):
                proposal = proposals[id(change.definition)]
                proposals[id(change.definition)] = replace(proposal, changes=(*proposal.changes, change))
        return list(proposals.values())

    def render_files(self, delta: BuildDelta) -> dict[str, bytes | None]:
        """The contents of each file that `delta` changes; None for one that it deletes."""
        return {**self.apply_edits(delta.edits), **delta.files}

    def format_diff(self, delta: BuildDelta) -> bytes:
        """A unified diff for `git apply` in `root`."""
        files = self.render_files(delta)
        return format_unified_diff(self.root, {path: (read_file(path), new) for path, new in files.items()})
