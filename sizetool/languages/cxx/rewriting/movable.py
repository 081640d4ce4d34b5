"""Checks that code keeps its semantics when it moves from its function into a lambda or helper."""

import re
from collections.abc import Sequence

from clang.cindex import Cursor, TypeKind

from sizetool.languages.cxx.classification.definitions import CxxDefinition
from sizetool.languages.cxx.classification.effects import is_dependent
from sizetool.languages.cxx.project import CxxProject
from sizetool.languages.cxx.syntax import cursors
from sizetool.languages.cxx.syntax.cursors import Kind, get_kind, is_call, list_children, unwrap_expression
from sizetool.languages.cxx.syntax.declarations import find_head_tokens
from sizetool.languages.cxx.syntax.includes import find_include_guard
from sizetool.languages.cxx.syntax.macro_index import MacroDefinition, has_token_pasting
from sizetool.languages.cxx.syntax.statements import Statement
from sizetool.languages.cxx.syntax.tokens import is_identifier

# Any other node kind is rejected: jumps, labels, assembly, local types, compound literals, and new kinds.
_MOVABLE_NODES = frozenset(
    {
        *(
            Kind.COMPOUND_STMT,
            Kind.NULL_STMT,
            Kind.DECL_STMT,
            Kind.IF_STMT,
            Kind.FOR_STMT,
            Kind.WHILE_STMT,
            Kind.DO_STMT,
        ),
        *(
            Kind.CXX_FOR_RANGE_STMT,
            Kind.CXX_TRY_STMT,
            Kind.CXX_CATCH_STMT,
            Kind.VAR_DECL,
            Kind.PARM_DECL,
            Kind.STATIC_ASSERT,
        ),
        *(
            Kind.TYPE_REF,
            Kind.TEMPLATE_REF,
            Kind.NAMESPACE_REF,
            Kind.MEMBER_REF,
            Kind.VARIABLE_REF,
            Kind.OVERLOADED_DECL_REF,
        ),
        *(
            Kind.INTEGER_LITERAL,
            Kind.FLOATING_LITERAL,
            Kind.STRING_LITERAL,
            Kind.CHARACTER_LITERAL,
            Kind.GNU_NULL_EXPR,
        ),
        *(
            Kind.CXX_BOOL_LITERAL_EXPR,
            Kind.CXX_NULL_PTR_LITERAL_EXPR,
            Kind.CXX_THIS_EXPR,
            Kind.INIT_LIST_EXPR,
        ),
        *(
            Kind.UNEXPOSED_EXPR,
            Kind.DECL_REF_EXPR,
            Kind.MEMBER_REF_EXPR,
            Kind.CALL_EXPR,
            Kind.PAREN_EXPR,
            Kind.LAMBDA_EXPR,
        ),
        *(
            Kind.UNARY_OPERATOR,
            Kind.BINARY_OPERATOR,
            Kind.COMPOUND_ASSIGNMENT_OPERATOR,
            Kind.CONDITIONAL_OPERATOR,
        ),
        *(Kind.ARRAY_SUBSCRIPT_EXPR, Kind.CXX_UNARY_EXPR, Kind.CXX_TYPEID_EXPR, Kind.PACK_EXPANSION_EXPR),
        *(
            Kind.CSTYLE_CAST_EXPR,
            Kind.CXX_STATIC_CAST_EXPR,
            Kind.CXX_DYNAMIC_CAST_EXPR,
            Kind.CXX_CONST_CAST_EXPR,
        ),
        *(Kind.CXX_REINTERPRET_CAST_EXPR, Kind.CXX_FUNCTIONAL_CAST_EXPR, Kind.SIZE_OF_PACK_EXPR),
        *(Kind.CXX_NEW_EXPR, Kind.CXX_DELETE_EXPR, Kind.CXX_THROW_EXPR),
    }
)
# No other keyword of C or C++ depends on the enclosing function.
_FUNCTION_DEPENDENT_WORDS = re.compile(
    r"return|break|continue|goto|case|__label__|co_(await|yield|return)|static|extern|_*[tT]hread(_local)?"
    r"|_*(decltype|typeof\w*|asm)_*|consteval|_Pragma|\w*is_constant_evaluated"
    r"|__builtin_(FUNCTION|source_location|va_\w+|constant_p|\w*object_size)|(basic_)?source_location"
)
_PREDEFINED_NAME = re.compile(r"__([A-Z_]+|func)__")
_MOVABLE_PREDEFINED_MACROS = frozenset(
    f"__{name}__" for name in ("FILE", "FILE_NAME", "LINE", "VA_ARGS", "VA_OPT")
)
_CALLER_INTROSPECTION = re.compile(r"source_location|__builtin_FUNCTION")
_NORETURN = re.compile(r"_*no_?return_*", re.I)


def can_move_tokens(
    program: CxxProject, definition: CxxDefinition, tokens: range, *, may_return: bool = False
) -> bool:
    """Set `may_return` at the end of a void function, where `return` in a helper is equivalent."""
    text, macros = definition.text, program.macros
    if text.list_directives(text.start_offsets[tokens[0]], text.start_offsets[tokens[-1]]):
        return False
    source_words = text.spellings[tokens.start : tokens.stop]
    expanded_words = macros.collect_reachable_tokens(source_words) - ({"return"} if may_return else set())
    if not all(
        _is_movable_word(definition, word) or word in macros for word in filter(is_identifier, expanded_words)
    ):
        return False
    if not all(
        _has_known_expansion(program, name, macro) for name, macro in macros.iter_definitions(source_words)
    ):
        return False
    if any(word in expanded_words for word in _find_uncapturable_names(definition)):
        return False
    allowed_kinds = _MOVABLE_NODES | {Kind.RETURN_STMT} if may_return else _MOVABLE_NODES
    return all(
        get_kind(node) in allowed_kinds and _is_movable_node(program, definition, node)
        for node in definition.list_nodes_in_range(tokens)
    )


def is_single_statement(program: CxxProject, word: str) -> bool:
    """Return False if `word` is a macro that may expand to several statements, or bind a following `else`."""
    for _, macro in program.macros.iter_definitions([word]):
        depth = 0
        for token in macro.body:
            depth += (token in "({") - (token in ")}")
            if depth == 0 and token in (";", "if"):
                return False
    return True


def is_noreturn_statement(program: CxxProject, definition: CxxDefinition, step: Statement) -> bool:
    """Whether `step` throws or calls a noreturn function in every preprocessor configuration."""
    text, macros = definition.text, program.macros
    node = unwrap_expression(next(iter(definition.list_nodes_in_range(step.tokens)), None))
    if node is None or step.kind != "simple" or not is_noreturn_node(node):
        return False
    head = text.spellings[step.first_token : step.last_token]
    head = head[: head.index("(")] if "(" in head else head
    if head[:1] == ["throw"]:
        return "throw" not in macros
    if any(
        word in macros and not program.is_system_macro(word) and macros.is_configurable(word) for word in head
    ):
        return False
    callees = cursors.resolve_callees(node) if get_kind(node) is Kind.CALL_EXPR else []
    return all(_is_always_noreturn(program, definition, callee) for callee in callees)


def is_noreturn_node(node: Cursor | None) -> bool:
    if get_kind(node) is not Kind.CALL_EXPR:
        return get_kind(node) is Kind.CXX_THROW_EXPR
    callees = cursors.resolve_callees(node)
    return bool(callees) and all(map(cursors.is_noreturn, callees))


def _is_always_noreturn(program: CxxProject, definition: CxxDefinition, function: Cursor) -> bool:
    """A test or debug build may declare a handler that returns. Conditions on the compiler are ignored."""
    location = function.canonical.location
    path = definition.parse.get_real_path(location.file)
    if path not in definition.parse.user_files or function.spelling.startswith("__builtin_"):
        return True
    text, macros = program.texts[path], program.macros
    tokens = find_head_tokens(text, location.line)
    noreturn_tokens = (
        index
        for index in tokens
        if any(map(_NORETURN.fullmatch, macros.collect_reachable_tokens([text.spellings[index]])))
    )
    caller_branches = (
        definition.text.get_branches_at(definition.cursor.location.offset) if text is definition.text else ()
    )
    return any(
        text.get_branches_at(text.start_offsets[index]) in ((), find_include_guard(text), caller_branches)
        and not macros.is_option_dependent(text.spellings[index])
        for index in noreturn_tokens
    )


def _is_movable_word(definition: CxxDefinition, word: str) -> bool:
    if _PREDEFINED_NAME.fullmatch(word):
        return word in _MOVABLE_PREDEFINED_MACROS or word in definition.parse.toolchain.macros
    return not _FUNCTION_DEPENDENT_WORDS.fullmatch(word)


def _has_known_expansion(program: CxxProject, name: str, macro: MacroDefinition) -> bool:
    """Whether a use of `macro` can expand only to tokens that appear in its known definitions."""
    if not _is_balanced(macro.body):
        return False
    if macro.path and macro.path not in program.user_files:
        return True
    is_constant = macro.parameters is None and macro.body and not any(map(is_identifier, macro.body))
    is_replaceable = not macro.path or program.macros.is_default(name, macro)
    return not has_token_pasting(macro) and bool(is_constant or not is_replaceable)


def _is_balanced(words: Sequence[str]) -> bool:
    return words.count("{") == words.count("}") and words.count("(") == words.count(")")


def _find_uncapturable_names(definition: CxxDefinition) -> list[str]:
    """Return the names of structured bindings, variable-length arrays and anonymous union members."""
    return [
        node.spelling
        for node in definition.nodes
        if get_kind(node) in (Kind.UNEXPOSED_DECL, Kind.FIELD_DECL)
        or (
            get_kind(node) is Kind.VAR_DECL
            and cursors.get_type_kind(node.type.get_canonical()) is TypeKind.VARIABLEARRAY
        )
    ]


def _is_movable_node(program: CxxProject, definition: CxxDefinition, node: Cursor) -> bool:
    if (
        get_kind(node) is Kind.CXX_THROW_EXPR
    ):  # `throw local` moves from the variable, but would copy a capture
        operand = unwrap_expression(next(iter(list_children(node)), None))
        if get_kind(operand) is Kind.CALL_EXPR and len(arguments := list_children(operand)) == 1:
            operand = (
                unwrap_expression(arguments[0])
                if cursors.get_extent_offsets(arguments[0]) == cursors.get_extent_offsets(operand)
                else operand
            )
        if operand is None or get_kind(operand) is not Kind.DECL_REF_EXPR:
            return True
        return cursors.get_class_declaration(operand.type) is None and not is_dependent(operand.type)
    return not (is_call(node) and _can_observe_caller(program, definition, node))


def _can_observe_caller(program: CxxProject, definition: CxxDefinition, call: Cursor) -> bool:
    """A default argument may record the name of the calling function."""
    if (
        get_kind(callee := call.referenced) not in cursors.FUNCTION_KINDS
    ):  # unresolved: it may be any project function
        return any(
            program.contains_pattern(path, _CALLER_INTROSPECTION) for path in definition.parse.user_files
        )
    parameters = list_children(callee.canonical, Kind.PARM_DECL)
    default_arguments = (
        value for each in parameters for value in list_children(each) if cursors.is_expression(value)
    )
    return "source_location" in callee.type.get_canonical().spelling or any(
        get_kind(node) is Kind.CALL_EXPR
        or (get_kind(node) is Kind.UNEXPOSED_EXPR and _is_builtin_function_name(node))
        for value in default_arguments
        for node in cursors.list_subtree(value)
        if get_kind(node) is not Kind.CALL_EXPR or node.spelling.lower() == "current"
    )


def _is_builtin_function_name(node: Cursor) -> bool:
    """libclang exposes __builtin_FUNCTION() as a `const char *` expression without children."""
    return node.type.spelling == "const char *" and not list_children(node)
