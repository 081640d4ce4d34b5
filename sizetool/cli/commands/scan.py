"""`sizetool scan`: size attribution."""

from pathlib import Path
from typing import Annotated

from sizetool.cli import completion, input_options, mlir
from sizetool.cli.output import (
    FormatOption,
    OutputFormat,
    RowsOption,
    get_cwd_prefix,
    print_result,
    resolve_row_limit,
)
from sizetool.cli.parameters import Argument, Option
lazy from sizetool.analysis.grouping.views import build_view
lazy from sizetool.api import scan as api
lazy from sizetool.report.tables.scan import create_flat_scan_table, create_scan_table
lazy from sizetool.results.schemas.scan import build_scan_document
lazy from sizetool.snapshot.file_format import export_snapshot
lazy from sizetool.snapshot.tables import SnapshotFields

_KEYS = (
    "template, symbol, namespace, file, dir, function-file, function-dir, line, unit, inline, kind, "
    "section, segment, member, component"
)


def run_scan(
    *,
    inputs: Annotated[
        list[Path],
        Argument(
            metavar="BINARY...",
            help="Executables, libraries, objects or archives; or one snapshot or .mlir file.",
        ),
    ],
    by: Annotated[
        list[str] | None,
        Option(
            metavar="KEY[,KEY...]",
            help=f"What to group by, outermost first: {_KEYS}.  [default: template]",
            autocompletion=completion.complete_keys,
        ),
    ] = None,
    filter: Annotated[
        str | None,
        Option(metavar="REGEX", help="Keep only the bytes whose name under one of the keys matches."),
    ] = None,
    filter_by: Annotated[
        str | None,
        Option(
            metavar="KEY",
            help="Match --filter against this key instead.",
            autocompletion=completion.complete_keys,
        ),
    ] = None,
    sort: Annotated[
        str,
        Option(
            metavar="COLUMN",
            help="size, file_size, vm_size, ram, count, inclusive, identical or similar.",
            autocompletion=completion.complete_sort_columns,
        ),
    ] = "size",
    waste: Annotated[
        bool, Option("--waste", help="Add the bytes in identical and near-identical functions.")
    ] = False,
    debug_file: input_options.DebugFile = None,
    prefix_map: input_options.PrefixMap = None,
    config: input_options.ComponentsConfig = None,
    save: Annotated[
        Path | None, Option(metavar="SNAPSHOT", help="Also write a snapshot, which supports every key.")
    ] = None,
    tools: mlir.MlirToolOptions,
    format: FormatOption = OutputFormat.TABLE,
    rows: RowsOption = None,
) -> None:
    """Attribute every byte to templates, files, inlined functions or sections.

    \b
    Examples:
      sizetool scan build/app
      sizetool scan build/app --by dir,file,template -n 5
      sizetool scan build/app --by inline --sort inclusive
      sizetool scan build/app --by file --filter mlir
      sizetool scan build/app --waste --sort similar
      sizetool scan build/app --save app.size
      sizetool scan model.mlir --by namespace,symbol
    """
    query = api.create_query(by or "template", filter, filter_by, sort, waste, config)
    options = api.parse_debug_options(debug_file, prefix_map or (), keep_relative=save is not None)
    snapshot = api.open_snapshot(
        inputs, SnapshotFields.ALL if save else query.required_fields, options, tools
    )
    if save:
        export_snapshot(api.record_commit(snapshot, inputs), save, inputs)
    result = build_view(snapshot, query, resolve_row_limit(rows, format))
    if format is OutputFormat.JSON:
        print_result(format, [], build_scan_document(result))
    else:
        print_result(
            format,
            [
                create_flat_scan_table(result)
                if format is OutputFormat.CSV
                else create_scan_table(result, get_cwd_prefix())
            ],
            None,
        )
