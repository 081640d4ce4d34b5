"""Conservative lower estimates of the instruction counts of statements, from their tokens."""

import re
from collections.abc import Sequence

from sizetool.languages.cxx.classification.branches import has_jump
from sizetool.languages.cxx.project import CxxProject
from sizetool.languages.cxx.syntax.statements import Statement, is_conditionally_compiled
from sizetool.languages.cxx.syntax.tokens import SourceText, is_identifier

CALL_OVERHEAD = 8  # the call, the return, and moving arguments and saved registers
MIN_AMORTIZING_COST = 50 * CALL_OVERHEAD  # at this cost, one more call adds at most 2%
_FORMATTED_OUTPUT_COST, _PLAIN_OUTPUT_COST, _ALLOCATION_COST, _UNKNOWN_CALL_COST = (
    MIN_AMORTIZING_COST,
    100,
    50,
    4,
)
_TOKENS_PER_INSTRUCTION = 4
_FORMATTING_FUNCTION = re.compile(r"v?(f|s|sn|as|d)?printf|v?syslog|perror")
_ALLOCATOR_NAMES = frozenset({"new", "malloc", "calloc", "realloc", "strdup"})
_COUNTED_LOOP = re.compile(r"[\w: ]*?(\w+) = 0 ; \1 < ([1-9]\d{0,8})[uUlL]* ; (\+ \+ \1|\1 \+ \+)")
_FORMAT_STRING = re.compile(r'".*(%[-+ #.*\d]*[hlzjt]*[diuxXsfgcp]|\{[:\d]?[^{}]*\}).*"')


def estimate_sequence_cost(project: CxxProject, text: SourceText, statements: Sequence[Statement]) -> int:
    """The cost of the code that executes whenever `statements[0]` does: no branches, nothing after a jump."""
    cost = 0
    for statement in statements:
        if not is_conditionally_compiled(text, statement):
            cost += _estimate_statement_cost(project, text, statement)
        if has_jump(text, statement):
            break
    return cost


def _estimate_statement_cost(project: CxxProject, text: SourceText, statement: Statement) -> int:
    if statement.kind == "block":
        return estimate_sequence_cost(project, text, statement.children)
    if trip_count := _read_trip_count(text, statement):
        return trip_count * (1 + estimate_sequence_cost(project, text, statement.children))
    return estimate_expression_cost(
        project, text, statement.tokens if statement.kind == "simple" else statement.condition
    )


def _read_trip_count(text: SourceText, statement: Statement) -> int:
    """N for a loop such as `for (int i = 0; i < N; ++i)` with a literal N and no jump; else 0."""
    header = _COUNTED_LOOP.fullmatch(
        " ".join(text.spellings[statement.condition.start : statement.condition.stop])
    )
    return int(header[2]) if header and statement.kind == "for" and not has_jump(text, statement) else 0


def estimate_expression_cost(project: CxxProject, text: SourceText, tokens: range) -> int:
    """The cost of `tokens` up to the first conditional operand or macro, which may discard its arguments."""
    cost = token_count = 0
    is_stream = False
    for index in tokens:
        spelling, is_call = text.spellings[index], text.get_spelling(index + 1) == "("
        if spelling in ("&&", "||", "?", "{", "static"):
            break
        token_count += 1
        if spelling == "<<":
            cost += _PLAIN_OUTPUT_COST if is_stream else 0
        elif not is_identifier(spelling):
            continue
        elif is_call and _FORMATTING_FUNCTION.fullmatch(spelling):
            cost += _FORMATTED_OUTPUT_COST
        elif project.patterns.matches_name("error-streams", spelling):
            is_written = is_stream or "<<" in text.spellings[index + 1 : index + 4]
            cost += _FORMATTED_OUTPUT_COST if is_written else 0  # unbuffered, so each write is a system call
        elif project.patterns.matches_name("output", spelling):
            cost += _PLAIN_OUTPUT_COST if is_call else 0
            is_stream = True
        elif spelling in project.macros and (is_call or index == tokens.start):
            break
        elif spelling in _ALLOCATOR_NAMES:
            cost += _ALLOCATION_COST
        elif is_call:
            cost += _UNKNOWN_CALL_COST
    return cost + token_count // _TOKENS_PER_INSTRUCTION


def has_format_string(text: SourceText, statements: Sequence[Statement]) -> bool:
    """Whether one of `statements` always passes a format string to a function."""
    simple_statements = (
        statement
        for statement in statements
        if statement.kind == "simple" and not is_conditionally_compiled(text, statement)
    )
    return any(
        _FORMAT_STRING.fullmatch(spelling)
        for statement in simple_statements
        for spelling in text.spellings[statement.first_token : statement.last_token]
    )
