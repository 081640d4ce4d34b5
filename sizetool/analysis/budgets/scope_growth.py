"""Measures a scope in two builds, and bounds the growth of the bytes that may or may not be in it."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from sizetool.analysis.budgets.path_selection import Membership
from sizetool.analysis.budgets.runtime_symbols import is_runtime_name
from sizetool.analysis.budgets.scopes import ScopeBytes
from sizetool.analysis.comparison.matching import RowMatching, sum_by_index
from sizetool.analysis.comparison.symbol_matching import EntityTable, strip_file_suffix
from sizetool.snapshot.columns import append_values
from sizetool.snapshot.tables import Int64Array, Mask, SymbolKind

_MAX_RUNTIME_SYMBOL_SIZE = 512  # a program may define a larger `_start` of its own


@dataclass(frozen=True)
class ScopeSizes:
    old: int | None  # None without a baseline
    new: int
    unattributed_growth: int = 0  # the most that bytes of unknown membership add to `new - old`
    unattributed_size: int = 0  # the whole size of what grew, which is what they may add to `new`
    unattributed_name: str = ""  # the symbol or section with most of that growth


def measure_first_build(new: ScopeBytes) -> ScopeSizes:
    """Without a baseline, every byte of unknown membership counts as growth."""
    _, unknown, _ = _sum_by_entity(new)
    unknown[:-1] *= ~_mark_runtime_entities(new, unknown[:-1])
    size = int(unknown.sum())
    return ScopeSizes(None, new.sum_bytes(Membership.INSIDE), size, size, _name_largest(unknown, None, new))


def measure_growth(old: ScopeBytes, new: ScopeBytes, matching: RowMatching[EntityTable]) -> ScopeSizes:
    """A symbol that has a file in only one of the builds is counted in both, so that `-g` changes no size."""
    old_sums = _sum_by_entity(old)
    old_rows = append_values(matching.new_to_old, old_sums.shape[1] - 1)
    old_inside, old_unknown, old_total = old_sums[:, old_rows] * (old_rows >= 0)
    new_inside, new_unknown, new_total = _sum_by_entity(new)
    lost_file = np.clip(np.minimum(old_inside - new_inside, new_unknown - old_unknown), 0, None)
    gained_file = np.clip(np.minimum(new_inside - old_inside, old_unknown - new_unknown), 0, None)
    growth = np.clip(np.minimum(new_total - old_total, new_unknown - lost_file), 0, None)
    growth[-1] = max(new_unknown[-1] - old_unknown[-1] - lost_file[-1], 0)
    growth[:-1] *= ~_mark_runtime_entities(new, growth[:-1])
    # A function that is now inlined disappears, and its callers grow.
    is_caller = append_values((matching.new.kind == SymbolKind.FUNCTION) & (matching.new_to_old >= 0), False)
    is_removed = (matching.old.kind == SymbolKind.FUNCTION) & (matching.old_to_new < 0)
    if growth[is_caller].sum() <= old_sums[1, :-1][is_removed].sum():
        growth[is_caller] = 0
    return ScopeSizes(
        old.sum_bytes(Membership.INSIDE) + int(gained_file.sum()),
        new.sum_bytes(Membership.INSIDE) + int(lost_file.sum()),
        int(growth.sum()),
        int((new_unknown - lost_file)[:-1][growth[:-1] > 0].sum() + growth[-1]),
        _name_largest(growth, old, new),
    )


def _sum_by_entity(scope: ScopeBytes) -> Int64Array:
    """Three rows: inside, unknown and all bytes. The last column is for the bytes without a symbol."""
    names = scope.intervals.snapshot.names
    assert names is not None
    entity_count = len(names.labels)
    entity = append_values(names.label, np.int32(entity_count))[np.maximum(scope.intervals.owner, -1)]
    masks = (scope.membership == Membership.INSIDE, scope.membership == Membership.UNKNOWN, True)
    return np.array([sum_by_index(entity, scope.size * mask, entity_count + 1) for mask in masks])


def _mark_runtime_entities(scope: ScopeBytes, size: Int64Array) -> Mask:
    """Mark the runtime's symbols among those with a `size`. No source file of the project defines them."""
    names = scope.intervals.snapshot.names
    assert names is not None
    is_runtime = np.zeros(len(size), bool)
    rows = np.flatnonzero((size > 0) & (size <= _MAX_RUNTIME_SYMBOL_SIZE))
    is_runtime[rows] = [is_runtime_name(strip_file_suffix(names.labels[row])) for row in rows.tolist()]
    return is_runtime


def _name_largest(growth: Int64Array, old: ScopeBytes | None, new: ScopeBytes) -> str:
    names = new.intervals.snapshot.names
    assert names is not None
    if (row := int(growth.argmax())) < len(names.labels):
        return names.labels[row]
    deltas: Counter[str] = Counter()
    for scope, sign in ((old, -1), (new, 1)):
        if scope:
            is_anonymous = (scope.membership == Membership.UNKNOWN) & (scope.intervals.owner < 0)
            sections = scope.intervals.spans.section[scope.intervals.span]
            sizes = sum_by_index(sections, scope.size * is_anonymous, 0)
            for name, size in zip(scope.intervals.snapshot.sections.name, sizes.tolist(), strict=False):
                deltas[name] += sign * size
    return f"section {max(deltas, key=deltas.__getitem__, default='')}"
