"""Explicitly defaults an implicitly declared special member function, so that it can have attributes.

`= default` in the class gives the same function: noexcept, constexpr and virtual are deduced as before.
But a declaration also suppresses or deprecates other implicit members, so those are declared with it.
"""

import re
from collections.abc import Sequence
from enum import Enum

from clang.cindex import AccessSpecifier, Cursor, TypeKind

from sizetool.analysis.inlining.definitions import InlinedDefinition
from sizetool.languages.cxx.classification.class_properties import (
    can_be_aggregate,
    can_be_pod,
    is_template_parameter_type,
    list_constructors,
)
from sizetool.languages.cxx.classification.definitions import CxxDefinition, strip_qualifiers
from sizetool.languages.cxx.classification.effects import is_dependent
from sizetool.languages.cxx.project import CxxProject
from sizetool.languages.cxx.rewriting.attribute_syntax import AttributeFormatter
from sizetool.languages.cxx.rewriting.movable import is_single_statement
from sizetool.languages.cxx.rewriting.virtuals import needs_destructor_body
from sizetool.languages.cxx.syntax import cursors
from sizetool.languages.cxx.syntax.cursors import (
    CLASS_TEMPLATE_KINDS,
    REFERENCE_TYPE_KINDS,
    Kind,
    get_class_declaration,
    get_kind,
    get_type_kind,
    list_children,
)
from sizetool.languages.cxx.syntax.macro_index import ATTRIBUTE_KEYWORDS
from sizetool.patch.edits import Edit
from sizetool.protocols.transformation import PreconditionError


class SpecialMember(Enum):
    DEFAULT_CONSTRUCTOR = "{0}()"
    COPY_CONSTRUCTOR = "{0}(const {0} &)"
    MOVE_CONSTRUCTOR = "{0}({0} &&)"
    COPY_ASSIGNMENT = "{0} &operator=(const {0} &)"
    MOVE_ASSIGNMENT = "{0} &operator=({0} &&)"
    DESTRUCTOR = "~{0}()"


_CONSTRUCTORS = frozenset(
    {SpecialMember.DEFAULT_CONSTRUCTOR, SpecialMember.COPY_CONSTRUCTOR, SpecialMember.MOVE_CONSTRUCTOR}
)
_COPY_MEMBERS = frozenset({SpecialMember.COPY_CONSTRUCTOR, SpecialMember.COPY_ASSIGNMENT})
_MOVE_MEMBERS = frozenset({SpecialMember.MOVE_CONSTRUCTOR, SpecialMember.MOVE_ASSIGNMENT})
_MANGLED_NAME_PATTERNS = {
    SpecialMember.DEFAULT_CONSTRUCTOR: r"C[1-5]Ev$",
    SpecialMember.COPY_CONSTRUCTOR: r"C[1-5]ER",
    SpecialMember.MOVE_CONSTRUCTOR: r"C[1-5]EO",
    SpecialMember.COPY_ASSIGNMENT: r"aSER",
    SpecialMember.MOVE_ASSIGNMENT: r"aSEO",
}


def declare_special_members(
    program: CxxProject,
    attribute_formatter: AttributeFormatter,
    definition: CxxDefinition,
    inlined: InlinedDefinition,
    attributes: Sequence[str],
) -> list[Edit]:
    record, standards = definition.cursor, definition.standards
    _check_class(definition, standards)
    implicit_members = _find_implicit_members(record)
    marked_members = _match_special_members(inlined) & implicit_members
    if not marked_members:
        raise PreconditionError("no implicit member of the class fits its symbols")
    required_members = set(marked_members)
    if marked_members - {SpecialMember.DEFAULT_CONSTRUCTOR, SpecialMember.DESTRUCTOR} or (
        SpecialMember.DESTRUCTOR in marked_members
        and not _find_declared_members(record) & (_COPY_MEMBERS | _MOVE_MEMBERS)
    ):
        required_members |= implicit_members & (_COPY_MEMBERS | _MOVE_MEMBERS)
    if required_members & _CONSTRUCTORS:
        required_members |= implicit_members & {SpecialMember.DEFAULT_CONSTRUCTOR}
        if can_be_aggregate(record):
            raise PreconditionError(
                "declaring it takes a constructor, and in C++20 the class would be no aggregate"
            )
    if can_be_pod(record):
        raise PreconditionError(
            "the class may be a POD, whose tail padding a declared member would open to reuse"
        )
    if required_members & _COPY_MEMBERS and any(
        map(is_template_parameter_type, cursors.list_subobject_types(record))
    ):
        raise PreconditionError(
            "its implicit copy depends on a template argument, and may take a non-const reference"
        )
    for subobject_class in filter(None, map(get_class_declaration, cursors.list_subobject_types(record))):
        for method in _find_non_const_copy_members(subobject_class):
            if method.is_deleted_method():
                required_members -= {_classify_special_member(method)}
            elif _classify_special_member(method) in required_members:
                raise PreconditionError("its implicit copy takes a reference that is not const")
    is_local_class = any(get_kind(scope) in cursors.FUNCTION_KINDS for scope in cursors.iter_scopes(record))
    if is_local_class and cursors.is_templated(record) and required_members & (_COPY_MEMBERS | _MOVE_MEMBERS):
        raise PreconditionError(
            "gcc instantiates the defaulted copies of a template's local class, even if unused"
        )
    _check_conditional_members(definition, required_members)
    _check_member_macros(program, definition)
    return _insert_declarations(attribute_formatter, definition, required_members, marked_members, attributes)


def _check_class(definition: CxxDefinition, standards: Sequence[int]) -> None:
    record, text = definition.cursor, definition.text
    if standards[0] < 2011:
        raise PreconditionError(
            "an implicit member, and `= default` needs C++11 in each unit that reads the file"
        )
    if get_kind(record) is Kind.UNION_DECL or text.get_spelling(
        definition.name_token
    ) != cursors.get_unqualified_name(record):
        raise PreconditionError("an implicit member of a union or of a class with no written name")
    if text.get_spelling(text.get_token_index(cursors.get_extent_offsets(record)[1]) - 1) != "}":
        raise PreconditionError("made by a macro")


def _check_conditional_members(definition: CxxDefinition, required_members: set[SpecialMember]) -> None:
    """Under another `#if` branch the class may declare a special member, or have other data members."""
    text = definition.text
    start, end = cursors.get_extent_offsets(definition.cursor)
    if not text.list_directives(start, end):
        return
    class_name, class_branches, closing_brace = (
        text.spellings[definition.name_token],
        text.get_branches_at(start),
        text.get_token_index(end) - 1,
    )
    index = text.get_matching_bracket(closing_brace) + 1
    while index < closing_brace:
        if text.get_branches_at(text.start_offsets[index]) != class_branches:
            if required_members & _MOVE_MEMBERS and not required_members >= _COPY_MEMBERS | _MOVE_MEMBERS:
                raise PreconditionError("an implicit member of a class whose fields may differ under #if")
            is_constructor = text.spellings[index : index + 2] == [class_name, "("]
            parameters = text.spellings[index + 2 : text.get_matching_bracket(index + 1)]
            may_conflict = (
                not parameters
                or "=" in parameters[:4]
                or class_name in parameters[:2]
                or SpecialMember.DEFAULT_CONSTRUCTOR in required_members
            )
            if (is_constructor and may_conflict) or text.spellings[index : index + 3] == [
                "operator",
                "=",
                "(",
            ]:
                raise PreconditionError("an implicit member of a class that declares others under #if")
        index = text.skip_group(index)


def _check_member_macros(program: CxxProject, definition: CxxDefinition) -> None:
    """A macro such as DISALLOW_COPY may declare special members in another configuration only."""
    text, macros = definition.text, program.macros
    closing_brace = definition.tokens[-1]
    index = text.get_matching_bracket(closing_brace) + 1
    while index < closing_brace:
        word = text.spellings[index]
        is_attribute = not ATTRIBUTE_KEYWORDS.isdisjoint(
            macros.collect_reachable_tokens([word])
        ) and is_single_statement(program, word)
        if word in macros and macros.is_configurable(word) and not is_attribute:
            arguments = (
                text.spellings[index + 1 : text.skip_group(index + 1)]
                if text.get_spelling(index + 1) == "("
                else []
            )
            if not macros.collect_reachable_tokens([word, *arguments]).isdisjoint(
                {"operator", "~", text.spellings[definition.name_token]}
            ):
                raise PreconditionError(f"an implicit member of a class in which {word} may declare others")
        index = text.skip_group(index)


def count_declarations(edits: Sequence[Edit]) -> int:
    """Return the number of members that `edits`, the result of `declare_special_members`, add."""
    return sum(edit.text.endswith((b"= default;", b"{}")) for edit in edits)


def _match_special_members(inlined: InlinedDefinition) -> set[SpecialMember]:
    name = strip_qualifiers(inlined.name)
    if name.startswith("~"):
        return {SpecialMember.DESTRUCTOR}
    candidates = (
        {SpecialMember.COPY_ASSIGNMENT, SpecialMember.MOVE_ASSIGNMENT}
        if name == "operator="
        else set(_CONSTRUCTORS)
    )
    if not all(symbol.startswith("_Z") for symbol in inlined.symbols) or not inlined.symbols:
        return candidates  # gcc gives local classes' members no linkage name
    return {
        member
        for member in candidates
        if any(re.search(_MANGLED_NAME_PATTERNS[member], symbol) for symbol in inlined.symbols)
    }


def _classify_special_member(method: Cursor) -> SpecialMember | None:
    if get_kind(method) is Kind.DESTRUCTOR:
        return SpecialMember.DESTRUCTOR
    predicates = {
        SpecialMember.DEFAULT_CONSTRUCTOR: method.is_default_constructor,
        SpecialMember.COPY_CONSTRUCTOR: method.is_copy_constructor,
        SpecialMember.MOVE_CONSTRUCTOR: method.is_move_constructor,
        SpecialMember.COPY_ASSIGNMENT: method.is_copy_assignment_operator_method,
        SpecialMember.MOVE_ASSIGNMENT: method.is_move_assignment_operator_method,
    }
    return next((member for member, predicate in predicates.items() if predicate()), None)


def _find_declared_members(record: Cursor) -> set[SpecialMember]:
    return {
        member
        for method in list_children(record, *cursors.FUNCTION_KINDS)
        if (member := _classify_special_member(method))
    }


def _find_implicit_members(record: Cursor) -> set[SpecialMember]:
    """Return the special members of `record` that are implicitly declared and not deleted.

    A deleted one is omitted: clang warns of `= default` on it, and it is equally unusable if undeclared.
    Where deletion is unknown, as in a template, `= default` is correct either way.
    """
    declared_members = _find_declared_members(record)
    members = set(SpecialMember) - declared_members
    if list_constructors(record) or not _is_default_constructible(record):
        members.discard(SpecialMember.DEFAULT_CONSTRUCTOR)
    if declared_members - {SpecialMember.DEFAULT_CONSTRUCTOR}:
        members -= _MOVE_MEMBERS
    if declared_members & _MOVE_MEMBERS:
        members -= _COPY_MEMBERS
    # clang declares a member eagerly if a subobject might delete it. Reference and const fields: see below.
    members -= {
        _classify_special_member(method)
        for method in cursors.list_methods(record)
        if method.is_deleted_method()
    }
    if cursors.is_templated(record):  # clang declares no implicit members in a template
        for type_ in cursors.list_subobject_types(record):
            if not is_dependent(type_) and (subobject_class := get_class_declaration(type_)) is not None:
                members -= _find_deleted_members(subobject_class)
    for field in cursors.list_fields(record):
        type_ = field.type.get_canonical()
        if get_type_kind(type_) in REFERENCE_TYPE_KINDS or (
            type_.is_const_qualified() and get_class_declaration(type_) is None
        ):
            members -= {SpecialMember.COPY_ASSIGNMENT, SpecialMember.MOVE_ASSIGNMENT}
        if get_type_kind(type_) is TypeKind.RVALUEREFERENCE:
            members.discard(SpecialMember.COPY_CONSTRUCTOR)
    return members


def _find_deleted_members(subobject_class: Cursor) -> set[SpecialMember]:
    """Return the copy and move members that a subobject definitely deletes. A move falls back to the copy."""
    usable = {
        _classify_special_member(method)
        for method in cursors.list_methods(subobject_class)
        if not method.is_deleted_method()
    }
    deleted = {
        _classify_special_member(method)
        for method in cursors.list_methods(subobject_class)
        if method.is_deleted_method()
    }
    templates = list_children(cursors.find_written_definition(subobject_class), Kind.FUNCTION_TEMPLATE)
    implicitly_deleted = set()
    for copy, move in (
        (SpecialMember.COPY_CONSTRUCTOR, SpecialMember.MOVE_CONSTRUCTOR),
        (SpecialMember.COPY_ASSIGNMENT, SpecialMember.MOVE_ASSIGNMENT),
    ):
        if copy in deleted - usable:
            # Without a declared move member, a template may be the better match for an rvalue.
            is_movable = move in usable or (bool(templates) and move not in deleted)
            implicitly_deleted |= {copy} if is_movable else {copy, move}
    return implicitly_deleted


def _is_default_constructible(record: Cursor) -> bool:
    """Return False only if the implicit default constructor of `record` is definitely deleted."""
    if get_kind(record) in CLASS_TEMPLATE_KINDS:
        return True
    declared_fields = {
        field.spelling: field
        for field in list_children(cursors.find_written_definition(record), Kind.FIELD_DECL)
    }
    uninitialized_types = [
        f.type
        for f in cursors.list_fields(record)
        if not _has_initializer(declared_fields.get(f.spelling, f))
    ]
    for type_ in (each.get_canonical() for each in [*cursors.list_base_types(record), *uninitialized_types]):
        subobject_class = get_class_declaration(type_)
        if subobject_class is None:
            if get_type_kind(type_) in REFERENCE_TYPE_KINDS or type_.is_const_qualified():
                return False
        elif not _has_default_constructor(subobject_class):
            return False
    return True


def _has_initializer(field: Cursor) -> bool:
    """An array bound or a bit-field width is also an expression, but only an initialiser counts."""
    expressions = [child for child in list_children(field) if cursors.is_expression(child)]
    return (
        bool(expressions)
        and not field.is_bitfield()
        and cursors.get_extent_offsets(expressions[-1])[1] >= cursors.get_extent_offsets(field)[1]
    )


def _has_default_constructor(record: Cursor) -> bool:
    default_constructors = [
        method for method in cursors.list_methods(record) if method.is_default_constructor()
    ]
    if default_constructors:
        return not all(method.is_deleted_method() for method in default_constructors)
    constructors = list_constructors(cursors.find_written_definition(record))
    if not constructors:
        return _is_default_constructible(record)
    parameter_lists = (
        list_children(each, Kind.PARM_DECL)
        for each in constructors
        if get_kind(each) is Kind.FUNCTION_TEMPLATE
    )
    return any(
        all("..." in parameter.type.spelling or _has_initializer(parameter) for parameter in parameters)
        for parameters in parameter_lists
    )


def _find_non_const_copy_members(record: Cursor) -> list[Cursor]:
    """Return the copy members of `record` that take `T &` and have no `const T &` overload."""
    copy_methods = [
        method for method in cursors.list_methods(record) if _classify_special_member(method) in _COPY_MEMBERS
    ]
    const_members = {
        _classify_special_member(method) for method in copy_methods if not _has_non_const_parameter(method)
    }
    return [method for method in copy_methods if _classify_special_member(method) not in const_members]


def _has_non_const_parameter(method: Cursor) -> bool:
    type_ = next(iter(method.type.get_canonical().argument_types()))
    return get_type_kind(type_) in REFERENCE_TYPE_KINDS and not type_.get_pointee().is_const_qualified()


def _insert_declarations(
    attribute_formatter: AttributeFormatter,
    definition: CxxDefinition,
    required_members: set[SpecialMember],
    marked_members: set[SpecialMember],
    attributes: Sequence[str],
) -> list[Edit]:
    """Each line is three edits at one offset, so that changes to two members of a class can be merged."""
    record, text = definition.cursor, definition.text
    offset, indent, prefix, suffix = _find_insertion_point(definition)
    attribute_code = attribute_formatter.format_attributes(definition.parse, text, offset, attributes).code
    has_virtual_base_destructor = any(
        _classify_special_member(method) is SpecialMember.DESTRUCTOR and method.is_virtual_method()
        for base in list(cursors.iter_class_and_bases(record))[1:]
        if get_kind(base) not in CLASS_TEMPLATE_KINDS  # a specialisation of it may differ
        for method in cursors.list_methods(base)
    )
    edits = [
        text.create_insertion(offset, prefix, -1),
        text.create_insertion(offset, suffix, 3 * len(SpecialMember)),
    ]
    for index, member in enumerate(SpecialMember):
        if member in required_members:
            declaration = member.value.format(text.spellings[definition.name_token])
            is_virtual = has_virtual_base_destructor and member is SpecialMember.DESTRUCTOR
            if is_virtual and _uses_override_specifier(record):
                declaration += " override"
            body = "{}" if is_virtual and needs_destructor_body(record) else "= default;"
            edits.append(text.create_insertion(offset, "\n" + indent, 3 * index))
            if member in marked_members:
                edits.append(text.create_insertion(offset, f"{attribute_code} ", 3 * index + 1))
            edits.append(text.create_insertion(offset, f"{declaration} {body}", 3 * index + 2))
    return [edit for edit in edits if edit.text]


def _uses_override_specifier(record: Cursor) -> bool:
    """Whether to write `override`. clang warns of a class in which only some overriders have it.

    In a template, any member function may override one of a dependent base.
    """
    is_template = cursors.is_templated(record)
    virtual_methods = [
        method
        for method in list_children(record, Kind.CXX_METHOD)
        if is_template or method.is_virtual_method()
    ]
    return not virtual_methods or any(
        list_children(method, Kind.CXX_OVERRIDE_ATTR, Kind.CXX_FINAL_ATTR) for method in virtual_methods
    )


def _find_insertion_point(definition: CxxDefinition) -> tuple[int, str, str, str]:
    """Return the offset and indentation of the new declarations, and the text before and after them.

    They follow the last public constructor, or else end the class: there an inserted `public:` changes the
    access of no other member, and no comment is separated from its declaration.
    """
    record, text = definition.cursor, definition.text
    start, end = cursors.get_extent_offsets(record)
    closing_brace = text.get_token_index(end) - 1
    class_indent, class_branches = (
        text.get_indentation(text.start_offsets[definition.name_token]),
        text.get_branches_at(start),
    )
    for constructor in reversed(list_constructors(record)):
        constructor_start, constructor_end = cursors.get_extent_offsets(constructor)
        last_token = text.get_token_index(constructor_end) - (
            text.get_spelling(text.get_token_index(constructor_end)) != ";"
        )
        offset = text.get_line_end(text.get_end_offset(last_token))
        line_suffix = text.code[text.get_end_offset(last_token) : offset].strip()
        ends_line = text.get_spelling(last_token) in (";", "}") and (
            not line_suffix or (line_suffix[:2] == "//" and line_suffix[-1] != "\\")
        )
        if (
            constructor.access_specifier == AccessSpecifier.PUBLIC
            and ends_line
            and text.get_branches_at(offset) == class_branches
        ):
            return offset, text.get_indentation(constructor_start), "", ""
    members = [
        child
        for child in list_children(record)
        if child.location.offset > text.start_offsets[text.get_matching_bracket(closing_brace)]
    ]
    access_specifiers = [child for child in members if get_kind(child) is Kind.CXX_ACCESS_SPEC_DECL]
    member_offsets = [
        cursors.get_extent_offsets(child)[0] for child in members if child not in access_specifiers
    ]
    indent = next(
        (text.get_indentation(offset) for offset in member_offsets if text.is_first_on_line(offset)),
        class_indent + text.indent_unit,
    )
    class_key = next(
        word for word in text.spellings[definition.name_token :: -1] if word in ("class", "struct")
    )
    is_public = (
        access_specifiers[-1].access_specifier == AccessSpecifier.PUBLIC
        if access_specifiers
        else class_key == "struct"
    )
    is_public &= all(
        text.get_branches_at(label.location.offset) == class_branches for label in access_specifiers
    )
    label_indent = (
        text.get_indentation(access_specifiers[-1].location.offset)
        if access_specifiers and not is_public
        else class_indent
    )
    label = "" if is_public else f"\n{label_indent}public:"
    brace_offset = text.start_offsets[closing_brace]
    if not text.is_first_on_line(brace_offset):
        return text.get_end_offset(closing_brace - 1), indent, label, "\n" + class_indent
    offset = text.get_line_start(brace_offset) - len(
        text.get_line_ending(text.get_line_start(brace_offset) - 1)
    )
    separator = "\n" if text.get_line_text(offset).strip() else ""
    return offset, indent, separator + label, ""
