"""The tables of a comparison."""

from sizetool.report.html.tables import NumberColumn, PageColumn, PageTable, PercentColumn, TextColumn
from sizetool.report.tables.diff import format_reason
from sizetool.report.tables.table import ColumnStyle
from sizetool.results.diff import Diff


def build_change_table(id: str, title: str, diff: Diff, note: str) -> PageTable:
    rows = diff.rows
    columns: list[PageColumn] = [
        TextColumn(diff.key, [row.name for row in rows]),
        NumberColumn("old", [row.old for row in rows], has_total=False),
        NumberColumn("new", [row.new for row in rows], has_total=False),
        NumberColumn("change", [row.delta for row in rows], ColumnStyle.DELTA),
        PercentColumn("of the base", diff.total.old, ColumnStyle.PERCENT_DELTA),
        TextColumn("why", list(map(format_reason, rows)), "text"),
    ]
    if diff.key != "file":
        columns.append(TextColumn("location", [row.path for row in rows], "path", [row.line for row in rows]))
    return PageTable(id, title, columns, note)
