"""`sizetool candidates`"""

from copy import replace

from sizetool.cli import build_options, mlir
from sizetool.cli.output import FormatOption, OutputFormat, RowsOption, print_result, resolve_row_limit
lazy from sizetool.api.suggest import candidates
lazy from sizetool.report.tables.suggest import create_candidates_table


def run_candidates(
    *,
    binary: build_options.Binary,
    build: build_options.OptionalBuild = None,
    root: build_options.Root = None,
    exclude: build_options.Exclude = None,
    everything: build_options.AllCandidates = False,
    options: build_options.RebuildOptions,
    config: build_options.ConfigFile = None,
    tools: mlir.MlirToolOptions,
    format: FormatOption = OutputFormat.TABLE,
    rows: RowsOption = None,
) -> None:
    """Rank the functions whose inlined copies cost most, with a category and an estimate for each.

    \b
    Example:
      sizetool candidates build/app -p build
    """
    options = replace(options, root=root, exclude=tuple(exclude or ()), config=config, mlir=tools)
    result = candidates(binary, build, everything=everything, options=options)
    limit = resolve_row_limit(rows, format)
    document = replace(result, candidates=result.candidates[:limit])
    print_result(format, [create_candidates_table(result, limit)], document)
