"""Moves a cold block of a C function into a static helper, which takes the block's variables by value."""

import re
from collections.abc import Sequence

from clang.cindex import Cursor

from sizetool.languages.cxx.classification.definitions import CxxDefinition
from sizetool.languages.cxx.project import CxxProject
from sizetool.languages.cxx.rewriting.attribute_syntax import AttributeFormatter
from sizetool.languages.cxx.rewriting.function_attributes import can_be_unused
from sizetool.languages.cxx.rewriting.regions import OutlineRegion
from sizetool.languages.cxx.rewriting.specifiers import has_specifier
from sizetool.languages.cxx.rewriting.variables import VariableUses
from sizetool.languages.cxx.syntax import cursors
from sizetool.languages.cxx.syntax.cursors import Kind, get_kind, list_children
from sizetool.languages.cxx.syntax.statements import find_comment_start, find_head_start
from sizetool.languages.cxx.syntax.tokens import SourceText, is_identifier
from sizetool.patch.edits import Edit

_LOCAL_DECLARATION_KINDS = frozenset(
    {Kind.STRUCT_DECL, Kind.UNION_DECL, Kind.ENUM_DECL, Kind.TYPEDEF_DECL, Kind.FUNCTION_DECL}
)
_HELPER_ORDER = -100  # before the attribute of the function itself


def move_to_helper(
    program: CxxProject,
    attribute_formatter: AttributeFormatter,
    definition: CxxDefinition,
    region: OutlineRegion,
    attributes: Sequence[str],
    region_index: int,
) -> list[Edit]:
    """Return no edits if `region` depends on more of the function than the values of its variables."""
    text, function = definition.text, definition.cursor
    helper_offset = find_comment_start(text, text.start_offsets[find_head_start(text, definition.name_token)])
    suffix = "cold" if "cold" in attributes else "body"
    name = f"{function.spelling}_{suffix}"
    if region_index > 0:
        name += f"_{region_index + 1}"
    if (
        get_kind(function) is not Kind.FUNCTION_DECL
        or text.get_spelling(definition.name_token) != function.spelling
    ):
        return []
    if not has_specifier(definition, ("static",)) and function.is_function_inlined():
        return []  # an inline definition with external linkage may not refer to a static function
    if text.list_directives(
        helper_offset, cursors.get_extent_offsets(function)[1]
    ) or not text.is_first_on_line(helper_offset):
        return []
    variables = _find_parameters(program, definition, region)
    if variables is None or any(name in program.texts[path].code for path in program.user_files):
        return []
    start, end = text.start_offsets[region.tokens[0]], text.get_end_offset(region.tokens[-1])
    if "\\\n" in text.code[start:end].replace("\r", ""):
        return []
    parameters = ", ".join(map(_format_parameter, variables))
    block = text.code[start:end].replace("\n" + text.get_indentation(start), "\n" + text.indent_unit)
    brace_separator = (
        "\n"
        if definition.body and text.is_first_on_line(text.start_offsets[definition.body.first_token])
        else " "
    )
    maybe_unused = can_be_unused(program, definition)
    attribute_spelling = attribute_formatter.format_attributes(
        definition.parse, text, helper_offset, attributes, gnu_only=True, maybe_unused=maybe_unused
    )
    signature = f"static void {name}({parameters or 'void'})"
    helper = f"{attribute_spelling.code}\n{signature}{brace_separator}{{\n{text.indent_unit}{block}\n}}\n\n"
    call = f"{name}({', '.join(each.spelling for each in variables)});"
    return [
        text.create_insertion(helper_offset, helper, _HELPER_ORDER + region_index),
        text.create_replacement(start, end, call),
    ]


def _find_parameters(
    program: CxxProject, definition: CxxDefinition, region: OutlineRegion
) -> list[Cursor] | None:
    """Return the outer variables that `region` uses, or None unless all can be passed by value."""
    text, macros, uses = definition.text, program.macros, VariableUses(program, definition)
    region_words = text.spellings[region.tokens.start : region.tokens.stop]
    if any(get_kind(node) in _LOCAL_DECLARATION_KINDS for node in definition.nodes):
        return None
    if definition.cursor.spelling in macros.collect_reachable_tokens(region_words):
        return None  # the helper comes before the function's declaration
    for word in filter(macros.__contains__, region_words):
        names = (
            each
            for each in macros.collect_reachable_tokens([word])
            if is_identifier(each) and each not in macros
        )
        if (
            not program.is_system_macro(word)
            and macros.is_configurable(word)
            and (any(names) or _is_function_like_macro(program, word))
        ):
            return None  # in another configuration it may use other variables, even ones that this one lacks
    if any(uses.has_hidden_use(variable, region.tokens) for variable in uses.variables):
        return None
    variables = uses.find_outer_variables(region.tokens)
    is_copyable = all(
        uses.is_unaliased(each, region.tokens) and _can_pass_by_value(program, text, each)
        for each in variables
    )
    return variables if is_copyable else None


def _is_function_like_macro(program: CxxProject, macro: str) -> bool:
    return any(each.parameters is not None for each in program.macros.get_definitions(macro))


def _can_pass_by_value(program: CxxProject, text: SourceText, variable: Cursor) -> bool:
    """Whether `variable` is definitely initialised, and its type name is the same in every configuration."""
    specifier_words = text.spellings[
        text.get_token_index(cursors.get_extent_offsets(variable)[0]) : text.get_token_index(
            variable.location.offset
        )
    ]
    return (
        (get_kind(variable) is Kind.PARM_DECL or any(map(cursors.is_expression, list_children(variable))))
        and not re.search(r"[(\[]|auto", variable.type.spelling + variable.type.get_canonical().spelling)
        and not any(word in program.macros and word not in ("bool", "const") for word in specifier_words)
    )


def _format_parameter(variable: Cursor) -> str:
    type_name = variable.type.spelling.replace("_Bool", "bool" if _uses_bool_keyword(variable) else "_Bool")
    return f"{type_name} {variable.spelling}".replace("* ", "*")


def _uses_bool_keyword(variable: Cursor) -> bool:
    return all(token.spelling != "_Bool" for token in variable.get_tokens())
