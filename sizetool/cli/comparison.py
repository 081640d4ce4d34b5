"""Options and output shared by the commands that compare two builds."""

import logging
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from sizetool.cli import completion
from sizetool.cli.output import OutputFormat, get_cwd_prefix, print_result, write_stdout
from sizetool.cli.parameters import Argument, Option
from sizetool.cli.patches import print_apply_hint
from sizetool.errors import InputError
from sizetool.support.atomic_write import write_atomically
from sizetool.support.terminal_text import escape_unprintable
lazy from sizetool.git.repository import query_repository_path
lazy from sizetool.report.tables.check import (
    create_check_tables,
    format_failure,
    format_outcome,
    list_hints,
    list_notices,
)
lazy from sizetool.results.check import CheckResult

OldBinary = Annotated[
    Path, Argument(metavar="OLD", help="The baseline: a binary, a snapshot or a recorded commit.")
]
NewBinary = Annotated[
    Path, Argument(metavar="NEW", help="The build to compare: a binary, a snapshot or a recorded commit.")
]
DiffKey = Annotated[
    str,
    Option(
        "--by",
        metavar="KEY",
        help="cause, or a key of scan: template, symbol, file, dir, line, inline, section and the others.",
        autocompletion=completion.complete_diff_keys,
    ),
]


def print_lines(lines: Iterable[str]) -> None:
    write_stdout("".join(f"{escape_unprintable(line)}\n" for line in lines))


def log_warnings(lines: Iterable[str]) -> None:
    """Used with CSV output, where standard output must hold only the table."""
    for line in lines:
        logging.warning("%s", escape_unprintable(line))


def find_workspace_root() -> Path:
    """Return the root of the checkout, which the paths in annotations are relative to."""
    try:
        return query_repository_path(Path(), "--show-toplevel")
    except InputError, FileNotFoundError:
        return Path(os.environ.get("GITHUB_WORKSPACE", ".")).resolve()


def print_check_result(result: CheckResult, limit: int | None, with_patches: bool) -> None:
    """Print the outcome last, so that it is at the end of a CI log."""
    print_lines(list_notices(result))
    print_result(OutputFormat.TABLE, create_check_tables(result, limit, get_cwd_prefix()), None)
    for each in result.binaries:
        if with_patches and each.fix and each.fix.patch:
            write_stdout("\n" + each.fix.patch.decode(errors="replace"))
    print_lines(
        ["", f"{format_outcome(result)}.", *map(format_failure, result.failures), *list_hints(result)]
    )


def write_patches(path: Path, result: CheckResult) -> None:
    """Write one file for each binary: the patches were measured separately and may overlap."""
    fixes = {each.name: each.fix for each in result.binaries if each.fix and each.fix.patch}
    for name, fix in fixes.items():
        patch_path = path if len(fixes) == 1 else path.with_stem(f"{path.stem}-{name}")
        write_atomically(patch_path, fix.patch)
        print_apply_hint(fix.patch, fix.root, patch_path)
