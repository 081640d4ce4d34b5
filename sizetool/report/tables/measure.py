"""The tables of `measure`."""

from sizetool.report.tables.levels import create_levels_table
from sizetool.report.tables.table import Cell, Column, ColumnStyle, Table
from sizetool.results.measurement import MeasuredChange, Measurement


def create_measurement_tables(result: Measurement, limit: int | None) -> list[Table]:
    totals = create_levels_table(result.configs, result.notes)
    return [_create_changes_table(result, limit), totals] if result.changes else [totals]


def _create_changes_table(result: Measurement, limit: int | None) -> Table:
    columns = [Column("location", ColumnStyle.PATH), Column("change")]
    total: list[Cell] = ["total", None]
    for level in result.configs:
        columns += [Column(f"alone -{level.name}", ColumnStyle.NUMBER), Column("%", ColumnStyle.FINE_PERCENT)]
        columns += [
            Column(f"in order -{level.name}", ColumnStyle.NUMBER),
            Column("%", ColumnStyle.FINE_PERCENT),
        ]
        total += [None, None, level.saved, level.compute_percent(level.saved)]
    columns = [
        Column(f"% {columns[i - 1].name}", c.style) if c.name == "%" else c for i, c in enumerate(columns)
    ]
    rows = [_create_row(result, change) for change in result.changes[:limit]]
    if omitted_changes := result.changes[len(rows) :]:
        rows.append([f"[{len(omitted_changes)} more]", None])
        for level in result.configs:
            saved = sum(change.saved[level.name] or 0 for change in omitted_changes)
            rows[-1] += [None, None, saved, level.compute_percent(saved)]
        rows[-1].append(None)
    level_name = result.configs[0].name
    no_saving_count = sum(level_name in change.saves_nothing for change in result.changes)
    notes = [
        "Bytes saved by each change alone and after those above it, with percent of the unpatched binary."
    ]
    if no_saving_count:
        notes.append(
            f"Changes that save nothing at -{level_name}: {no_saving_count} of {len(result.changes)}."
        )
    notes += (
        "Measured together, since they only build together: "
        + ", ".join(f"{edit.path}:{edit.line}" for edit in change.edits)
        for change in result.changes[:limit]
        if len(change.edits) > 1
    )
    return Table("Changes", [*columns, Column("saves nothing at")], rows, [*total, None], notes)


def _create_row(result: Measurement, change: MeasuredChange) -> list[Cell]:
    suffix = f" and {len(change.edits) - 1} more" if len(change.edits) > 1 else ""
    row: list[Cell] = [f"{change.path}:{change.line}{suffix}", change.text]
    for level in result.configs:
        for saved in (change.alone[level.name], change.saved[level.name]):
            row += ["no build", None] if saved is None else [saved, level.compute_percent(saved)]
    return [*row, ", ".join(f"-{name}" for name in change.saves_nothing)]
