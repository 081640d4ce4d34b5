"""Tokenizes MLIR source from the locations that mlir-opt reports. It does not parse the grammar."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sizetool.patch.edits import Edit, apply_edits

STRING_PATTERN = rb'"(?:[^"\\\n]++|\\.)*+"'
SYMBOL_PATTERN = rb"@(?:[A-Za-z_][\w$.]*+|%s)" % STRING_PATTERN
_TRIVIA_PATTERN = rb"(?:\s++|//[^\n]*+)*+"
_SYMBOL_REFERENCE_PATTERN = rb"%s(?:\s*+::\s*+%s)*+" % (SYMBOL_PATTERN, SYMBOL_PATTERN)
_TOKEN = re.compile(
    rb"%s(%s|%s|[%%#!^]?[\w$.]++|->|[<>]=(?= )|.)"
    % (_TRIVIA_PATTERN, STRING_PATTERN, _SYMBOL_REFERENCE_PATTERN),
    re.DOTALL,
)
_CLOSING_BRACKETS = {b"(": b")", b"{": b"}", b"[": b"]", b"<": b">"}
_ESCAPES = {b"n": b"\n", b"t": b"\t", b"\\": b"\\", b'"': b'"'}


@dataclass(frozen=True)
class MlirToken:
    """`@a::@f` is one token. The end-of-file token is empty."""

    source: bytes
    start: int
    end: int

    @property
    def text(self) -> bytes:
        return self.source[self.start : self.end]

    @property
    def next(self) -> MlirToken:
        return read_token(self.source, self.end)

    @property
    def group_end(self) -> MlirToken:
        """The matching closing bracket, or this token if it is not an opening bracket."""
        opener, depth = self.text, 0
        if opener not in _CLOSING_BRACKETS:
            return self
        for match in _TOKEN.finditer(self.source, self.start):
            depth += (match[1] == opener) - (match[1] == _CLOSING_BRACKETS[opener])
            if not depth:
                return MlirToken(self.source, *match.span(1))
        return MlirToken(self.source, len(self.source), len(self.source))

    @property
    def after_group(self) -> MlirToken:
        """The token after `group_end`."""
        return self.group_end.next


def read_token(source: bytes, offset: int) -> MlirToken:
    match = _TOKEN.match(source, offset)
    return MlirToken(source, *(match.span(1) if match else (len(source), len(source))))


def iter_tokens(source: bytes, start: int = 0, end: int | None = None) -> Iterator[MlirToken]:
    token = read_token(source, start)
    while token.start < (len(source) if end is None else end):
        yield token
        token = token.next


def iter_symbol_references(source: bytes) -> Iterator[MlirToken]:
    for match in re.finditer(rb"//[^\n]*+|(%s)|%s" % (_SYMBOL_REFERENCE_PATTERN, STRING_PATTERN), source):
        if match[1]:
            yield MlirToken(source, *match.span())


def parse_symbol_name(spelling: bytes) -> str:
    """Return the unescaped name in `@f`, `@"f"` or `"f"`."""
    spelling = spelling.removeprefix(b"@")
    if spelling.startswith(b'"'):
        escape = rb"\\([0-9A-Fa-f]{2}|.)"
        spelling = re.sub(
            escape, lambda m: _ESCAPES.get(m[1]) or bytes.fromhex(m[1].decode()), spelling[1:-1]
        )
    return spelling.decode(errors="surrogateescape")


def parse_symbol_path(reference: bytes) -> list[str]:
    return [parse_symbol_name(part) for part in re.findall(SYMBOL_PATTERN, reference)]


def quote_string(name: str) -> bytes:
    raw = name.encode(errors="surrogateescape")
    return b'"%s"' % re.sub(rb'[^ -~]|["\\]', lambda match: b"\\%02X" % match[0][0], raw)


def format_symbol(name: str) -> bytes:
    return b"@" + (name.encode() if re.fullmatch(r"[A-Za-z_][\w$.]*", name, re.ASCII) else quote_string(name))


def mask_spans(source: bytes, spans: Iterable[tuple[int, int]]) -> bytes:
    """Overwrite `spans` with spaces, so that all other text keeps its line and column."""
    result = bytearray(source)
    for start, end in spans:
        result[start:end] = re.sub(rb"[^\n]", b" ", source[start:end])
    return bytes(result)


def strip_locations(source: bytes) -> bytes:
    """Mask each explicit `loc(...)`, which would replace its operation's location in this file."""
    if not re.search(rb"\bloc\s*\(", source):
        return source
    spans = []
    # After one of `=,[<(`, a location is an attribute's value or an alias's.
    for match in re.finditer(
        rb"//[^\n]*+|%s|[=,\[<(]\s*+loc\b|(?<![\w$.%%#!^@])(loc)\s*\(" % STRING_PATTERN, source
    ):
        if match[1]:
            spans.append((match.start(), read_token(source, match.end(1)).group_end.end))
    return mask_spans(source, spans)


class EditedText:
    """A text with edits applied, which maps its locations back to offsets in the original."""

    def __init__(self, original: bytes, edits: Iterable[Edit] = ()) -> None:
        sorted_edits = sorted(set(edits), key=lambda edit: (edit.start, edit.end, edit.order))
        self.text = apply_edits(original, sorted_edits)
        self._line_starts = [0, *(match.end() for match in re.finditer(rb"\n", self.text))]
        self._edits = sorted_edits
        self._edit_starts, shift = [], 0
        for edit in sorted_edits:
            self._edit_starts.append(edit.start + shift)
            shift += len(edit.text) - (edit.end - edit.start)

    def find_original_offset(self, line: int, column: int) -> int:
        """Return the offset in the original text, or -1 for line 0, which MLIR gives to generated code."""
        if not 0 < line <= len(self._line_starts):
            return -1
        offset = self._line_starts[line - 1] + column - 1
        if (index := bisect_right(self._edit_starts, offset) - 1) < 0:
            return offset
        edit = self._edits[index]
        distance_past_edit = offset - self._edit_starts[index] - len(edit.text)
        return edit.end + distance_past_edit if distance_past_edit >= 0 else edit.start

    def get_line_and_column(self, offset: int) -> tuple[int, int]:
        """Return the 1-based line and column of `offset` in the edited text."""
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1 if line else 0
