"""Adds noinline to a user-declared function or lambda, in a form that clang and gcc accept silently."""

from collections.abc import Sequence

from clang.cindex import StorageClass

from sizetool.languages.cxx.classification.definitions import CxxDefinition, create_editable_definition
from sizetool.languages.cxx.project import CxxProject
from sizetool.languages.cxx.rewriting.attribute_syntax import AttributeFormatter
from sizetool.languages.cxx.rewriting.portable_macros import build_lambda_macro
from sizetool.languages.cxx.rewriting.specifiers import (
    INLINE_KEYWORDS,
    find_attribute_position,
    has_specifier,
    is_inline_by_macro,
    realign_parameters,
    remove_inline_specifier,
)
from sizetool.languages.cxx.rewriting.virtuals import needs_destructor_body
from sizetool.languages.cxx.syntax.cursors import CLASS_KINDS, Kind, get_function_kind, get_kind, is_templated
from sizetool.languages.cxx.syntax.statements import find_head_start, list_enclosing_statements
from sizetool.patch.edits import Edit
from sizetool.protocols.transformation import PreconditionError


def check_linkage(definition: CxxDefinition) -> None:
    """Raise PreconditionError for a non-static C inline definition, which emits no external definition."""
    cursor = definition.cursor
    if (
        definition.is_lambda
        or not cursor.is_function_inlined()
        or cursor.storage_class == StorageClass.STATIC
    ):
        return
    if 0 in definition.standards and cursor.canonical.storage_class != StorageClass.STATIC:
        raise PreconditionError(
            "C99 inline without static: the external definition, if there is one, is elsewhere"
        )


def find_first_declaration(program: CxxProject, definition: CxxDefinition) -> CxxDefinition | None:
    """Return the declaration that precedes `definition`, or None. A friend declaration has its own cursor."""
    canonical = definition.cursor.canonical
    if definition.is_lambda or canonical.location == definition.cursor.location:
        return None
    try:
        return create_editable_definition(program, definition.parse, canonical)
    except PreconditionError as error:
        if is_templated(definition.cursor) or canonical.is_function_inlined():
            raise PreconditionError(f"its first declaration must change too, and is {error}") from None
        return None


def add_function_attributes(
    program: CxxProject,
    attribute_formatter: AttributeFormatter,
    definition: CxxDefinition,
    attributes: Sequence[str],
) -> list[Edit]:
    if definition.is_lambda:
        return [_mark_lambda(attribute_formatter, definition, attributes)]
    check_linkage(definition)
    first_declaration = find_first_declaration(program, definition)
    if 0 in definition.standards:
        edits = _mark_c_function(program, attribute_formatter, definition, first_declaration, attributes)
    else:
        edits = _mark_cxx_function(
            program, attribute_formatter, definition, first_declaration, attributes
        ) + _replace_defaulted_body(definition)
    texts = {each.text for each in (definition, first_declaration) if each}
    return edits + [
        edit
        for text in texts
        for edit in realign_parameters(text, [edit for edit in edits if edit.path == text.path])
    ]


def _mark_c_function(
    program: CxxProject,
    attribute_formatter: AttributeFormatter,
    definition: CxxDefinition,
    first_declaration: CxxDefinition | None,
    attributes: Sequence[str],
) -> list[Edit]:
    """gcc warns of `inline` with noinline in C, so remove `inline`."""
    inline_removals = [
        edit
        for each in (first_declaration, definition)
        if each
        for edit in remove_inline_specifier(program, each)
    ]
    maybe_unused = bool(inline_removals) and can_be_unused(program, definition)
    return [
        *inline_removals,
        _insert_attributes(attribute_formatter, definition, attributes, maybe_unused=maybe_unused),
    ]


def can_be_unused(program: CxxProject, definition: CxxDefinition) -> bool:
    """Return False if the file is only a main source file, and calls the function under no further `#if`."""
    text, name = definition.text, definition.cursor.spelling
    if any(unit.source != text.path for unit in program.list_units_reading(text.path)):
        return True
    definition_branches = text.get_branches_at(text.start_offsets[definition.name_token])
    return not any(
        word == name
        and index not in definition.tokens
        and (branches := text.get_branches_at(text.start_offsets[index]))
        == definition_branches[: len(branches)]
        and list_enclosing_statements(text, index)
        and not any(text.get_spelling(each - 1) in program.macros for each in text.list_open_brackets(index))
        for index, word in enumerate(text.spellings)
    )


def _mark_cxx_function(
    program: CxxProject,
    attribute_formatter: AttributeFormatter,
    definition: CxxDefinition,
    first_declaration: CxxDefinition | None,
    attributes: Sequence[str],
) -> list[Edit]:
    """gcc warns if one declaration is inline and another noinline, so put both on the same declaration.

    An instantiation takes its attributes from the declarations seen so far, which may be the first alone.
    """
    if first_declaration is None:
        return [_insert_attributes(attribute_formatter, definition, attributes)]
    is_template, is_defined_inline, is_declared_inline = (
        is_templated(definition.cursor),
        has_specifier(definition, INLINE_KEYWORDS),
        has_specifier(first_declaration, INLINE_KEYWORDS),
    )
    is_member = get_kind(definition.cursor.semantic_parent) in CLASS_KINDS
    # An optionally header-only library has a macro that is `inline` here, and an export otherwise.
    is_optionally_inline = not is_defined_inline and is_inline_by_macro(first_declaration)
    if has_specifier(first_declaration, ("constexpr",)) or (is_optionally_inline and not is_member):
        return _mark_under_pragma(attribute_formatter, definition, first_declaration, attributes)
    if _is_marked_in_class(definition) or (
        is_member and (is_optionally_inline or (is_template and (is_defined_inline or is_declared_inline)))
    ):
        return [
            _insert_attributes(
                attribute_formatter,
                first_declaration,
                attributes,
                add_inline=is_defined_inline and not is_declared_inline,
            ),
            *remove_inline_specifier(program, definition),
        ]
    inline_removals = remove_inline_specifier(program, first_declaration)
    edits = [
        *inline_removals,
        _insert_attributes(
            attribute_formatter,
            definition,
            attributes,
            add_inline=bool(inline_removals) and not is_defined_inline,
        ),
    ]
    return (
        [*edits, _insert_attributes(attribute_formatter, first_declaration, attributes)]
        if is_template
        else edits
    )


def _is_marked_in_class(definition: CxxDefinition) -> bool:
    """gcc clones constructors and destructors from their first declaration, and ignores a later attribute.

    A macro for `inline` cannot move there, since other configurations need it on the definition.
    """
    return get_function_kind(definition.cursor) in (
        Kind.CONSTRUCTOR,
        Kind.DESTRUCTOR,
    ) and not is_inline_by_macro(definition)


def _mark_under_pragma(
    attribute_formatter: AttributeFormatter,
    definition: CxxDefinition,
    first_declaration: CxxDefinition,
    attributes: Sequence[str],
) -> list[Edit]:
    """The first declaration must stay inline, so disable gcc's warning around the definition."""
    text, is_template = definition.text, is_templated(definition.cursor)
    is_member = get_kind(definition.cursor.semantic_parent) in CLASS_KINDS
    if is_template and not is_member:  # gcc's warning on this first declaration cannot be disabled
        name = text.spellings[definition.name_token]
        uses = (
            index
            for index in range(first_declaration.name_token, definition.name_token)
            if text.spellings[index] == name
        )
        if first_declaration.text is not text or any(
            list_enclosing_statements(text, index) for index in uses
        ):
            raise PreconditionError(
                "a template that stays inline and may be used early, which gcc will not mark"
            )
        return [_insert_attributes(attribute_formatter, definition, attributes)]
    start = text.start_offsets[find_head_start(text, definition.name_token)]
    last_token = definition.body.last_token if definition.body else None
    if (
        last_token is None
        or not text.is_first_on_line(start)
        or text.has_trailing_code(last_token)
        or text.get_branches_at(start) != text.get_branches_at(text.start_offsets[last_token])
    ):
        raise PreconditionError(
            "declared inline before its definition, with no place for the pragma that gcc then needs"
        )
    ignore_pragma = '#pragma GCC diagnostic push\n#pragma GCC diagnostic ignored "-Wattributes"'
    return [
        text.create_insertion(text.get_line_start(start), f"#ifdef __GNUC__\n{ignore_pragma}\n#endif\n", -1),
        _insert_attributes(attribute_formatter, first_declaration if is_template else definition, attributes),
        text.create_insertion(
            text.get_line_end(text.start_offsets[last_token]),
            "\n#ifdef __GNUC__\n#pragma GCC diagnostic pop\n#endif",
        ),
    ]


def _replace_defaulted_body(definition: CxxDefinition) -> list[Edit]:
    """Replace `= default` with `{}` where gcc needs it. After a first declaration, they are equivalent."""
    cursor, text = definition.cursor, definition.text
    if not cursor.is_default_method():
        return []
    is_destructor = get_kind(cursor) is Kind.DESTRUCTOR
    if cursor.canonical == cursor:
        if not (
            is_destructor and cursor.is_virtual_method() and needs_destructor_body(cursor.semantic_parent)
        ):
            return []
    elif not cursor.is_function_inlined() or is_templated(cursor):
        return []
    elif not (is_destructor or cursor.is_default_constructor()):
        raise PreconditionError("inline and defaulted outside its class, where gcc warns of noinline")
    end = text.spellings.index(";", definition.name_token)
    if text.spellings[end - 2 : end] != ["=", "default"]:
        raise PreconditionError("made by a macro")
    return [text.create_replacement(text.start_offsets[end - 2], text.get_end_offset(end), "{}")]


def _insert_attributes(
    attribute_formatter: AttributeFormatter,
    declaration: CxxDefinition,
    attributes: Sequence[str],
    *,
    add_inline: bool = False,
    maybe_unused: bool = False,
) -> Edit:
    """Insert on the same line if it fits and shifts no aligned continuation line; else on a line above."""
    text = declaration.text
    gnu_only = not declaration.cursor.is_definition() and has_specifier(declaration, ("friend",))
    name_offset = text.start_offsets[declaration.name_token]
    spelling = attribute_formatter.format_attributes(
        declaration.parse, text, name_offset, attributes, gnu_only=gnu_only, maybe_unused=maybe_unused
    )
    offset = text.start_offsets[
        find_attribute_position(declaration, is_standard_syntax=spelling.is_standard_syntax)
    ]
    line = text.get_line_text(offset).rstrip()
    fits_on_line = len(line.expandtabs()) + len(spelling.code) < text.column_limit and not line.endswith(
        (",", "&&", "||")
    )
    separator = (
        " " if fits_on_line or not text.is_first_on_line(offset) else "\n" + text.get_indentation(offset)
    )
    specifier = "inline " if add_inline else ""
    return text.create_insertion(offset, spelling.code + separator + specifier)


def _mark_lambda(
    attribute_formatter: AttributeFormatter, lambda_: CxxDefinition, attributes: Sequence[str]
) -> Edit:
    text = lambda_.text
    index = text.skip_group(lambda_.name_token)
    while text.get_spelling(index) not in ("(", "{", ""):  # skip template parameters
        if text.get_spelling(index) in ("mutable", "noexcept", "->", "static"):
            raise PreconditionError("a lambda whose specifiers follow no parentheses")
        index = text.skip_group(index)
    code = attribute_formatter.format_attributes(
        lambda_.parse, text, text.start_offsets[index], attributes, gnu_only=True
    ).code
    if text.get_spelling(index) == "{":
        return text.create_insertion(text.get_end_offset(index - 1), f"() {code}")
    specifier = text.get_spelling(text.skip_group(index))
    if specifier in ("{", "->", "__attribute__", "requires"):
        return text.create_insertion(text.get_end_offset(text.get_matching_bracket(index)), f" {code}")
    if lambda_.standards[0] >= 2021:
        names = (attribute_formatter.registry.register_macro(build_lambda_macro(name)) for name in attributes)
        return text.create_insertion(text.start_offsets[index], f" {' '.join(names)} ")
    raise PreconditionError(
        f"before C++23, clang and gcc agree on no place for an attribute on a {specifier} lambda"
    )
