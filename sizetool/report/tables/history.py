"""The table of sizes over commits."""

from collections.abc import Sequence

from sizetool.report.tables.table import Cell, Column, ColumnStyle, Table
from sizetool.results.history import HistoryPoint


def create_history_table(title: str, points: Sequence[HistoryPoint], limit: int | None = None) -> Table:
    columns = [
        *map(Column, ("commit", "date", "binary")),
        Column("size", ColumnStyle.NUMBER),
        Column("delta", ColumnStyle.DELTA),
    ]
    columns += [
        Column("of its base", ColumnStyle.PERCENT_DELTA),
        Column("subject"),
        Column("cause", ColumnStyle.SENTENCE),
    ]
    rows: list[list[Cell]] = [
        [p.commit[:10], f"{p.time:%Y-%m-%d}", p.binary, p.size, p.delta, p.percent, p.subject, p.cause]
        for p in points[:limit]
    ]
    omitted_count = len(points) - len(rows)
    return Table(
        title, columns, rows, notes=[f"{omitted_count:,} more; -n 0 shows all."] if omitted_count else []
    )
