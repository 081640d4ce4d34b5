"""The precondition that calls still reach the same code, whichever copy the linker or loader selects."""

import os
import re
from collections.abc import Iterator
from ctypes import c_int

from clang.cindex import Cursor, LinkageKind

from sizetool.analysis.inlining.definitions import InlinedDefinition
from sizetool.build.discovery.steps import is_source_file
from sizetool.languages.cxx.classification.definitions import CxxDefinition
from sizetool.languages.cxx.project import CxxProject
from sizetool.languages.cxx.syntax import cursors
from sizetool.languages.cxx.syntax.cursors import Kind, get_kind
from sizetool.languages.cxx.syntax.declarations import is_definition_name
from sizetool.languages.cxx.syntax.libclang_arguments import list_macro_options
from sizetool.languages.cxx.syntax.macro_index import compile_name_pattern
from sizetool.languages.cxx.syntax.units import CxxUnit
from sizetool.protocols.transformation import PreconditionError

_DEFAULT_VISIBILITY = 3  # CXVisibility_Default
_SHARED_COPY_REASON = "its units would share one copy, but they differ in"
_CODEGEN_FLAG = re.compile(r"-[fm].*|-pg?")
_NEUTRAL_FLAG = re.compile(
    r"-f(no-)?(pi[ce]|PI[CE]|visibility.*|(function|data)-sections|\w+-prefix-map=.*|diagnostics-.*|lto.*|rtti"
    r"|semantic-interposition|plt|common|strict-aliasing|omit-frame-pointer|unroll-loops|permissive|pch-.*"
    r"|(template|constexpr)-.*)|-mtune=.*"
)


def check_symbol_binding(
    project: CxxProject,
    definition: CxxDefinition,
    inlined: InlinedDefinition,
    *,
    is_entire_function: bool = True,
) -> None:
    """Raise `PreconditionError` if an out-of-line copy could be replaced by other code with the same symbol.

    If `is_entire_function` is false, only a lambda inside `definition` is moved out of line.
    """
    owner = _find_symbol_owner(definition)
    if owner is None or owner.linkage != LinkageKind.EXTERNAL:
        return
    is_mergeable = definition.is_implicit or owner.is_function_inlined() or cursors.is_templated(owner)
    if (is_entire_function or is_mergeable) and is_source_file(
        definition.parse.get_real_path(owner.canonical.location.file)
    ):
        _check_file_local_symbol(project, owner, inlined)
    if is_mergeable:
        _check_copies_identical(project, definition, inlined)


def _find_symbol_owner(definition: CxxDefinition) -> Cursor | None:
    """The declaration whose linkage the symbol has: for a lambda or a local class, the outermost function."""
    scopes = list(
        cursors.iter_scopes(definition.cursor.semantic_parent if definition.is_lambda else definition.cursor)
    )
    functions = [scope for scope in scopes if get_kind(scope) in cursors.FUNCTION_KINDS]
    owner = functions[-1] if functions else None if definition.is_lambda else definition.cursor
    if owner is None or owner == definition.cursor:
        return owner
    return owner if owner.is_function_inlined() or cursors.is_templated(owner) else None


def _check_file_local_symbol(project: CxxProject, owner: Cursor, inlined: InlinedDefinition) -> None:
    remedy = "make it static, or put it in an unnamed namespace"
    is_visible = (
        cursors.load_libclang_function("clang_getCursorVisibility", c_int, Cursor)(owner)
        == _DEFAULT_VISIBILITY
    )
    units = project.list_units_reading(inlined.path)
    if is_visible and any(unit.exports_symbols or {"-fPIC", "-fpic"} & set(unit.arguments) for unit in units):
        raise PreconditionError(f"local to its source file, but its symbol would be interposable; {remedy}")
    enclosing_scopes = [
        scope
        for scope in cursors.iter_scopes(owner)
        if get_kind(scope) in (*cursors.CLASS_KINDS, *cursors.FUNCTION_KINDS)
    ]
    name = re.sub(r"\W.*", "", cursors.get_unqualified_name(enclosing_scopes[-1]))
    if name and (owner.is_function_inlined() or get_kind(enclosing_scopes[-1]) is not Kind.FUNCTION_DECL):
        pattern = compile_name_pattern([name])
        for path in filter(is_source_file, project.user_files):
            text = project.texts[path]
            if path != inlined.path and any(
                is_definition_name(text, match.start()) for match in pattern.finditer(text.code)
            ):
                other_file = os.path.basename(path)
                raise PreconditionError(
                    f"local to its source file, but {other_file} defines {name} too; {remedy}"
                )


def check_codegen_flags(project: CxxProject, inlined: InlinedDefinition) -> None:
    """Raise `PreconditionError` if the units with a copy of `inlined` differ in flags such as -mavx2."""
    flag_sets = [
        {
            flag
            for flag in unit.arguments
            if _CODEGEN_FLAG.fullmatch(flag) and not _NEUTRAL_FLAG.fullmatch(flag)
        }
        for unit in _list_units_with_copy(project, inlined)
    ]
    if flag_sets and (differing_flags := set.union(*flag_sets) - set.intersection(*flag_sets)):
        raise PreconditionError(f"{_SHARED_COPY_REASON} {min(differing_flags)}")


def _list_units_with_copy(project: CxxProject, inlined: InlinedDefinition) -> list[CxxUnit]:
    sources = {*inlined.units, *inlined.emitting_units}
    return [unit for unit in project.parser_pool.units if unit.source in sources]


def _check_copies_identical(
    project: CxxProject, definition: CxxDefinition, inlined: InlinedDefinition
) -> None:
    """The linker keeps one unit's copy, so all units must compile `definition` identically."""
    check_codegen_flags(project, inlined)
    units = _list_units_with_copy(project, inlined)
    if len(units) > 1 and (difference := next(_iter_differences(project, definition, units), "")):
        raise PreconditionError(f"{_SHARED_COPY_REASON} {difference}")


def _iter_differences(project: CxxProject, definition: CxxDefinition, units: list[CxxUnit]) -> Iterator[str]:
    if definition.is_implicit:
        return
    text = definition.text
    start, end = cursors.get_extent_offsets(definition.cursor)
    directive_tokens = (
        spelling for directive in text.list_directives(start, end) for spelling in directive.spellings
    )
    spellings = project.macros.collect_reachable_tokens(
        [*text.spellings[text.get_token_index(start) : text.get_token_index(end)], *directive_tokens]
    )
    option_sets = [set(list_macro_options(unit)) for unit in units]
    for option in sorted(set.union(*option_sets) - set.intersection(*option_sets)):
        name = re.split("[=(]", option)[0]
        if name in spellings or (name == "NDEBUG" and "assert" in spellings):
            yield f"the macro {name}"
    sources = {unit.source for unit in units}
    for name, macro in project.macros.iter_definitions(spellings):
        if macro.path in sources and macro.path != text.path:
            yield f"the macro {name}"
    for node in definition.nodes:
        variable = node.referenced if get_kind(node) is Kind.DECL_REF_EXPR else None
        is_static = (
            variable is not None
            and get_kind(variable) is Kind.VAR_DECL
            and variable.linkage == LinkageKind.INTERNAL
        )
        if variable is not None and is_static and not _is_shared_constant(definition, variable):
            yield f"the static variable {variable.spelling}"


def _is_shared_constant(definition: CxxDefinition, variable: Cursor) -> bool:
    type_ = variable.type.get_canonical()
    is_constant = type_.is_const_qualified() or type_.get_array_element_type().is_const_qualified()
    return bool(is_constant) and not is_source_file(definition.parse.get_real_path(variable.location.file))
