"""Parses and edits the specifiers of a function declaration, and finds where an attribute is valid."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise

from sizetool.languages.cxx.classification.attributes import iter_attribute_lists, iter_attributes
from sizetool.languages.cxx.classification.definitions import CxxDefinition
from sizetool.languages.cxx.project import CxxProject
from sizetool.languages.cxx.syntax.cursors import TEMPLATE_PARAMETER_KINDS, get_extent_offsets, list_children
from sizetool.languages.cxx.syntax.macro_index import ExpansionLimitError
from sizetool.languages.cxx.syntax.macros import expand_macro_at
from sizetool.languages.cxx.syntax.tokens import SourceText, is_identifier
from sizetool.patch.edits import Edit
from sizetool.protocols.transformation import PreconditionError

INLINE_KEYWORDS = frozenset({"inline", "__inline", "__inline__"})
_INLINING_HINT = re.compile(r"(always_|force|gnu_)inline|(maybe_)?unused|artificial|nodebug")
_LEADING_TOKENS = ("[", "template", "_Pragma", "alignas")


def find_attribute_position(declaration: CxxDefinition, *, is_standard_syntax: bool) -> int:
    """Return the token index at which to insert an attribute: after `template <…>`, `extern "C"`, `[[…]]`.

    gcc accepts nothing between [[ ]] and those, and a macro that is empty or a GNU attribute here may be
    [[ ]] under another compiler. So __attribute__ follows such a macro, while [[ ]] precedes it.
    """
    text, index = (
        declaration.text,
        declaration.text.get_token_index(get_extent_offsets(declaration.cursor)[0]),
    )
    while index < declaration.name_token:
        word, macro_use = text.spellings[index], expand_macro_at(declaration.parse, text, index)
        if macro_use:
            first_words = macro_use.spellings[:2]
            must_lead = first_words[:1] and (
                first_words[0] in _LEADING_TOKENS
                or (first_words[0] == "extern" and first_words[-1][0] == '"')
            )
            may_be_attribute = (
                first_words[:1] in ((), ("__attribute__",), ("__declspec",)) and not is_standard_syntax
            )
            if macro_use.last_token >= declaration.name_token or not (must_lead or may_be_attribute):
                break
            index = macro_use.last_token + 1
        elif word == "template":
            index = _skip_template_parameters(declaration, index)
        elif word == "requires":
            index = _skip_constraint(text, index + 1)
        elif word == "[":
            index = text.skip_group(index)
        elif word == "extern" and text.get_spelling(index + 1).startswith('"'):
            index += 2
        else:
            break
    if index > declaration.name_token:
        raise PreconditionError("its declaration has a form that is not understood")
    return index


def _skip_template_parameters(declaration: CxxDefinition, index: int) -> int:
    """A `<` in a default argument may be a comparison, so use libclang's extent of the last parameter."""
    text = declaration.text
    if text.get_spelling(index + 2) != ">":
        parameter_ends = (
            text.get_token_index(get_extent_offsets(child)[1]) - 1
            for child in list_children(declaration.cursor, *TEMPLATE_PARAMETER_KINDS)
        )
        index = max(
            (end for end in parameter_ends if index < end < declaration.name_token),
            default=_skip_angle_brackets(text, index + 1) - 1,
        )
    while index < declaration.name_token and text.get_spelling(index) != ">":
        index = text.skip_group(index)
    while text.get_spelling(index) == ">":
        index += 1
    return index


def _skip_angle_brackets(text: SourceText, index: int) -> int:
    depth = 0
    while word := text.get_spelling(index):
        depth += (word == "<") - (word == ">")
        index = text.skip_group(index)
        if depth <= 0 or word in ";{":
            break
    return index


def _skip_constraint(text: SourceText, index: int) -> int:
    """Return the token index after a requires-clause: primary expressions joined by && and ||."""
    while True:
        if text.get_spelling(index) == "requires":
            index = text.skip_group(
                text.skip_group(index + 1) if text.get_spelling(index + 1) == "(" else index + 1
            )
        elif text.get_spelling(index) == "(":
            index = text.skip_group(index)
        else:
            index -= text.get_spelling(index) != "::"
            while True:
                index += 2 + (text.get_spelling(index + 1) == "template")
                index = _skip_angle_brackets(text, index) if text.get_spelling(index) == "<" else index
                if text.get_spelling(index) != "::":
                    break
        if text.get_spelling(index) not in ("&&", "||", "and", "or"):
            return index
        index += 1


def iter_specifiers(declaration: CxxDefinition) -> Iterator[tuple[range, Sequence[str]]]:
    """Yield the token range and expansion of each specifier or macro before the declared name."""
    text, index = declaration.text, find_attribute_position(declaration, is_standard_syntax=True)
    while index < declaration.name_token:
        macro_use = expand_macro_at(declaration.parse, text, index)
        tokens = range(index, macro_use.last_token + 1 if macro_use else text.skip_group(index))
        yield tokens, macro_use.spellings if macro_use else text.spellings[index : index + 1]
        index = tokens.stop


def has_specifier(declaration: CxxDefinition, words: Collection[str]) -> bool:
    return any(word in words for _, expansion in iter_specifiers(declaration) for word in expansion)


def is_inline_by_macro(declaration: CxxDefinition) -> bool:
    source_words = declaration.text.spellings
    return any(
        source_words[tokens[0]] not in INLINE_KEYWORDS and not INLINE_KEYWORDS.isdisjoint(words)
        for tokens, words in iter_specifiers(declaration)
    )


def remove_inline_specifier(program: CxxProject, declaration: CxxDefinition) -> list[Edit]:
    edits = []
    for tokens, words in iter_specifiers(declaration):
        if not INLINE_KEYWORDS.isdisjoint(words):
            expansion = expand_specifier(program, declaration.text, tokens, words)
            edits += replace_tokens(
                declaration.text, tokens, [word for word in expansion if word not in INLINE_KEYWORDS]
            )
    return edits


def expand_specifier(
    program: CxxProject, text: SourceText, tokens: range, words: Sequence[str]
) -> Sequence[str]:
    """Return the words that can replace `tokens`, which expand to `words`, so that inlining hints can change.

    A macro is expanded only if all its definitions agree apart from such hints, which are omitted.
    """
    macros, name = program.macros, text.spellings[tokens[0]]
    if name not in macros:
        return words
    arguments = text.spellings[tokens.start + 1 : tokens.stop]
    try:
        expansions = [
            macros.expand_alternatives(each.body, [name])
            if each.parameters is None
            else macros.expand_alternatives([name, *arguments])
            for each in macros.get_definitions(name)
        ]
    except ExpansionLimitError:
        raise PreconditionError(f"{name} holds too much else to be written out") from None
    if any(not _INLINING_HINT.fullmatch(hint) for each in expansions for hint, _ in iter_attributes(each)):
        raise PreconditionError(
            f"{name} also gives attributes that could not be written out for every compiler"
        )
    if (
        len(
            {frozenset(_remove_attributes(each)) - INLINE_KEYWORDS - {"__forceinline"} for each in expansions}
        )
        > 1
    ):
        raise PreconditionError(
            f"{name} means something else in another configuration, so it cannot be written out"
        )
    return _remove_attributes(words)


def _remove_attributes(words: Sequence[str]) -> list[str]:
    attribute_indices = {index for start, end in iter_attribute_lists(words) for index in range(start, end)}
    return [word for index, word in enumerate(words) if index not in attribute_indices]


def replace_tokens(text: SourceText, tokens: range, words: Sequence[str]) -> list[Edit]:
    """Replace `tokens` with `words`. If `words` is empty, also remove the leftover space or blank line."""
    if '""' in words or "##" in words or "#" in words:
        raise PreconditionError(f"{text.spellings[tokens[0]]} holds too much else to be written out")
    start, end = text.start_offsets[tokens[0]], text.get_end_offset(tokens[-1])
    code = "".join(
        f"{word} " if _needs_space(word, next_word) else word for word, next_word in pairwise([*words, ""])
    )
    if not code:
        line_end = text.get_line_span(text.get_line_number(end - 1))[1]
        line_suffix = text.code[end:line_end]
        if text.is_first_on_line(start) and not line_suffix.strip():
            return [text.create_replacement(start, line_end + len(text.get_indentation(line_end)), "")]
        if line_suffix.strip() and line_suffix[0] not in ";,":
            end += len(line_suffix) - len(line_suffix.lstrip())
        else:
            start = len(text.code[:start].rstrip(" \t"))
    return [text.create_replacement(start, end, code)]


def _needs_space(word: str, next_word: str) -> bool:
    return word == "," or (is_identifier(next_word) and (is_identifier(word) or word in ")]"))


def realign_parameters(text: SourceText, edits: Sequence[Edit]) -> list[Edit]:
    """Return the edits that keep parameters aligned with an opening parenthesis that `edits` shift."""
    alignment_edits = []
    for line in sorted({text.get_line_number(edit.end) for edit in edits}):
        line_start = text.get_line_span(line)[0]
        open_parentheses = [
            index
            for index in text.get_line_tokens(line)
            if text.spellings[index] == "("
            and text.get_matching_bracket(index) not in text.get_line_tokens(line)
        ]
        if not open_parentheses:
            continue
        column, close_offset = (
            text.start_offsets[open_parentheses[0]] + 1 - line_start,
            text.start_offsets[text.get_matching_bracket(open_parentheses[0])],
        )
        prefix_edits = [
            edit
            for edit in edits
            if line_start <= edit.start <= edit.end < line_start + column and b"\n" not in edit.text
        ]
        shift = sum(len(edit.text) - (edit.end - edit.start) for edit in prefix_edits)
        for start in text.line_starts[line : text.get_line_number(close_offset)]:
            if shift and text.code.startswith(" " * column, start):
                alignment_edits.append(
                    text.create_replacement(start + 1, start + 1 + max(-shift, 0), " " * shift)
                )
    return alignment_edits
