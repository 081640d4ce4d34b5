"""Charts, and the HTML page."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Any

lazy from matplotlib.figure import Figure

from sizetool.analysis.comparison.diff import SnapshotComparison
from sizetool.analysis.trends.timeline import Timeline, build_timeline
from sizetool.api.comparison_inputs import SnapshotSource
from sizetool.api.scan import Scan, create_query, open_snapshot
from sizetool.build.options import PathLike
from sizetool.errors import InputError
from sizetool.report.contents import ReportContents
from sizetool.report.documents import read_flag_matrix, read_suggestion
from sizetool.results.suggestion import Suggestion
from sizetool.snapshot.debug_info import DebugOptions
from sizetool.snapshot.tables import Snapshot, SnapshotFields
from sizetool.support.atomic_write import write_atomically
from sizetool.support.output_paths import check_output_path
lazy from sizetool.api.history import history
lazy from sizetool.report.charts.registry import RowSelection, draw_chart
lazy from sizetool.report.charts.style import render_figure
lazy from sizetool.report.html.render import render_page

DEFAULT_ROWS, MAX_ROWS = 25, 500
_PAGE_FORMATS, _IMAGE_FORMATS = ("html", "htm"), ("png", "svg", "pdf")


@dataclass(frozen=True)
class _ChartSpec:
    option: str = ""  # the option that supplies the data; empty if the binary does
    required_fields: SnapshotFields | None = None  # None if the chart reads no binary
    has_ranked_rows: bool = True  # shows the largest rows and a remainder


_CHARTS = {
    "files": _ChartSpec(required_fields=SnapshotFields.FILES | SnapshotFields.INLINES),
    "templates": _ChartSpec(required_fields=SnapshotFields.NAMES),
    "inlines": _ChartSpec(required_fields=SnapshotFields.INLINES),
    "treemap": _ChartSpec(required_fields=SnapshotFields.FILES | SnapshotFields.NAMES, has_ranked_rows=False),
    "change": _ChartSpec("base", SnapshotFields.FILES | SnapshotFields.NAMES),
    "savings": _ChartSpec("suggestions"),
    "estimates": _ChartSpec("suggestions", has_ranked_rows=False),
    "flags": _ChartSpec("flags", has_ranked_rows=False),
    "history": _ChartSpec("history", has_ranked_rows=False),
}


@dataclass(frozen=True)
class ReportSources:
    """The inputs of a report. Each field is the option of that name in `sizetool report`."""

    binary: SnapshotSource | None = None
    base: SnapshotSource | None = None
    suggestions: PathLike | Suggestion | None = None
    flags: PathLike | None = None
    history: PathLike | None = None
    name: str | None = None
    config: PathLike | None = None
    root: PathLike | None = None
    debug: DebugOptions | None = None


def chart(
    binary: SnapshotSource | None = None,
    kind: str | None = None,
    *,
    rows: int = DEFAULT_ROWS,
    filter: str | None = None,
    **more: Any,
) -> Figure:
    """Return a matplotlib figure. `kind` is `--chart`, and `more` holds the other fields of `ReportSources`.

    Rows beyond `rows`, and those whose names do not match the regular expression `filter`, form a remainder.
    """
    sources, limit, pattern = (
        ReportSources(binary, **more),
        _resolve_row_limit(rows),
        create_query("template", filter).filter,
    )
    kind = _select_chart_kind(kind, sources)
    if pattern and not _CHARTS[kind].has_ranked_rows:
        raise InputError(f"the chart {kind!r} has no rows to choose from; drop --filter")
    with ThreadPoolExecutor(1) as pool:  # reading the inputs mostly releases the GIL
        pool.submit(import_module, "matplotlib.figure")
        contents = _load_contents(sources, _CHARTS[kind].required_fields, kind == "history")
    return draw_chart(kind, contents, RowSelection(limit, pattern))


def write_report(
    binary: SnapshotSource | None,
    output: PathLike,
    kind: str | None = None,
    *,
    with_source: bool = False,
    rows: int = DEFAULT_ROWS,
    filter: str | None = None,
    **more: Any,
) -> None:
    """Write the HTML page or one chart, depending on the suffix of `output`. See `chart` for the rest."""
    output, sources = Path(output), ReportSources(binary, **more)
    format = _validate_output_format(output, sources)
    if format in _IMAGE_FORMATS:
        if with_source:
            raise InputError("a chart shows no source; drop --with-source, or write an .html page")
        figure = chart(binary, kind, rows=rows, filter=filter, **more)
        write_atomically(output, render_figure(figure, format))
    elif kind or filter:
        option = "--chart" if kind else "--filter"
        raise InputError(f"{option} applies to a chart, not to an HTML page; write a .png, .svg or .pdf")
    else:
        write_atomically(output, _build_page(sources, with_source, _resolve_row_limit(rows)).encode())


def _build_page(sources: ReportSources, with_source: bool, limit: int) -> str:
    contents, charts = _load_contents(sources, SnapshotFields.ALL, bool(sources.history)), {}
    changes = contents.suggestion and contents.suggestion.changes
    for kind, title, data in (
        ("savings", "Saving per change", changes),
        ("estimates", "Estimate against measurement", changes),
        ("flags", "Size under other flags", contents.flags),
        ("history", "Size over commits", contents.timeline),
    ):
        if data:
            charts[title] = render_figure(draw_chart(kind, contents, RowSelection(limit)), "svg")
    return render_page(contents, charts, with_source)


def _resolve_row_limit(rows: int) -> int:
    if not 0 <= rows <= MAX_ROWS:
        raise InputError(f"a chart holds at most {MAX_ROWS} rows; for more, drop -n and write an .html page")
    return rows or MAX_ROWS


def _validate_output_format(output: Path, sources: ReportSources) -> str:
    format = output.suffix.lower().removeprefix(".")
    if format not in _PAGE_FORMATS + _IMAGE_FORMATS:
        raise InputError(
            f"cannot infer the report format of {output}; end its name in .html, .png, .svg or .pdf"
        )
    inputs = [Path(each) for each in vars(sources).values() if isinstance(each, str | Path)]
    check_output_path(output, "report", inputs)
    return format


def _select_chart_kind(kind: str | None, sources: ReportSources) -> str:
    """If `kind` is None, return the first chart whose option is set in `sources`, or else "files"."""
    if kind is None:
        return next((name for name, each in _CHARTS.items() if getattr(sources, each.option, None)), "files")
    kind = kind.strip().lower()
    kind = next((name for name in _CHARTS if name.removesuffix("s") == kind.removesuffix("s")), kind)
    if kind not in _CHARTS:
        hint = "".join(f"did you mean {each!r}? " for each in get_close_matches(kind, _CHARTS, n=1))
        raise InputError(f"unknown chart {kind!r}; {hint}the charts are {', '.join(_CHARTS)}")
    option = _CHARTS[kind].option
    if option not in ("", "history") and not getattr(sources, option):  # the history has a default path
        raise InputError(f"the chart {kind!r} has no data; add --{option}")
    return kind


def _load_contents(
    sources: ReportSources, fields: SnapshotFields | None, with_history: bool
) -> ReportContents:
    """Load the small inputs first, so that an invalid one fails before the scan."""
    root = Path(sources.root).resolve() if sources.root else None
    if root and not root.is_dir():
        raise InputError(f"--root {sources.root} is not a directory; name the top directory of the sources")
    contents = ReportContents(
        suggestion=_load_suggestion(sources.suggestions) if sources.suggestions else None,
        flags=read_flag_matrix(Path(sources.flags)) if sources.flags else None,
        timeline=_load_timeline(sources) if with_history else None,
        root=root,
    )
    if fields is None:
        return contents
    if sources.binary is None:
        raise InputError("this report needs a binary or a snapshot; name one after `report`")
    with ThreadPoolExecutor(1) as pool:
        base_future = (
            pool.submit(_load_snapshot, sources.base, fields | SnapshotFields.NAMES, None)
            if sources.base
            else None
        )
        snapshot = _load_snapshot(
            sources.binary, fields | SnapshotFields.NAMES if base_future else fields, sources.debug
        )
    return replace(
        contents,
        binary=snapshot,
        comparison=SnapshotComparison(base_future.result(), snapshot) if base_future else None,
    )


def _load_suggestion(source: PathLike | Suggestion) -> Suggestion:
    return source if isinstance(source, Suggestion) else read_suggestion(Path(source))


def _load_timeline(sources: ReportSources) -> Timeline:
    default_name = Path(sources.binary).name if isinstance(sources.binary, str | Path) else ""
    return build_timeline(history(sources.history, sources.name, sources.config), default_name)


def _load_snapshot(
    source: SnapshotSource, fields: SnapshotFields, debug_options: DebugOptions | None
) -> Snapshot:
    if isinstance(source, Scan):
        return source.snapshot
    return source if isinstance(source, Snapshot) else open_snapshot([Path(source)], fields, debug_options)
