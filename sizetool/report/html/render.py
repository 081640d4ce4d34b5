"""Renders the HTML page from its template, assets and data."""

import hashlib
from base64 import b64encode
from collections.abc import Mapping
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup
from zlib_ng import zlib_ng

from sizetool.analysis.grouping.composition import FileComposition, compute_composition
from sizetool.analysis.grouping.query import GroupingQuery
from sizetool.analysis.grouping.views import compute_totals
from sizetool.report.contents import ReportContents
from sizetool.report.html.change_tables import build_change_table
from sizetool.report.html.size_tables import build_size_tables
from sizetool.report.html.source import build_source_table, read_excerpts
from sizetool.report.html.suggestions import build_suggestion_details, build_suggestion_tables
from sizetool.report.html.summary import build_summary
from sizetool.report.html.tables import PageStringTable
from sizetool.report.html.trees import build_tree_documents
from sizetool.results.diff import Diff

_SCRIPTS = ("state", "table", "details", "tree", "tiles", "treemap", "main")
_MAX_CHANGE_ROWS = 20_000


def render_page(contents: ReportContents, charts: Mapping[str, bytes], with_source: bool) -> str:
    """`charts` maps each title to an SVG image."""
    by_file = compute_composition(contents.snapshot)
    diff = contents.comparison.build_diff(None, _MAX_CHANGE_ROWS) if contents.comparison else None
    script_body = "\n".join(_read_asset(f"{name}.js") for name in _SCRIPTS)
    script, plotly = f'(() => {{\n"use strict";\n{script_body}}})();', _read_plotly_script()
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.from_string(_read_asset("page.html")).render(
        summary=build_summary(contents, by_file, diff),
        data=_build_page_data(contents, by_file, diff, with_source),
        charts={title: b64encode(svg).decode() for title, svg in charts.items()},
        style=Markup(_read_asset("page.css")),
        script=Markup(script),
        plotly=b64encode(zlib_ng.compress(plotly, 5)).decode(),
        hashes=f"{_compute_csp_hash(script.encode())} {_compute_csp_hash(plotly)}",
    )


def _build_page_data(
    contents: ReportContents, by_file: FileComposition, diff: Diff | None, with_source: bool
) -> dict[str, Any]:
    strings, tables, details = PageStringTable(contents.redact), [], []
    if contents.comparison and diff:
        note = "Each change counts for its cause: an inlined function that grew, rather than its callers."
        file_diff = contents.comparison.build_diff(GroupingQuery(("file",)), _MAX_CHANGE_ROWS)
        tables.append(build_change_table("changes", "What changed", diff, note))
        tables.append(
            build_change_table("changed-files", "Changed files", file_diff, "Largest change first.")
        )
    if contents.suggestion:
        tables += build_suggestion_tables(contents.suggestion)
        details = build_suggestion_details(contents.suggestion, strings, with_source)
    tables += build_size_tables(contents, by_file)
    sources = read_excerpts(contents.snapshot, contents.root or Path()) if with_source else []
    if sources:
        tables.append(build_source_table(sources, compute_totals(contents.snapshot).size))
    return {
        "trees": build_tree_documents(contents, strings),
        "sheets": [table.to_json(strings) for table in tables],
        "suggestions": details,
        "sources": [excerpt.to_json() for excerpt in sources],
        "strings": strings.texts,
    }


def _compute_csp_hash(script: bytes) -> str:
    """The page's content security policy allows only the two scripts with these hashes."""
    return f"'sha256-{b64encode(hashlib.sha256(script).digest()).decode()}'"


def _read_asset(name: str) -> str:
    return files("sizetool.report.html").joinpath("assets", name).read_text("utf-8")


def _read_plotly_script() -> bytes:
    """Read the file directly, since importing plotly is slow and unnecessary."""
    return Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js"))).read_bytes()
