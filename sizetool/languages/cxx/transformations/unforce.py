"""Removes always_inline, or the macro that expands to it, and keeps `inline`."""

from collections.abc import Sequence

from sizetool.languages.cxx.classification.definitions import CxxDefinition
from sizetool.languages.cxx.classification.forced_inline import ALWAYS_INLINE, find_always_inline_tokens
from sizetool.languages.cxx.project import CxxProject
from sizetool.languages.cxx.rewriting.function_attributes import check_linkage, find_first_declaration
from sizetool.languages.cxx.rewriting.specifiers import (
    INLINE_KEYWORDS,
    expand_specifier,
    realign_parameters,
    replace_tokens,
)
from sizetool.languages.cxx.syntax.cursors import read_attributes
from sizetool.languages.cxx.syntax.tokens import split_tokens
from sizetool.languages.cxx.transformations.context import DefinitionContext
from sizetool.patch.delta import AttributeChange
from sizetool.patch.edits import Edit
from sizetool.protocols.changes import (
    Change,
    ChangeKind,
    Proposal,
)
from sizetool.protocols.transformation import PreconditionError, Transformation

_EMPTY_ATTRIBUTE_LISTS = ("__attribute__ ( ( ) )", "[ [ ] ]")


class UnforceTransformation(Transformation[DefinitionContext]):
    kind = ChangeKind("unforce", requires_all=True)

    def propose_changes(self, context: DefinitionContext, proposal: Proposal) -> Sequence[Change]:
        if not context.is_forced:
            return ()
        context.check_whole_function()
        cost = context.whole_function_cost
        edits = [
            edit for each in context.definitions for edit in _remove_always_inline(context.program, each)
        ]
        attribute_change = AttributeChange(added=("inlinehint",), removed=("alwaysinline",))
        return [context.create_whole_function_change(self.kind, edits, attribute_change, cost)]


def _remove_always_inline(program: CxxProject, definition: CxxDefinition) -> list[Edit]:
    check_linkage(definition)
    if not definition.is_lambda and "gnu_inline" in read_attributes(definition.cursor):
        raise PreconditionError("gnu_inline: it has no code of its own to call")
    edits: list[Edit] = []
    for declaration in filter(None, (find_first_declaration(program, definition), definition)):
        text = declaration.text
        declaration_edits = []
        for tokens, words in find_always_inline_tokens(declaration):
            remaining_words = _strip_always_inline(expand_specifier(program, text, tokens, words))
            declaration_edits += replace_tokens(
                text,
                tokens,
                [
                    _choose_inline_keyword(program) if word in INLINE_KEYWORDS else word
                    for word in remaining_words
                ],
            )
        edits += declaration_edits + realign_parameters(text, declaration_edits)
    if not edits:
        raise PreconditionError("forced inline by a declaration that cannot be edited")
    return edits


def _choose_inline_keyword(program: CxxProject) -> str:
    """A project may define `inline` itself as a macro that expands to always_inline."""
    for word in ("inline", "__inline", "__inline__"):
        if not any(
            each.strip("_") in (ALWAYS_INLINE, "forceinline")
            for each in program.macros.collect_reachable_tokens([word])
        ):
            return word
    raise PreconditionError("every spelling of `inline` is a macro for always_inline")


def _strip_always_inline(words: Sequence[str]) -> list[str]:
    remaining_words: list[str] = []
    for word in words:
        if word.strip("_") == ALWAYS_INLINE:
            if remaining_words[-1:] == ["::"]:  # the attribute namespace, as in `gnu::`
                del remaining_words[-2:]
        else:
            remaining_words.append("inline" if word == "__forceinline" else word)
    code = " ".join(remaining_words)
    for stray_comma, replacement in ((", ,", ","), ("( ,", "("), ("[ ,", "["), (", )", ")"), (", ]", "]")):
        code = code.replace(stray_comma, replacement)
    for empty_list in _EMPTY_ATTRIBUTE_LISTS:
        code = code.replace(empty_list, "")
    return split_tokens(code)
