"""Splits the user's patch into changes, and measures each alone and in order."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations
from pathlib import Path

from sizetool.errors import BuildError
from sizetool.patch.delta import BuildDelta
from sizetool.patch.diff_parser import FileChanges, split_lines
from sizetool.patch.unified_diff import CONTEXT_LINE_COUNT, DiffBlock, find_changed_blocks
from sizetool.process.parallel import map_in_threads
from sizetool.protocols.evaluator import PatchEvaluator
from sizetool.results.levels import LevelSizes
from sizetool.results.measurement import EditLocation, MeasuredChange
from sizetool.results.rejections import RejectionCause
from sizetool.search.trial_runner import TrialError, TrialRunner

log = logging.getLogger(__name__)
MAX_CHANGES = 64  # each costs two builds a level, so a larger patch is split by hunk, or by file
_MAX_PAIR_SEARCH = 12  # groups among which to look for two that can only be removed together

type EditSet = frozenset[int]  # indices of the patch's edits


@dataclass(frozen=True)
class _Edit:
    path: str
    blocks: tuple[DiffBlock, ...]


class PatchMeasurer:
    def __init__(
        self,
        file_changes: FileChanges,
        root: Path,
        get_evaluator: Callable[[str], PatchEvaluator],
        job_count: int,
        report_progress: Callable[[str], None],
    ) -> None:
        """`get_evaluator` takes an optimisation level."""
        self._file_changes, self._root, self._job_count = file_changes, root, job_count
        self._get_evaluator, self._report_progress = get_evaluator, report_progress
        self._lines = {
            path: (split_lines(file_changes.before[path] or b""), split_lines(text or b""))
            for path, text in file_changes.after.items()
        }
        self._edits = _split_edits(file_changes)
        self._all_edits = frozenset(range(len(self._edits)))
        self._sizes: dict[tuple[EditSet, str], int | TrialError] = {}

    def measure_totals(self, levels: Sequence[str], optional_levels: Sequence[str] = ()) -> list[LevelSizes]:
        """Raises BuildError if either side fails at one of `levels`. Such an optional level is omitted."""
        try:
            totals = list(map(self._measure_total, levels))
        except BuildError as error:
            raise BuildError("\n".join([str(error), *self._file_changes.notes])) from None
        for level in optional_levels:
            try:
                totals.append(self._measure_total(level))
            except BuildError:
                log.warning("no figures for -%s, at which the program does not build", level)
        return totals

    def measure_changes(self, totals: Sequence[LevelSizes]) -> tuple[MeasuredChange, ...]:
        groups = self._group_edits(totals[0].name)
        prefixes = list(accumulate(groups, lambda prefix, group: prefix | group))
        isolated_savings, ordered_savings = {}, {}
        for total in totals:
            sizes = self._measure_sets(groups, total.name, "alone")
            isolated_savings[total.name] = [None if size is None else total.before - size for size in sizes]
            previous_size, ordered_savings[total.name] = total.before, list[int | None]()
            # A prefix that does not build leaves its bytes to the next, so the savings still sum.
            for size in self._measure_sets(prefixes, total.name, "in order"):
                ordered_savings[total.name].append(None if size is None else previous_size - size)
                previous_size = previous_size if size is None else size
        changes = []
        for index, group in enumerate(groups):
            locations = tuple(self._locate_edit(self._edits[edit_index]) for edit_index in sorted(group))
            alone = {level: savings[index] for level, savings in isolated_savings.items()}
            saved = {level: savings[index] for level, savings in ordered_savings.items()}
            saves_nothing = tuple(
                level
                for level in saved
                if all(each is not None and each <= 0 for each in (saved[level], alone[level]))
            )
            first = locations[0]
            changes.append(
                MeasuredChange(first.path, first.line, first.text, locations, alone, saved, saves_nothing)
            )
        return tuple(changes)

    def create_delta(self, edit_set: EditSet) -> BuildDelta:
        files = dict(self._file_changes.before)
        edits = [self._edits[index] for index in sorted(edit_set)]
        for path in {edit.path for edit in edits}:
            old_lines, new_lines = self._lines[path]
            lines = list(old_lines)
            blocks = [block for edit in edits if edit.path == path for block in edit.blocks]
            for start, end, new_start, new_end in reversed(blocks):
                lines[start:end] = new_lines[new_start:new_end]
            files[path] = None if self._file_changes.after[path] is None else b"".join(lines)
        return BuildDelta(files=frozendict(files))

    def _measure_total(self, level: str) -> LevelSizes:
        sizes = []
        for edit_set, side in (
            (frozenset[int](), "without the patch"),
            (self._all_edits, "with the whole patch"),
        ):
            self._report_progress(f"building {side} at -{level}")
            if isinstance(size := self._measure_set(edit_set, level), TrialError):
                raise BuildError(f"The program does not build {side} at -{level}:\n{size.error}")
            sizes.append(size)
        return LevelSizes(level, *sizes)

    def _group_edits(self, level: str) -> list[EditSet]:
        """The edits, joined where one does not build without others."""
        groups = [frozenset([index]) for index in sorted(self._all_edits)]
        sizes = self._measure_sets(groups, level, "alone")
        failing = {group for group, size in zip(groups, sizes, strict=True) if size is None}
        while failing:
            dependent = min(failing, key=min)
            location = self._locate_edit(self._edits[min(dependent)])
            self._report_progress(f"finding what {location.path}:{location.line} needs to build")
            others = [group for group in groups if group != dependent]
            dependencies = self._find_dependencies(
                dependent, others, [group for group in others if group in failing], level
            )
            failing -= {dependent, *dependencies}
            groups = [
                *(group for group in others if group not in dependencies),
                dependent.union(*dependencies),
            ]
        return sorted(groups, key=min)

    def _find_dependencies(
        self, dependent: EditSet, others: list[EditSet], failing: list[EditSet], level: str
    ) -> list[EditSet]:
        """Delta debugging: `dependent` builds with all the `others`, so remove runs of them while it does."""

        def can_build(groups: Iterable[EditSet]) -> bool:
            return isinstance(self._measure_set(dependent.union(*groups), level), int)

        kept = failing if can_build(failing) else others
        run_length = len(kept)
        while run_length:
            for run in [kept[start : start + run_length] for start in range(0, len(kept), run_length)]:
                if can_build(remainder := [group for group in kept if group not in run]):
                    kept = remainder
            run_length = (run_length + 1) // 2 if run_length > 1 else 0
        for count in (2, 1) if len(kept) <= _MAX_PAIR_SEARCH else (1,):
            for removed in combinations(kept, count):
                if set(removed) <= set(kept) and can_build(
                    remainder := [group for group in kept if group not in removed]
                ):
                    kept = remainder
        return kept

    def _measure_sets(self, edit_sets: Sequence[EditSet], level: str, manner: str) -> list[int | None]:
        """None for each that does not build. `manner` is for the progress text."""

        def measure_one(index: int) -> int | None:
            if (edit_sets[index], level) not in self._sizes:
                self._report_progress(
                    f"measuring change {index + 1} of {len(edit_sets)} {manner} at -{level}"
                )
            return size if isinstance(size := self._measure_set(edit_sets[index], level), int) else None

        return map_in_threads(measure_one, range(len(edit_sets)), self._job_count)

    def _measure_set(self, edit_set: EditSet, level: str) -> int | TrialError:
        """A tool that times out or is killed ends the run, since it does not show that the build fails."""
        if (edit_set, level) not in self._sizes:
            runner = TrialRunner(self._get_evaluator(level))
            try:
                self._sizes[edit_set, level] = runner.measure_size(self.create_delta(edit_set))
            except TrialError as failure:
                if failure.rejection.cause is RejectionCause.UNFINISHED:
                    raise failure.error from None
                self._sizes[edit_set, level] = failure
        return self._sizes[edit_set, level]

    def _locate_edit(self, edit: _Edit) -> EditLocation:
        path = os.path.relpath(edit.path, self._root)
        if self._file_changes.after[edit.path] is None:
            return EditLocation(path, 1, "deleted file")
        if self._file_changes.before[edit.path] is None:
            return EditLocation(path, 1, "new file")
        start, end, new_start, new_end = edit.blocks[0]
        old_lines, new_lines = self._lines[edit.path]
        lines = [
            *(b"+ " + line.strip() for line in new_lines[new_start:new_end]),
            *(b"- " + line.strip() for line in old_lines[start:end]),
        ]
        first_text = next((line for line in lines if len(line) > 2), lines[0])
        return EditLocation(path, start + 1, first_text.decode(errors="backslashreplace"))


def _split_edits(file_changes: FileChanges) -> list[_Edit]:
    """One for each run of changed lines, which is finer than a hunk, unless that exceeds MAX_CHANGES."""
    blocks_by_path = {
        path: find_changed_blocks(file_changes.before[path] or b"", text or b"")
        for path, text in file_changes.after.items()
        if text != file_changes.before[path]
    }
    for max_gap in (-1, 2 * CONTEXT_LINE_COUNT, float("inf")):
        edits = [
            _Edit(path, run)
            for path, blocks in blocks_by_path.items()
            for run in _group_blocks(blocks, max_gap)
        ]
        if len(edits) <= MAX_CHANGES:
            break
    return edits


def _group_blocks(blocks: list[DiffBlock], max_gap: float) -> list[tuple[DiffBlock, ...]]:
    runs: list[tuple[DiffBlock, ...]] = [(*blocks[:1],)]
    for block in blocks[1:]:
        if block[0] - runs[-1][-1][1] > max_gap:
            runs.append(())
        runs[-1] += (block,)
    return runs
