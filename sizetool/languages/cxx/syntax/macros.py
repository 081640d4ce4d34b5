"""Macro expansion under the definitions of one parsed unit."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from clang.cindex import Cursor, SourceLocation, TokenKind

from sizetool.languages.cxx.syntax.cursors import Kind, get_kind
from sizetool.languages.cxx.syntax.macro_index import split_arguments
from sizetool.languages.cxx.syntax.tokens import SourceText, is_identifier, read_file_or_empty
from sizetool.languages.cxx.syntax.translation_unit import ParsedUnit

_MAX_EXPANSION_TOKENS = 2000  # expansions in macro metaprogramming grow exponentially
_MAX_EXPANSION_DEPTH = 32


@dataclass(frozen=True)
class MacroExpansion:
    """A macro invocation, from `first_token` to `last_token` inclusive."""

    first_token: int
    last_token: int
    spellings: tuple[str, ...]  # after expansion; a string literal from a replacement list becomes ""


@dataclass(frozen=True)
class _MacroToken:
    spelling: str
    macro: Cursor | None = None  # the definition, if the token is a macro name


def is_macro(parse: ParsedUnit, text: SourceText, index: int) -> bool:
    return _find_definition_at(parse, text, index) is not None


def expand_macro_at(parse: ParsedUnit, text: SourceText, index: int) -> MacroExpansion | None:
    definition = _find_definition_at(parse, text, index)
    if definition is None:
        return None
    has_arguments = _parse_definition(definition)[0] is not None and text.get_spelling(index + 1) == "("
    last_token = text.get_matching_bracket(index + 1) if has_arguments else index
    invocation = [
        _MacroToken(text.spellings[i], _find_definition_at(parse, text, i))
        for i in range(index, last_token + 1)
    ]
    return MacroExpansion(
        index, last_token, tuple(token.spelling for token in _expand_macros(invocation, frozenset()))
    )


def expand_tokens(parse: ParsedUnit, text: SourceText, tokens: range) -> list[str]:
    """The spellings of `tokens` after macro expansion."""
    spellings: list[str] = []
    position = tokens.start
    while position < tokens.stop:
        expansion = expand_macro_at(parse, text, position)
        spellings += expansion.spellings if expansion else [text.spellings[position]]
        position = expansion.last_token + 1 if expansion else position + 1
    return spellings


def expand_object_like_macro(definition: Cursor) -> tuple[str, ...]:
    return tuple(
        token.spelling
        for token in _expand_macros([_MacroToken(definition.spelling, definition)], frozenset())
    )


def is_in_macro_argument(parse: ParsedUnit, text: SourceText, index: int) -> bool:
    """Whether the token at `index` is in a macro argument, which may be stringized or split at a comma."""
    return any(
        text.spellings[bracket] == "(" and is_macro(parse, text, bracket - 1)
        for bracket in text.list_open_brackets(index)
    )


def _find_definition_at(parse: ParsedUnit, text: SourceText, index: int) -> Cursor | None:
    if not is_identifier(text.get_spelling(index)):
        return None
    cursor = parse.get_cursor(text.path, text.start_offsets[index])
    return _get_expanded_definition(cursor, text.spellings[index])


def _get_expanded_definition(cursor: Cursor | None, name: str) -> Cursor | None:
    definition = (
        cursor.referenced if cursor is not None and get_kind(cursor) is Kind.MACRO_INSTANTIATION else None
    )
    return definition if definition is not None and definition.spelling == name else None


def _parse_definition(definition: Cursor) -> tuple[list[str] | None, list[_MacroToken]]:
    """The parameters of the macro `definition` (None if it is object-like) and its replacement list."""
    unit, tokens = definition.translation_unit, list(definition.get_tokens())
    macro_tokens = []
    for token in tokens:
        if token.kind == TokenKind.LITERAL:  # a long one may contain bytes that the bindings cannot decode
            macro_tokens.append(_MacroToken(token.spelling if token.int_data[2] <= 2 else '""'))
        elif token.kind != TokenKind.COMMENT:
            name = token.spelling
            nested_macro = (
                _get_expanded_definition(Cursor.from_location(unit, token.location), name)
                if is_identifier(name)
                else None
            )
            macro_tokens.append(_MacroToken(name, nested_macro or _find_undefined_macro(definition, name)))
    spellings = [macro_token.spelling for macro_token in macro_tokens]
    if spellings[1:2] != ["("] or tokens[0].extent.end.offset != tokens[1].location.offset:
        return None, macro_tokens[1:]
    close_index = spellings.index(")")
    parameters = "".join(spellings[2:close_index]).split(",")
    return [name.removesuffix("...") or "__VA_ARGS__" for name in parameters], macro_tokens[close_index + 1 :]


def _find_undefined_macro(definition: Cursor, name: str) -> Cursor | None:
    """Find the `#define` of `name` in the file of `definition`.

    In a replacement list, libclang resolves only macros that are still defined at the end of the unit.
    Libraries such as toml++ undefine all of theirs.
    """
    unit, file = definition.translation_unit, definition.location.file
    if file is None or len(name) < 3 or not name.isupper() or not is_identifier(name):
        return None
    for match in re.finditer(rb"#[ \t]*define[ \t]+(%s)\b" % name.encode(), read_file_or_empty(file.name)):
        cursor = Cursor.from_location(unit, SourceLocation.from_offset(unit, file, match.start(1)))
        if get_kind(cursor) is Kind.MACRO_DEFINITION:
            return cursor
    return None


def _expand_macros(tokens: Sequence[_MacroToken], active_macros: frozenset[str]) -> list[_MacroToken]:
    expansion: list[_MacroToken] = []
    spellings = [token.spelling for token in tokens]
    position = 0
    while position < len(tokens) and len(expansion) < _MAX_EXPANSION_TOKENS:
        token = tokens[position]
        position += 1
        if (
            token.macro is None
            or token.spelling in active_macros
            or len(active_macros) > _MAX_EXPANSION_DEPTH
        ):
            expansion.append(token)
            continue
        parameters, body = _parse_definition(token.macro)
        if parameters is not None:
            if position == len(tokens) or tokens[position].spelling != "(":
                expansion.append(token)
                continue
            arguments, position = split_arguments(spellings, position, len(parameters))
            values = (_expand_macros([tokens[index] for index in each], active_macros) for each in arguments)
            body = _substitute_arguments(body, dict(zip(parameters, values, strict=True)))
        expansion += _expand_macros(body, active_macros | {token.spelling})
    return expansion


def _substitute_arguments(
    body: Sequence[_MacroToken], arguments: Mapping[str, Sequence[_MacroToken]]
) -> list[_MacroToken]:
    return [replacement for token in body for replacement in arguments.get(token.spelling, [token])]
