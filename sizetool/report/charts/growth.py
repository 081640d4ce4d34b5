"""The chart of size deltas by file between two builds."""

from matplotlib.figure import Figure

from sizetool.report.charts import style
from sizetool.report.charts.bars import BarRow, draw_bar_chart
from sizetool.report.charts.labels import format_path_labels
from sizetool.report.privacy import Redactor
from sizetool.report.tables.diff import format_headline
from sizetool.results.diff import Diff


def draw_change_chart(name: str, diff: Diff, redact: Redactor) -> Figure:
    labels = format_path_labels([redact(row.name) for row in diff.rows])
    bar_rows = [
        BarRow(
            label,
            (max(row.delta, 0), min(row.delta, 0)),
            (f"{row.old:,}", f"{row.new:,}", f"{row.delta:+,}", f"{diff.share(row) or 0:+.2f}%"),
            bool(row.others),
        )
        for label, row in zip(labels, diff.rows, strict=True)
    ] or [BarRow("", (), ("",) * 4, note="No file changed size.")]
    series, headings = {"grew": style.RED, "shrank": style.BLUE}, ("old", "new", "change", "of base")
    return draw_bar_chart(
        f"{name}: change by file", f"{format_headline(diff)}.", bar_rows, series, headings, "change in size"
    )
