"""`sizetool explain`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from sizetool.cli import build_options, input_options, mlir
from sizetool.cli.output import (
    FormatOption,
    OutputFormat,
    RowsOption,
    get_cwd_prefix,
    print_result,
    resolve_row_limit,
)
from sizetool.cli.parameters import Argument, Option
from sizetool.errors import InputError
lazy from sizetool.api.explain import explain
lazy from sizetool.frontends import select_frontend
lazy from sizetool.report.tables.explain import create_explanation_tables


def run_explain(
    *,
    binary: Annotated[Path, Argument(metavar="BINARY", help="A binary, a snapshot or an .mlir file.")],
    function: Annotated[
        str, Argument(metavar="FUNCTION", help="Its name, with as much scope as needed, or FILE:LINE.")
    ],
    build: Annotated[
        Path | None,
        Option("-p", "--build", metavar="BUILD", help="The build directory, for the compiler's remarks."),
    ] = None,
    debug_file: input_options.DebugFile = None,
    prefix_map: input_options.PrefixMap = None,
    options: build_options.RebuildOptions,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="PATCH", help="For .mlir: write the remedies.")
    ] = None,
    tools: mlir.MlirToolOptions,
    format: FormatOption = OutputFormat.TABLE,
    rows: RowsOption = None,
) -> None:
    """Show where a function was inlined, for how many bytes, and with -p, why or why not.

    \b
    Examples:
      sizetool explain build/app 'Diagnostic::operator<<'
      sizetool explain build/app include/log.h:42 -p build
      sizetool explain model.mlir helper
    """
    if select_frontend(binary).explains_with_remedies:
        return mlir.run_explain(binary, function, replace(options, mlir=tools), output, format, rows)
    if output:
        raise InputError("-o is for .mlir files; for C and C++, `sizetool suggest` writes the patch")
    with build_options.open_progress_line() as progress:
        result = explain(
            binary,
            function,
            build,
            debug_file=debug_file,
            prefix_map=prefix_map or (),
            options=options,
            progress=progress,
        )
    print_result(
        format,
        create_explanation_tables(
            result, resolve_row_limit(rows, format), "" if format is OutputFormat.CSV else get_cwd_prefix()
        ),
        result,
    )
