"""Parses the statements of a block from its tokens. A macro invocation is treated as a function call."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from sizetool.languages.cxx.syntax.tokens import SourceText, is_identifier

LOOP_KEYWORDS = frozenset({"for", "while", "do"})
_SCOPE_KEYWORDS = frozenset({"namespace", "class", "struct", "union", "enum", "extern"})
_STATEMENT_KEYWORDS = LOOP_KEYWORDS | {
    "if",
    "else",
    "switch",
    "try",
    "return",
    "case",
    "break",
    "continue",
    "goto",
}
_MAX_NESTING_DEPTH = 200  # deeper statements are parsed as one simple statement


@dataclass(frozen=True)
class Statement:
    kind: str  # its keyword, "block", "label" or "simple"
    first_token: int  # excludes leading attributes
    last_token: int
    attributes: tuple[str, ...] = ()
    condition: range = range(0)
    children: tuple[Statement, ...] = field(default=(), repr=False)  # of an `if`: then and else

    @property
    def tokens(self) -> range:
        return range(self.first_token, self.last_token + 1)

    @property
    def sequence(self) -> tuple[Statement, ...]:
        """The children of a block; for any other statement, the statement itself."""
        return self.children if self.kind == "block" else (self,)

    def iter_subtree(self) -> Iterator[Statement]:
        yield self
        for child in self.children:
            yield from child.iter_subtree()


@lru_cache(maxsize=4096)
def parse_block(text: SourceText, brace: int) -> Statement:
    return _StatementParser(text, text.skip_group(brace)).parse_statement(brace, 0)


def list_enclosing_statements(text: SourceText, index: int) -> list[Statement]:
    """The statements that enclose the token at `index`, outermost first, across lambda boundaries too."""
    chain: list[Statement] = []
    for brace in reversed(text.list_open_brackets(index)):
        if text.spellings[brace] != "{" or (chain and brace <= chain[-1].first_token):
            continue
        if is_compound_statement(text, brace):
            statement: Statement | None = parse_block(text, brace)
            while statement:
                chain.append(statement)
                statement = next(
                    (child for child in statement.children if child.first_token <= index <= child.last_token),
                    None,
                )
    return chain


def find_function_start(chain: Sequence[Statement], text: SourceText) -> int:
    """The index of the innermost lambda or function body in `chain`, from `list_enclosing_statements`."""
    for index in range(len(chain) - 1, 0, -1):
        outer, brace = chain[index - 1], chain[index].first_token
        follows_macro = outer.kind == "simple" and brace in (
            outer.first_token + 1,
            text.skip_group(outer.first_token + 1),
        )
        is_block = (follows_macro and is_identifier(text.spellings[outer.first_token])) or text.get_spelling(
            brace - 1
        ) == "("
        if not is_block and all(child is not chain[index] for child in outer.children):
            return index
    return 0


def is_conditionally_compiled(text: SourceText, statement: Statement) -> bool:
    """Whether an `#if` inside the enclosing block may exclude all or part of `statement`."""
    brace = next(iter(text.list_open_brackets(statement.first_token)), statement.first_token)
    return (
        len(
            {
                text.get_branches_at(text.start_offsets[index])
                for index in (brace, statement.first_token, statement.last_token)
            }
        )
        > 1
    )


def find_call_token(text: SourceText, line: int, column: int) -> int | None:
    """If `column` is 0, the call can be located only if `line` contains a single simple statement."""
    tokens = text.get_line_tokens(line)
    if not tokens:
        return None
    if column > 0:
        return min(text.get_token_index(text.get_line_span(line)[0] + column - 1), tokens[-1])
    return tokens[0] if ";" not in text.spellings[tokens.start : tokens.stop - 1] else None


def find_comment_start(text: SourceText, offset: int) -> int:
    """The start of the comment that is attached to the code at `offset`, or else `offset`."""
    previous_token = text.get_token_index(offset) - 1
    directive_ends = [directive.end for directive in text.list_directives(0, offset)[-1:]]
    min_offset = max([text.get_end_offset(previous_token) if previous_token >= 0 else 0, *directive_ends])
    for comment in reversed(list(re.finditer(r"/\*.*?\*/|//[^\n]*", text.code[min_offset:offset], re.S))):
        start, end = min_offset + comment.start(), min_offset + comment.end()
        if text.code.count("\n", end, offset) > 1 or not text.is_first_on_line(start):
            break
        offset = start
    return offset


def find_head_start(text: SourceText, index: int) -> int:
    """The first token of the declaration or statement that contains the token at `index`."""
    while index > 0 and text.spellings[index - 1] not in ";{}":
        index = min(index - 1, text.get_matching_bracket(index - 1))
    return index


def is_compound_statement(text: SourceText, brace: int) -> bool:
    """Whether `brace` opens a compound statement, rather than a namespace, a class or an initializer list."""
    if text.get_spelling(text.get_matching_bracket(brace) - 1) not in (";", "}"):
        return False
    head = text.spellings[find_head_start(text, brace) : brace]
    return _SCOPE_KEYWORDS.isdisjoint(head) or (
        ")" in head
        and ")" in head[max(i for i, spelling in enumerate(head) if spelling in _SCOPE_KEYWORDS) :]
    )


@dataclass(frozen=True)
class _StatementParser:
    text: SourceText
    end_token: int  # exclusive

    def parse_statement(self, index: int, depth: int) -> Statement:
        text = self.text
        attributes: list[str] = []
        while text.get_spelling(index) == text.get_spelling(index + 1) == "[":
            attributes += filter(is_identifier, text.spellings[index : text.skip_group(index)])
            index = text.skip_group(index)
        kind, last_token, condition, children = self._parse_structure(index, depth + 1)
        return Statement(kind, index, max(index, last_token), tuple(attributes), condition, tuple(children))

    def _parse_structure(self, index: int, depth: int) -> tuple[str, int, range, list[Statement]]:
        text, spelling = self.text, self.text.get_spelling(index)
        if depth > _MAX_NESTING_DEPTH or index >= self.end_token:
            return "simple", self.end_token - 1, range(0), []
        if spelling == "{":
            block_parser, closing_brace = (
                _StatementParser(text, text.get_matching_bracket(index)),
                text.get_matching_bracket(index),
            )
            children: list[Statement] = []
            while (start := children[-1].last_token + 1 if children else index + 1) < closing_brace:
                children.append(block_parser.parse_statement(start, depth))
            return "block", closing_brace, range(0), children
        if spelling in ("if", "for", "while", "switch", "catch"):
            parenthesis = (
                index + 2 if text.get_spelling(index + 1) in ("constexpr", "co_await") else index + 1
            )
            children = [self.parse_statement(text.skip_group(parenthesis), depth)]
            if spelling == "if" and text.get_spelling(children[0].last_token + 1) == "else":
                children.append(self.parse_statement(children[0].last_token + 2, depth))
            return (
                spelling,
                children[-1].last_token,
                range(parenthesis + 1, text.get_matching_bracket(parenthesis)),
                children,
            )
        if spelling == "try":
            children = [self.parse_statement(index + 1, depth)]
            while text.get_spelling(children[-1].last_token + 1) == "catch":
                children.append(self.parse_statement(children[-1].last_token + 1, depth))
            return spelling, children[-1].last_token, range(0), children
        if spelling == "do":
            body = self.parse_statement(index + 1, depth)
            return spelling, self._find_terminator(body.last_token + 2, ";"), range(0), [body]
        if spelling == "case" or (is_identifier(spelling) and text.get_spelling(index + 1) == ":"):
            return "label", self._find_terminator(index, ":"), range(0), []
        brace = text.skip_group(index + 1) if text.get_spelling(index + 1) == "(" else index + 1
        if (
            spelling.isupper()
            and text.get_spelling(brace) == "{"
            and text.get_spelling(text.skip_group(brace)) != ";"
        ):
            body = self.parse_statement(brace, depth)  # FOR_EACH(item) { … }, or a macro for try or catch
            return "catch" if "CATCH" in spelling else "for", body.last_token, range(0), [body]
        return "simple", self._find_terminator(index, ";"), range(0), []

    def _find_terminator(self, index: int, terminator: str) -> int:
        """The next `terminator` outside brackets. A macro may lack its `;`, so also stop before a keyword."""
        while index < self.end_token and self.text.spellings[index] != terminator:
            index = self.text.skip_group(index)
            if self.text.get_spelling(index) in _STATEMENT_KEYWORDS:
                return index - 1
        return min(index, self.end_token - 1)
