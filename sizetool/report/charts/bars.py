"""Horizontal bars between a column of labels and columns of numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.transforms import offset_copy
from rich.cells import cell_len

from sizetool.report.charts import style

_ROW_HEIGHT, _PLOT_WIDTH = 0.235, 4.6  # inches
_MAX_REMAINDER_RATIO = 1.12  # relative to the longest other bar


@dataclass(frozen=True)
class BarRow:
    label: str
    values: Sequence[int]  # one for each series
    cells: Sequence[str]
    is_remainder: bool = False
    note: str = ""  # drawn instead of the bars


def draw_bar_chart(
    title: str,
    subtitle: str,
    rows: Sequence[BarRow],
    series: Mapping[str, str],
    headings: Sequence[str],
    axis_label: str,
    is_stacked: bool = True,
) -> Figure:
    """`series` maps each name to its colour. Unless `is_stacked`, a row's bars are drawn side by side."""
    widths = [
        max(map(len, column)) + 2 for column in zip(headings, *(row.cells for row in rows), strict=True)
    ]
    label_width = (max((cell_len(row.label) for row in rows), default=0) + 1.5) * style.CHAR_WIDTH
    row_count = max(len(rows), 2)
    height = row_count * _ROW_HEIGHT * (1 if is_stacked else max(1, 0.65 * len(series)))
    legend = list(series) if len(series) > 1 else []
    figure, axes = style.create_figure(
        title, subtitle, (_PLOT_WIDTH, height), label_width, sum(widths) * style.CHAR_WIDTH, legend
    )
    axes.set_ylim(row_count - 0.4, -0.6)
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    axes.axvline(0, color=style.MUTED_COLOUR, linewidth=0.8)
    axes.set_xlabel(axis_label)
    style.configure_byte_axis(axes.xaxis)
    _draw_bars(axes, rows, list(series.values()), is_stacked)
    _draw_text_columns(figure, axes, rows, headings, widths)
    if legend:
        style.add_legend(figure, [Patch(color=colour) for colour in series.values()], legend)
    return figure


def _compute_extent(row: BarRow, is_stacked: bool) -> tuple[int, int]:
    """Return the minimum and maximum x coordinates of the bars of `row`."""
    negatives, positives = [0, *(min(v, 0) for v in row.values)], [0, *(max(v, 0) for v in row.values)]
    return (sum(negatives), sum(positives)) if is_stacked else (min(negatives), max(positives))


def _draw_bars(axes: Axes, rows: Sequence[BarRow], colours: Sequence[str], is_stacked: bool) -> None:
    """A remainder can be far longer than the other rows, so a long one is truncated and marked."""
    max_extent = max(
        (abs(end) for row in rows if not row.is_remainder for end in _compute_extent(row, is_stacked)),
        default=0,
    )
    max_length = _MAX_REMAINDER_RATIO * max_extent
    thickness = 0.72 if is_stacked else 0.78 / len(colours)
    x_min, x_max = 0.0, 0.0
    for row_index, row in enumerate(rows):
        low, high = _compute_extent(row, is_stacked)
        scale = max_length / max(-low, high) if 0 < max_length < max(-low, high) else 1
        x_min, x_max = min(x_min, low * scale), max(x_max, high * scale)
        ends = {True: 0.0, False: 0.0}
        for series_index, (value, colour) in enumerate(zip(row.values, colours, strict=False)):
            top = row_index - 0.36 if is_stacked else row_index - 0.39 + series_index * thickness
            if value:
                x_range = (ends[value > 0], value * scale)
                axes.broken_barh([x_range], (top, thickness), color=colour, linewidth=0)
                if is_stacked:
                    ends[value > 0] += value * scale
        for end in (low, high):
            if scale < 1 and abs(end * scale) > max_length / 10:
                _draw_break_marker(axes, 0.9 * end * scale, row_index)
    if x_min == x_max:
        axes.set_xticks([0])
    padding = 0.02 * (x_max - x_min) or 1
    axes.set_xlim(x_min - padding if x_min < 0 else x_min, x_max + padding)


def _draw_break_marker(axes: Axes, x: float, row_index: int) -> None:
    slash = [(-0.65, -1), (-0.05, -1), (0.65, 1), (0.05, 1), (-0.65, -1)]
    axes.plot([x], [row_index], marker=slash, markersize=17, color="white", markeredgewidth=0)


def _draw_text_columns(
    figure: Figure, axes: Axes, rows: Sequence[BarRow], headings: Sequence[str], widths: Sequence[int]
) -> None:
    family, row_transform = style.list_font_families("monospace"), axes.get_yaxis_transform()

    def draw_text(
        x: int, char_offset: float, y: float, text: str, is_muted: bool, align: str = "right"
    ) -> None:
        transform = offset_copy(row_transform, figure, x=char_offset * style.CHAR_WIDTH)
        colour = style.MUTED_COLOUR if is_muted else style.TEXT_COLOUR
        axes.text(x, y, text, transform=transform, ha=align, va="center", family=family, color=colour)

    for row_index, row in enumerate(rows):
        draw_text(0, -1, row_index, row.label, row.is_remainder)
        if row.note:
            draw_text(0, 1, row_index, row.note, True, "left")
    for column_index, heading in enumerate(headings):
        right_edge = sum(widths[: column_index + 1])
        draw_text(1, right_edge, -0.95, heading, True)
        for row_index, row in enumerate(rows):
            draw_text(1, right_edge, row_index, row.cells[column_index], row.is_remainder)
