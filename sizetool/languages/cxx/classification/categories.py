"""Assigns a category and a reason to an inlined definition: by structure first, and by name second."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from clang.cindex import Cursor, Type

from sizetool.analysis.inlining.definitions import InlinedDefinition
from sizetool.languages.cxx.classification.branches import BranchAnalysis, has_jump, iter_top_level_calls
from sizetool.languages.cxx.classification.definitions import (
    CxxDefinition,
    is_constructor_or_destructor,
    strip_qualifiers,
)
from sizetool.languages.cxx.classification.effects import has_out_of_line_calls, list_guarded_statics
from sizetool.languages.cxx.patterns import NamePatterns
from sizetool.languages.cxx.syntax import cursors
from sizetool.languages.cxx.syntax.cursors import Kind, get_function_kind, get_kind, list_children
from sizetool.languages.cxx.syntax.statements import LOOP_KEYWORDS, Statement
from sizetool.protocols.changes import Category

MIN_LIFETIME_BODY_SIZE = 48  # mean bytes per inlined copy; a call with one argument takes about 12
MIN_LEAF_BODY_SIZE = 16  # a smaller leaf function is treated as an accessor, regardless of its name
_TYPE_QUERY_TOKENS = frozenset({"typeid", "__PRETTY_FUNCTION__", "__FUNCSIG__"})


@dataclass(frozen=True)
class Classification:
    category: Category
    reason: str
    is_cold: bool = False  # whether the function body itself proves that it is cold


def classify_definition(
    inlined: InlinedDefinition,
    definition: CxxDefinition | None,
    branches: BranchAnalysis,
    patterns: NamePatterns,
    guarded_statements: Sequence[Statement] = (),
) -> Classification:
    """If `definition` is None, only the name and the call sites of `inlined` are used.

    `guarded_statements` are the statements that follow an early check in the definition.
    """
    user_category = patterns.find_category(inlined.name, user_only=True)
    if user_category is Category.GENERAL:
        return Classification(user_category, "listed as general in the configuration")
    general_rules = _GeneralRules(inlined, definition, branches, patterns)
    rules: list[Callable[[], Classification | None]] = [
        general_rules.classify_by_callers,
        general_rules.classify_by_name,
        general_rules.match_lifetime,
    ]
    if definition and not definition.is_implicit:
        body_rules = _BodyRules(inlined, definition, branches, patterns, guarded_statements)
        rules = [
            body_rules.match_type_id,
            body_rules.match_error_path,
            body_rules.match_one_time_init,
            body_rules.match_output,
            *rules,
        ]
    classification = next(filter(None, (rule() for rule in rules)), None)
    return classification or Classification(Category.GENERAL, "nothing shows that it is cold")


@dataclass(frozen=True)
class _GeneralRules:
    inlined: InlinedDefinition
    definition: CxxDefinition | None
    branches: BranchAnalysis
    patterns: NamePatterns

    def classify_by_callers(self) -> Classification | None:
        inlined_sizes: Counter[Classification] = Counter()
        for call in self.inlined.calls:
            # A cold caller is evidence for helpers in the same file, not for containers from other files.
            cold_context = self.branches.classify_caller(call) if call.path == self.inlined.path else None
            if (cold_context := cold_context or self.branches.classify_call(call)) is None:
                return None
            inlined_sizes[Classification(cold_context.category, cold_context.description)] += call.size
        contexts = [classification for classification, _ in inlined_sizes.most_common()]
        if not contexts:
            return None
        return Classification(
            contexts[0].category, "called only from " + " and ".join(each.reason for each in contexts)
        )

    def classify_by_name(self) -> Classification | None:
        name, definition = self.inlined.name, self.definition
        if user_category := self.patterns.find_category(name, user_only=True):
            return Classification(
                user_category, f"its name is listed as {user_category} in the configuration"
            )
        category = self.patterns.find_category(name)
        has_calls = definition is not None and any(
            get_kind(node) is Kind.CALL_EXPR for node in definition.nodes
        )
        if category and (has_calls or self.inlined.mean_size >= MIN_LEAF_BODY_SIZE):
            return Classification(category, f"its name is that of {category} code")
        return None

    def match_lifetime(self) -> Classification | None:
        name, definition = self.inlined.name, self.definition
        if not is_constructor_or_destructor(name) or self.inlined.mean_size < MIN_LIFETIME_BODY_SIZE:
            return None
        member_kind = Kind.DESTRUCTOR if strip_qualifiers(name).startswith("~") else Kind.CONSTRUCTOR
        description = f"{member_kind.name.lower()} of {self.inlined.mean_size} bytes a copy"
        if definition is None:
            return Classification(Category.LIFETIME, f"a {description}")
        if definition.is_lambda or not has_out_of_line_calls(definition.cursor, member_kind):
            return None
        article = "an implicit" if definition.is_implicit else "a"
        is_certain = has_out_of_line_calls(definition.cursor, member_kind, assume_calls=False)
        call_clause = (
            "already makes calls" if is_certain else "may make calls, depending on template arguments"
        )
        return Classification(Category.LIFETIME, f"{article} {description} that {call_clause}")


@dataclass(frozen=True)
class _BodyRules:
    inlined: InlinedDefinition
    definition: CxxDefinition
    branches: BranchAnalysis
    patterns: NamePatterns
    guarded_statements: Sequence[Statement]

    @property
    def statements(self) -> tuple[Statement, ...]:
        return self.definition.body.sequence if self.definition.body else ()

    def iter_unconditional(self, statements: Sequence[Statement]) -> Iterator[Statement]:
        """Yield the prefix of `statements` that executes whenever the first one does."""
        for statement in statements:
            yield statement
            if has_jump(self.definition.text, statement):
                break

    def match_type_id(self) -> Classification | None:
        """Match a templated function without parameters that returns information about its type argument."""
        definition, cursor = self.definition, self.definition.cursor
        if definition.is_lambda or not definition.body or list_children(cursor, Kind.PARM_DECL):
            return None
        is_free_or_static = (
            get_kind(cursor.semantic_parent) not in cursors.CLASS_KINDS or cursor.is_static_method()
        )
        if not (is_free_or_static and cursors.is_templated(cursor)) or cursor.result_type.spelling == "void":
            return None
        if not _TYPE_QUERY_TOKENS.isdisjoint(
            definition.text.spellings[definition.body.first_token : definition.body.last_token]
        ):
            return Classification(Category.TYPE_ID, "derives a name or identity from its template argument")
        has_type_query_name = any(
            self.patterns.matches_name(key, self.inlined.name) for key in ("type-queries", Category.TYPE_ID)
        )
        if has_type_query_name and list_guarded_statics(definition.nodes):
            return Classification(Category.TYPE_ID, "resolves a type's identity once, in a guarded static")
        return None

    def match_error_path(self) -> Classification | None:
        definition, cursor = self.definition, self.definition.cursor
        if any(
            self.branches.is_noreturn_statement(definition.text, statement)
            for statement in self.iter_unconditional(self.statements)
        ) and not any(statement.kind in LOOP_KEYWORDS for statement in self.statements):
            return Classification(Category.ERROR_PATH, "always throws or aborts", is_cold=True)
        if definition.is_lambda:
            return None
        if cursors.is_noreturn(cursor):
            return Classification(Category.ERROR_PATH, "declared noreturn", is_cold=True)
        if "cold" in cursors.read_attributes(cursor):
            return Classification(Category.ERROR_PATH, "declared cold", is_cold=True)
        is_constructor = get_function_kind(cursor) is Kind.CONSTRUCTOR
        if _is_exception_class(
            cursor.semantic_parent if is_constructor else cursors.get_class_declaration(cursor.result_type)
        ):
            return Classification(Category.ERROR_PATH, "builds an exception", is_cold=True)
        return None

    def match_one_time_init(self) -> Classification | None:
        """The static's initialization must dominate the body: a hot function may also have a local static."""
        definition, text = self.definition, self.definition.text
        statics = [
            statement
            for statement in self.statements
            if "static" in text.spellings[statement.first_token : statement.first_token + 2]
        ]
        guarded = [
            (statement, variable)
            for statement in statics
            for variable in list_guarded_statics(definition.list_nodes_in_range(statement.tokens))
        ]
        other_statements = [
            statement
            for statement in self.statements
            if all(statement is not static for static, _ in guarded)
        ]
        if (
            not guarded
            or len(other_statements) > 2
            or any(statement.kind != "simple" for statement in other_statements)
        ):
            return None
        if sum(len(statement.tokens) for statement in other_statements) > max(
            12, *(len(statement.tokens) for statement, _ in guarded)
        ):
            return None
        if any(
            any(iter_top_level_calls(text, statement)) for statement in other_statements
        ) and list_children(definition.cursor, Kind.PARM_DECL):
            return None
        variable = guarded[0][1]
        return Classification(
            Category.ONE_TIME_INIT, f"guards the one initialisation of static {variable.spelling}"
        )

    def match_output(self) -> Classification | None:
        """Match a function that mostly writes output: to an error stream, or else to any stream."""
        cursor = self.definition.cursor
        if strip_qualifiers(self.inlined.name) == "operator<<":
            if self.patterns.matches_name(
                "stream-types", cursors.format_qualified_name(cursor.semantic_parent)
            ):
                return None  # a member of a stream class is the fast path of all output
            if any(
                self._is_stream_type(each.type.get_pointee())
                for each in list_children(cursor, Kind.PARM_DECL)[:1]
            ):
                return Classification(Category.PRINTING, "inserts a value into a stream")
        text, statements = self.definition.text, self.guarded_statements or self.statements
        token_count = sum(len(statement.tokens) for statement in statements)
        simple_statements = [
            each for statement in statements for each in statement.iter_subtree() if each.kind == "simple"
        ]
        unconditional = [
            statement for statement in self.iter_unconditional(statements) if statement.kind == "simple"
        ]
        for category, reason, is_output in (
            (
                Category.DIAGNOSTIC,
                "reports a message",
                lambda statement: self.branches.is_diagnostic_statement(text, statement),
            ),
            (Category.PRINTING, "writes to a stream", self._is_print_statement),
        ):
            if (
                any(map(is_output, unconditional))
                and 2 * sum(len(each.tokens) for each in simple_statements if is_output(each)) >= token_count
            ):
                return Classification(category, reason)
        return None

    def _is_print_statement(self, statement: Statement) -> bool:
        definition = self.definition
        spellings = definition.text.spellings[statement.first_token : statement.last_token]
        if any(self.patterns.matches_name("output", spelling) for spelling in spellings[:4]):
            return True
        return "<<" in spellings and any(
            self._is_stream_type(node.type)
            for node in definition.list_nodes_in_range(statement.tokens)
            if cursors.is_expression(node)
        )

    def _is_stream_type(self, type_: Type) -> bool:
        record = cursors.get_class_declaration(type_)
        name = type_.spelling if record is None else cursors.format_qualified_name(record)
        return self.patterns.matches_name("stream-types", name)


def _is_exception_class(record: Cursor | None) -> bool:
    return record is not None and any(
        cursors.format_qualified_name(each) == "std::exception"
        for each in cursors.iter_class_and_bases(record)
    )
