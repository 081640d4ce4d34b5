"""`sizetool flags`"""

from copy import replace
from pathlib import Path
from typing import Annotated

from sizetool.cli import benchmark_options, build_options
from sizetool.cli.output import FormatOption, OutputFormat, print_result
from sizetool.cli.parameters import Option
lazy from sizetool.api.flags import flags
lazy from sizetool.report.tables.flags import create_matrix_table


def run_flags(
    *,
    binary: build_options.Binary,
    build: Annotated[
        Path | None, Option("-p", "--build", metavar="BUILD", help="The build directory.")
    ] = None,
    patch: Annotated[
        str | None,
        Option("--patch", metavar="PATCH", help="Also build each row with this diff or git range."),
    ] = None,
    compiler: Annotated[
        list[str] | None, Option(metavar="CXX", help="Repeat the rows with this compiler. Repeatable.")
    ] = None,
    profile: Annotated[Path | None, Option(metavar="FILE", help="An LLVM profile, for a PGO row.")] = None,
    bench: benchmark_options.BenchCommand = None,
    bench_mode: benchmark_options.BenchMode = "time",
    only: Annotated[
        str | None,
        Option(metavar="ROWS", help="Such as Os,thinlto,icf-all, or the groups level and link."),
    ] = None,
    root: build_options.PatchRoot = None,
    options: build_options.RebuildOptions,
    format: FormatOption = OutputFormat.TABLE,
    rows: Annotated[int, Option("-n", "--rows", min=0, metavar="ROWS", help="Rows to show; 0 for all.")] = 0,
) -> None:
    """Rebuild under other flags and compilers, to see whether one would do as well as a patch.

    \b
    Examples:
      sizetool flags build/app -p build
      sizetool flags build/app -p build --patch fix.patch --compiler g++-12 --only level
      sizetool flags build/app -p build --profile app.profdata --bench '{} input.txt'
    """
    options = replace(options, root=root)
    with build_options.open_progress_line() as progress:
        result = flags(
            binary,
            build,
            patch=patch,
            compilers=compiler or (),
            profile=profile,
            bench=benchmark_options.create_bench_options(bench, bench_mode),
            only=only,
            options=options,
            progress=progress,
        )
    document = replace(result, rows=result.rows[: rows or None])
    print_result(format, [create_matrix_table(result, rows or None)], document)
