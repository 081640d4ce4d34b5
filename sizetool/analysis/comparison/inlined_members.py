"""Explains the row of an inlined function that has overloads or instantiations, by those that changed."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from sizetool.analysis.comparison.family_members import is_instantiation, select_changed_members
from sizetool.analysis.comparison.inline_contexts import InlineDefinitionTable, InlinedFunction
from sizetool.analysis.comparison.matching import RowMatching
from sizetool.analysis.comparison.reasons import OldNewPair, explain_inline_change
from sizetool.results.diff import ChangeReason, DiffRow
lazy from sizetool.binary.demangling.names import demangle_symbol

_MAX_DELTA_ERROR = 0.25  # of the row's delta; a nested cause or a new caller explains a larger difference
_BODY_REASONS = (ChangeReason.BODY_GREW, ChangeReason.BODY_SHRANK)
_ABSENT = InlinedFunction("", 0, 0, 0, 0)


class _FunctionPair(NamedTuple):
    old: InlinedFunction
    new: InlinedFunction

    @property
    def delta(self) -> int:
        return self.new.inlined_size - self.old.inlined_size


def name_changed_function(
    change: DiffRow, matching: RowMatching[InlineDefinitionTable], rows: OldNewPair, inlined_delta: int
) -> DiffRow:
    """Restrict the reason of `change` to the functions that changed. `rows` are definitions, or -1."""
    old_functions = _index_functions(matching.old.list_functions(rows[0]))
    new_functions = _index_functions(matching.new.list_functions(rows[1]))
    pairs = [
        _FunctionPair(old_functions.get(key, _ABSENT), new_functions.get(key, _ABSENT))
        for key in new_functions | old_functions
    ]
    changed = select_changed_members(pairs)
    delta_error = abs(sum(pair.delta for pair in changed) - inlined_delta)
    has_unchanged_sibling = any(pair.old.site_count and pair.new.site_count for pair in {*pairs} - {*changed})
    if not (changed and has_unchanged_sibling) or delta_error > _MAX_DELTA_ERROR * abs(inlined_delta):
        return change
    old, new = _sum_functions(pair.old for pair in changed), _sum_functions(pair.new for pair in changed)
    reason, detail = explain_inline_change(
        (old.inlined_size, new.inlined_size),
        (old.site_count, new.site_count),
        (old.body_count, new.body_count),
    )
    largest = changed[0].new if changed[0].new.symbol else changed[0].old
    is_mangled = largest.symbol.startswith("_Z")
    name = demangle_symbol(largest.symbol) if is_mangled else largest.symbol
    is_body_change = reason == change.why and reason in _BODY_REASONS
    if not is_body_change and (len(changed) > 1 or is_instantiation(change.name, name)):
        return change
    if not is_mangled and largest.line:  # gcc gives a local function no linkage name
        name = f"{name} at line {largest.line}"
    return change._replace(
        why=reason,
        detail=f"{name}, {detail}" if len(changed) == 1 else f"{detail}, such as {name}",
        line=changed[0].new.line or None,
    )


def _index_functions(functions: list[InlinedFunction]) -> dict[tuple[str, int], InlinedFunction]:
    """Functions without a linkage name may have equal symbols, and are distinguished by source order."""
    symbol_counts, function_by_key = Counter[str](), {}
    for function in sorted(functions, key=lambda function: function.line):
        function_by_key[function.symbol, symbol_counts[function.symbol]] = function
        symbol_counts[function.symbol] += 1
    return function_by_key


def _sum_functions(functions: Iterable[InlinedFunction]) -> InlinedFunction:
    counts = ((each.inlined_size, each.site_count, each.body_count) for each in functions)
    return InlinedFunction("", 0, *map(sum, zip(*counts, strict=True)))
