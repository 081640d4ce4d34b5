"""Queries on libclang cursors."""

import re
from collections.abc import Callable, Iterator
from ctypes import byref, c_uint, c_void_p
from functools import cache
from typing import Any

from clang.cindex import (
    Cursor,
    CursorKind,
    File,
    SourceLocation,
    SourceRange,
    Type,
    TypeKind,
    c_object_p,
    conf,
)

Kind = CursorKind
FUNCTION_KINDS = frozenset(
    {
        Kind.FUNCTION_DECL,
        Kind.CXX_METHOD,
        Kind.CONSTRUCTOR,
        Kind.DESTRUCTOR,
        Kind.CONVERSION_FUNCTION,
        Kind.FUNCTION_TEMPLATE,
    }
)
CLASS_TEMPLATE_KINDS = frozenset({Kind.CLASS_TEMPLATE, Kind.CLASS_TEMPLATE_PARTIAL_SPECIALIZATION})
CLASS_KINDS = CLASS_TEMPLATE_KINDS | {Kind.CLASS_DECL, Kind.STRUCT_DECL, Kind.UNION_DECL}
TEMPLATE_PARAMETER_KINDS = frozenset(
    {Kind.TEMPLATE_TYPE_PARAMETER, Kind.TEMPLATE_NON_TYPE_PARAMETER, Kind.TEMPLATE_TEMPLATE_PARAMETER}
)
REFERENCE_TYPE_KINDS = frozenset({TypeKind.LVALUEREFERENCE, TypeKind.RVALUEREFERENCE})
_CURSOR_KINDS = {kind.value: kind for kind in CursorKind}
_TYPE_KINDS = {kind.value: kind for kind in TypeKind}
_NORETURN_TYPE = re.compile(r"\(\(noreturn\)\)[\w &]*(\(\w*\))?$")
_WRAPPER_KINDS = (Kind.UNEXPOSED_EXPR, Kind.PAREN_EXPR, Kind.CALL_EXPR)
_ATTRIBUTE_KIND_IDS = range(400, 500)
_EXPRESSION_KIND_IDS = range(100, 200)
_STATEMENT_KIND_IDS = range(100, 350)  # in clang, an expression is a statement too


@cache
def load_libclang_function(name: str, result_type: Any, *argument_types: Any) -> Callable[..., Any]:
    """The libclang function `name`, which the Python bindings do not declare."""
    function = conf.lib[name]
    function.restype, function.argtypes = result_type, argument_types
    return function  # type: ignore[no-any-return]


def get_kind(cursor: Cursor | None) -> CursorKind | None:
    """`Cursor.kind` raises for a kind that is newer than the bindings."""
    return None if cursor is None else _CURSOR_KINDS.get(cursor._kind_id)


def get_type_kind(type_: Any) -> TypeKind | None:
    return _TYPE_KINDS.get(type_._kind_id)


def is_expression(cursor: Cursor) -> bool:
    return cursor._kind_id in _EXPRESSION_KIND_IDS


def get_function_kind(function: Cursor) -> CursorKind | None:
    """The cursor kind of `function`; for a function template, that of its specializations."""
    if get_kind(function) is Kind.FUNCTION_TEMPLATE:
        return _CURSOR_KINDS.get(conf.lib.clang_getTemplateCursorKind(function))
    return get_kind(function)


def list_children(cursor: Cursor, *kinds: CursorKind) -> list[Cursor]:
    return [child for child in cursor.get_children() if not kinds or get_kind(child) in kinds]


def list_subtree(cursor: Cursor) -> list[Cursor]:
    """`cursor` and its descendants in source order. libclang traverses them, so Python does not recurse."""
    return [cursor, *list_descendants_with_parents(cursor)[0]]


def list_descendants_with_parents(cursor: Cursor) -> tuple[list[Cursor], list[int]]:
    """The descendants of `cursor` in source order, and each one's parent index; -1 stands for `cursor`."""
    nodes: list[Cursor] = []
    parent_indices: list[int] = []
    last_index_by_identity: dict[tuple[int, int], int] = {}

    def get_identity(node: Cursor) -> tuple[int, int]:
        """A statement's `data[0]` is its enclosing declaration, which depends on the traversal path."""
        return node._kind_id, node.data[1 if node._kind_id in _STATEMENT_KIND_IDS else 0]

    def visit_child(child: Cursor, parent: Cursor, _data: object) -> int:
        child._tu = cursor._tu
        parent_indices.append(last_index_by_identity.get(get_identity(parent), -1))
        last_index_by_identity[get_identity(child)] = len(nodes)
        nodes.append(child)
        return 2  # CXChildVisit_Recurse

    conf.lib.clang_visitChildren(cursor, conf.lib.clang_visitChildren.argtypes[1](visit_child), None)
    return nodes, parent_indices


def get_file_offset(cursor: Cursor) -> int:
    """The file offset of `cursor`. In a macro argument, it is that of the token, not of the expansion."""
    return _resolve_location("clang_getFileLocation", cursor.location)[1]


def _resolve_location(function_name: str, location: SourceLocation) -> tuple[Any, int]:
    """The file handle and the offset that the libclang function `function_name` returns for `location`."""
    file, offset = c_object_p(), c_uint()
    resolve = load_libclang_function(
        function_name, None, SourceLocation, c_void_p, c_void_p, c_void_p, c_void_p
    )
    resolve(location, byref(file), None, None, byref(offset))
    return file, offset.value


def remove_qualifiers(type_: Type) -> Type:
    return load_libclang_function("clang_getUnqualifiedType", Type, Type)(type_)


def get_extent_offsets(cursor: Cursor) -> tuple[int, int]:
    extent = cursor.extent
    return extent.start.offset, extent.end.offset


def iter_scopes(cursor: Cursor) -> Iterator[Cursor]:
    while cursor is not None and get_kind(cursor) is not Kind.TRANSLATION_UNIT:
        yield cursor
        cursor = cursor.semantic_parent


def get_unqualified_name(cursor: Cursor) -> str:
    name: str = cursor.spelling
    return name if name.startswith("operator") else name.partition("<")[0]


def format_qualified_name(cursor: Cursor) -> str:
    return "::".join(
        name for scope in reversed(list(iter_scopes(cursor))) if (name := get_unqualified_name(scope))
    )


def is_templated(cursor: Cursor) -> bool:
    return any(
        get_kind(scope) in CLASS_TEMPLATE_KINDS or get_kind(scope) is Kind.FUNCTION_TEMPLATE
        for scope in iter_scopes(cursor)
    )


def find_written_definition(cursor: Cursor) -> Cursor:
    """The definition of `cursor` as written in the source: for an instantiation, that of its template."""
    while (definition := cursor.get_definition()) is None or not _is_written_in_source(definition):
        template = cursor.specialized_template
        if template is None or template == cursor:
            return cursor if definition is None else definition
        cursor = template
    return definition


def _is_written_in_source(definition: Cursor) -> bool:
    return get_kind(definition) not in CLASS_KINDS or bool(list_children(definition))


def read_attributes(declaration: Cursor) -> dict[str, Cursor]:
    """The attributes of `declaration` by unscoped name, including inherited and macro-expanded ones."""
    # `has_attrs` is always false for a function template.
    if get_kind(declaration) is not Kind.FUNCTION_TEMPLATE and not declaration.has_attrs():
        return {}
    attributes = (child for child in declaration.get_children() if child._kind_id in _ATTRIBUTE_KIND_IDS)
    return {_read_attribute_name(attribute): attribute for attribute in attributes}


def _read_attribute_name(attribute: Cursor) -> str:
    """libclang exposes few attribute kinds, so read the tokens at the attribute's spelling location."""
    unit = attribute.translation_unit
    file, offset = _resolve_location("clang_getSpellingLocation", attribute.extent.start)
    if not file:
        return ""
    start = SourceLocation.from_offset(unit, File(file), offset)
    end = SourceLocation.from_offset(unit, File(file), offset + len("__clang__::"))
    spellings = [token.spelling for token in unit.get_tokens(extent=SourceRange.from_locations(start, end))]
    name: str = (
        spellings[2] if spellings[1:2] == ["::"] and len(spellings) > 2 else spellings[0] if spellings else ""
    )
    return name.strip("_").lower().replace("forceinline", "always_inline")


def is_noreturn(function: Cursor) -> bool:
    """GNU noreturn is part of the function type. An occurrence in a parameter's type does not count."""
    return bool(_NORETURN_TYPE.search(function.type.spelling)) or "noreturn" in read_attributes(function)


def resolve_callees(reference: Cursor | None) -> list[Cursor]:
    """The functions that `reference` may refer to: one, an overload set in a template, or none if unknown."""
    target = reference.referenced if reference is not None else None
    if target is None and get_kind(reference) is Kind.CALL_EXPR:
        return resolve_callees(next(iter(list_children(reference)), None))
    if get_kind(target) is Kind.OVERLOADED_DECL_REF:
        overload_count = conf.lib.clang_getNumOverloadedDecls(target)
        overloads = [conf.lib.clang_getOverloadedDecl(target, index) for index in range(overload_count)]
        candidates = [Cursor.from_cursor_result(overload, target) for overload in overloads]
        return [function for function in candidates if get_kind(function) in FUNCTION_KINDS]
    return [target] if get_kind(target) in FUNCTION_KINDS else []


def is_call(node: Cursor | None) -> bool:
    """False for an elided copy, which libclang exposes before C++17 as a call with no callee."""
    if node is None or get_kind(node) is not Kind.CALL_EXPR:
        return False
    return node.referenced is not None or [get_extent_offsets(child) for child in list_children(node)] != [
        get_extent_offsets(node)
    ]


def unwrap_expression(node: Cursor | None) -> Cursor | None:
    """`node` without its parentheses, implicit conversions and elided copies."""
    while (
        get_kind(node) in _WRAPPER_KINDS and not is_call(node) and len(operands := list_children(node)) == 1
    ):
        node = operands[0]
    return node


def get_class_declaration(type_: Any) -> Cursor | None:
    """The class declaration of `type_`, or of its element type if it is an array."""
    type_ = type_.get_canonical()
    while get_type_kind(type_) is TypeKind.CONSTANTARRAY:
        type_ = type_.element_type
    declaration = type_.get_declaration()
    return declaration if get_kind(declaration) in CLASS_KINDS else None


def list_base_types(record: Cursor) -> list[Any]:
    """The direct base types of `record`. An instantiation has no child cursors, so query its type."""
    if get_kind(record) in CLASS_TEMPLATE_KINDS:
        return [base.type for base in list_children(record, Kind.CXX_BASE_SPECIFIER)]
    return [base.type for base in record.type.get_bases()]


def list_fields(record: Cursor) -> list[Cursor]:
    if get_kind(record) in CLASS_TEMPLATE_KINDS:
        return list_children(record, Kind.FIELD_DECL)
    return list(record.type.get_fields())


def list_methods(record: Cursor) -> list[Cursor]:
    """Includes the implicit members that clang has declared so far. Excludes member templates."""
    if get_kind(record) in CLASS_TEMPLATE_KINDS:
        return list_children(record, *FUNCTION_KINDS - {Kind.FUNCTION_TEMPLATE})
    return list(record.type.get_methods())


def list_subobject_types(record: Cursor) -> list[Any]:
    return [*list_base_types(record), *(field.type for field in list_fields(record))]


def iter_class_and_bases(record: Cursor) -> Iterator[Cursor]:
    """Yield `record` and its resolvable base classes, each once: a template may derive from itself."""
    pending, seen = [record], set()
    while pending:
        if (record := pending.pop()) not in seen:
            seen.add(record)
            yield record
            pending += [
                base for base in map(get_class_declaration, list_base_types(record)) if base is not None
            ]
