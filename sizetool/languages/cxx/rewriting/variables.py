"""Determines which of a function's variables an outlined block can take by value."""

from collections.abc import Sequence
from ctypes import c_int

from clang.cindex import Cursor, TypeKind

from sizetool.languages.cxx.classification.definitions import CxxDefinition
from sizetool.languages.cxx.project import CxxProject
from sizetool.languages.cxx.syntax import cursors
from sizetool.languages.cxx.syntax.cursors import Kind, get_kind, list_children
from sizetool.languages.cxx.syntax.tokens import is_identifier

_SCALAR_TYPES = frozenset(
    each for each in TypeKind if TypeKind.BOOL.value <= each.value <= TypeKind.LONGDOUBLE.value
) | {TypeKind.POINTER, TypeKind.ENUM}
_INCREMENT_OPERATORS = range(1, 5)  # CXUnaryOperator_PostInc to CXUnaryOperator_PreDec
_READ_ONLY_WORDS = frozenset(
    {
        "__builtin_expect",
        "__builtin_expect_with_probability",
        "static_cast",
        "bool",
        "int",
        "long",
        "true",
        "false",
    }
)


class VariableUses:
    """The uses of the variables of one definition."""

    def __init__(self, program: CxxProject, definition: CxxDefinition) -> None:
        self._program = program
        self._definition = definition
        self.variables = [
            node for node in definition.nodes if get_kind(node) in (Kind.PARM_DECL, Kind.VAR_DECL)
        ]
        # For each variable, the indices in `definition.nodes` of its references.
        self._use_indices: dict[Cursor, list[int]] = {variable: [] for variable in self.variables}
        for index, node in enumerate(definition.nodes):
            if (
                get_kind(node) is Kind.DECL_REF_EXPR
                and (target := node.referenced) is not None
                and target in self._use_indices
            ):
                self._use_indices[target].append(index)

    def find_outer_variables(self, tokens: range) -> list[Cursor]:
        """The variables that `tokens` use and do not declare, in the order of their declarations."""
        is_node_in = self._definition.is_node_in_range
        return [
            variable
            for variable in self.variables
            if any(is_node_in(index, tokens) for index in self._use_indices[variable])
            and not is_node_in(self._definition.nodes.index(variable), tokens)
        ]

    def is_read_only(self, variable: Cursor) -> bool:
        """Whether every use of `variable` is an lvalue-to-rvalue conversion. Binding a `const T &` is not."""
        return self._is_analyzable_scalar(variable) and all(map(self._is_read, self._use_indices[variable]))

    def is_unaliased(self, variable: Cursor, tokens: range) -> bool:
        """Whether `tokens` only read `variable`, and the rest of a C function at most assigns it by name."""
        return self._is_analyzable_scalar(variable) and all(
            self._is_read(index)
            or (not self._definition.is_node_in_range(index, tokens) and self._is_assignment(index))
            for index in self._use_indices[variable]
        )

    def has_hidden_use(self, variable: Cursor, tokens: range) -> bool:
        """Whether `tokens` may use `variable` in another configuration, in a way that the AST omits."""
        definition, macros, name = self._definition, self._program.macros, variable.spelling
        text = definition.text
        for index in tokens:
            word = text.spellings[index]
            if word != name:
                if word in macros and name in macros.collect_reachable_tokens([word]):
                    return True
            elif text.get_spelling(index - 1) not in (".", "->", "::"):
                enclosing_callees = (
                    text.get_spelling(each - 1)
                    for each in text.list_open_brackets(index)
                    if each > tokens.start
                )
                if text.start_offsets[index] not in definition.node_offsets or any(
                    map(self._can_alias_argument, enclosing_callees)
                ):
                    return True
        return False

    def _can_alias_argument(self, word: str) -> bool:
        """Whether `word` is a macro that, in another configuration, may do more than read an argument."""
        program = self._program
        if (
            word not in program.macros
            or program.is_system_macro(word)
            or not program.macros.is_configurable(word)
        ):
            return False
        words = program.macros.collect_reachable_tokens([word])
        names = {each for each in words if is_identifier(each) and each not in program.macros}
        return not names <= _READ_ONLY_WORDS or not words.isdisjoint("&=+-")

    def _is_analyzable_scalar(self, variable: Cursor) -> bool:
        definition, type_ = self._definition, variable.type.get_canonical()
        is_automatic = (
            variable.storage_class.name in ("NONE", "REGISTER") and variable.tls_kind.name == "NONE"
        )
        return (
            cursors.get_type_kind(type_) in _SCALAR_TYPES
            and not type_.is_volatile_qualified()
            and is_automatic
            and not self.has_hidden_use(variable, definition.tokens)
        )

    def _is_read(self, index: int) -> bool:
        """libclang hides an implicit cast's kind. Only lvalue-to-rvalue yields the same type, unqualified."""
        use, cast = self._definition.nodes[index], self._find_parent_node(index)
        if cast is None or get_kind(cast) is not Kind.UNEXPOSED_EXPR:
            return False
        unqualified_type = cursors.remove_qualifiers(use.type.get_canonical())
        return _has_same_extent(cast, list_children(cast)) and cast.type.get_canonical() == unqualified_type

    def _is_assignment(self, index: int) -> bool:
        parent = self._find_parent_node(index)
        if get_kind(parent) is Kind.UNARY_OPERATOR:
            return (
                cursors.load_libclang_function("clang_getCursorUnaryOperatorKind", c_int, Cursor)(parent)
                in _INCREMENT_OPERATORS
            )
        return get_kind(parent) in (
            Kind.BINARY_OPERATOR,
            Kind.COMPOUND_ASSIGNMENT_OPERATOR,
            Kind.CXX_UNARY_EXPR,
        )

    def _find_parent_node(self, index: int) -> Cursor | None:
        """Return the parent of the node at `index`, skipping parenthesised expressions."""
        nodes, parents = self._definition.nodes, self._definition.parent_indices
        while (index := parents[index]) >= 0 and get_kind(nodes[index]) is Kind.PAREN_EXPR:
            pass
        return nodes[index] if index >= 0 else None


def _has_same_extent(node: Cursor, operands: Sequence[Cursor]) -> bool:
    return len(operands) == 1 and bool(operands[0].extent == node.extent)
