"""Finds the regions of a function body to outline: cold blocks, and the statements after a guard."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from clang.cindex import Cursor, TypeKind

from sizetool.languages.cxx.classification.branches import JUMP_KEYWORDS, BranchAnalysis
from sizetool.languages.cxx.classification.costs import (
    CALL_OVERHEAD,
    estimate_expression_cost,
    estimate_sequence_cost,
)
from sizetool.languages.cxx.classification.definitions import CxxDefinition
from sizetool.languages.cxx.project import CxxProject
from sizetool.languages.cxx.rewriting.movable import (
    can_move_tokens,
    is_noreturn_node,
    is_noreturn_statement,
    is_single_statement,
)
from sizetool.languages.cxx.syntax import cursors
from sizetool.languages.cxx.syntax.cursors import Kind, get_function_kind, get_kind, unwrap_expression
from sizetool.languages.cxx.syntax.statements import LOOP_KEYWORDS, Statement

_NODE_WEIGHTS = {Kind.CALL_EXPR: 1, Kind.CXX_THROW_EXPR: 2, Kind.CXX_NEW_EXPR: 2}
_MAX_GUARD_COST = 3 * CALL_OVERHEAD


@dataclass(frozen=True)
class OutlineRegion:
    tokens: range
    nodes: Sequence[Cursor]
    never_returns: bool


def iter_cold_regions(
    program: CxxProject, definition: CxxDefinition, branches: BranchAnalysis
) -> Iterator[OutlineRegion]:
    """Yield the outermost unlikely or noreturn statement sequences that are movable and large enough."""
    pending = (
        [(definition.body, step) for step in reversed(definition.body.children)] if definition.body else []
    )
    while pending:
        parent, child = pending.pop()
        is_unlikely = parent.kind == "if" and branches.is_unlikely(definition.text, parent, child)
        steps = child.sequence if parent.kind == "if" or child.kind == "simple" else ()
        region = None
        is_first_statement = parent is definition.body and child is parent.children[0]
        if (
            steps
            and not is_first_statement
            and (is_unlikely or branches.is_noreturn_statement(definition.text, steps[-1]))
        ):
            # A loop may run long before the block exits.
            has_loop = any(each.kind in LOOP_KEYWORDS for step in steps for each in step.iter_subtree())
            region = (
                build_region(program, definition, steps, requires_noreturn=not is_unlikely)
                if is_unlikely or not has_loop
                else None
            )
        if region:
            yield region
        else:
            pending += [(child, part) for part in reversed(child.children)]


def find_guarded_steps(
    program: CxxProject, definition: CxxDefinition, branches: BranchAnalysis
) -> Sequence[Statement]:
    """Return the statements after the function's cheap leading check, or none if it has no such check.

    The check is an early return, or an `if` around the rest. One annotated as likely to pass is ignored.
    """
    if not definition.body or get_function_kind(definition.cursor) in (Kind.CONSTRUCTOR, Kind.DESTRUCTOR):
        return ()
    text, steps = definition.text, definition.body.sequence
    guarded_steps: Sequence[Statement] = ()
    cost = 0
    for index, step in enumerate(steps):
        cost += estimate_sequence_cost(program, text, [step])
        if (
            cost > _MAX_GUARD_COST
            or step.kind not in ("simple", "if")
            or (guarded_steps and step.kind != "if")
        ):
            break
        if step.kind == "if":
            branch, remaining_steps = step.children[0], steps[index + 1 :]
            is_early_return = (
                len(branch.sequence) == 1 and text.get_spelling(branch.sequence[0].first_token) == "return"
            )
            if len(step.children) > 1:
                break
            if not is_early_return:
                is_last = all(_is_cheap_return(program, definition, each) for each in remaining_steps)
                return guarded_steps or (
                    branch.sequence if is_last and not branches.is_likely(text, step) else ()
                )
            if not _is_cheap_return(program, definition, branch.sequence[0]):
                break
            guarded_steps = guarded_steps if branches.is_unlikely(text, step, branch) else remaining_steps
    return guarded_steps


def _is_cheap_return(program: CxxProject, definition: CxxDefinition, step: Statement) -> bool:
    text = definition.text
    return (
        text.get_spelling(step.first_token) == "return"
        and estimate_expression_cost(program, text, step.tokens) < CALL_OVERHEAD
    )


def build_region(
    program: CxxProject,
    definition: CxxDefinition,
    steps: Sequence[Statement],
    *,
    requires_noreturn: bool = False,
    is_tail: bool = False,
) -> OutlineRegion | None:
    """`requires_noreturn` rejects `steps` that may return. `is_tail` means that they follow a guard."""
    text = definition.text
    is_void = (
        not definition.is_lambda and cursors.get_type_kind(definition.cursor.result_type) is TypeKind.VOID
    )
    trailing_words = text.spellings[steps[-1].last_token + 1 : definition.tokens.stop]
    may_return = is_tail and is_void and set(trailing_words) <= {"}", "return", ";"}
    # A final jump stays in the caller, so it cannot use a variable that the region declares.
    ends_in_jump = text.get_spelling(steps[-1].first_token) in JUMP_KEYWORDS
    steps = steps[:-1] if ends_in_jump else steps
    if not steps or (steps[0].attributes and steps[0].attributes != ("unlikely",)):
        return None
    tokens = range(steps[0].first_token, steps[-1].last_token + 1)
    nodes = definition.list_nodes_in_range(tokens)
    if text.get_spelling(tokens[-1]) not in ";}" or (
        ends_in_jump and any(get_kind(node) is Kind.DECL_STMT for node in nodes)
    ):
        return None
    if (
        text.get_spelling(tokens[-1] + 1) != "}"
        and not ends_in_jump
        and not is_single_statement(program, text.spellings[tokens[0]])
    ):
        return None
    never_returns = is_noreturn_statement(program, definition, steps[-1])
    last_node = unwrap_expression(next(iter(definition.list_nodes_in_range(steps[-1].tokens)), None))
    if not never_returns and (
        requires_noreturn
        or is_noreturn_node(last_node)
        or (not may_return and any(map(is_noreturn_node, nodes)))
    ):
        return None  # hiding a noreturn call from the compiler would cause missing-return warnings
    if sum(_NODE_WEIGHTS.get(get_kind(node), 0) for node in nodes) < (1 if is_tail else 2):
        return None
    may_return &= not ends_in_jump and not never_returns
    return (
        OutlineRegion(tokens, nodes, never_returns)
        if can_move_tokens(program, definition, tokens, may_return=may_return)
        else None
    )
