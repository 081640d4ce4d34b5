"""A binary's size over commits, with its budget."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from sizetool.analysis.trends.timeline import Timeline
from sizetool.report.charts import style
from sizetool.report.charts.labels import shorten_label
from sizetool.report.privacy import Redactor
from sizetool.support.percentages import compute_percent

_MAX_MARKED_COMMITS = 3  # the commits with the largest growth
_MAX_POINT_MARKERS = 80


def draw_history_chart(timeline: Timeline, redact: Redactor) -> Figure:
    points, budget = timeline.points, timeline.budget
    sizes, commits = [point.size for point in points], [point.commit for point in points]
    subtitle = (
        f"{sizes[-1]:,} bytes at the last of {len(sizes):,} commits: "
        f"{timeline.growth:+,} ({compute_percent(timeline.growth, sizes[0]):+.2f}%) since the first."
    )
    title = f"{shorten_label(redact(points[0].binary))}: size over commits"
    figure, axes = style.create_figure(title, subtitle, (8.4, 3.8), 0.85, 0.25, ["size"])
    marker = "o" if len(sizes) <= _MAX_POINT_MARKERS else ""
    handles = axes.plot(sizes, drawstyle="steps-post", color=style.BLUE, marker=marker, markersize=4)
    labels = ["size"]
    if budget is not None:
        handles.append(axes.axhline(budget, color=style.RED, linestyle="--", linewidth=1.2))
        headroom = abs(timeline.remaining_budget)
        status = "left" if timeline.remaining_budget >= 0 else "over"
        share = compute_percent(headroom, budget)
        labels.append(f"budget: {budget:,} bytes, {headroom:,} {status} ({share:.1f}% of it)")
    axes.margins(0.04, 0.12)
    if budget is not None:
        axes.axhspan(budget, axes.get_ylim()[1], color=style.RED, alpha=0.06, linewidth=0)
        axes.set_ylim(top=axes.dataLim.y1)
    axes.xaxis.set_major_locator(MaxNLocator(10, integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter(
        FuncFormatter(lambda x, _: commits[int(x)][:7] if 0 <= x < len(sizes) else "")
    )
    axes.yaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter("{x:,.0f}")  # kB would hide the steps of a large binary
    axes.yaxis.grid(True)
    axes.set(xlabel="commit, oldest first", ylabel="bytes (the axis does not start at zero)")
    _mark_growth(axes, timeline, redact)
    style.add_legend(figure, handles, labels)
    return figure


def _mark_growth(axes: Axes, timeline: Timeline, redact: Redactor) -> None:
    """Draw numbered markers and a legend, since text labels on adjacent commits would overlap."""
    legend_handles = []
    for rank, point in enumerate(timeline.points_by_growth[:_MAX_MARKED_COMMITS], 1):
        index, subject = timeline.points.index(point), shorten_label(redact(point.subject), 40, head_ratio=1)
        axes.plot([index], [point.size], "o", color=style.ORANGE, markersize=13)
        axes.text(index, point.size, str(rank), ha="center", va="center_baseline", weight="bold")
        label = f"{rank}  {point.commit[:7]}  {point.delta:+,} ({point.percent or 0:+.1f}%)  {subject}"
        legend_handles += axes.plot([], [], " ", label=label)
    if legend_handles:
        font = {"family": style.list_font_families("monospace"), "size": 8}
        axes.legend(
            handles=legend_handles, loc="best", handlelength=0, prop=font, frameon=True, edgecolor=style.GREY
        )
