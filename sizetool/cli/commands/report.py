"""`sizetool report`: a chart, or one HTML page."""

from pathlib import Path
from typing import Annotated

from sizetool.cli import input_options
from sizetool.cli.parameters import Argument, Option
lazy from sizetool.api.report import write_report
lazy from sizetool.api.scan import parse_debug_options

_CHART_KINDS = [
    "files",
    "templates",
    "inlines",
    "treemap",
    "change",
    "savings",
    "estimates",
    "flags",
    "history",
]


def run_report(
    output: Annotated[
        Path,
        Option("-o", "--output", metavar="OUT", help="An .html page, or a .png, .svg or .pdf chart."),
    ],
    binary: Annotated[Path | None, Argument(metavar="[INPUT]", help="A binary or a snapshot.")] = None,
    chart: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help=f"{', '.join(_CHART_KINDS)}.  [default: files, or what another option gives]",
            autocompletion=lambda _: _CHART_KINDS,
        ),
    ] = None,
    base: Annotated[
        Path | None, Option(metavar="OLD", help="An earlier binary or snapshot to compare with.")
    ] = None,
    suggestions: Annotated[
        Path | None, Option(metavar="JSON", help="The output of `suggest --format json`.")
    ] = None,
    flags: Annotated[Path | None, Option(metavar="JSON", help="Output of `flags --format json`.")] = None,
    history: Annotated[Path | None, Option(metavar="FILE", help="The database of `history`.")] = None,
    name: Annotated[
        str | None, Option(metavar="BINARY", help="Which binary of the history, if it has several.")
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="The sizetool.toml that holds the history's budget.")
    ] = None,
    with_source: Annotated[
        bool, Option("--with-source", help="Put source lines, with their bytes, into the page.")
    ] = False,
    root: Annotated[
        Path | None, Option(metavar="DIR", help="The project's directory, which paths are relative to.")
    ] = None,
    debug_file: input_options.DebugFile = None,
    prefix_map: input_options.PrefixMap = None,
    filter: Annotated[
        str | None, Option(metavar="REGEX", help="Give bars only to the names that match.")
    ] = None,
    rows: Annotated[
        int, Option("-n", "--rows", min=0, metavar="ROWS", help="Bars before the remainder; 0 for 500.")
    ] = 25,
) -> None:
    """Draw a chart, or write one HTML page that works offline.

    A report names no home directory, and holds no source beyond a suggestion's changed lines unless asked.

    \b
    Examples:
      sizetool report build/app -o size.html
      sizetool report build/app --base main.size --suggestions suggest.json -o size.html
      sizetool report build/app -o files.png
      sizetool report build/app --chart treemap -o treemap.svg
      sizetool report --suggestions suggest.json --chart estimates -o estimates.pdf
    """
    write_report(
        binary,
        output,
        chart,
        with_source=with_source,
        rows=rows,
        filter=filter,
        base=base,
        suggestions=suggestions,
        flags=flags,
        history=history,
        name=name,
        config=config,
        root=root,
        debug=parse_debug_options(debug_file, prefix_map or ()),
    )
