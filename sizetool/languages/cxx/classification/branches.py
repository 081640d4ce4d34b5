"""Determines whether a statement is in a cold branch, and the reason."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from sizetool.analysis.inlining.definitions import InlinedCall
from sizetool.languages.cxx.project import CxxProject
from sizetool.languages.cxx.syntax import statements
from sizetool.languages.cxx.syntax.cursors import is_noreturn, resolve_callees
from sizetool.languages.cxx.syntax.macros import expand_macro_at
from sizetool.languages.cxx.syntax.statements import LOOP_KEYWORDS, Statement
from sizetool.languages.cxx.syntax.tokens import SourceText, is_identifier
from sizetool.languages.cxx.syntax.translation_unit import ParsedUnit
from sizetool.protocols.changes import Category

JUMP_KEYWORDS = frozenset({"return", "break", "continue", "goto", "co_return"})
_NORETURN = re.compile(r"no_?return", re.I)
_ERRNO_CONSTANT = re.compile(r"E[A-Z]{3,}")


@dataclass(frozen=True)
class ColdContext:
    category: Category
    description: str  # completes "called only from …"
    is_proven: bool = True  # True if derived from control flow, False if from a name pattern


NORETURN_BRANCH = ColdContext(Category.ERROR_PATH, "branches that throw or abort")
FAILURE_BRANCH = ColdContext(Category.ERROR_PATH, "failure branches", is_proven=False)
UNLIKELY_BRANCH = ColdContext(Category.ERROR_PATH, "unlikely branches")
CATCH_BLOCK = ColdContext(Category.ERROR_PATH, "catch blocks")
DIAGNOSTIC_STATEMENT = ColdContext(Category.DIAGNOSTIC, "statements that report", is_proven=False)
STATIC_INITIALIZER = ColdContext(Category.ONE_TIME_INIT, "initialisers of statics")
_CONTEXT_BY_CALLER_CATEGORY = {
    Category.DIAGNOSTIC: ColdContext(Category.DIAGNOSTIC, "diagnostic code", is_proven=False),
    Category.ERROR_PATH: ColdContext(Category.ERROR_PATH, "error handlers", is_proven=False),
    Category.REGISTRATION: ColdContext(Category.REGISTRATION, "set-up code", is_proven=False),
}


class BranchAnalysis:
    """Analyzes tokens. Names are resolved by `parse` in the files that it includes, else by spelling."""

    def __init__(self, project: CxxProject, parse: ParsedUnit | None) -> None:
        self._project = project
        self._patterns = project.patterns
        self._parse = parse
        self._contexts_by_location: dict[tuple[str, int, int], ColdContext | None] = {}
        self._noreturn_statements: dict[tuple[str, int], bool] = {}
        self._noreturn_names_by_path: dict[str, frozenset[str]] = {}

    def classify_caller(self, call: InlinedCall) -> ColdContext | None:
        """The cold context that the name of `call.caller` implies for its entire body, if any."""
        return _CONTEXT_BY_CALLER_CATEGORY.get(self._patterns.find_category(call.caller) or Category.GENERAL)

    def classify_call(self, call: InlinedCall) -> ColdContext | None:
        key = (call.path, call.line, call.column)
        if key not in self._contexts_by_location:
            text = self._project.texts[call.path]
            token = statements.find_call_token(text, call.line, call.column)
            self._contexts_by_location[key] = None if token is None else self.classify_token(text, token)
        return self._contexts_by_location[key]

    def classify_token(self, text: SourceText, token: int) -> ColdContext | None:
        chain = statements.list_enclosing_statements(text, token)
        # A lambda may be called long after the branch that created it.
        return self.find_cold_branch(text, chain[statements.find_function_start(chain, text) :])

    def find_cold_branch(self, text: SourceText, chain: Sequence[Statement]) -> ColdContext | None:
        """The reason why the last statement of `chain` is cold relative to the first; None if unknown."""
        if not chain:
            return None
        for outer, inner in pairwise(chain):
            if outer.kind == "catch":
                return CATCH_BLOCK
            if self.is_unlikely(text, outer, inner):
                return UNLIKELY_BRANCH
        if chain[-1].kind == "simple" and text.get_spelling(chain[-1].first_token) == "static":
            return STATIC_INITIALIZER
        is_conditional = any(each.kind in ("if", "switch") for each in chain[:-1])
        for outer, inner in reversed(list(pairwise(chain))):
            if inner.kind in LOOP_KEYWORDS or (inner.kind == "simple" and inner is not chain[-1]):
                break  # a loop or a lambda may run long before the branch fails
            sequence = outer.children[outer.children.index(inner) :] if outer.kind == "block" else (inner,)
            if cold_context := self._classify_sequence(
                text, sequence, is_conditional and outer is not chain[0]
            ):
                return cold_context
        return None

    def _classify_sequence(
        self, text: SourceText, sequence: Sequence[Statement], is_in_branch: bool
    ) -> ColdContext | None:
        """The cold context of `sequence` if it always ends in a failure or starts with a diagnostic."""
        diagnostic_context = (
            DIAGNOSTIC_STATEMENT if is_in_branch and self.is_diagnostic_statement(text, sequence[0]) else None
        )
        for statement in sequence:
            if self.is_noreturn_statement(text, statement):
                calls_exit = any(
                    self._patterns.matches_name("exit", name)
                    for name, _ in iter_top_level_calls(text, statement)
                )
                return NORETURN_BRANCH if is_in_branch or not calls_exit else None
            if text.get_spelling(statement.first_token) == "return" and (
                is_in_branch or statement is sequence[0]
            ):
                return diagnostic_context or (
                    FAILURE_BRANCH if self.is_failure_return(text, statement) else None
                )
            if has_jump(text, statement):
                break
        return diagnostic_context

    def is_likely(self, text: SourceText, branch: Statement) -> bool:
        """Whether the condition of the `if` statement `branch` is marked likely."""
        return bool(self._read_expected_value(text, branch))

    def is_unlikely(self, text: SourceText, outer: Statement, inner: Statement) -> bool:
        """Whether `inner`, a child of `outer`, is marked unlikely or is skipped by a likely branch."""
        if "unlikely" in inner.attributes:
            return True
        if outer.kind == "if":
            expected = self._read_expected_value(text, outer)
            return expected is not None and expected != (inner is outer.children[0])
        predecessors = outer.children[: outer.children.index(inner)] if outer.kind == "block" else ()
        for statement in reversed(predecessors):
            if statement.kind == "label":
                return "unlikely" in statement.attributes
            if statement.kind == "if" and self._read_expected_value(text, statement):
                return any(
                    text.get_spelling(last.first_token) in JUMP_KEYWORDS
                    for last in statement.children[0].sequence[-1:]
                )
        return False

    def _read_expected_value(self, text: SourceText, branch: Statement) -> bool | None:
        """The value that a branch hint predicts for the condition of `branch`; None without a hint."""
        if "likely" in branch.children[0].attributes:
            return True
        index = branch.condition.start
        is_negated = text.get_spelling(index) == "!"
        if is_negated:
            index += 1
        if text.get_spelling(index + 1) != "(" or text.skip_group(index + 1) != branch.condition.stop:
            return None
        for key, expected in (("unlikely", False), ("likely", True)):
            if (
                self._patterns.matches_name(key, text.spellings[index])
                and text.spellings[index] in self._project.macros
            ):
                return expected != is_negated
        expansion = expand_macro_at(self._parse, text, index) if self._parse else None
        spellings = [
            spelling
            for spelling in (
                expansion.spellings if expansion else text.spellings[index : branch.condition.stop]
            )
            if spelling not in "()"
        ]
        if spellings[:1] == ["__builtin_expect"] and spellings[-2] == ",":
            return (spellings[-1] not in ("0", "false", "0L")) != is_negated
        return None

    def is_noreturn_statement(self, text: SourceText, statement: Statement) -> bool:
        if statement.kind != "simple" or statements.is_conditionally_compiled(text, statement):
            return False
        key = (text.path, statement.first_token)
        if key not in self._noreturn_statements:
            self._noreturn_statements[key] = self._detect_noreturn(text, statement)
        return self._noreturn_statements[key]

    def _detect_noreturn(self, text: SourceText, statement: Statement) -> bool:
        if text.get_spelling(statement.first_token) == "throw":
            return True
        for name, token in iter_top_level_calls(text, statement):
            if text.skip_group(token + 1) != statement.last_token or not _is_unconditional_call(
                text, statement.first_token, token
            ):
                continue
            if self._parse and (
                callees := resolve_callees(self._parse.get_cursor(text.path, text.start_offsets[token]))
            ):
                return all(map(is_noreturn, callees))
            expansion = expand_macro_at(self._parse, text, token) if self._parse else None
            macros = self._project.macros.get_definitions(name)
            expands_to_throw = (
                expansion.spellings[:1] == ("throw",)
                if expansion
                else any(each.body[:1] == ("throw",) for each in macros)
            )
            return (
                expands_to_throw
                or (
                    self._patterns.matches_name("noreturn", name)
                    and text.get_spelling(token - 1) not in (".", "->")
                )
                or text.spellings[token] in self._get_noreturn_names(text)
            )
        return False

    def _get_noreturn_names(self, text: SourceText) -> frozenset[str]:
        """The functions that the project declares noreturn, in the files of a unit that reads `text`."""
        if text.path not in self._noreturn_names_by_path:
            project = self._project
            units = [
                project.parser_pool.units[index]
                for index in project.parser_pool.get_unit_indices(text.path)[:1]
            ]
            paths = {
                text.path,
                *(path for unit in units for path in unit.inputs if project.contains_path(path)),
            }
            self._noreturn_names_by_path[text.path] = frozenset().union(
                *(_scan_noreturn_names(project.texts[each]) for each in paths)
            )
        return self._noreturn_names_by_path[text.path]

    def is_diagnostic_statement(self, text: SourceText, statement: Statement) -> bool:
        """Whether `statement` writes to an error stream or calls a function with a diagnostic name."""
        if statement.kind != "simple":
            return False
        names = [name for name, _ in iter_top_level_calls(text, statement)]
        leading_identifiers = filter(
            is_identifier,
            text.spellings[statement.first_token : min(statement.first_token + 5, statement.last_token)],
        )
        return any(
            self._patterns.matches_name("error-streams", spelling) for spelling in leading_identifiers
        ) or any(self._patterns.matches_name(Category.DIAGNOSTIC, name) for name in names)

    def is_in_failure_branch(self, text: SourceText, chain: Sequence[Statement]) -> bool:
        """Whether `chain` leads into a branch of an `if` that ends by returning a failure."""
        branches = [inner for outer, inner in pairwise(chain) if outer.kind == "if"]
        return any(
            self.is_failure_return(text, last) for branch in branches[-1:] for last in branch.sequence[-1:]
        )

    def is_failure_return(self, text: SourceText, statement: Statement) -> bool:
        operand = text.spellings[statement.first_token + 1 : statement.last_token]
        return text.get_spelling(statement.first_token) == "return" and (
            (len(operand) == 2 and operand[0] == "-" and _ERRNO_CONSTANT.fullmatch(operand[1]) is not None)
            or self.is_diagnostic_statement(text, statement)
            or any(
                self._patterns.matches_name(key, name)
                for name, _ in iter_top_level_calls(text, statement)
                for key in ("failure", Category.ERROR_PATH)
            )
        )


def has_jump(text: SourceText, statement: Statement) -> bool:
    return not JUMP_KEYWORDS.isdisjoint(text.spellings[statement.first_token : statement.last_token + 1])


def iter_top_level_calls(text: SourceText, statement: Statement) -> Iterator[tuple[str, int]]:
    """Yield the name as written, and its last token, for each call in `statement` outside all brackets."""
    index = statement.first_token
    while index < statement.last_token:
        if is_identifier(text.spellings[index]) and text.get_spelling(index + 1) == "(":
            start = index
            while (
                text.get_spelling(start - 1) == "::"
                and is_identifier(text.get_spelling(start - 2))
                and start - 2 >= statement.first_token
            ):
                start -= 2
            yield "".join(text.spellings[start : index + 1]), index
        index = text.skip_group(index)


def _is_unconditional_call(text: SourceText, first_token: int, name_token: int) -> bool:
    """Whether only qualifiers and member accesses are between `first_token` and `name_token`."""
    return all(
        is_identifier(spelling) or spelling in ("::", ".", "->")
        for spelling in text.spellings[first_token:name_token]
    )


@lru_cache(maxsize=4096)
def _scan_noreturn_names(text: SourceText) -> frozenset[str]:
    names = set()
    lowercase_code = text.code.lower()
    for match in (
        _NORETURN.finditer(text.code) if "noreturn" in lowercase_code or "no_return" in lowercase_code else ()
    ):
        token = text.get_token_index(match.end()) - 1
        if token < 0 or text.get_end_offset(token) < match.end():
            continue  # in a comment or a directive
        index = statements.find_head_start(
            text, min([token, *(i for i in text.list_open_brackets(token) if text.spellings[i] != "{")])
        )
        while (spelling := text.get_spelling(index)) and spelling not in ";{":
            if (
                is_identifier(spelling)
                and text.get_spelling(index + 1) == "("
                and not spelling.isupper()
                and spelling[:2] != "__"
            ):
                names.add(spelling)
                break
            index = text.skip_group(index)
    return frozenset(names)
