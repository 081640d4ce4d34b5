"""A source file as tokens with byte offsets, before preprocessing.

libclang provides the semantics; this module provides the source spelling, which edits need. It also
serves the analysis of branches around calls in units that are never parsed.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, chain, pairwise
from pathlib import Path

from sizetool.patch.edits import Edit

_COMMENT = r"//(?:\\\r?\n|[^\n])*+|/\*.*?(?:\*/|\Z)"
_QUOTED_LITERAL = r""""(?:\\\r\n|\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])++'"""
_WHITESPACE = rf"(?:[ \t\r\n\f\v]++|{_COMMENT}|\\\r?\n|\A\xef\xbb\xbf)*+"
_SPELLING = rf"""(?:u8|[uUL])?R"(?P<mark>[^\s()\\]{{0,16}})\(.*?\)(?P=mark)"
    |[A-Za-z_$\x80-\xff][\w$\x80-\xff]*+|\d(?:[\w.]|'\w)*+|{_QUOTED_LITERAL}|::|->|<<|&&|\|\||[=!]=|."""
# A whole directive is one token. `>>` is two, since it may close two lists of template arguments.
_TOKEN_OR_DIRECTIVE = re.compile(
    rf"({_WHITESPACE})(\#(?:\\\r?\n|{_COMMENT}|{_QUOTED_LITERAL}|[^\n])*+|{_SPELLING}|\Z)", re.S | re.X | re.A
)
_PREPROCESSING_TOKEN = re.compile(rf"{_WHITESPACE}({_SPELLING}|\Z)", re.S | re.X | re.A)
_OPENER_BY_CLOSER = {")": "(", "]": "[", "}": "{"}
_BRACKETS = frozenset("()[]{}")


def split_tokens(code: str) -> list[str]:
    return [spelling for spelling, _ in _PREPROCESSING_TOKEN.findall(code) if spelling]


def is_identifier(spelling: str) -> bool:
    return spelling.isidentifier()


@dataclass(frozen=True)
class Directive:
    start: int
    end: int
    spellings: tuple[str, ...]  # after the `#`
    branches: tuple[int, ...]  # the offset of each `#if`, `#elif` or `#else` whose branch encloses it

    @property
    def keyword(self) -> str:
        return self.spellings[0] if self.spellings else ""


class SourceText:
    """Tokens are identified by index. Decoding as Latin-1 maps each byte to one character in any encoding."""

    def __init__(self, path: str, data: bytes) -> None:
        self.path = path
        self.data = data
        self.code = data.decode("latin-1")

    @cached_property
    def _lexer_output(self) -> tuple[list[str], list[int], list[tuple[int, str]]]:
        matches = _TOKEN_OR_DIRECTIVE.findall(self.code)
        starts = list(accumulate(map(len, chain.from_iterable(row[:2] for row in matches))))[::2]
        spellings, offsets, directives = [], [], []
        for start, (_, spelling, _) in zip(starts, matches, strict=True):
            if spelling[:1] == "#":
                directives.append((start, spelling))
            elif spelling:
                spellings.append(spelling)
                offsets.append(start)
        return spellings, offsets, directives

    @cached_property
    def spellings(self) -> list[str]:
        return self._lexer_output[0]

    @cached_property
    def start_offsets(self) -> list[int]:
        return self._lexer_output[1]

    def get_spelling(self, index: int) -> str:
        return self.spellings[index] if 0 <= index < len(self.spellings) else ""

    def get_end_offset(self, index: int) -> int:
        return self.start_offsets[index] + len(self.spellings[index])

    def get_token_index(self, offset: int) -> int:
        """The first token that starts at or after `offset`."""
        return bisect_left(self.start_offsets, offset)

    def find_token(self, offset: int) -> int | None:
        """The token that starts at `offset`; None in a comment, a literal or a directive."""
        index = self.get_token_index(offset)
        return index if self.start_offsets[index : index + 1] == [offset] else None

    @cached_property
    def directives(self) -> list[Directive]:
        directives: list[Directive] = []
        branches: tuple[int, ...] = ()
        for start, line in self._lexer_output[2]:
            spellings = tuple(split_tokens(line[1:]))
            keyword = spellings[0] if spellings else ""
            if keyword.startswith(("el", "endif")):
                branches = branches[:-1]
            directives.append(Directive(start, start + len(line), spellings, branches))
            if keyword.startswith(("if", "el")):
                branches += (start,)
        return directives

    def list_directives(self, start: int, end: int) -> list[Directive]:
        start_index, end_index = (
            bisect_left(self.directives, offset, key=lambda directive: directive.start)
            for offset in (start, end)
        )
        return self.directives[start_index:end_index]

    def get_branches_at(self, offset: int) -> tuple[int, ...]:
        """The conditional branches that enclose `offset`, in the format of `Directive.branches`."""
        preceding = self.list_directives(0, offset)[-1:]
        if not preceding:
            return ()
        return preceding[0].branches + (
            (preceding[0].start,) if preceding[0].keyword.startswith(("if", "el")) else ()
        )

    @cached_property
    def _bracket_tables(self) -> tuple[dict[int, int], list[int], list[int]]:
        """Each bracket's match; the bracket token indices; and the innermost open bracket after each."""
        events = [
            (self.start_offsets[i], i, spelling)
            for i, spelling in enumerate(self.spellings)
            if spelling in _BRACKETS
        ]
        events += [
            (directive.start, -1, directive.keyword)
            for directive in self.directives
            if directive.keyword.startswith(("if", "el", "end"))
        ]
        matching_brackets: dict[int, int] = {}
        bracket_indices, innermost_openers = [], []
        stack: list[int] = []
        saved_stacks: list[list[int]] = []
        for _, index, spelling in sorted(events):
            if index < 0:  # each branch of an #if starts from the same nesting: both may open one brace
                if spelling.startswith("if"):
                    saved_stacks.append(stack.copy())
                elif saved_stacks:
                    stack = saved_stacks[-1].copy() if spelling != "endif" else stack
                    saved_stacks = saved_stacks[:-1] if spelling == "endif" else saved_stacks
                continue
            if spelling not in _OPENER_BY_CLOSER:
                stack.append(index)
            elif stack and self.spellings[stack[-1]] == _OPENER_BY_CLOSER[spelling]:
                matching_brackets[index] = stack.pop()
                matching_brackets[matching_brackets[index]] = index
            bracket_indices.append(index)
            innermost_openers.append(stack[-1] if stack else -1)
        return matching_brackets, bracket_indices, innermost_openers

    def get_matching_bracket(self, index: int) -> int:
        """The bracket that matches the token at `index`; `index` itself if there is none."""
        return self._bracket_tables[0].get(index, index)

    def skip_group(self, index: int) -> int:
        """The token after `index`, or after the matching bracket if `index` is an opening bracket."""
        return max(self.get_matching_bracket(index), index) + 1

    def list_open_brackets(self, index: int) -> list[int]:
        """The brackets that are open just before the token at `index`, innermost first."""
        _, bracket_indices, innermost_openers = self._bracket_tables
        open_brackets = []
        while (position := bisect_left(bracket_indices, index)) and (
            index := innermost_openers[position - 1]
        ) >= 0:
            open_brackets.append(index)
        return open_brackets

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer(r"\r\n?|\n", self.code))]

    def get_line_number(self, offset: int) -> int:
        return bisect_right(self.line_starts, offset)

    def get_line_span(self, line: int) -> tuple[int, int]:
        """The start and end offsets of `line`, with its line ending; empty if the file has no such line."""
        bounds = [*self.line_starts[max(line - 1, 0) : line + 1], len(self.code), len(self.code)]
        return bounds[0], bounds[1]

    def get_line_tokens(self, line: int) -> range:
        return range(*map(self.get_token_index, self.get_line_span(line))) if line > 0 else range(0)

    def get_line_start(self, offset: int) -> int:
        return self.line_starts[self.get_line_number(offset) - 1]

    def get_line_end(self, offset: int) -> int:
        """The offset of the line ending that follows `offset`."""
        return self.get_line_start(offset) + len(self.get_line_text(offset).rstrip("\r\n"))

    def get_line_text(self, offset: int) -> str:
        return self.code[slice(*self.get_line_span(self.get_line_number(offset)))]

    def get_indentation(self, offset: int) -> str:
        line = self.get_line_text(offset)
        return line[: len(line) - len(line.lstrip(" \t"))]

    def is_first_on_line(self, offset: int) -> bool:
        return offset == self.get_line_start(offset) + len(self.get_indentation(offset))

    def has_trailing_code(self, index: int) -> bool:
        """Whether another token follows the one at `index` on the same line."""
        return index + 1 in self.get_line_tokens(self.get_line_number(self.get_end_offset(index) - 1))

    def get_line_ending(self, offset: int) -> str:
        """The line ending in use at `offset`."""
        line = self.get_line_text(offset)
        return "\r\n" if "\r\n" in (line if line.endswith("\n") else self.code) else "\n"

    @cached_property
    def indent_unit(self) -> str:
        """The most common indentation increment after an opening brace."""
        lines = self.code.splitlines()
        indent_counts = Counter(
            next_line[len(line) - len(line.lstrip()) : len(next_line) - len(next_line.lstrip())]
            for line, next_line in pairwise(lines)
            if line.rstrip().endswith("{") and not next_line.rstrip().endswith(":")
        )
        del indent_counts[""]
        return indent_counts.most_common(1)[0][0] if indent_counts else "  "

    @cached_property
    def column_limit(self) -> int:
        """Estimated as the 98th percentile of the line lengths, and at least 80."""
        lengths = sorted(len(line.expandtabs()) for line in self.code.splitlines())
        return max(80, lengths[len(lengths) * 98 // 100])

    def create_replacement(self, start: int, end: int, code: str, order: int = 0) -> Edit:
        """An edit that writes `code`, with this file's line endings."""
        code = code.replace("\r\n", "\n").replace("\n", self.get_line_ending(start))
        return Edit(self.path, start, end, code.encode("latin-1"), order)

    def create_insertion(self, offset: int, code: str, order: int = 0) -> Edit:
        return self.create_replacement(offset, offset, code, order)


class SourceTextCache:
    """Reads each file once, so that all edits and the diff use the same contents."""

    def __init__(self) -> None:
        self._texts: dict[str, SourceText] = {}

    def __getitem__(self, path: str) -> SourceText:
        """An unreadable file is treated as empty."""
        if path not in self._texts:
            self._texts[path] = SourceText(path, read_file_or_empty(path))
        return self._texts[path]


def read_file_or_empty(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError:
        return b""
