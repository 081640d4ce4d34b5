"""The size before and after a patch, at each optimisation level."""

from collections.abc import Sequence

from sizetool.report.tables.table import Cell, Column, ColumnStyle, Table
from sizetool.results.levels import LevelSizes


def create_levels_table(levels: Sequence[LevelSizes], notes: Sequence[str] = ()) -> Table:
    numeric_columns = [Column(name, ColumnStyle.NUMBER) for name in ("before", "after", "saved")]
    columns = [Column("level"), *numeric_columns, Column("of the binary", ColumnStyle.FINE_PERCENT)]
    rows: list[list[Cell]] = [
        [f"-{level.name}", level.before, level.after, level.saved, level.compute_percent(level.saved)]
        for level in levels
    ]
    return Table("Size in bytes (text + data), from verification builds", columns, rows, notes=notes)
