"""Results in the forms that CI systems read: Markdown, annotations and JUnit XML."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from sizetool.report.tables.check import (
    create_check_tables,
    format_cause,
    format_failure,
    format_outcome,
    get_verdict_causes,
    list_hints,
    list_notices,
)
from sizetool.report.tables.diff import create_diff_table
from sizetool.report.tables.table import Table, escape_markdown, to_markdown
from sizetool.results.check import BudgetStatus, CheckResult
from sizetool.results.diff import Diff
from sizetool.support.terminal_text import escape_unprintable

MAX_COMMENT_SIZE = 65_536  # GitHub counts characters; counting bytes is safe however it defines them
_MIN_ROW_SIZE = 30
_MAX_CELL_LENGTH = 240
_MAX_LINE_LENGTH = 1000
_MAX_ANNOTATIONS = 10  # GitHub's limit for each level in one step


def format_check_markdown(
    result: CheckResult, row_limit: int | None, root: str = "", max_size: int = MAX_COMMENT_SIZE
) -> str:
    """Include as many rows as fit in `max_size` bytes. Omit the patches if they need over half of that."""
    patches = "".join(
        _format_patch(each.fix.patch) for each in result.binaries if each.fix and each.fix.patch
    )
    if len(patches.encode()) > max_size // 2:
        patches = "\nThe patch is too long to show here. `sizetool check -p BUILD -o FILE` writes it.\n"
    max_row_count = max((len(each.diff.rows) for each in result.binaries if each.diff), default=0)
    limit = row_limit or max(max_row_count, len(result.verdicts), 20)
    return (
        _join_within_size(
            lambda limit: _iter_check_blocks(result, limit, root), limit, max_size - len(patches.encode())
        )
        + patches
    )


def format_diff_markdown(result: Diff, root: str = "") -> str:
    """Include as many rows as fit in `MAX_COMMENT_SIZE`."""

    def iter_blocks(limit: int) -> Iterator[str]:
        yield from (f"> {_format_line(notice.text)}\n\n" for notice in result.notices)
        yield to_markdown(_truncate_cells(create_diff_table(result.top(limit), root)))

    return _join_within_size(iter_blocks, len(result.rows), MAX_COMMENT_SIZE)


def _join_within_size(iter_blocks: Callable[[int], Iterator[str]], row_limit: int, max_size: int) -> str:
    """Reduce `row_limit` until the text fits in `max_size`. If one row is too many, drop trailing blocks."""
    row_limit = min(row_limit, max_size // _MIN_ROW_SIZE)
    while (size := len((text := "".join(iter_blocks(row_limit))).encode())) > max_size and row_limit > 1:
        row_limit = max(1, row_limit * max_size // size)
    if size <= max_size:
        return text
    text, truncation_note = "", "\nThe rest does not fit here; the job's log has it.\n"
    for block in iter_blocks(row_limit):
        if len((text + block + truncation_note).encode()) > max_size:
            break
        text += block
    return text + truncation_note


def _iter_check_blocks(result: CheckResult, limit: int, root: str) -> Iterator[str]:
    yield f"### {format_outcome(result)}\n"
    for line in list_notices(result):
        yield f"\n> {_format_line(line)}\n"
    if result.failures:
        yield "\n"
    for verdict in result.failures[: max(limit, 10)]:
        yield f"- **{_format_line(format_failure(verdict))}**\n"
    for line in list_hints(result):
        yield f"\n{_format_line(line)}\n"
    for table in create_check_tables(result, limit, root):
        yield "\n" + to_markdown(_truncate_cells(table))


def _format_line(text: str) -> str:
    return escape_markdown(_truncate_text(text, _MAX_LINE_LENGTH))


def _truncate_text(text: str, max_length: int = _MAX_CELL_LENGTH) -> str:
    return text if len(text) <= max_length else f"{text[: max_length * 2 // 3]}…{text[-max_length // 3 :]}"


def _truncate_cells(table: Table) -> Table:
    return replace(
        table,
        rows=[
            [_truncate_text(cell) if isinstance(cell, str) else cell for cell in row] for row in table.rows
        ],
    )


def _format_patch(patch: bytes) -> str:
    text = patch.decode(errors="replace")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"\n<details><summary>The patch</summary>\n\n{fence}diff\n{text}{fence}\n\n</details>\n"


def format_annotations(result: CheckResult, workspace: Path) -> list[str]:
    """Workflow commands: an error for each failed budget, and a warning at the line of each cause."""
    failures = result.failures
    lines = [
        format_workflow_command("notice", text, title="sizetool")
        for text in list_notices(result)[:_MAX_ANNOTATIONS]
    ]
    lines += [
        format_workflow_command("error", format_failure(each), title="Size budget")
        for each in failures[:_MAX_ANNOTATIONS]
    ]
    causes = {
        (row.name, row.path): row for verdict in failures for row in get_verdict_causes(result, verdict)
    }
    located_causes = [
        (row, file)
        for row in causes.values()
        if row.path and (file := _find_workspace_path(workspace, row.path))
    ]
    return lines + [
        format_workflow_command(
            "warning", format_cause(row), file=file, line=str(row.line or 1), title="Size grew here"
        )
        for row, file in located_causes[:_MAX_ANNOTATIONS]
    ]


def _find_workspace_path(workspace: Path, path: str) -> str | None:
    """Return the longest suffix of `path` that is a file in `workspace`: another job's root may differ."""
    if (workspace / path).is_file() and not (workspace / path).resolve().is_relative_to(workspace):
        return None
    parts = Path(path).parts[path.startswith("/") :]
    suffixes = ("/".join(parts[start:]) for start in range(len(parts)))
    return next(
        (suffix for suffix in suffixes if ".." not in suffix and (workspace / suffix).is_file()), None
    )


def format_workflow_command(name: str, message: str, **properties: str) -> str:
    def escape_value(text: str) -> str:
        return escape_unprintable(_truncate_text(text, _MAX_LINE_LENGTH)).replace("%", "%25")

    property_list = ",".join(
        f"{key}={escape_value(text).replace(':', '%3A').replace(',', '%2C')}"
        for key, text in properties.items()
    )
    return f"::{name} {property_list}::{escape_value(message)}"


def format_junit(result: CheckResult) -> bytes:
    """Emit one test case for each budget and binary."""
    skipped = [verdict for verdict in result.verdicts if verdict.status is BudgetStatus.NO_BASELINE]
    counts = {
        "tests": len(result.verdicts),
        "failures": len(result.failures),
        "errors": 0,
        "skipped": len(skipped),
    }
    attributes = {"name": "sizetool", **{key: str(count) for key, count in counts.items()}}
    suites = ElementTree.Element("testsuites", attributes)
    suite = ElementTree.SubElement(suites, "testsuite", attributes)
    for verdict in result.verdicts:
        case = ElementTree.SubElement(
            suite,
            "testcase",
            classname=_sanitize_xml_text(verdict.binary),
            name=_sanitize_xml_text(verdict.budget),
        )
        if verdict.status is BudgetStatus.FAILED:
            lines = [
                *list_notices(result),
                format_failure(verdict),
                *map(format_cause, get_verdict_causes(result, verdict)),
            ]
            failure = ElementTree.SubElement(
                case, "failure", message=_sanitize_xml_text(format_failure(verdict))
            )
            failure.text = "\n".join(map(_sanitize_xml_text, lines))
        elif verdict.status is BudgetStatus.NO_BASELINE:
            ElementTree.SubElement(case, "skipped", message="no baseline")
        elif verdict.status is BudgetStatus.ACCEPTED:
            ElementTree.SubElement(case, "system-out").text = _sanitize_xml_text(
                f"{format_failure(verdict)}. Accepted: {result.acceptance}"
            )
    if notices := list_notices(result):
        ElementTree.SubElement(suite, "system-out").text = "\n".join(map(_sanitize_xml_text, notices))
    ElementTree.indent(suites)
    return bytes(ElementTree.tostring(suites, "utf-8", xml_declaration=True)) + b"\n"


def _sanitize_xml_text(text: str) -> str:
    """XML cannot represent control characters, U+FFFE or U+FFFF."""
    return re.sub("[\ufffe\uffff]", "\ufffd", escape_unprintable(text))
