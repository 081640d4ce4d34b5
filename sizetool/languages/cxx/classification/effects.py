"""Follows calls through inline functions and templates to determine a definition's run-time effects."""

from collections.abc import Iterable

from clang.cindex import Cursor, SourceRange, TokenKind, Type

from sizetool.languages.cxx.syntax import cursors
from sizetool.languages.cxx.syntax.cursors import (
    Kind,
    get_class_declaration,
    get_function_kind,
    get_kind,
    list_children,
)

_ALLOCATING_KINDS = frozenset({Kind.CXX_NEW_EXPR, Kind.CXX_DELETE_EXPR, Kind.CXX_THROW_EXPR})
_NAME_TOKEN_KINDS = (TokenKind.KEYWORD, TokenKind.IDENTIFIER)
_MAX_VISITED_NODES = 200
_LAYOUT_ERROR_DEPENDENT = -3  # CXTypeLayoutError_Dependent


def has_out_of_line_calls(function: Cursor, member_kind: Kind | None, *, assume_calls: bool = True) -> bool:
    """Whether a constructor or destructor reaches a function that cannot be inlined, or allocates.

    For an implicit member, `function` is the class. No template is instantiated, so the result for
    dependent code is `assume_calls`.
    """
    pending: list[tuple[Cursor, Kind | None]] = [(function, member_kind)]
    seen = set()
    while pending:
        item = pending.pop()
        if item in seen:
            continue
        seen.add(item)
        successors = (
            _list_class_successors(*item, assume_calls)
            if get_kind(item[0]) in cursors.CLASS_KINDS
            else _list_function_successors(item[0], assume_calls)
        )
        if successors is None or len(seen) > _MAX_VISITED_NODES:
            return successors is None or assume_calls
        pending += successors
    return False


def _list_class_successors(
    record: Cursor, member_kind: Kind | None, assume_calls: bool
) -> list[tuple[Cursor, Kind | None]] | None:
    declared_methods = list_children(cursors.find_written_definition(record), *cursors.FUNCTION_KINDS)
    method_nodes = [
        (method, None)
        for method in declared_methods
        if get_function_kind(method) is member_kind and not method.is_deleted_method()
    ]
    subobject_types = cursors.list_subobject_types(record)
    if assume_calls and any(
        get_class_declaration(type_) is None and is_dependent(type_) for type_ in subobject_types
    ):
        return None
    subobject_nodes = [
        (subobject, member_kind)
        for subobject in map(get_class_declaration, subobject_types)
        if subobject is not None
    ]
    return [*subobject_nodes, *(node for node in method_nodes if not node[0].is_default_method())]


def _list_function_successors(
    function: Cursor, assume_calls: bool
) -> list[tuple[Cursor, Kind | None]] | None:
    definition = cursors.find_written_definition(function)
    successors: list[tuple[Cursor, Kind | None]] = []
    if get_function_kind(function) is Kind.DESTRUCTOR or function.is_default_method():
        successors.append((function.semantic_parent, get_function_kind(function)))
    if function.is_default_method():
        return successors
    if not definition.is_definition():
        return successors if function.spelling.startswith("__builtin") else None
    for node in cursors.list_subtree(definition):
        if get_kind(node) in _ALLOCATING_KINDS:
            return None
        if cursors.is_call(node):
            if not (callees := cursors.resolve_callees(node)) and (
                assume_calls or not cursors.is_templated(definition)
            ):
                return None
            successors += [(callee, None) for callee in callees]
    return successors


def is_dependent(type_: Type) -> bool:
    return bool(type_.get_size() == _LAYOUT_ERROR_DEPENDENT)


def is_constexpr(function: Cursor) -> bool:
    """libclang has no API for this, so read the tokens before the name of `function`."""
    definition = cursors.find_written_definition(function)
    head = SourceRange.from_locations(definition.extent.start, definition.location)
    spellings = (
        token.spelling
        for token in definition.translation_unit.get_tokens(extent=head)
        if token.kind in _NAME_TOKEN_KINDS
    )
    return any("constexpr" in spelling.lower() or spelling == "consteval" for spelling in spellings)


def needs_dynamic_initialization(nodes: Iterable[Cursor]) -> bool:
    """Whether the initializer with `nodes` is evaluated at run time, judging by its calls."""
    for node in nodes:
        if get_kind(node) is Kind.CXX_NEW_EXPR:
            return True
        if cursors.is_call(node):
            callees = cursors.resolve_callees(node)
            if not any(callee.is_default_method() or is_constexpr(callee) for callee in callees):
                return True
    return False


def list_guarded_statics(nodes: Iterable[Cursor]) -> list[Cursor]:
    """The local statics among `nodes` that are initialised on first use, with a guard variable."""
    variables = (
        node for node in nodes if get_kind(node) is Kind.VAR_DECL and node.storage_class.name == "STATIC"
    )
    return [
        variable
        for variable in variables
        if not is_constexpr(variable)
        and (needs_dynamic_initialization(cursors.list_subtree(variable)) or _needs_destructor_call(variable))
    ]


def _needs_destructor_call(variable: Cursor) -> bool:
    record = get_class_declaration(variable.type)
    return record is not None and has_out_of_line_calls(record, Kind.DESTRUCTOR)
