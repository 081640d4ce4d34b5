"""Decides whether a noinline destructor needs `{}` instead of `= default`.

gcc defines a defaulted virtual destructor only in the unit that has the vtable, or where it may inline it.
Marked noinline, it is "used but never defined" in the others. An empty body is defined everywhere.
"""

from clang.cindex import Cursor, Type

from sizetool.languages.cxx.classification.class_properties import has_destructor_code
from sizetool.languages.cxx.syntax import cursors
from sizetool.languages.cxx.syntax.cursors import Kind, list_children
from sizetool.protocols.transformation import PreconditionError


def needs_destructor_body(record: Cursor) -> bool:
    """`record` has a virtual destructor. Raise PreconditionError if a required body might not compile."""
    methods = list_children(record, Kind.CXX_METHOD, Kind.CONVERSION_FUNCTION)
    has_key_function = any(
        method.is_virtual_method() and not (method.is_pure_virtual_method() or method.is_function_inlined())
        for method in methods
    )
    if not has_key_function or cursors.is_templated(record):
        return False
    if any(_is_incomplete_type(type_, record) for type_ in cursors.list_subobject_types(record)):
        raise PreconditionError(
            "gcc needs a body for this virtual destructor, and a member's type is incomplete there"
        )
    if not has_destructor_code(record, is_constexpr_allowed=False):
        raise PreconditionError(
            "gcc needs a body for this virtual destructor, which in C++20 would stop being constexpr"
        )
    return True


def _is_incomplete_type(type_: Type, record: Cursor) -> bool:
    """Whether `type_`, or one of its template arguments, is undefined or defined after `record`."""
    declaration = cursors.get_class_declaration(type_)
    if declaration is None or declaration == record:
        return False
    type_ = type_.get_canonical()
    if (argument_count := type_.get_num_template_arguments()) > 0:
        return any(
            _is_incomplete_type(type_.get_template_argument_type(index), record)
            for index in range(argument_count)
        )
    definition = declaration.get_definition()
    return definition is None or bool(record.extent.end < definition.location)
