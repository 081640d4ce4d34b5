"""A table record, rendered as terminal text, CSV or Markdown. Each format escapes names and paths."""

import csv
import io
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import zip_longest

lazy from rich.cells import cell_len

from sizetool.support.terminal_text import escape_unprintable

Cell = str | int | float | None

_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//|[\w+-]+:(?!:))|(?<=www)\.")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@<!-- -->"})
_COLUMN_SEPARATOR = "  "
_MIN_COLUMN_WIDTH = 12


class ColumnStyle(Enum):
    """How a column is aligned, formatted and truncated. A `str` cell in a numeric column is not formatted."""

    TEXT = auto()  # a name: elided in the middle
    SENTENCE = auto()  # wrapped
    PATH = auto()  # elided at the start
    NUMBER = auto()  # 1,234
    DELTA = auto()  # +1,234
    PERCENT = auto()  # 12.3%, for the cell 12.34
    FINE_PERCENT = auto()  # 12.34%
    PERCENT_DELTA = auto()  # +12.34%


_NUMBER_FORMATS = {
    ColumnStyle.NUMBER: "{:,}",
    ColumnStyle.DELTA: "{:+,}",
    ColumnStyle.PERCENT: "{:.1f}%",
    ColumnStyle.FINE_PERCENT: "{:.2f}%",
    ColumnStyle.PERCENT_DELTA: "{:+.2f}%",
}


@dataclass(frozen=True)
class Column:
    name: str
    style: ColumnStyle = ColumnStyle.TEXT

    @property
    def is_numeric(self) -> bool:
        return self.style in _NUMBER_FORMATS

    def format_cell(self, cell: Cell) -> str:
        if cell is None:
            return ""
        if isinstance(cell, str):
            return escape_unprintable(cell)
        return _NUMBER_FORMATS.get(self.style, "{}").format(cell)


@dataclass(frozen=True)
class Table:
    """Cells hold raw values; `None` is an empty cell. CSV omits the title, the total and the notes."""

    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    total: Sequence[Cell] | None = None
    notes: Sequence[str] = ()

    def format_rows(self) -> list[list[str]]:
        """Return the heading, the rows and the total as display strings."""
        rows = [*self.rows, *([self.total] if self.total else [])]
        body = [
            [column.format_cell(cell) for column, cell in zip(self.columns, row, strict=True)] for row in rows
        ]
        return [[escape_unprintable(column.name) for column in self.columns], *body]


def format_location(path: str, line: int) -> str:
    """Return "" if `path` is empty, as for compiler-generated code."""
    return f"{path}:{line}" if path else ""


def escape_markdown(text: str) -> str:
    """Escape `text` so that it renders literally as inline Markdown: no HTML, link, emoji or mention."""
    return _MARKUP.sub(r"\\\g<0>", escape_unprintable(text)).translate(_ENTITIES)


def to_text(table: Table, width: int | None = None) -> str:
    """Align the columns. Given a `width`, the widest text columns are truncated until a line fits."""
    lines = table.format_rows()
    widths = [max(map(_measure_display_width, column)) for column in zip(*lines, strict=True)]
    if width is not None:
        widths = _reduce_column_widths(widths, table.columns, width)
    output_lines = [_render_row(line, table.columns, widths) for line in lines]
    rule = _COLUMN_SEPARATOR.join("-" * each for each in widths)
    output_lines.insert(1, rule)
    if table.total:
        output_lines.insert(-1, rule)
    title = [escape_unprintable(table.title)] if table.title else []
    return "\n".join([*title, *output_lines, *map(escape_unprintable, table.notes)]) + "\n"


def to_csv(table: Table) -> str:
    buffer = io.StringIO()
    rows = [[column.name for column in table.columns], *table.rows]
    csv.writer(buffer, lineterminator="\n").writerows(map(_format_csv_cell, row) for row in rows)
    return buffer.getvalue()


def to_markdown(table: Table) -> str:
    lines = [[_format_markdown_cell(cell) for cell in line] for line in table.format_rows()]
    if table.total:
        lines[-1] = [cell and f"**{cell}**" for cell in lines[-1]]
    lines.insert(1, ["---:" if column.is_numeric else "---" for column in table.columns])
    title = [f"**{escape_markdown(table.title.strip())}**"] if table.title else []
    grid = "\n".join(f"| {' | '.join(line)} |" for line in lines)
    return "\n\n".join([*title, grid, *map(escape_markdown, table.notes)]) + "\n"


def _format_markdown_cell(text: str) -> str:
    body = text.lstrip(" ")  # leading spaces show nesting, and Markdown would drop them
    return "&nbsp;" * (len(text) - len(body)) + escape_markdown(body)


def _format_csv_cell(cell: Cell) -> Cell:
    if isinstance(cell, float):
        return round(cell, 4)
    if not isinstance(cell, str):
        return cell
    text = escape_unprintable(cell)
    # Without the quote, a spreadsheet would evaluate the cell as a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _measure_display_width(text: str) -> int:
    if text.isascii():
        return len(text)
    return cell_len(text)


def _reduce_column_widths(widths: list[int], columns: Sequence[Column], width: int) -> list[int]:
    """Reduce one maximum width for all text columns, so that narrow columns are not truncated."""
    available_width = width - len(_COLUMN_SEPARATOR) * (len(widths) - 1)
    for cap in range(max(available_width, _MIN_COLUMN_WIDTH), _MIN_COLUMN_WIDTH - 1, -1):
        capped = [w if column.is_numeric else min(w, cap) for w, column in zip(widths, columns, strict=True)]
        if sum(capped) <= available_width:
            break
    return capped


def _render_row(row: list[str], columns: Sequence[Column], widths: list[int]) -> str:
    cells = [
        textwrap.wrap(text, width, break_on_hyphens=False)
        if column.style is ColumnStyle.SENTENCE and len(text) > width
        else [text]
        for text, column, width in zip(row, columns, widths, strict=True)
    ]
    lines = zip_longest(*cells, fillvalue="")
    return "\n".join(
        _COLUMN_SEPARATOR.join(map(_pad_or_truncate, line, columns, widths, strict=False)).rstrip()
        for line in lines
    )


def _pad_or_truncate(text: str, column: Column, width: int) -> str:
    original, kept_length = text, width - 1
    indent = len(original) - len(original.lstrip(" "))
    while _measure_display_width(text) > width:
        head_length = min(indent, kept_length) if column.style is ColumnStyle.PATH else kept_length * 3 // 5
        tail_start = max(head_length, len(original) - kept_length + head_length)
        text = f"{original[:head_length]}…{original[tail_start:]}"
        kept_length -= 1
    padding = " " * (width - _measure_display_width(text))
    return padding + text if column.is_numeric else text + padding
