"""Finds a function's declaration in the tokens of a file that may not have been parsed."""

from sizetool.languages.cxx.syntax.macro_index import MacroIndex
from sizetool.languages.cxx.syntax.statements import (
    find_head_start,
    is_compound_statement,
    list_enclosing_statements,
)
from sizetool.languages.cxx.syntax.tokens import SourceText, is_identifier

_KEYWORDS_WITH_OPERAND = frozenset(
    {"decltype", "noexcept", "throw", "alignas", "requires", "typeof", "explicit"}
)


def find_head_tokens(text: SourceText, line: int) -> range:
    """The tokens of `line`, with the rest of the declaration that it is part of, up to any body."""
    tokens = text.get_line_tokens(line)
    if not tokens:
        return tokens
    return range(find_head_start(text, tokens.start), max(_find_head_end(text, tokens.start), tokens.stop))


def find_definition_tokens(text: SourceText, line: int) -> range:
    """The head and body tokens of the functions defined at `line`. A class body is excluded."""
    head = find_head_tokens(text, line)
    index = text.get_line_tokens(line).start
    while head and (spelling := text.get_spelling(index)):
        if (
            spelling == "{"
            and text.get_matching_bracket(index) >= head.stop
            and not is_compound_statement(text, index)
        ):
            index = index + 1 if index + 1 < head.stop else len(text.spellings)
            continue
        index = text.skip_group(index)
        # The braces of a member initialiser are followed by a comma or by the body.
        if index >= head.stop and spelling in ";{}" and text.get_spelling(index) not in (",", "{"):
            return range(head.start, index)
    return head


def find_function_name(text: SourceText, token: int, macros: MacroIndex) -> str:
    """The unqualified name of the function whose head or body contains `token`; empty if there is none."""
    enclosing = list_enclosing_statements(text, token)
    index = find_head_start(
        text, enclosing[0].first_token if enclosing else _find_outermost_bracket(text, token)
    )
    while (spelling := text.get_spelling(index)) and spelling not in ";{}=":
        is_specifier = spelling in _KEYWORDS_WITH_OPERAND or spelling.startswith(
            ("__attribute", "__declspec")
        )
        if spelling == "operator":
            return ""
        if is_identifier(spelling) and text.get_spelling(index + 1) == "(" and not is_specifier:
            definitions = macros.get_definitions(spelling)
            if not any(definition.parameters is not None for definition in definitions):
                return spelling
        index = text.skip_group(index)
    return ""


def is_definition_name(text: SourceText, offset: int) -> bool:
    """Whether the name at `offset` is that of a class or an unqualified function that is defined there."""
    token = text.find_token(offset)
    if token is None or text.get_spelling(token - 1) == "::" or list_enclosing_statements(text, token):
        return False
    if text.get_spelling(token - 1) in ("class", "struct", "union"):
        return text.get_spelling(token + 1) in ("{", ":", "final")
    return text.get_spelling(token + 1) == "(" and not is_prototype(text, token)


def is_prototype(text: SourceText, token: int) -> bool:
    """Whether the declaration that contains `token` ends in a semicolon, with no body."""
    return text.get_spelling(_find_head_end(text, _find_outermost_bracket(text, token))) == ";"


def _find_outermost_bracket(text: SourceText, token: int) -> int:
    """The outermost `(` or `[` around `token`, or else `token`."""
    return min([token, *(index for index in text.list_open_brackets(token) if text.spellings[index] != "{")])


def _find_head_end(text: SourceText, index: int) -> int:
    """The first semicolon or brace from `index` on, outside brackets."""
    while (spelling := text.get_spelling(index)) and spelling not in ";{}":
        index = text.skip_group(index)
    return index
