"""Maps each chart kind to a function that selects its rows from `ReportContents` and draws them."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

from matplotlib.figure import Figure

from sizetool.analysis.grouping.composition import (
    ChartBar,
    NameFilter,
    build_inline_bars,
    build_template_bars,
    compute_composition,
    limit_bars,
)
from sizetool.analysis.grouping.query import GroupingQuery
from sizetool.analysis.grouping.views import compute_totals
from sizetool.analysis.hierarchy.hierarchy_levels import build_hierarchy_levels
from sizetool.analysis.hierarchy.tree import build_tree
from sizetool.errors import InputError
from sizetool.report.charts import flags, growth, history, savings, sizes, style, treemap
from sizetool.report.contents import ReportContents
from sizetool.results.suggestion import Suggestion


@dataclass(frozen=True)
class RowSelection:
    """At most `limit` rows get a bar, and only those whose names match `pattern`."""

    limit: int
    pattern: re.Pattern[str] | None = None

    @property
    def name_filter(self) -> NameFilter:
        return self.pattern.search if self.pattern else None


def draw_chart(kind: str, contents: ReportContents, selection: RowSelection) -> Figure:
    with style.apply_style():
        return _CHARTS[kind](contents, selection)


def _format_bar_names(contents: ReportContents, bars: list[ChartBar]) -> list[ChartBar]:
    name_counts = Counter(bar.name for bar in bars)  # overloads share a name
    return [
        replace(
            bar,
            name=contents.redact(bar.name)
            + (f" (line {bar.line})" if bar.line and name_counts[bar.name] > 1 else ""),
        )
        for bar in bars
    ]


def _get_title_and_size(contents: ReportContents) -> tuple[str, int]:
    return contents.title, compute_totals(contents.snapshot).size


def _draw_files(contents: ReportContents, selection: RowSelection) -> Figure:
    bars = limit_bars(
        compute_composition(contents.snapshot).build_bars(), selection.limit, selection.name_filter
    )
    return sizes.draw_files_chart(*_get_title_and_size(contents), _format_bar_names(contents, bars))


def _draw_templates(contents: ReportContents, selection: RowSelection) -> Figure:
    bars = build_template_bars(contents.snapshot, selection.limit, selection.name_filter)
    return sizes.draw_templates_chart(*_get_title_and_size(contents), _format_bar_names(contents, bars))


def _draw_inlines(contents: ReportContents, selection: RowSelection) -> Figure:
    if not (bars := build_inline_bars(contents.snapshot, selection.limit, selection.name_filter)):
        remedy = (
            "that matches; widen --filter"
            if selection.pattern
            else "at all; build it with -O2 -g, or similar"
        )
        raise InputError(f"{contents.title} records no inlined function {remedy}")
    return sizes.draw_inlines_chart(*_get_title_and_size(contents), _format_bar_names(contents, bars))


def _draw_treemap(contents: ReportContents, _: RowSelection) -> Figure:
    return treemap.draw_treemap_chart(
        build_tree(contents.title, build_hierarchy_levels(contents.snapshot)[:1], contents.redact)
    )


def _draw_change(contents: ReportContents, selection: RowSelection) -> Figure:
    assert contents.comparison is not None
    diff = contents.comparison.build_diff(GroupingQuery(("file",)), selection.limit, selection.pattern)
    return growth.draw_change_chart(contents.title, diff, contents.redact)


def _get_suggestion(contents: ReportContents) -> Suggestion:
    assert contents.suggestion is not None
    return contents.suggestion


def _draw_savings(contents: ReportContents, selection: RowSelection) -> Figure:
    suggestion = _get_suggestion(contents)
    bars = [
        ChartBar(
            change.function, tuple(change.saved[level.name] for level in suggestion.configs), line=change.line
        )
        for change in suggestion.changes
    ]
    return savings.draw_savings_chart(
        suggestion.configs,
        _format_bar_names(contents, limit_bars(bars, selection.limit, selection.name_filter)),
    )


def _draw_estimates(contents: ReportContents, _: RowSelection) -> Figure:
    suggestion = _get_suggestion(contents)
    level_name = suggestion.configs[0].name
    if not (
        trials := suggestion.trials
        or [(change.estimated, change.saved[level_name]) for change in suggestion.changes]
    ):
        raise InputError("the search tried no function; run it again with --all, or a larger --budget")
    return savings.draw_estimates_chart(level_name, trials)


def _draw_flags(contents: ReportContents, _: RowSelection) -> Figure:
    assert contents.flags is not None
    return flags.draw_flags_chart(contents.flags, contents.redact)


def _draw_history(contents: ReportContents, _: RowSelection) -> Figure:
    assert contents.timeline is not None
    return history.draw_history_chart(contents.timeline, contents.redact)


_CHARTS: dict[str, Callable[[ReportContents, RowSelection], Figure]] = {
    "files": _draw_files,
    "templates": _draw_templates,
    "inlines": _draw_inlines,
    "treemap": _draw_treemap,
    "change": _draw_change,
    "savings": _draw_savings,
    "estimates": _draw_estimates,
    "flags": _draw_flags,
    "history": _draw_history,
}
