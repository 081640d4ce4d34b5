"""`sizetool suggest`"""

import sys
from copy import replace
from pathlib import Path
from typing import Annotated

from sizetool.cli import benchmark_options, build_options, mlir, patches
from sizetool.cli.output import (
    FormatOption,
    OutputFormat,
    RowsOption,
    print_result,
    resolve_row_limit,
    write_stdout,
)
from sizetool.cli.parameters import Option
from sizetool.support.atomic_write import write_atomically
from sizetool.support.byte_sizes import parse_bytes
lazy from sizetool.api.suggest import suggest
lazy from sizetool.report.description import format_description
lazy from sizetool.report.tables.suggest import create_suggestion_tables


def run_suggest(
    *,
    binary: build_options.Binary,
    build: build_options.OptionalBuild = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="PATCH", help="Where to write the patch.")
    ] = None,
    opt: build_options.Levels = None,
    everything: build_options.AllCandidates = False,
    budget: Annotated[
        float | None,
        Option(
            min=0.001,
            metavar="SECONDS",
            help="Time budget of the run.  [default: 600, or 12 clean builds per level]",
        ),
    ] = None,
    min_saving: Annotated[
        str | None,
        Option(
            metavar="SIZE", help="Minimum saving per change.  [default: 0.02% of the binary, at least 32]"
        ),
    ] = None,
    profile: benchmark_options.Profile = None,
    bench: benchmark_options.BenchCommand = None,
    bench_mode: benchmark_options.BenchMode = "time",
    max_slowdown: benchmark_options.MaxSlowdown = "2%",
    test: benchmark_options.TestCommand = None,
    filter: Annotated[
        str | None,
        Option(metavar="REGEX", help="Also report the saving in the files and symbols that match."),
    ] = None,
    options: build_options.SearchBuildOptions,
    config: build_options.ConfigFile = None,
    tools: mlir.MlirToolOptions,
    format: FormatOption = OutputFormat.TABLE,
    rows: RowsOption = None,
) -> None:
    """Search for a patch that makes a binary smaller, and verify it by rebuilding.

    Source and build directories are only read. Ctrl-C ends the search with the patch so far.

    \b
    Examples:
      sizetool suggest build/app -p build -o fix.patch
      sizetool suggest build/app -p build -o fix.patch --all --opt Os --budget 120
    """
    patches.check_patch_path(output)
    options = replace(options, config=config, mlir=tools)
    min_saving_bytes = max(parse_bytes(min_saving), 1) if min_saving else None
    with build_options.open_progress_line() as progress:
        result = suggest(
            binary,
            build,
            opt=opt,
            everything=everything,
            budget=budget,
            min_saving=min_saving_bytes,
            profile=profile,
            bench=benchmark_options.create_bench_options(bench, bench_mode, max_slowdown),
            test=test,
            filter=filter,
            options=options,
            progress=progress,
        )
    if output:
        write_atomically(output, result.patch)
    result = replace(result, command=("sizetool", *sys.argv[1:]))
    if format is OutputFormat.MARKDOWN:
        write_stdout(format_description(result))
    else:
        print_result(
            format,
            create_suggestion_tables(result, resolve_row_limit(rows, format)),
            result.strip_internal_fields(),
        )
    patches.print_apply_hint(result.patch, result.root, output)
