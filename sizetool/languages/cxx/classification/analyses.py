"""The analyses that all transformations share, each with its cache."""

from dataclasses import dataclass, replace
from typing import Self

from sizetool.languages.cxx.classification.branches import BranchAnalysis
from sizetool.languages.cxx.classification.frames import FrameAnalysis
from sizetool.languages.cxx.classification.loops import LoopAnalysis
from sizetool.languages.cxx.classification.placement import PlacementAnalysis
from sizetool.languages.cxx.project import CxxProject
from sizetool.languages.cxx.syntax.translation_unit import ParsedUnit


@dataclass(frozen=True)
class CxxAnalyses:
    branches: BranchAnalysis
    loops: LoopAnalysis
    frames: FrameAnalysis
    placement: PlacementAnalysis

    @classmethod
    def from_project(cls, project: CxxProject) -> Self:
        """Create analyses that use only tokens, without a parse."""
        branches = BranchAnalysis(project, None)
        return cls(
            branches, LoopAnalysis(project, branches), FrameAnalysis(project), PlacementAnalysis(project)
        )

    def bind_parse(self, project: CxxProject, parse: ParsedUnit) -> Self:
        """A copy that resolves names with `parse` in the files that `parse` includes."""
        branches = BranchAnalysis(project, parse)
        return replace(self, branches=branches, loops=LoopAnalysis(project, branches))
