"""Finds always_inline on a declaration, written directly or through a macro."""

from collections.abc import Sequence

from sizetool.languages.cxx.classification.definitions import CxxDefinition
from sizetool.languages.cxx.syntax.cursors import read_attributes
from sizetool.languages.cxx.syntax.macros import expand_macro_at
from sizetool.languages.cxx.syntax.statements import find_head_start

ALWAYS_INLINE = "always_inline"


def is_always_inline(definition: CxxDefinition) -> bool:
    if definition.is_lambda:
        return bool(find_always_inline_tokens(definition))
    return not definition.is_implicit and ALWAYS_INLINE in read_attributes(definition.cursor)


def find_always_inline_tokens(declaration: CxxDefinition) -> list[tuple[range, Sequence[str]]]:
    """The token range and spellings of each attribute list or macro of `declaration` with always_inline."""
    text = declaration.text
    occurrences: list[tuple[range, Sequence[str]]] = []
    index = declaration.name_token if declaration.is_lambda else find_head_start(text, declaration.name_token)
    while (spelling := text.get_spelling(index)) and not (
        index > declaration.name_token and spelling in ";{"
    ):
        expansion = expand_macro_at(declaration.parse, text, index)
        group_start = index + 1 if spelling == "__attribute__" else index
        tokens = range(index, expansion.last_token + 1 if expansion else text.skip_group(group_start))
        spellings = expansion.spellings if expansion else text.spellings[tokens.start : tokens.stop]
        if spelling != "(" and any(each.strip("_") in (ALWAYS_INLINE, "forceinline") for each in spellings):
            occurrences.append((tokens, spellings))
        index = tokens.stop
    return occurrences
