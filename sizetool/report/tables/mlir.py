"""The table of `explain` on an .mlir file."""

from sizetool.report.tables.table import Cell, Column, ColumnStyle, Table
from sizetool.results.mlir_explanation import MlirExplanation


def create_calls_table(result: MlirExplanation, limit: int | None) -> Table:
    """Calls that were not inlined come first. Their reasons are repeated as notes, which are never cut."""
    columns = [Column("call", ColumnStyle.PATH), *map(Column, ("caller", "in a loop", "inlined"))]
    columns += [
        Column("copies", ColumnStyle.NUMBER),
        Column("bytes", ColumnStyle.NUMBER),
        Column("% of size", ColumnStyle.PERCENT),
    ]
    columns += [Column("why not", ColumnStyle.SENTENCE)]
    calls = sorted(result.calls, key=lambda call: call.inlined)
    rows: list[list[Cell]] = [
        [
            *(
                f"{result.path}:{call.line}:{call.column}",
                f"@{call.caller}",
                _format_boolean(call.in_loop),
                _format_boolean(call.inlined),
            ),
            *(
                call.copies,
                call.inclusive,
                100 * (call.inclusive or 0) / result.size if result.size else None,
            ),
            call.cause and call.cause.value,
        ]
        for call in calls[:limit]
    ]
    inlined_count = sum(call.inlined for call in calls)
    location = f"{result.path}:{result.line}"
    title = f"@{result.function} ({location}): mlir-opt inlines {inlined_count} of {len(calls)} calls"
    truncation_notes = [f"{len(calls) - len(rows):,} more; -n 0 shows all."] if len(calls) > len(rows) else []
    return Table(
        title, columns, rows, notes=[*truncation_notes, *_describe_reasons(result), *_describe_remedy(result)]
    )


def _format_boolean(value: bool) -> str:
    return "yes" if value else "no"


def _describe_reasons(result: MlirExplanation) -> list[str]:
    lines_by_reason: dict[str, list[str]] = {}
    for call in result.calls:
        if not call.inlined:
            remedy = f" Remedy, tried: {call.remedy}." if call.remedy else ""
            lines_by_reason.setdefault(f"{call.reason}.{remedy}", []).append(str(call.line))
    return [
        f"Line{'s' if len(lines) > 1 else ''} {', '.join(lines[:8])}"
        f"{', ...' if len(lines) > 8 else ''}: {reason}"
        for reason, lines in lines_by_reason.items()
    ]


def _describe_remedy(result: MlirExplanation) -> list[str]:
    if not (remedy := result.remedy):
        return []
    prefix = "With the patch, this" if result.patch else "This"
    if remedy.size is None or not result.size:
        return [f"{prefix} command inlines them:", remedy.command]
    delta = remedy.size - result.size
    change = f"{delta:+,} bytes, {100 * delta / result.size:+.2f}% of the object"
    return [f"{prefix} command inlines them, and gives {remedy.size:,} bytes ({change}):", remedy.command]
