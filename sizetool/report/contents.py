"""The loaded inputs of a report."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from sizetool.analysis.comparison.diff import SnapshotComparison
from sizetool.analysis.trends.timeline import Timeline
from sizetool.report.privacy import Redactor
from sizetool.results.flag_matrix import FlagMatrix
from sizetool.results.suggestion import Suggestion
from sizetool.snapshot.tables import Snapshot


@dataclass(frozen=True)
class ReportContents:
    binary: Snapshot | None = None
    comparison: SnapshotComparison | None = None
    suggestion: Suggestion | None = None
    flags: FlagMatrix | None = None
    timeline: Timeline | None = None
    root: Path | None = None  # of the project

    @property
    def snapshot(self) -> Snapshot:
        assert self.binary is not None
        return self.binary

    @cached_property
    def title(self) -> str:
        names = [build.name.rpartition("/")[2] for build in self.snapshot.builds]
        return self.redact(", ".join(names)) if len(names) <= 3 else f"{len(names):,} files"

    @property
    def is_firmware(self) -> bool:
        return any(build.firmware for build in self.snapshot.builds)

    @cached_property
    def redact(self) -> Redactor:
        path_lists = [self.binary.files] if self.binary else []
        if self.comparison:
            path_lists.append(self.comparison.old.files)
        root = str(self.root) if self.root else self.suggestion.root if self.suggestion else ""
        return Redactor(*path_lists, root=root)
