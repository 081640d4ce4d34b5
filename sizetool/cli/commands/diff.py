"""`sizetool diff`: the size delta between two builds."""

from typing import Annotated

from sizetool.cli import comparison, completion, input_options
from sizetool.cli.history_options import DatabaseOption, RecordedBinaryOption
from sizetool.cli.output import (
    FormatOption,
    OutputFormat,
    RowsOption,
    get_cwd_prefix,
    print_result,
    resolve_row_limit,
    write_stdout,
)
from sizetool.cli.parameters import Option
lazy from sizetool.api.diff import diff
lazy from sizetool.ci.summaries import format_diff_markdown
lazy from sizetool.report.tables.diff import create_diff_table, create_flat_diff_table
lazy from sizetool.results.schemas.diff import build_diff_document


def run_diff(
    old: comparison.OldBinary,
    new: comparison.NewBinary,
    by: comparison.DiffKey = "cause",
    quantity: Annotated[
        str,
        Option(
            metavar="NAME",
            help="What to compare: size, file_size, vm_size or ram.",
            autocompletion=completion.complete_quantities,
        ),
    ] = "size",
    filter: Annotated[
        str | None, Option(metavar="REGEX", help="Show only the rows whose name matches; sum the rest.")
    ] = None,
    config: input_options.ComponentsConfig = None,
    database: DatabaseOption = None,
    binary: RecordedBinaryOption = None,
    format: FormatOption = OutputFormat.TABLE,
    rows: RowsOption = None,
) -> None:
    """Show what grew or shrank between two builds, and why.

    \b
    Examples:
      sizetool diff old/app build/app
      sizetool diff main.size build/app --by file
      sizetool diff main.size firmware.elf --quantity ram
      sizetool diff v1.0 HEAD --binary app
    """
    result = diff(
        old,
        new,
        by,
        quantity=quantity,
        filter=filter,
        rows=resolve_row_limit(rows, format),
        config=config,
        database=database,
        binary=binary,
    )
    if format is OutputFormat.MARKDOWN:
        write_stdout(format_diff_markdown(result, get_cwd_prefix()))
    elif format is OutputFormat.TABLE:
        comparison.print_lines(notice.text for notice in result.notices)
        print_result(format, [create_diff_table(result, get_cwd_prefix())], None)
    elif format is OutputFormat.CSV:
        comparison.log_warnings(notice.text for notice in result.notices)
        print_result(format, [create_flat_diff_table(result)], None)
    else:
        print_result(format, [], build_diff_document(result))
