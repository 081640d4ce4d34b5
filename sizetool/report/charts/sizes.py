"""Bar charts of one build: by file, by template and by inlined function."""

from collections.abc import Sequence

from matplotlib.figure import Figure

from sizetool.analysis.grouping.composition import PART_NAMES, ChartBar
from sizetool.report.charts import style
from sizetool.report.charts.bars import BarRow, draw_bar_chart
from sizetool.report.charts.labels import format_path_labels, shorten_label
from sizetool.support.percentages import compute_percent

PART_COLOURS = dict(zip(PART_NAMES, (style.BLUE, style.ORANGE, style.GREEN, style.GREY), strict=True))


def draw_files_chart(name: str, total_size: int, bars: Sequence[ChartBar]) -> Figure:
    rows = [
        BarRow(label, bar.parts, _format_cells(bar, total_size), bar.is_remainder)
        for label, bar in zip(format_path_labels([bar.name for bar in bars]), bars, strict=True)
    ]
    subtitle = (
        f"{total_size:,} bytes of text and data. Inlined code counts for the file that it was written in."
    )
    return draw_bar_chart(f"{name}: size by file", subtitle, rows, PART_COLOURS, ("bytes", "share"), "size")


def draw_templates_chart(name: str, total_size: int, bars: Sequence[ChartBar]) -> Figure:
    subtitle = (
        f"{total_size:,} bytes of text and data. A plain function or variable is a template with one copy."
    )
    rows, headings = _create_rows_with_counts(bars, total_size), ("copies", "bytes", "share")
    axis_label = "size of all copies, with what was inlined into them"
    return draw_bar_chart(
        f"{name}: size by template", subtitle, rows, {"size": style.BLUE}, headings, axis_label
    )


def draw_inlines_chart(name: str, total_size: int, bars: Sequence[ChartBar]) -> Figure:
    subtitle = (
        f"Of {total_size:,} bytes. Functions inlined into each other share bytes, so the bars do not add up."
    )
    series = {"its own code": style.ORANGE, "inlined into it": style.SKY}
    rows, headings = _create_rows_with_counts(bars, total_size), ("sites", "bytes", "share")
    axis_label = "inclusive size of all inlined copies"
    return draw_bar_chart(f"{name}: inlined functions", subtitle, rows, series, headings, axis_label)


def _create_rows_with_counts(bars: Sequence[ChartBar], total_size: int) -> list[BarRow]:
    return [
        BarRow(
            shorten_label(bar.name),
            bar.parts,
            (f"{bar.count:,}" if bar.count else "", *_format_cells(bar, total_size)),
            bar.is_remainder,
        )
        for bar in bars
    ]


def _format_cells(bar: ChartBar, total_size: int) -> tuple[str, str]:
    return f"{bar.total:,}", f"{compute_percent(bar.total, total_size):.1f}%"
