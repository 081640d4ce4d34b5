"""The options that every table-printing command shares, and the functions that write to standard output."""

import shutil
import sys
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from sizetool.cli.parameters import Option
from sizetool.report.tables.table import Table, to_csv, to_markdown, to_text
lazy from sizetool.results.codec import encode_json

DEFAULT_ROWS = 20


class OutputFormat(StrEnum):
    TABLE = "table"
    JSON = "json"
    CSV = "csv"
    MARKDOWN = "markdown"


FormatOption = Annotated[OutputFormat, Option("--format", help="The output format.")]
RowsOption = Annotated[
    int | None,
    Option(
        "-n",
        "--rows",
        min=0,
        metavar="ROWS",
        help=f"Rows to show; 0 for all.  [default: {DEFAULT_ROWS}; all in JSON and CSV]",
    ),
]


def resolve_row_limit(rows: int | None, format: OutputFormat) -> int | None:
    """Return the row limit for `rows`, the value of `-n`. None means all rows."""
    if rows is None:
        return None if format in (OutputFormat.JSON, OutputFormat.CSV) else DEFAULT_ROWS
    return rows or None


def get_cwd_prefix() -> str:
    """Return the prefix that tables strip from paths to make them relative."""
    return str(Path.cwd()).rstrip("/") + "/"


def print_result(format: OutputFormat, tables: Sequence[Table], record: object) -> None:
    """Print `record` as JSON, or else `tables`. A CSV file holds one table: the first."""
    if format is OutputFormat.JSON:
        write_stdout(encode_json(record, indent=2) + "\n")
    elif format is OutputFormat.CSV:
        write_stdout("".join(map(to_csv, tables[:1])))
    elif format is OutputFormat.MARKDOWN:
        write_stdout("\n".join(map(to_markdown, tables)))
    else:
        width = shutil.get_terminal_size((160, 0)).columns
        write_stdout("\n".join(to_text(table, width) for table in tables))


def write_stdout(text: str) -> None:
    sys.stdout.write(text)
