"""The flags matrix: size under each set of flags, with and without a patch."""

from collections.abc import Callable

from matplotlib.figure import Figure

from sizetool.report.charts import style
from sizetool.report.charts.bars import BarRow, draw_bar_chart
from sizetool.report.charts.labels import shorten_label
from sizetool.report.privacy import Redactor
from sizetool.results.flag_matrix import FlagMatrix, FlagMatrixRow

# The heading, format and value of each column.
_COLUMNS: list[tuple[str, str, Callable[[FlagMatrixRow], float | None]]] = [
    ("bytes", "{:,}", lambda row: row.size),
    ("vs. build", "{:+.1f}%", lambda row: row.percent),
    ("patched", "{:,}", lambda row: row.patched),
    ("vs. row", "{:+.1f}%", lambda row: row.patch_percent),
    ("run time", "{:+.1f}%", lambda row: row.bench.slowdown if row.bench else None),
]


def draw_flags_chart(matrix: FlagMatrix, redact: Redactor) -> Figure:
    columns = [column for column in _COLUMNS if any(column[2](row) is not None for row in matrix.rows)]
    series = {"unpatched": style.BLUE}
    if any(row.patched is not None for row in matrix.rows):
        series["with the patch"] = style.ORANGE
    bar_rows = [
        BarRow(
            shorten_label(redact(row.name)),
            (row.size or 0, row.patched or 0),
            [
                "" if (value := get_value(row)) is None else format.format(value)
                for _, format, get_value in columns
            ],
            note="" if row.size is not None else shorten_label(redact(row.problem), 60, head_ratio=1),
        )
        for row in matrix.rows
    ]
    title = f"{redact(matrix.binary.rpartition('/')[2])}: size under other flags"
    subtitle = f"The dashed line is the build as it is: {matrix.baseline:,} bytes of text and data."
    headings = [heading for heading, _, _ in columns]
    figure = draw_bar_chart(title, subtitle, bar_rows, series, headings, "size", is_stacked=False)
    figure.axes[0].axvline(matrix.baseline, color=style.TEXT_COLOUR, linestyle="--", linewidth=0.9)
    return figure
