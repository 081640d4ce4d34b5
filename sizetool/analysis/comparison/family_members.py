"""Explains a row that has several overloads or instantiations, by the members that changed."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from sizetool.analysis.comparison.reasons import (
    OldNewPair,
    ReasonAndDetail,
    explain_size_change,
    explain_template_change,
    format_mean_sizes,
)
from sizetool.analysis.comparison.symbol_matching import strip_parameters
from sizetool.results.diff import ChangeReason

_MIN_EXPLAINED_FRACTION = 0.9  # of the sum of the absolute deltas; the rest is noise from code generation
_MAX_LISTED_MEMBERS = 3
_INNERMOST_PARENTHESES = re.compile(r"\([^()]*\)")


class _HasDelta(Protocol):
    @property
    def delta(self) -> int: ...


class FamilyMember(NamedTuple):
    name: str  # with template arguments and parameters
    size: OldNewPair
    copy_count: OldNewPair  # 0 for a static local variable or a thunk, for example
    kind: int

    @property
    def delta(self) -> int:
        return self.size[1] - self.size[0]


def explain_family_change(family: str, members: Sequence[FamilyMember]) -> ReasonAndDetail:
    """Only the members of a template are called instantiations, and only those that changed are averaged."""
    changed = select_changed_members(members)
    if not changed:
        return _explain_instantiations(members)
    templates = [member for member in members if is_instantiation(family, member.name)]
    is_one_resized = len(changed) == 1 and len(members) > 1 and all(changed[0].size)
    if is_one_resized or _is_overload_change(templates, changed):
        return _explain_members(members, changed)
    reason, detail = _explain_instantiations(templates)
    if reason not in (ChangeReason.BIGGER_INSTANTIATIONS, ChangeReason.SMALLER_INSTANTIATIONS):
        return reason, detail
    resized = [member for member in templates if member.delta and all(member.size)]
    if 2 * _sum_absolute_deltas(resized) < _sum_absolute_deltas(changed):  # instantiations were replaced
        return _explain_members(members, changed)
    copy_counts = _sum_pairs([member.copy_count for member in resized])
    total_counts = _sum_pairs([member.copy_count for member in templates])
    if total_counts[0] != total_counts[1] or copy_counts[1] in (0, total_counts[1]):
        return reason, detail
    noun = f"of {total_counts[1]:,} copies"
    means = format_mean_sizes(_sum_pairs([member.size for member in resized]), copy_counts, noun, noun)
    return reason, f"{means}, such as {changed[0].name}"


def select_changed_members[Member: _HasDelta](members: Sequence[Member]) -> list[Member]:
    """Return the fewest of `members` that explain the change, largest first."""
    changed = sorted((member for member in members if member.delta), key=lambda member: -abs(member.delta))
    remaining_delta = _MIN_EXPLAINED_FRACTION * _sum_absolute_deltas(changed)
    for count, member in enumerate(changed, 1):
        if (remaining_delta := remaining_delta - abs(member.delta)) <= 0:
            return changed[:count]
    return changed


def is_instantiation(family: str, name: str) -> bool:
    """Whether `name` has template arguments outside its parameters. `family` has only an operator's `<`."""
    operator_count, replacement_count = family.count("<"), 1
    while replacement_count and name.count("<") > operator_count:
        if name.partition("(")[0].count("<") > operator_count:
            return True
        name, replacement_count = _INNERMOST_PARENTHESES.subn("", name)
    return False


def _is_overload_change(templates: Sequence[FamilyMember], changed: Sequence[FamilyMember]) -> bool:
    """Whether most of the change is in non-templates, or in overloads added to an existing instantiation."""
    template_names = {member.name for member in templates}
    overloads = [member for member in changed if member.name not in template_names]
    if unmatched := [member for member in changed if member.name in template_names and not all(member.size)]:
        matched_names = {strip_parameters(member.name) for member in templates if all(member.size)}
        overloads += [member for member in unmatched if strip_parameters(member.name) in matched_names]
    return 2 * _sum_absolute_deltas(overloads) > _sum_absolute_deltas(changed)


def _sum_absolute_deltas(members: Sequence[_HasDelta]) -> int:
    return sum(abs(member.delta) for member in members)


def _explain_instantiations(members: Sequence[FamilyMember]) -> ReasonAndDetail:
    largest = max(members, key=lambda member: abs(member.delta))
    reason, detail = explain_template_change(
        _sum_pairs([member.size for member in members]),
        _sum_pairs([member.copy_count for member in members]),
        sum(member.delta for member in members if all(member.size)),
        largest.kind,
    )
    return reason, detail or largest.name


def _explain_members(members: Sequence[FamilyMember], changed: Sequence[FamilyMember]) -> ReasonAndDetail:
    size = _sum_pairs([member.size for member in changed])
    if len(changed) > 1 and all(size):  # the reason has the sign of the row
        size = _sum_pairs([member.size for member in members])
    reason, _ = explain_size_change(size, changed[0].kind)
    if len(members) == 1:  # one inline function in several members of an archive
        return reason, format_mean_sizes(size, members[0].copy_count, "copy", "copies") if all(size) else ""
    if len(changed) > 1:
        listed = ", ".join(f"{member.name} {member.delta:+,}" for member in changed[:_MAX_LISTED_MEMBERS])
        omitted_count = sum(1 for member in members if member.delta) - _MAX_LISTED_MEMBERS
        has_more = len(changed) > _MAX_LISTED_MEMBERS
        return reason, f"{listed} and {omitted_count:,} more" if has_more else listed
    return reason, f"{changed[0].name}, {size[0]:,} to {size[1]:,} bytes" if all(size) else changed[0].name


def _sum_pairs(pairs: Sequence[OldNewPair]) -> OldNewPair:
    return sum(old for old, _ in pairs), sum(new for _, new in pairs)
