"""Source lines annotated with their sizes, for `--with-source`."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sizetool.analysis.comparison.matching import sum_by_index
from sizetool.analysis.inlining.inlined_calls import compute_line_costs
from sizetool.report.html.tables import NumberColumn, PageColumn, PageTable, PercentColumn, TextColumn
from sizetool.snapshot.tables import Snapshot
from sizetool.support.bounded_read import MAX_SOURCE_SIZE, read_regular_file
from sizetool.support.terminal_text import escape_unprintable

_log = logging.getLogger(__name__)
_CONTEXT_LINES = 2
_MAX_LINE_LENGTH = 300
_MAX_SOURCE_CHARS = 8 << 20  # for the whole page
# The line number, the size, inlined size and call size from `LineCosts`, and the text.
AnnotatedLine = tuple[int, int, int, int, str]


@dataclass(frozen=True)
class SourceExcerpt:
    path: str
    size: int
    inlined_size: int
    lines: list[AnnotatedLine]

    def to_json(self) -> dict[str, object]:
        return {"lines": self.lines, "largest": max(line[1] for line in self.lines)}


def read_excerpts(snapshot: Snapshot, root: Path) -> list[SourceExcerpt]:
    """Return the lines with code and their context, largest file first. Paths are relative to `root`."""
    costs, file_count = compute_line_costs(snapshot), len(snapshot.files)
    sizes, inlined_sizes = (
        sum_by_index(costs.file, costs.size, file_count),
        sum_by_index(costs.file, costs.inlined_size, file_count),
    )
    rows = np.column_stack([costs.line, costs.size, costs.inlined_size, costs.callee_size])
    file_indices = np.unique(costs.file)
    excerpts: list[SourceExcerpt] = []
    missing_paths, remaining_chars = [], _MAX_SOURCE_CHARS
    for file_index in file_indices[np.argsort(-sizes[file_indices], kind="stable")].tolist():
        path = snapshot.files[file_index]
        start, end = costs.file.searchsorted((file_index, file_index + 1))
        if remaining_chars <= 0:
            _log.warning(
                "the page's size limit allows the source of only the %d largest files", len(excerpts)
            )
            break
        if lines := _read_annotated_lines(root / path, rows[start:end].tolist()):
            excerpts.append(
                SourceExcerpt(path, sizes.item(file_index), inlined_sizes.item(file_index), lines)
            )
            remaining_chars -= sum(len(line[-1]) + 20 for line in lines)
        elif not path.startswith("<"):  # `<built-in>` and the like
            missing_paths.append(path)
    if missing_paths:
        _log.warning(
            "%d of %d source files are missing or have changed, such as %s; --root and --prefix-map say "
            "where they are now",
            *(len(missing_paths), len(file_indices), escape_unprintable(missing_paths[0])),
        )
    return excerpts


def _read_annotated_lines(path: Path, rows: list[list[int]]) -> list[AnnotatedLine]:
    """Return [] if `path` is unreadable, or has too few lines to be the file that was compiled."""
    try:
        source_lines = (read_regular_file(path, MAX_SOURCE_SIZE) or b"").splitlines()
    except OSError:
        return []
    if rows[-1][0] > len(source_lines):
        return []
    costs_by_line = {line: (size, inlined, calls) for line, size, inlined, calls in rows}
    line_numbers = {
        line + offset for line in costs_by_line for offset in range(-_CONTEXT_LINES, _CONTEXT_LINES + 1)
    }
    return [
        (
            line,
            *costs_by_line.get(line, (0, 0, 0)),
            source_lines[line - 1].decode("utf-8-sig", "replace")[:_MAX_LINE_LENGTH],
        )
        for line in sorted(line_numbers)
        if 0 < line <= len(source_lines)
    ]


def build_source_table(excerpts: list[SourceExcerpt], total_size: int) -> PageTable:
    columns: list[PageColumn] = [
        TextColumn("file", [each.path for each in excerpts]),
        NumberColumn("code", [each.size for each in excerpts]),
        PercentColumn("share", total_size),
        NumberColumn("in inlined copies", [each.inlined_size for each in excerpts]),
    ]
    note = "Open a file for its lines. A line's size is that of all its copies, inlined or not."
    return PageTable("source", "Source", columns, note)
