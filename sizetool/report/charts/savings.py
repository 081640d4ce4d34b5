"""Charts of a search: the saving of each change, and estimated against measured savings."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from sizetool.analysis.grouping.composition import ChartBar
from sizetool.report.charts import style
from sizetool.report.charts.bars import BarRow, draw_bar_chart
from sizetool.report.charts.labels import shorten_label
from sizetool.results.levels import LevelSizes

_LEGEND_LABELS = ("saved bytes", "saved nothing, or added bytes", "as estimated")
_LINEAR_THRESHOLD = 100  # bytes either side of zero, within which the logarithmic axes are linear


def draw_savings_chart(levels: Sequence[LevelSizes], bars: Sequence[ChartBar]) -> Figure:
    """Each of `bars` has one part for each of `levels`."""
    bar_rows = [
        BarRow(shorten_label(bar.name), bar.parts, _format_cells(levels, bar.parts), bar.is_remainder)
        for bar in bars
    ] or [BarRow("", (), ("", "") * len(levels), note="The search kept no change.")]
    series = {
        f"-{level.name}: {level.saved:,} of {level.before:,} bytes, "
        f"{level.compute_percent(level.saved):.2f}%": colour
        for level, colour in zip(levels, style.SERIES_COLOURS * len(levels), strict=False)
    }
    headings = [heading for level in levels for heading in (f"-{level.name}", "share")]
    subtitle = (
        "Measured in the linked binary, each after the changes above it. Shares are of its unpatched size."
    )
    title = "Saving per change" + (f" at {next(iter(series))}" if len(series) == 1 else "")
    return draw_bar_chart(title, subtitle, bar_rows, series, headings, "saved", is_stacked=False)


def _format_cells(levels: Sequence[LevelSizes], savings: Sequence[int]) -> list[str]:
    pairs = zip(levels, savings, strict=True)
    return [text for level, saved in pairs for text in (f"{saved:,}", f"{level.compute_percent(saved):.2f}%")]


def draw_estimates_chart(level: str, trials: Sequence[tuple[int, int]]) -> Figure:
    subtitle = (
        f"One point for each of {len(trials):,} functions tried at -{level}. Estimates only order the search."
    )
    figure, axes = style.create_figure(
        "Estimate against measurement", subtitle, (6.6, 4.6), 0.75, 0.1, _LEGEND_LABELS
    )
    groups = (
        ([trial for trial in trials if trial[1] > 0], style.BLUE, "o"),
        ([trial for trial in trials if trial[1] <= 0], style.RED, "v"),
    )
    points = [
        axes.scatter([x for x, _ in group], [y for _, y in group], 34, colour, marker=marker, alpha=0.8, lw=0)
        for group, colour, marker in groups
    ]
    axes.set_xscale("symlog", linthresh=_LINEAR_THRESHOLD, linscale=0.4)
    axes.set_yscale("symlog", linthresh=_LINEAR_THRESHOLD, linscale=0.4)
    estimates = [estimate for estimate, _ in trials]
    low, high = min(min(estimates) / 1.5, min(estimates) - 10), max(*estimates, _LINEAR_THRESHOLD) * 1.5
    (diagonal,) = axes.plot([low, high], [low, high], "--", color=style.MUTED_COLOUR, linewidth=1)
    axes.axhline(0, color=style.MUTED_COLOUR, linewidth=0.8)
    axes.set(xlim=(low, high), xlabel="estimated saving (log scale)", ylabel="measured saving (log scale)")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(EngFormatter("B"))
        axis.grid(True)
    if high < 1000 * max(low, 1):  # a wider range has enough ticks at the powers of ten
        ticks = [step * 10**power for power in range(1, 10) for step in (1, 2, 5)]
        axes.set_xticks([tick for tick in ticks if low <= tick <= high])
    style.add_legend(figure, [*points, diagonal], _LEGEND_LABELS)
    return figure
