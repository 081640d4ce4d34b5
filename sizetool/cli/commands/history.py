"""`sizetool history`: sizes over commits."""

import sys
from pathlib import Path
from typing import Annotated

import click

from sizetool.cli.history_options import DatabaseOption
from sizetool.cli.output import FormatOption, OutputFormat, RowsOption, print_result, resolve_row_limit
from sizetool.cli.parameters import Argument, Option
from sizetool.support.terminal_text import escape_unprintable
lazy from sizetool.api.history import backfill as backfill_history
lazy from sizetool.api.history import history, record_history
lazy from sizetool.report.tables.history import create_history_table
lazy from sizetool.results.schemas.history import build_history_document


def run_history(
    database: DatabaseOption = None,
    binary: Annotated[str | None, Option(metavar="NAME", help="Show only this binary.")] = None,
    grew: Annotated[bool, Option("--grew", help="List only the commits that grew, largest first.")] = False,
    format: FormatOption = OutputFormat.TABLE,
    rows: RowsOption = None,
) -> None:
    """Record sizes over commits, and list the commits that grew most.

    \b
    Examples:
      sizetool history record build/app
      sizetool history backfill v1.0..HEAD build/app --build 'make -j8'
      sizetool history
      sizetool history --grew -n 5
    """
    context = click.get_current_context()
    if context.invoked_subcommand:
        context.obj = database
        return
    result, limit = history(database, binary), resolve_row_limit(rows, format)
    newest_first, by_growth = result.points[::-1], result.grew_most()
    if grew:
        tables = [create_history_table("Commits that grew most", by_growth, limit)]
    else:
        tables = [create_history_table("Sizes in bytes, newest first", newest_first, limit)]
        if by_growth:
            tables.append(create_history_table("Commits that grew most", by_growth, 5))
    print_result(
        format, tables, build_history_document(result.budgets, (by_growth if grew else newest_first)[:limit])
    )


def run_record(
    binaries: Annotated[list[Path], Argument(metavar="BINARY...", help="Binaries or snapshots.")],
    commit: Annotated[str, Option(metavar="REVISION", help="The commit that was built.")] = "HEAD",
    database: DatabaseOption = None,
    format: FormatOption = OutputFormat.TABLE,
    rows: RowsOption = None,
) -> None:
    """Record the sizes of a commit's binaries.

    \b
    Example:
      sizetool history record build/app build/libcore.so
    """
    points, limit = (
        record_history(*binaries, commit=commit, database=database or click.get_current_context().obj),
        resolve_row_limit(rows, format),
    )
    print_result(
        format, [create_history_table("Recorded", points, limit)], build_history_document({}, points[:limit])
    )


def run_backfill(
    revisions: Annotated[str, Argument(metavar="RANGE", help="Such as v1.0..HEAD; both ends are built.")],
    binaries: Annotated[list[Path], Argument(metavar="BINARY...", help="The output files of the build.")],
    build: Annotated[str, Option(metavar="COMMAND", help="A shell command that builds a fresh checkout.")],
    incremental: Annotated[
        bool, Option("--incremental", help="Keep each commit's build products for the next.")
    ] = False,
    skip_submodules: Annotated[
        list[Path] | None,
        Option("--skip-submodule", metavar="PATH", help="Leave this submodule empty. May be repeated."),
    ] = None,
    database: DatabaseOption = None,
) -> None:
    """Build and record past commits in a temporary checkout. Run it again to resume.

    \b
    Example:
      sizetool history backfill HEAD~50..HEAD build/app --build 'cmake -B build && cmake --build build'
    """

    def print_progress(line: str) -> None:
        print(escape_unprintable(line), file=sys.stderr)

    result = backfill_history(
        revisions,
        binaries,
        build,
        database=database or click.get_current_context().obj,
        incremental=incremental,
        skip_submodules=skip_submodules or (),
        progress=print_progress,
    )
    recorded_count, known_count, failed_count = map(len, (result.recorded, result.known, result.failed))
    print(f"{recorded_count} recorded, {known_count} known already, {failed_count} did not build.")


SUBCOMMANDS = (run_record, run_backfill)
