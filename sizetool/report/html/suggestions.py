"""The tables of suggested changes, and the details of an expanded row."""

import re
from collections.abc import Iterator
from typing import Any

from sizetool.report.html.tables import (
    NumberColumn,
    PageColumn,
    PageStringTable,
    PageTable,
    PercentColumn,
    TextColumn,
)
from sizetool.report.tables.table import ColumnStyle, format_location
from sizetool.results.suggestion import SuggestedChange, Suggestion

_HUNK_HEADER = re.compile(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_CSS_CLASSES = {"+": "added", "-": "removed", " ": "context"}


def build_suggestion_tables(suggestion: Suggestion) -> list[PageTable]:
    changes, rejected = suggestion.changes, suggestion.rejected
    columns: list[PageColumn] = [TextColumn("function", [change.function for change in changes])]
    for level in suggestion.configs:
        columns.append(
            NumberColumn(f"saved at -{level.name}", [change.saved[level.name] for change in changes])
        )
        columns.append(PercentColumn(f"of -{level.name}", level.before, ColumnStyle.FINE_PERCENT))
    columns += [
        TextColumn("edit", [change.kind for change in changes], "text"),
        TextColumn("category", [change.category for change in changes], "text"),
        TextColumn("evidence", [change.evidence for change in changes], "text"),
        TextColumn(
            "location", [change.path for change in changes], "path", [change.line for change in changes]
        ),
    ]
    note = (
        "Open a change for its diff. Each saving is measured in the linked binary, after the changes before "
        "it in the patch. Percentages are of the unpatched binary."
    )
    for saving in suggestion.relink[:1]:
        share = f"{saving.percent:.2f}% of the rest"
        note += f"\nLinking with {saving.flag} saves {saving.saved:,} bytes more, {share}."
    rejected_columns: list[TextColumn | NumberColumn] = [
        TextColumn("function", [each.function for each in rejected]),
        NumberColumn("estimate", [each.estimated for each in rejected], has_total=False),
        TextColumn("why not", [each.reason for each in rejected], "text"),
        TextColumn("location", [each.path for each in rejected], "path", [each.line for each in rejected]),
    ]
    return [
        PageTable("suggestions", "Suggestions", columns, note if changes else "The search kept no change."),
        *(
            [PageTable("rejected", "Rejected", rejected_columns, "Candidates that the patch leaves out.")]
            if rejected
            else []
        ),
    ]


def build_suggestion_details(
    suggestion: Suggestion, strings: PageStringTable, with_context: bool
) -> list[dict[str, Any]]:
    """Context lines of a diff are the user's source, so they are included only if `with_context`."""
    return [
        {
            "facts": [
                (name, strings.intern_text(text))
                for name, text in _iter_detail_fields(suggestion, change)
                if text
            ],
            "diff": [
                (kind, strings.intern_text(text.expandtabs(4)))
                for kind, text in _iter_diff_lines(change.diff)
                if with_context or kind != "context"
            ],
        }
        for change in suggestion.changes
    ]


def _iter_detail_fields(suggestion: Suggestion, change: SuggestedChange) -> Iterator[tuple[str, str]]:
    yield "Location", format_location(change.path, change.line)
    yield "Reason", change.reason
    yield "Evidence", change.evidence
    for level in suggestion.configs:
        saved = change.saved[level.name]
        yield (
            f"Saves at -{level.name}",
            f"{saved:,} bytes, {level.compute_percent(saved):.2f}% of {level.before:,}",
        )
    yield "Estimate", f"{change.estimated:,} bytes, before it was measured"
    if suggestion.benchmark:
        yield "Benchmark", f"with the whole patch, {suggestion.benchmark}"
    if suggestion.test:
        yield "Tests", "pass with the whole patch"


def _iter_diff_lines(diff: str) -> Iterator[tuple[str, str]]:
    """Yield (CSS class, text). Hunk lines are counted, since an added `++ x` looks like a file header."""
    path, old_count, new_count = "", 0, 0
    for line in diff.split("\n"):
        if (old_count or new_count) and line[:1] in _CSS_CLASSES:
            old_count, new_count = old_count - (line[0] != "+"), new_count - (line[0] != "-")
            yield _CSS_CLASSES[line[0]], f"{line[0]} {line[1:].rstrip()}"
        elif hunk := _HUNK_HEADER.match(line):
            old_count, new_count = int(hunk[1] or 1), int(hunk[2] or 1)
            yield "faint", f"{path} {hunk[0]}"
        elif line.startswith("+++ "):
            path = line[4:].strip('\t"').removeprefix("b/")
