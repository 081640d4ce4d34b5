"""Determines whether an inlined call is in a loop at any frame of its inline chain, and that loop's cost."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from sizetool.analysis.inlining.definitions import CallFrame
from sizetool.languages.cxx.classification.branches import BranchAnalysis
from sizetool.languages.cxx.classification.costs import (
    MIN_AMORTIZING_COST,
    estimate_expression_cost,
    estimate_sequence_cost,
)
from sizetool.languages.cxx.project import CxxProject
from sizetool.languages.cxx.syntax import statements
from sizetool.languages.cxx.syntax.declarations import find_definition_tokens
from sizetool.languages.cxx.syntax.statements import LOOP_KEYWORDS, Statement
from sizetool.languages.cxx.syntax.tokens import SourceText
from sizetool.protocols.changes import Evidence
from sizetool.results.rejections import Rejection, RejectionCause

_EXITED_SCOPE_BY_KEYWORD = {
    "return": "function",
    "co_return": "function",
    "throw": "function",
    "break": "loop",
}
_FALSE_CONDITIONS = {("(", value, ")") for value in ("0", "false")}


@dataclass(frozen=True)
class CallCost:
    """The evidence on the run-time cost of the calls that a change adds."""

    evidence: Evidence
    risk: Rejection | None = None  # why they may slow hot code


@dataclass(frozen=True)
class _CallContext:
    """The control flow around one call, within its caller."""

    is_cold: bool = False  # the call is in a cold branch, inside the innermost loop if there is one
    loop_line: int = 0  # of the innermost loop that repeats the call
    returns_failure: bool = False  # the call is in a branch that ends by returning a failure
    propagates_result: bool = False  # the caller returns the result, or tests it and returns a failure
    cost: int = 0  # of the other code that executes with the call, in that loop or else in the caller


class LoopAnalysis:
    def __init__(self, project: CxxProject, branches: BranchAnalysis) -> None:
        self._project = project
        self._branches = branches
        self._contexts: dict[tuple[str, int, int, bool], _CallContext] = {}
        self._looping_macros: dict[str, bool] = {}

    def estimate_call_cost(self, chains: Iterable[CallFrame], callee_cost: int = 0) -> CallCost:
        """`callee_cost` is the number of instructions that the moved code always executes."""
        cold_flags, loops = [], []
        for chain in chains:
            cost, is_failure, context = 0, False, _CallContext()
            for frame in chain.iter_frames():
                context = self._get_context(frame)
                cost += context.cost
                # As in `if (failed(check(item))) return failure();`, a failure of the callee ends the loop.
                is_failure &= context.propagates_result
                if context.is_cold:
                    break
                if context.loop_line and not is_failure:
                    loops.append(((frame.path, context.loop_line, frame.outer), cost))
                    break
                is_failure |= context.returns_failure
            cold_flags.append(context.is_cold)
        call_counts = Counter(loop for loop, _ in loops)
        for loop, cost in loops:
            if cost / call_counts[loop] + callee_cost < MIN_AMORTIZING_COST:
                return CallCost(
                    Evidence.NONE,
                    Rejection(
                        RejectionCause.TIGHT_LOOP,
                        f"inlined in a tight loop at {os.path.basename(loop[0])}:{loop[1]}",
                    ),
                )
        if loops:
            return CallCost(Evidence.AMORTISED)
        return CallCost(
            Evidence.NONE if not cold_flags else Evidence.COLD if all(cold_flags) else Evidence.OUTSIDE_LOOPS
        )

    def _get_context(self, frame: CallFrame) -> _CallContext:
        key = (frame.path, frame.line, frame.column, frame.outer is None)
        if not frame.line:  # the compiler merged calls, so any loop of the caller may contain this one
            text = self._project.texts[frame.caller.path]
            return _CallContext(
                loop_line=self._find_loop_line(text, find_definition_tokens(text, frame.caller.line))
            )
        if key not in self._contexts:
            self._contexts[key] = self._read_context(frame)
        return self._contexts[key]

    def _read_context(self, frame: CallFrame) -> _CallContext:
        text = self._project.texts[frame.path]
        token = statements.find_call_token(text, frame.line, frame.column)
        chain = [] if token is None else statements.list_enclosing_statements(text, token)
        if token is None or not chain:
            # Without a column, any statement of the line may contain the call. Or the function is in a macro.
            line_tokens = text.get_line_tokens(frame.line)
            enclosing = (
                each.first_token
                for index in line_tokens[:1]
                for each in statements.list_enclosing_statements(text, index)
            )
            return _CallContext(
                loop_line=self._find_loop_line(text, [*enclosing, *line_tokens]) if text.code else frame.line
            )
        function_depth = statements.find_function_start(chain, text)
        loop_depth = self._find_repeating_loop(text, chain, token)
        if (
            loop_depth is not None
            and loop_depth < function_depth
            and frame.outer
            and not self._is_macro_loop(text, chain[loop_depth], token)
        ):
            loop_depth = None  # the loop is around an inlined lambda, whose own call is the next frame
        inner_chain = chain[max(loop_depth or 0, function_depth) :]
        cold_context = self._branches.find_cold_branch(text, inner_chain)
        loop_line = (
            _find_backward_jump(text, chain[function_depth], token)
            if loop_depth is None
            else text.get_line_number(text.start_offsets[chain[loop_depth].first_token])
        )
        cost = 0 if loop_depth is None and loop_line else self._estimate_path_cost(text, inner_chain)
        return _CallContext(
            is_cold=bool(cold_context and cold_context.is_proven),
            loop_line=loop_line,
            returns_failure=self._branches.is_in_failure_branch(text, inner_chain),
            propagates_result=self._is_result_propagated(text, inner_chain[-1]),
            cost=cost,
        )

    def _is_result_propagated(self, text: SourceText, statement: Statement) -> bool:
        if statement.kind == "if":
            return any(
                self._branches.is_failure_return(text, last) for last in statement.children[0].sequence[-1:]
            )
        return text.get_spelling(statement.first_token) == "return"

    def _find_repeating_loop(self, text: SourceText, chain: Sequence[Statement], token: int) -> int | None:
        """The index in `chain` of the innermost loop that can run `token` twice."""
        # The scope that the code after the call always exits; "nothing" if it may start another iteration.
        exited_scope = ""
        for depth in reversed(range(len(chain))):
            statement = chain[depth]
            if self._is_macro_loop(text, statement, token) or _is_repeated_by_loop(text, statement, token):
                if exited_scope not in _EXITED_SCOPE_BY_KEYWORD.values():
                    return depth
                exited_scope = exited_scope if exited_scope == "function" else ""
            elif statement.kind == "switch" and exited_scope == "loop":
                exited_scope = ""
            outer = chain[depth - 1] if depth else None
            successors = (
                outer.children[outer.children.index(statement) :]
                if outer and outer.kind == "block"
                else [statement]
            )
            if outer and outer.kind == "simple":  # the body of a lambda or of a macro
                exited_scope = exited_scope if self._is_macro_loop(text, outer, token) else ""
                continue
            if exited_scope:
                continue
            for successor in successors:
                exited_scope = (
                    ""
                    if statements.is_conditionally_compiled(text, successor)
                    else _EXITED_SCOPE_BY_KEYWORD.get(text.get_spelling(successor.first_token), "")
                )
                if not exited_scope and not {"continue", "goto"}.isdisjoint(
                    text.spellings[successor.first_token : successor.last_token]
                ):
                    exited_scope = "nothing"
                if exited_scope:
                    break
        return None

    def _is_macro_loop(self, text: SourceText, statement: Statement, token: int) -> bool:
        spellings = text.spellings[statement.first_token : token + 1] if statement.kind == "simple" else ()
        return any(map(self._is_looping_macro, spellings))

    def _is_looping_macro(self, spelling: str) -> bool:
        macros = self._project.macros
        if spelling in macros and spelling not in self._looping_macros:
            bodies = (definition.body for _, definition in macros.iter_definitions([spelling]))
            self._looping_macros[spelling] = any(
                each == "for" or (each == "while" and body[index + 1 : index + 4] not in _FALSE_CONDITIONS)
                for body in bodies
                for index, each in enumerate(body)
            )
        return self._looping_macros.get(spelling, False)

    def _find_loop_line(self, text: SourceText, tokens: Iterable[int]) -> int:
        """The line of the first loop among `tokens`, or 0."""
        loop_tokens = (
            index
            for index in tokens
            if text.spellings[index] in LOOP_KEYWORDS or self._is_looping_macro(text.spellings[index])
        )
        return next((text.get_line_number(text.start_offsets[token]) for token in loop_tokens), 0)

    def _estimate_path_cost(self, text: SourceText, chain: Sequence[Statement]) -> int:
        """The cost of the code that executes whenever `chain[-1]` does. Other branches do not count."""
        project = self._project
        cost = estimate_expression_cost(project, text, chain[-1].tokens) if chain[-1].kind == "simple" else 0
        for outer, inner in pairwise(chain):
            if outer.kind == "block":
                index = outer.children.index(inner)
                entry_index = max((i for i in range(index) if outer.children[i].kind == "label"), default=0)
                cost += sum(
                    estimate_sequence_cost(project, text, [statement])
                    for statement in outer.children[entry_index:index]
                )
                cost += estimate_sequence_cost(project, text, outer.children[index + 1 :])
        return cost


def _is_repeated_by_loop(text: SourceText, statement: Statement, token: int) -> bool:
    """Whether `statement` is a loop that runs `token` in each iteration, not once before the first."""
    if statement.kind == "do":
        return tuple(text.spellings[statement.last_token - 3 : statement.last_token]) not in _FALSE_CONDITIONS
    if statement.kind != "for" or token not in statement.condition:
        return statement.kind in LOOP_KEYWORDS
    index = statement.condition.start
    while index < statement.condition.stop and text.spellings[index] not in (";", ":"):
        index = text.skip_group(index)
    return token > index if text.spellings[index] == ";" else token <= index


def _find_backward_jump(text: SourceText, body: Statement, token: int) -> int:
    """The line of a label before `token` that a `goto` after it targets, or 0."""
    targets = {
        label for spelling, label in pairwise(text.spellings[token : body.last_token]) if spelling == "goto"
    }
    labels = (each.first_token for each in body.iter_subtree() if each.kind == "label") if targets else ()
    return next(
        (
            text.get_line_number(text.start_offsets[index])
            for index in labels
            if index < token and text.spellings[index] in targets
        ),
        0,
    )
