"""The page's tables as columns, and their JSON, in which each distinct text is stored once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sizetool.report.privacy import Redactor
from sizetool.report.tables.table import Cell, ColumnStyle
from sizetool.snapshot.tables import Int64Array

_MAX_STRING_LENGTH = 2000  # characters: a demangled name can be megabytes long


class PageStringTable:
    """Interns and redacts every name and path in the page's data."""

    def __init__(self, redact: Redactor) -> None:
        self.redact = redact
        self._indices: dict[str | None, int] = {None: 0, "": 0}
        self.texts = [""]

    def intern_text(self, text: str | None) -> int:
        if (index := self._indices.get(text)) is None:
            redacted = self.redact(text or "")
            if len(redacted) > _MAX_STRING_LENGTH:
                redacted = f"{redacted[: _MAX_STRING_LENGTH // 2]}…{redacted[-_MAX_STRING_LENGTH // 2 :]}"
            index = self._indices[text] = len(self.texts)
            self.texts.append(redacted)
        return index

    def intern_texts(self, texts: Iterable[str | None]) -> list[int]:
        return list(map(self.intern_text, texts))


@dataclass(frozen=True)
class TextColumn:
    title: str
    values: Sequence[str | None]
    style: str = "name"  # "name", "path" or "text"
    lines: Sequence[int | None] | Int64Array | None = None  # the line number for each path in `values`

    def to_json(self, strings: PageStringTable) -> dict[str, Any]:
        lines = {} if self.lines is None else {"lines": [line or 0 for line in _to_list(self.lines)]}
        return {
            "title": self.title,
            "style": self.style,
            "values": strings.intern_texts(self.values),
            **lines,
        }


@dataclass(frozen=True)
class NumberColumn:
    title: str
    values: Sequence[Cell] | Int64Array
    style: ColumnStyle = ColumnStyle.NUMBER
    has_total: bool = True  # false if the sum of `values` is meaningless

    def to_json(self, _: PageStringTable) -> dict[str, Any]:
        values = _to_list(self.values)
        return {
            "title": self.title,
            "style": self.style.name.lower(),
            "values": values,
            "sums": self.has_total,
        }


@dataclass(frozen=True)
class PercentColumn:
    """The preceding column, as a percentage of `denominator`."""

    title: str
    denominator: int
    style: ColumnStyle = ColumnStyle.PERCENT
    has_total: bool = True

    def to_json(self, _: PageStringTable) -> dict[str, Any]:
        return {
            "title": self.title,
            "style": self.style.name.lower(),
            "of": self.denominator,
            "sums": self.has_total,
        }


PageColumn = TextColumn | NumberColumn | PercentColumn


@dataclass(frozen=True)
class PageTable:
    id: str
    title: str  # the tab label; empty for a table that is shown only as a child
    columns: Sequence[PageColumn]
    note: str = ""
    child_id: str = ""  # the table whose rows are shown when a row of this one is expanded
    parent_rows: Sequence[int] | Int64Array = ()  # in a child table: the parent row of each row

    def to_json(self, strings: PageStringTable) -> dict[str, Any]:
        columns = [column.to_json(strings) for column in self.columns]
        metadata = {
            "id": self.id,
            "title": self.title,
            "note": list(map(strings.redact, self.note.splitlines())),
            "inner": self.child_id,
        }
        return {**metadata, "parent": _to_list(self.parent_rows), "columns": columns}


def _to_list(values: Sequence[Any] | Int64Array) -> list[Any]:
    return list(values.tolist() if isinstance(values, np.ndarray) else values)
