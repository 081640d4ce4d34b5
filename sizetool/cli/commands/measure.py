"""`sizetool measure`"""

from dataclasses import replace
from typing import Annotated

from sizetool.cli import build_options, mlir
from sizetool.cli.output import FormatOption, OutputFormat, RowsOption, print_result, resolve_row_limit
from sizetool.cli.parameters import Argument, Option
lazy from sizetool.api.measure import measure
lazy from sizetool.report.tables.measure import create_measurement_tables


def run_measure(
    *,
    binary: build_options.Binary,
    patch: Annotated[
        str, Argument(metavar="PATCH", help="A diff, - for standard input, a git range or a commit.")
    ],
    build: build_options.OptionalBuild = None,
    opt: build_options.Levels = None,
    total_only: Annotated[bool, Option("--total", help="Skip the builds for each change.")] = False,
    root: build_options.PatchRoot = None,
    options: build_options.RebuildOptions,
    tools: mlir.MlirToolOptions,
    format: FormatOption = OutputFormat.TABLE,
    rows: RowsOption = None,
) -> None:
    """Measure the bytes that a patch saves: in total, and each change alone and in order.

    The patch may be applied already. Source and build directories are only read.

    \b
    Examples:
      sizetool measure build/app -p build fix.patch
      sizetool measure build/app -p build main..HEAD --opt O2 --total
      git diff | sizetool measure build/app -p build -
    """
    options = replace(options, root=root, mlir=tools)
    with build_options.open_progress_line() as progress:
        result = measure(
            binary, build, patch, opt=opt, total_only=total_only, options=options, progress=progress
        )
    print_result(format, create_measurement_tables(result, resolve_row_limit(rows, format)), result)
