"""The pull request description for a suggested patch, in Markdown."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator

from msgspec import UNSET

from sizetool.report.privacy import redact_arguments, redact_command
from sizetool.report.tables.change_cells import format_edit
from sizetool.report.tables.levels import create_levels_table
from sizetool.report.tables.table import (
    Cell,
    Column,
    ColumnStyle,
    Table,
    escape_markdown,
    format_location,
    to_markdown,
)
from sizetool.results.suggestion import Suggestion
from sizetool.support.terminal_text import escape_unprintable

_MAX_HOT_ROWS = 10
_MAX_EXPORTS = 20
_END_REASON_NOTES = {
    "budget": "The search ended at its time budget.",
    "interrupted": "The search was interrupted.",
}


def format_description(result: Suggestion) -> str:
    if not result.changes:
        summary_blocks = [f"## No change makes {_format_code(result.binary)} smaller by enough to review"]
    else:
        summary_blocks = [
            *_describe_saving(result),
            to_markdown(create_levels_table(result.configs)),
            "### Changes",
            to_markdown(_create_changes_table(result)),
        ]
    speed_blocks = (
        ["### Speed", "\n".join(f"- {line}" for line in _describe_speed(result))] if result.changes else []
    )
    blocks = [
        *summary_blocks,
        *speed_blocks,
        *_describe_speed_rejections(result),
        *_describe_verification(result),
        *_describe_interface(result),
        *_describe_link_flags(result),
        *_describe_method(result),
    ]
    return "\n\n".join(block.strip("\n") for block in blocks) + "\n"


def _describe_saving(result: Suggestion) -> Iterator[str]:
    level, change_count = result.configs[0], len(result.changes)
    name = _format_code(result.binary)
    yield f"## Shrink {name} by {level.saved:,} bytes ({level.compute_percent(level.saved):.1f}%)"
    changes = "One change keeps" if change_count == 1 else f"{change_count} changes keep"
    text = (
        f"{changes} code out of line. At -{level.name}, {name} goes from {level.before:,} to "
        f"{level.after:,} bytes of text and data: {level.compute_percent(level.saved):.1f}% of the binary."
    )
    if (part := result.part) and part.before:
        saved = part.before - part.after
        text += (
            f" The part that matches {_format_code(part.filter)} "
            f"goes from {part.before:,} to {part.after:,} bytes: "
            f"{abs(100 * saved / part.before):.1f}% {'less' if saved >= 0 else 'more'}."
        )
    elif part:
        text += f" Nothing in it matches {_format_code(part.filter)}."
    yield text


def _create_changes_table(result: Suggestion) -> Table:
    columns = [*map(Column, ("function", "location", "edit", "why", "evidence"))]
    rows: list[list[Cell]] = [
        [
            change.function,
            format_location(change.path, change.line),
            format_edit(change),
            change.reason,
            change.evidence,
        ]
        for change in result.changes
    ]
    total: list[Cell] = ["total", None, None, None, None]
    for level in result.configs:
        columns += [Column(f"saved -{level.name}", ColumnStyle.NUMBER), Column("%", ColumnStyle.FINE_PERCENT)]
        savings = [*(change.saved[level.name] for change in result.changes), level.saved]
        for row, saved in zip([*rows, total], savings, strict=True):
            row += [saved, level.compute_percent(saved)]
    note = "Each saving is measured after the changes above it. Percentages are of the unpatched binary."
    return Table("", columns, rows, total, [note])


def _describe_speed(result: Suggestion) -> Iterator[str]:
    evidence = Counter(kind for change in result.changes for kind in change.evidence.split(", "))
    counts = (
        f"{count} of {len(result.changes)} {'with none' if kind == 'none' else escape_markdown(kind)}"
        for kind, count in evidence.most_common()
    )
    yield f"Evidence: {'; '.join(counts)}."
    if result.profile:
        yield f"Candidates that are hot in {_format_code(result.profile)} were left alone."
    if result.benchmark:
        command = _format_code(redact_command(result.benchmark.command))
        yield f"Under {command}, the whole patch gives {result.benchmark}."
    else:
        yield "No benchmark was run."
    if result.test:
        yield f"{_format_code(redact_command(result.test))} passes on the patched binary."


def _describe_speed_rejections(result: Suggestion) -> Iterator[str]:
    rejections = [row for row in result.rejected if row.cause is not UNSET and row.cause.is_speed_cost]
    if rejections:
        rows = [[r.function, format_location(r.path, r.line), r.reason] for r in rejections[:_MAX_HOT_ROWS]]
        notes = [f"And {len(rejections) - len(rows)} more."] if len(rejections) > len(rows) else []
        yield "### Left inline for speed"
        yield to_markdown(Table("", [*map(Column, ("function", "location", "why"))], rows, notes=notes))


def _describe_verification(result: Suggestion) -> Iterator[str]:
    if result.verified:
        rows: list[list[Cell]] = [
            [each.configuration, ", ".join(each.sources), each.result] for each in result.verified
        ]
        yield "### Other configurations"
        yield "Besides the measured build, the patched files were compiled as follows."
        yield to_markdown(Table("", [*map(Column, ("configuration", "sources", "result"))], rows))


def _describe_interface(result: Suggestion) -> Iterator[str]:
    lines = [
        f"The change to {_format_code(change.function)} edits an installed header: "
        + ", ".join(map(_format_code, change.installed_headers))
        for change in result.changes
        if change.installed_headers
    ]
    edited_headers = {path for change in result.changes for path in change.installed_headers}
    lines += (
        f"Macros are defined in the installed header {_format_code(path)}."
        for path in result.installed_headers
        if path not in edited_headers
    )
    if exports := result.exports:
        for verb, names in (("added", exports.added), ("removed", exports.removed)):
            items = [*map(_format_code, names[:_MAX_EXPORTS])]
            if len(names) > _MAX_EXPORTS:
                items.append(f"and {len(names) - _MAX_EXPORTS:,} more, which the JSON lists")
            lines.append(
                f"Exported symbols {verb}: {len(names) or 'none'}"
                + "".join(f"\n  - {each}" for each in items)
            )
    if lines:
        yield "### Interface"
        yield "\n".join(f"- {line}" for line in lines)


def _describe_link_flags(result: Suggestion) -> Iterator[str]:
    if result.relink:
        numeric_columns = [
            Column("size", ColumnStyle.NUMBER),
            Column("saved", ColumnStyle.NUMBER),
            Column("%", ColumnStyle.FINE_PERCENT),
        ]
        rows: list[list[Cell]] = [
            [saving.flag, saving.size, saving.saved, saving.percent, saving.cost] for saving in result.relink
        ]
        yield "### Would a flag do?"
        yield "Each of these needs only a relink, and was measured on top of this patch."
        yield to_markdown(Table("", [Column("flag"), *numeric_columns, Column("what it costs")], rows))


def _describe_method(result: Suggestion) -> Iterator[str]:
    items = [
        *(f"Compiler: {_format_code(compiler)}" for compiler in result.compilers),
        *([f"Flags: {_format_code(' '.join(result.flags))}"] if result.flags else []),
        *map(escape_markdown, result.notes),
        "Sizes are `text + data`, as `size` prints them, from rebuilds of the patched source.",
        *([_END_REASON_NOTES[result.ended]] if result.ended in _END_REASON_NOTES else []),
    ]
    yield "### How it was measured"
    yield "\n".join(f"- {item}" for item in items)
    if result.command:
        command = shlex.join(redact_arguments(result.command))
        fence = _create_fence(command, 3)
        lines = "\n".join(map(escape_unprintable, command.split("\n")))
        yield f"To reproduce it, on the unpatched source:\n\n{fence}sh\n{lines}\n{fence}"


def _format_code(text: str) -> str:
    """Return a code span. Its content is literal, since its fence is longer than any backtick run in it."""
    fence, space = _create_fence(text, 1), " " if "`" in text else ""
    return f"{fence}{space}{escape_unprintable(text) or 'the binary'}{space}{fence}"


def _create_fence(text: str, min_length: int) -> str:
    return "`" * max([min_length, *(len(run) + 1 for run in re.findall("`+", text))])
