"""Locates the definition that the debug info identifies by file and line."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from clang.cindex import Cursor

from sizetool.analysis.inlining.definitions import InlinedDefinition
from sizetool.languages.cxx.project import CxxProject
from sizetool.languages.cxx.syntax import statements
from sizetool.languages.cxx.syntax.cursors import (
    CLASS_KINDS,
    FUNCTION_KINDS,
    Kind,
    get_extent_offsets,
    get_file_offset,
    get_kind,
    get_unqualified_name,
    list_children,
    list_descendants_with_parents,
    list_subtree,
)
from sizetool.languages.cxx.syntax.includes import iter_conditions
from sizetool.languages.cxx.syntax.macros import is_in_macro_argument, is_macro
from sizetool.languages.cxx.syntax.statements import Statement
from sizetool.languages.cxx.syntax.tokens import SourceText
from sizetool.languages.cxx.syntax.translation_unit import ParsedUnit
from sizetool.protocols.transformation import PreconditionError

_UNQUALIFIED_NAME = re.compile(r"(?:^|::)(operator [^{]*|[^:]+)$")


class DefinitionNotFoundError(PreconditionError):
    """This unit lacks the definition. Another unit, with other macros, may contain it."""


@dataclass(frozen=True, eq=False)
class CxxDefinition:
    """A function, a lambda, or the class of an implicitly defined member."""

    parse: ParsedUnit
    text: SourceText
    cursor: Cursor
    standards: Sequence[int]  # the years of the C++ standards that compile it, ascending, with 0 for C

    @property
    def is_lambda(self) -> bool:
        return get_kind(self.cursor) is Kind.LAMBDA_EXPR

    @property
    def is_implicit(self) -> bool:
        return get_kind(self.cursor) in CLASS_KINDS

    @cached_property
    def name_token(self) -> int:
        """The token of its name, or of a lambda's `[`."""
        return self.text.get_token_index(self.cursor.location.offset)

    @cached_property
    def body(self) -> Statement | None:
        """None if the function is defaulted, or its braces come from a macro expansion."""
        blocks = list_children(self.cursor, Kind.COMPOUND_STMT, Kind.CXX_TRY_STMT)
        if not blocks or get_kind(blocks[-1]) is not Kind.COMPOUND_STMT:
            return None
        brace = self.text.get_token_index(get_extent_offsets(blocks[-1])[0])
        return statements.parse_block(self.text, brace) if self.text.get_spelling(brace) == "{" else None

    @cached_property
    def tokens(self) -> range:
        return range(*map(self.text.get_token_index, get_extent_offsets(self.cursor)))

    @cached_property
    def _tree(self) -> tuple[list[Cursor], list[int]]:
        return list_descendants_with_parents(self.cursor)

    @property
    def nodes(self) -> list[Cursor]:
        return self._tree[0]

    @property
    def parent_indices(self) -> list[int]:
        """For each node, the index of its parent, or -1."""
        return self._tree[1]

    @cached_property
    def node_offsets(self) -> frozenset[int]:
        """The file offsets of the nodes' tokens. A token that the preprocessor discarded has no node."""
        return frozenset(map(get_file_offset, self.nodes))

    @cached_property
    def _expansion_offsets(self) -> list[int]:
        return [node.location.offset for node in self.nodes]

    def is_node_in_range(self, index: int, tokens: range) -> bool:
        return (
            self.text.start_offsets[tokens[0]]
            <= self._expansion_offsets[index]
            < self.text.get_end_offset(tokens[-1])
        )

    def list_nodes_in_range(self, tokens: range) -> list[Cursor]:
        start, end = self.text.start_offsets[tokens[0]], self.text.get_end_offset(tokens[-1])
        return [
            node
            for node, offset in zip(self.nodes, self._expansion_offsets, strict=True)
            if start <= offset < end
        ]


def strip_qualifiers(name: str) -> str:
    match = _UNQUALIFIED_NAME.search(name)
    return re.sub(r"\[abi:\w+\]", "", match[1]) if match else name


def is_constructor_or_destructor(name: str) -> bool:
    """Whether a qualified name is that of a constructor or destructor."""
    scope, _, member = name.rpartition("::")
    return member.startswith("~") or member == strip_qualifiers(scope)


def locate_definitions(
    project: CxxProject, parse: ParsedUnit, inlined: InlinedDefinition
) -> list[CxxDefinition]:
    """The definitions of `inlined`. Overloads or lambdas on one line share one `InlinedDefinition`."""
    text, name = project.texts[inlined.path], strip_qualifiers(inlined.name)
    candidates = list(dict.fromkeys(_iter_declarations_on_line(parse, text, inlined.line, name)))
    candidates = candidates or [
        member for member in _list_members_on_line(parse, text, inlined.line) if _matches_name(member, name)
    ]
    if not candidates:
        if name.lstrip("~") in ("{lambda}", "<lambda>", ""):
            raise PreconditionError("a member of a closure or an unnamed class, which cannot be declared")
        if any(is_macro(parse, text, index) for index in text.get_line_tokens(inlined.line)):
            raise PreconditionError("made by a macro")
        if text.get_spelling(next(iter(text.get_line_tokens(inlined.line)), -1)) == "using":
            raise PreconditionError("an inherited constructor, which has no declaration to mark")
        raise DefinitionNotFoundError(
            f"no definition of it is at line {inlined.line}; rebuild if the file has changed"
        )
    functions = [cursor for cursor in candidates if get_kind(cursor) not in CLASS_KINDS]
    return [
        create_editable_definition(project, parse, _resolve_definition(cursor))
        for cursor in functions or candidates
    ]


def create_editable_definition(project: CxxProject, parse: ParsedUnit, cursor: Cursor) -> CxxDefinition:
    """Raise `PreconditionError` if the declaration at `cursor` is not editable."""
    path = parse.get_real_path(cursor.location.file)
    if reason := project.get_refusal(path):
        raise PreconditionError(reason)
    if reason := parse.find_error(cursor):
        raise PreconditionError(f"libclang finds an error in it: {reason}")
    text, standards = project.texts[path], project.list_standards(path)
    if any("__cplusplus" in each.spellings for each in iter_conditions(text, cursor.location.offset)):
        standards = [year for year in standards if bool(year) == bool(parse.toolchain.cxx_standard)]
    elif standards[0] and _is_written_for_c(text, cursor):
        standards = [0, *standards]
    definition = CxxDefinition(parse, text, cursor, standards)
    name_token = definition.name_token
    is_macro_generated = name_token == text.get_token_index(get_extent_offsets(cursor)[0]) and is_macro(
        parse, text, name_token
    )
    if is_macro_generated or is_in_macro_argument(parse, text, name_token):
        raise PreconditionError("made by a macro")
    return definition


def _is_written_for_c(text: SourceText, cursor: Cursor) -> bool:
    """Whether `cursor` is a static function in an `extern "C"` block that is conditional on `__cplusplus`."""
    if get_kind(cursor) is not Kind.FUNCTION_DECL or cursor.storage_class.name != "STATIC":
        return False
    return any(
        text.spellings[brace - 2 : brace] == ["extern", '"C"']
        and any("__cplusplus" in each.spellings for each in iter_conditions(text, text.start_offsets[brace]))
        for brace in text.list_open_brackets(text.get_token_index(cursor.location.offset))
    )


def _resolve_definition(cursor: Cursor) -> Cursor:
    if get_kind(cursor) not in FUNCTION_KINDS or cursor.is_definition() or cursor.is_default_method():
        return cursor
    definition = cursor.get_definition()
    if definition is None:
        raise DefinitionNotFoundError("only its declaration was found")
    return definition


def _iter_declarations_on_line(parse: ParsedUnit, text: SourceText, line: int, name: str) -> Iterator[Cursor]:
    """A macro may rename a function, so look up the cursors at parentheses as well as at `name`."""
    identifier = name.lstrip("~")
    for index in text.get_line_tokens(line):
        if text.spellings[index] not in (identifier, "operator", "(", "[", "struct", "class", "union"):
            continue
        cursor = parse.get_cursor(text.path, text.start_offsets[index])
        if cursor is not None and _matches_name(cursor, name):
            first_line = cursor.extent.start.line if get_kind(cursor) in CLASS_KINDS else cursor.location.line
            if first_line <= line <= cursor.location.line:
                yield cursor


def _list_members_on_line(parse: ParsedUnit, text: SourceText, line: int) -> list[Cursor]:
    """Slower fallback that traverses the class: libclang finds no cursor at an implicit deduction guide."""
    for brace in (
        brace for index in text.get_line_tokens(line)[:1] for brace in text.list_open_brackets(index)
    ):
        if (
            get_kind(
                record := parse.get_cursor(text.path, text.start_offsets[text.get_matching_bracket(brace)])
            )
            in CLASS_KINDS
        ):
            return list(dict.fromkeys(node for node in list_subtree(record) if node.location.line == line))
    return []


def _matches_name(cursor: Cursor, name: str) -> bool:
    if get_kind(cursor) is Kind.LAMBDA_EXPR:
        return name in ("operator()", "__invoke", "_FUN")
    if get_kind(cursor) in CLASS_KINDS:
        return bool(cursor.is_definition()) and name.lstrip("~") in (
            get_unqualified_name(cursor),
            "operator=",
        )
    if get_kind(cursor) not in FUNCTION_KINDS:
        return False
    cursor_name = get_unqualified_name(cursor)
    # The type in the name of a conversion function has many possible spellings.
    is_conversion = re.match(r"operator [\w:(]", cursor_name) and re.match(r"operator( |$)", name)
    return bool(is_conversion) or cursor_name.replace(" ", "") == name.replace(" ", "")
