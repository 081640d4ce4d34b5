"""Moves the cold parts of a function into noinline lambdas, or helpers in C, and leaves the rest inline."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from clang.cindex import Cursor

from sizetool.languages.cxx.classification.branches import BranchAnalysis
from sizetool.languages.cxx.classification.class_properties import has_destructor_code
from sizetool.languages.cxx.classification.costs import (
    MIN_AMORTIZING_COST,
    estimate_sequence_cost,
    has_format_string,
)
from sizetool.languages.cxx.classification.definitions import CxxDefinition
from sizetool.languages.cxx.classification.effects import (
    is_dependent,
    list_guarded_statics,
    needs_dynamic_initialization,
)
from sizetool.languages.cxx.classification.linkage import check_symbol_binding
from sizetool.languages.cxx.classification.loops import CallCost
from sizetool.languages.cxx.project import CxxProject
from sizetool.languages.cxx.rewriting.attribute_syntax import AttributeFormatter
from sizetool.languages.cxx.rewriting.movable import can_move_tokens
from sizetool.languages.cxx.rewriting.outline_c import move_to_helper
from sizetool.languages.cxx.rewriting.regions import OutlineRegion, build_region, iter_cold_regions
from sizetool.languages.cxx.rewriting.specifiers import has_specifier
from sizetool.languages.cxx.rewriting.variables import VariableUses
from sizetool.languages.cxx.syntax import cursors
from sizetool.languages.cxx.syntax.cursors import (
    Kind,
    get_class_declaration,
    get_function_kind,
    get_kind,
    list_children,
    unwrap_expression,
)
from sizetool.languages.cxx.syntax.statements import Statement
from sizetool.languages.cxx.syntax.tokens import SourceText
from sizetool.languages.cxx.transformations.context import DefinitionContext
from sizetool.patch.edits import Edit
from sizetool.protocols.changes import (
    Category,
    Change,
    ChangeKind,
    Evidence,
    MovedBlocks,
    Proposal,
    create_rewrite_delta,
)
from sizetool.protocols.transformation import Transformation

_OPENING_ORDER, _CLOSING_ORDER = -1, -3  # around whatever other changes insert at the same offsets
_STATIC_SPECIFIERS = frozenset({"static", "const"})


@dataclass(frozen=True)
class _OutlinedCode:
    category: Category
    description: str
    node_count: int
    edits: Sequence[Edit]


class OutlineTransformation(Transformation[DefinitionContext]):
    kind = ChangeKind("outline", is_partial=True)

    def propose_changes(self, context: DefinitionContext, proposal: Proposal) -> Sequence[Change]:
        definition, *overloads = context.definitions
        if context.is_forced or overloads:
            return ()
        context.analyses.placement.check_new_function(context.inlined)
        check_symbol_binding(context.program, definition, context.inlined, is_entire_function=False)
        if not _supports_outlining(definition):
            return ()
        outliner = _Outliner(context.program, context.attribute_formatter, definition)
        changes = []
        if fragments := [
            *outliner.iter_cold_blocks(context.analyses.branches),
            *outliner.iter_static_initializers(),
        ]:
            changes.append(self._create_change(context, fragments, CallCost(Evidence.COLD)))
        return [*changes, *self._outline_guarded_steps(context, outliner)]

    def _outline_guarded_steps(self, context: DefinitionContext, outliner: _Outliner) -> Iterator[Change]:
        """Keep a function's leading check inline, and move the statements that it guards."""
        definition, steps = outliner.definition, context.guarded_steps[0]
        if not steps:
            return
        cold_branch = context.analyses.branches.classify_token(definition.text, steps[0].first_token)
        if (cold_branch and cold_branch.is_proven) or context.whole_function_cost.evidence is Evidence.COLD:
            return
        if has_format_string(definition.text, steps):
            body_cost = MIN_AMORTIZING_COST
        else:
            body_cost = estimate_sequence_cost(context.program, definition.text, steps)
        cost = context.analyses.loops.estimate_call_cost(context.inlined.chains, body_cost)
        region = build_region(context.program, definition, steps, is_tail=True)
        if region is not None and (edits := outliner.move_region(region, ["noinline"], 0)):
            fragment = _OutlinedCode(
                context.finding.category, "what follows its early check", len(region.nodes), edits
            )
            yield self._create_change(context, [fragment], cost)

    def _create_change(
        self, context: DefinitionContext, fragments: Sequence[_OutlinedCode], cost: CallCost
    ) -> Change:
        definition, inlined = context.definitions[0], context.inlined
        largest = max(fragments, key=lambda fragment: fragment.node_count)
        others_suffix = f" and {len(fragments) - 1} more" if len(fragments) > 1 else ""
        node_count = len(definition.list_nodes_in_range(definition.body.tokens)) if definition.body else 1
        edits = [edit for fragment in fragments for edit in fragment.edits]
        return Change(
            definition=inlined,
            kind=self.kind,
            delta=create_rewrite_delta(inlined, edits),
            category=largest.category,
            reason=f"moves {largest.description}{others_suffix} out of line, and leaves the rest inline",
            evidence=cost.evidence,
            moved_code=MovedBlocks(
                tuple(_iter_moved_spans(edit for edit in edits if edit.path == inlined.path))
            ),
            share=min(1.0, sum(fragment.node_count for fragment in fragments) / node_count),
            speed_risk=cost.risk,
        )


def _iter_moved_spans(edits: Iterable[Edit]) -> Iterator[tuple[int, int]]:
    """Yield the byte spans that `edits`, all in one file, delete or wrap in the braces of a lambda."""
    open_offsets = []
    for edit in sorted(edits):
        brace_balance = edit.text.count(b"{") - edit.text.count(b"}")
        if brace_balance > 0:
            open_offsets.append(edit.start)
        elif brace_balance < 0 and open_offsets:
            yield open_offsets.pop(), edit.end
        elif edit.end > edit.start:
            yield edit.start, edit.end


def _supports_outlining(definition: CxxDefinition) -> bool:
    if definition.is_implicit or definition.body is None:
        return False
    oldest_standard = definition.standards[0]
    if not definition.parse.errors.keys().isdisjoint(definition.parse.user_files):
        return False  # an unresolved call has unknown effects
    return (
        not oldest_standard
        or oldest_standard >= 2017
        or (
            oldest_standard >= 2011
            and (definition.is_lambda or not has_specifier(definition, ("constexpr",)))
        )
    )


@dataclass(frozen=True)
class _Outliner:
    program: CxxProject
    attribute_formatter: AttributeFormatter
    definition: CxxDefinition

    def iter_cold_blocks(self, branches: BranchAnalysis) -> Iterator[_OutlinedCode]:
        for region_index, region in enumerate(iter_cold_regions(self.program, self.definition, branches)):
            description = "a block that throws or aborts" if region.never_returns else "an unlikely block"
            if edits := self.move_region(region, ["noinline", "cold"], region_index):
                yield _OutlinedCode(Category.ERROR_PATH, description, len(region.nodes), edits)

    def move_region(self, region: OutlineRegion, attributes: Sequence[str], region_index: int) -> list[Edit]:
        definition = self.definition
        attributes = [*attributes, "noreturn"] if region.never_returns else attributes
        if not definition.standards[0]:
            return move_to_helper(
                self.program, self.attribute_formatter, definition, region, attributes, region_index
            )
        captures = self._find_by_copy_captures(region)
        opening = f"{self._format_lambda_head(region.tokens[0], attributes, captures)} {{"
        return _wrap_tokens(definition.text, region.tokens, opening, "", "", "}();")

    def _find_by_copy_captures(self, region: OutlineRegion) -> list[str]:
        """Return the scalars to capture by copy. Capture by reference would spill them on the hot path."""
        if any(get_kind(node) in (Kind.CXX_UNARY_EXPR, Kind.CXX_TYPEID_EXPR) for node in region.nodes):
            return []  # an unevaluated operand is not an odr-use, and clang would warn of its capture
        uses = VariableUses(self.program, self.definition)
        return [
            variable.spelling
            for variable in uses.find_outer_variables(region.tokens)
            # A constant needs no capture, and clang warns of one.
            if (
                get_kind(variable) is Kind.PARM_DECL or not variable.type.get_canonical().is_const_qualified()
            )
            and uses.is_read_only(variable)
        ]

    def _format_lambda_head(
        self, token_index: int, attributes: Sequence[str], by_copy_captures: Sequence[str] = ()
    ) -> str:
        parse, text = self.definition.parse, self.definition.text
        spelling = self.attribute_formatter.format_attributes(
            parse, text, text.start_offsets[token_index], attributes, gnu_only=True
        )
        return f"[{', '.join(['&', *by_copy_captures])}]() {spelling.code}"

    def iter_static_initializers(self) -> Iterator[_OutlinedCode]:
        definition, text = self.definition, self.definition.text
        for step in definition.body.iter_subtree() if definition.body and definition.standards[0] else ():
            if (
                step.kind == "simple"
                and text.get_spelling(step.first_token) == "static"
                and text.get_spelling(step.last_token) == ";"
            ):
                nodes = definition.list_nodes_in_range(step.tokens)
                variables = list_children(nodes[0]) if nodes and get_kind(nodes[0]) is Kind.DECL_STMT else []
                if (
                    len(variables) == 1
                    and list_guarded_statics(variables)
                    and needs_dynamic_initialization(nodes)
                ):
                    description = f"the initialiser of static {variables[0].spelling}"
                    if edits := self._outline_initializer(step, variables[0]):
                        yield _OutlinedCode(Category.ONE_TIME_INIT, description, len(nodes), edits)

    def _outline_initializer(self, step: Statement, variable: Cursor) -> list[Edit]:
        text = self.definition.text
        name_index = text.get_token_index(variable.location.offset)
        opener, value_tokens = (
            text.get_spelling(name_index + 1),
            range(name_index + 1 + (text.get_spelling(name_index + 1) == "="), step.last_token),
        )
        if opener not in ("=", "(", "{") or not value_tokens or text.get_spelling(value_tokens[0]) == "[":
            return []
        if cursors.get_type_kind(variable.type.get_canonical()) in cursors.REFERENCE_TYPE_KINDS:
            return []  # it may extend the lifetime of a temporary
        if variable.spelling in text.spellings[value_tokens.start : value_tokens.stop]:
            return []
        if not can_move_tokens(self.program, self.definition, value_tokens):
            return []
        lambda_head = self._format_lambda_head(name_index, ["noinline", "cold"])
        if (
            opener == "="
            and text.get_spelling(value_tokens[0]) != "{"
            and _can_deduce_return_type(variable, text.spellings[step.first_token : name_index])
        ):
            return _wrap_tokens(text, value_tokens, f"{lambda_head} {{", "return ", ";", "}()")
        # Copy elision is guaranteed only from C++17, and only if the result is not returned in registers.
        record = get_class_declaration(variable.type)
        if self.definition.standards[0] < 2017 or record is None or is_dependent(variable.type):
            return []
        if not _is_initialized_by_call(variable) or not has_destructor_code(record):
            return []
        type_index = next(
            index
            for index in range(step.first_token, name_index + 1)
            if text.spellings[index] not in _STATIC_SPECIFIERS
        )
        type_words = text.spellings[type_index:name_index]
        is_deduced = type_words[-1:] == ["auto"] or (
            list_children(variable, Kind.TEMPLATE_REF) and "<" not in type_words
        )
        is_simple_type = _STATIC_SPECIFIERS.isdisjoint(type_words[-1:]) and not {
            "thread_local",
            "volatile",
            "__attribute__",
        } & set(type_words)
        if is_deduced or not is_simple_type or "[" in variable.type.get_canonical().spelling:
            return []
        type_name = " ".join(
            text.code[text.start_offsets[type_index] : text.get_end_offset(name_index - 1)].split()
        )
        if opener == "=":
            return _wrap_tokens(text, value_tokens, f"{lambda_head} -> {type_name} {{", "return ", ";", "}()")
        space = " " if text.get_end_offset(name_index) == text.start_offsets[name_index + 1] else ""
        return _wrap_tokens(
            text, value_tokens, f"{space}= {lambda_head} {{", f"return {type_name}", ";", "}()"
        )


def _find_initializer(variable: Cursor) -> Cursor | None:
    return unwrap_expression(
        next((child for child in reversed(list_children(variable)) if cursors.is_expression(child)), None)
    )


def _is_initialized_by_call(variable: Cursor) -> bool:
    """Whether a function or constructor call initialises `variable`, so that no temporary must outlive it.

    An aggregate's reference members and an `initializer_list` extend the lifetime of temporaries.
    """
    value = _find_initializer(variable)
    while get_kind(value) is Kind.CXX_FUNCTIONAL_CAST_EXPR and value is not None:
        value = _find_initializer(value)
    return cursors.is_call(value) and "initializer_list" not in variable.type.get_canonical().spelling


def _can_deduce_return_type(variable: Cursor, declaration: Sequence[str]) -> bool:
    """Whether a lambda with a deduced return type can return the initialiser of `variable` unchanged.

    That holds for a scalar, and for a call that already returns the variable's own type by value.
    """
    value = _find_initializer(variable)
    callees = cursors.resolve_callees(value) if get_kind(value) is Kind.CALL_EXPR else []
    if value is None or any(get_function_kind(callee) is Kind.CONVERSION_FUNCTION for callee in callees):
        return False  # the conversion would run after the lambda's temporaries are destroyed
    if all(
        get_class_declaration(each.type) is None and not is_dependent(each.type) for each in (variable, value)
    ):
        return "[" not in variable.type.get_canonical().spelling
    variable_type = variable.type.get_canonical().spelling.removeprefix("const ")
    return bool(callees) and all(
        get_function_kind(callee) is not Kind.CONSTRUCTOR
        and (result_type := callee.result_type.get_canonical().spelling)[-1] != "&"
        and (result_type == variable_type or declaration[-1] == "auto")
        for callee in callees
    )


def _wrap_tokens(
    text: SourceText, tokens: range, opening: str, prefix: str, suffix: str, closing: str
) -> list[Edit]:
    """Wrap and indent `tokens` between two lines. It only inserts, so other changes do not conflict."""
    start, end = text.start_offsets[tokens[0]], text.get_end_offset(tokens[-1])
    indent = text.get_indentation(start)
    line_suffix = text.code[end : text.get_line_end(end)]
    if text.has_trailing_code(
        tokens[-1] + bool(suffix)
    ):  # a line break would leave the indentation misleading
        return [
            text.create_insertion(start, f"{opening} {prefix}", _OPENING_ORDER),
            text.create_insertion(end, f"{suffix} {closing}", _CLOSING_ORDER),
        ]
    if not suffix and line_suffix.lstrip().startswith("//") and not line_suffix.endswith("\\"):
        end += len(line_suffix)
    edits = [
        text.create_insertion(start, f"{opening}\n{indent}{text.indent_unit}{prefix}", _OPENING_ORDER),
        text.create_insertion(end, f"{suffix}\n{indent}{closing}", _CLOSING_ORDER),
    ]
    for line_start in text.line_starts[text.get_line_number(start) : text.get_line_number(end - 1)]:
        # Whitespace inside a raw string literal is significant.
        is_inside_token = text.get_end_offset(text.get_token_index(line_start) - 1) > line_start
        if text.get_line_text(line_start).strip() and not is_inside_token:
            tab_count = len(text.get_indentation(line_start).rstrip(" "))  # git warns of a space before a tab
            edits.append(text.create_insertion(line_start + tab_count, text.indent_unit, _OPENING_ORDER))
    return edits
