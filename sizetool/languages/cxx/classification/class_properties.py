"""The properties of a class that declaring a special member could change, in any compiler and standard."""

import re

from clang.cindex import AccessSpecifier, Cursor, Type

from sizetool.languages.cxx.classification.effects import is_constexpr, is_dependent
from sizetool.languages.cxx.syntax import cursors
from sizetool.languages.cxx.syntax.cursors import (
    REFERENCE_TYPE_KINDS,
    Kind,
    get_class_declaration,
    get_function_kind,
    get_type_kind,
    list_children,
)

_TEMPLATE_PARAMETER_TYPE = re.compile(
    r"(const |volatile )*(typename )?type-parameter-\d+-\d+(::[^*&]+|\[.*)?"
)


def list_constructors(record: Cursor) -> list[Cursor]:
    return [
        method
        for method in list_children(record, *cursors.FUNCTION_KINDS)
        if get_function_kind(method) is Kind.CONSTRUCTOR
    ]


def can_be_aggregate(record: Cursor) -> bool:
    """Whether `record` is an aggregate in C++20, where any user-declared constructor prevents that."""
    subobjects = list_children(record, Kind.FIELD_DECL, Kind.CXX_BASE_SPECIFIER)
    return not (
        list_constructors(record) or _has_virtual_method(record) or any(map(_is_non_public, subobjects))
    )


def can_be_pod(record: Cursor) -> bool:
    """False only if no instantiation is a POD for the purpose of layout, whose tail padding is never reused.

    Compilers and standards differ on whether a defaulted member prevents that, so only other causes count.
    """
    definition = cursors.find_written_definition(record)
    members = list_children(definition, *cursors.FUNCTION_KINDS)
    if any(
        get_function_kind(each) in (Kind.CONSTRUCTOR, Kind.DESTRUCTOR) and _is_user_provided(each)
        for each in members
    ):
        return False
    if list_children(definition, Kind.CXX_BASE_SPECIFIER) or _has_virtual_method(record):
        return False
    for field in cursors.list_fields(record):
        field_class = None if is_dependent(field.type) else get_class_declaration(field.type)
        if (
            _is_non_public(field)
            or get_type_kind(field.type.get_canonical()) in REFERENCE_TYPE_KINDS
            or (field_class and not can_be_pod(field_class))
        ):
            return False
    return True


def has_destructor_code(record: Cursor, *, is_constexpr_allowed: bool = True) -> bool:
    """Whether `record` or a subobject has a user-provided destructor, which makes destruction non-trivial."""
    pending, seen = [record], set()
    while pending:
        if (record := pending.pop()) not in seen:
            seen.add(record)
            definition = cursors.find_written_definition(record)
            if "trivial_abi" in cursors.read_attributes(definition):
                continue  # it is still passed in registers
            for destructor in filter(_is_user_provided, list_children(definition, Kind.DESTRUCTOR)):
                if is_constexpr_allowed or not is_constexpr(destructor):
                    return True
            pending += filter(None, map(get_class_declaration, cursors.list_subobject_types(record)))
    return False


def is_template_parameter_type(type_: Type) -> bool:
    """Whether `type_` is a template type parameter, a member type of one, or an array of either."""
    return bool(_TEMPLATE_PARAMETER_TYPE.fullmatch(type_.get_canonical().spelling))


def _is_user_provided(method: Cursor) -> bool:
    return not (method.is_default_method() or method.is_deleted_method())


def _is_non_public(member: Cursor) -> bool:
    return member.access_specifier in (AccessSpecifier.PRIVATE, AccessSpecifier.PROTECTED)


def _has_virtual_method(record: Cursor) -> bool:
    return any(
        method.is_virtual_method()
        for each in cursors.iter_class_and_bases(record)
        for method in cursors.list_methods(each)
    )
