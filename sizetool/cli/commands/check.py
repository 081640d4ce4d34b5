"""`sizetool check`: size budgets."""

import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from sizetool.build.options import BuildOptions
from sizetool.cli import build_options, comparison, patches
from sizetool.cli.history_options import DatabaseOption, RecordedBinaryOption
from sizetool.cli.output import (
    DEFAULT_ROWS,
    FormatOption,
    OutputFormat,
    RowsOption,
    get_cwd_prefix,
    print_result,
    resolve_row_limit,
    write_stdout,
)
from sizetool.cli.parameters import Argument, Option
from sizetool.errors import InputError
from sizetool.support.atomic_write import write_atomically
from sizetool.support.output_paths import check_output_path
lazy from sizetool.analysis.budgets.binary_names import parse_renames
lazy from sizetool.api.check import FixOptions, check
lazy from sizetool.ci import summaries
lazy from sizetool.report.tables.check import create_flat_check_table, format_failure, list_notices
lazy from sizetool.results.codec import encode_json
lazy from sizetool.results.schemas.check import build_check_document


def _create_file_option(flags: str, help: str) -> Option:
    return Option(*flags.split(), metavar="FILE", help=help, dir_okay=False)


def run_check(
    *,
    old: Annotated[
        Path,
        Argument(
            metavar="OLD",
            help="The baseline: a file, a recorded commit, or a directory of NAME or NAME.size files.",
        ),
    ],
    new: Annotated[
        list[Path], Argument(metavar="NEW...", help="The binaries, snapshots or recorded commit to check.")
    ],
    max_growth: Annotated[str | None, Option(metavar="LIMIT", help="Such as 2% or 4KiB, of size.")] = None,
    noise: Annotated[str | None, Option(metavar="SIZE", help="Growth up to this always passes.")] = None,
    config: Annotated[
        Path | None, _create_file_option("--config", "The budgets.  [default: the nearest sizetool.toml]")
    ] = None,
    accept: Annotated[str | None, Option(metavar="REASON", help="Accept the growth.")] = None,
    commits: Annotated[
        str | None,
        Option(metavar="RANGE", help="Where to look for a Size-Accept trailer.  [default: HEAD]"),
    ] = None,
    allow_missing_baseline: Annotated[
        bool,
        Option("--allow-missing-baseline", help="For a first run: check only the absolute limits."),
    ] = False,
    skip_other_binaries: Annotated[
        bool, Option("--skip-other-binaries", help="Leave the budgets of other binaries to other runs.")
    ] = False,
    rename: Annotated[
        list[str] | None, Option(metavar="OLD=NEW", help="The baseline of NEW is named OLD. Repeatable.")
    ] = None,
    database: DatabaseOption = None,
    binary: RecordedBinaryOption = None,
    by: comparison.DiffKey = "cause",
    build: Annotated[
        Path | None,
        Option("-p", "--build", metavar="BUILD", help="On failure, search this build for a patch."),
    ] = None,
    output: Annotated[
        Path | None, _create_file_option("-o --output", "Write that patch here, instead of printing it.")
    ] = None,
    everything: build_options.AllCandidates = False,
    budget: Annotated[float | None, Option(min=0.001, metavar="SECONDS", help="Search time budget.")] = None,
    options: build_options.SearchBuildOptions,
    summary: Annotated[
        Path | None, _create_file_option("--summary", "Append Markdown, as to $GITHUB_STEP_SUMMARY.")
    ] = None,
    junit: Annotated[Path | None, _create_file_option("--junit", "Also write JUnit XML.")] = None,
    json_file: Annotated[Path | None, _create_file_option("--json", "Also write JSON.")] = None,
    annotations: Annotated[
        bool, Option("--annotations", help="Print GitHub annotations to standard error.")
    ] = False,
    format: FormatOption = OutputFormat.TABLE,
    rows: RowsOption = None,
) -> None:
    """Fail, with status 1, if a build exceeds its size budgets; and name the cause.

    \b
    Examples:
      sizetool check main.size build/app --max-growth 2%
      sizetool check origin/main build/app --max-growth 2%
      sizetool check baselines/ build/app build/libcore.so --junit size.xml
      sizetool check main.size build/app --max-growth 4KiB -p build -o fix.patch
    """
    if not build and (output or everything or budget or options != BuildOptions()):
        raise InputError(
            "-o, --all, --budget and the build options configure the search for a patch; add -p BUILD"
        )
    patches.check_patch_path(output, [old, *new])
    for path in filter(None, (summary, junit, json_file)):
        check_output_path(path, "report", [old, *new])
    limit = resolve_row_limit(rows, format)
    with ExitStack() as stack:
        fix = None
        if build:
            fix = FixOptions(
                build, options, everything, budget, stack.enter_context(build_options.open_progress_line())
            )
        result = check(
            old,
            *new,
            max_growth=max_growth,
            noise=noise,
            config=config,
            accept=accept,
            commits=commits,
            allow_missing_baseline=allow_missing_baseline,
            skip_other_binaries=skip_other_binaries,
            renames=parse_renames(rename or ()),
            database=database,
            binary=binary,
            by=by,
            rows=None if json_file or limit is None else max(limit, DEFAULT_ROWS),
            fix=fix,
        )
    if output:
        comparison.write_patches(output, result)
    if junit:
        write_atomically(junit, summaries.format_junit(result))
    if json_file:
        write_atomically(json_file, encode_json(build_check_document(result)).encode())
    if summary:
        with summary.open("a", encoding="utf-8") as file:
            file.write(
                summaries.format_check_markdown(
                    result, resolve_row_limit(rows, OutputFormat.MARKDOWN), get_cwd_prefix()
                )
                + "\n"
            )
    if format is OutputFormat.MARKDOWN:
        write_stdout(summaries.format_check_markdown(result, limit, get_cwd_prefix()))
    elif format is OutputFormat.TABLE:
        comparison.print_check_result(result, limit, with_patches=not output)
    elif format is OutputFormat.CSV:
        comparison.log_warnings([*list_notices(result), *map(format_failure, result.failures)])
        print_result(format, [create_flat_check_table(result, limit)], None)
    else:
        print_result(format, [], build_check_document(result, limit))
    if annotations:
        sys.stderr.writelines(
            f"{line}\n" for line in summaries.format_annotations(result, comparison.find_workspace_root())
        )
    if not result.passed:
        raise SystemExit(1)
