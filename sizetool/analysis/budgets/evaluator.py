"""Evaluates a build against its budgets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_

from sizetool.analysis.budgets.definitions import SizeBudget
from sizetool.analysis.budgets.path_selection import Membership
from sizetool.analysis.budgets.scope_growth import ScopeSizes, measure_first_build, measure_growth
from sizetool.analysis.budgets.scopes import (
    ScopeSelector,
    build_scope_query,
    compile_name_matcher,
    get_scope_fields,
)
from sizetool.analysis.comparison.diff import SnapshotComparison, get_diff_fields
from sizetool.analysis.grouping.query import Component, GroupingQuery
from sizetool.analysis.grouping.views import compute_totals
from sizetool.errors import InputError
from sizetool.results.check import BudgetStatus, BudgetVerdict
from sizetool.results.diff import DiffRow
from sizetool.snapshot.source_files import has_debug_info_paths
from sizetool.snapshot.tables import Snapshot, SnapshotFields
from sizetool.support.source_tree import SourceTree

_MAX_CAUSE_ROWS = 5  # reported for a failed budget that has a scope or a non-default quantity


@dataclass(frozen=True)
class BudgetRules:
    budgets: Sequence[SizeBudget]
    tree: SourceTree  # its root is the base directory of path patterns
    components: tuple[Component, ...] = ()
    is_growth_accepted: bool = False

    def build_query(self, budget: SizeBudget) -> GroupingQuery | None:
        return build_scope_query(budget, self.components)

    @property
    def required_fields(self) -> SnapshotFields:
        queries = filter(None, map(self.build_query, self.budgets))
        return reduce(or_, map(get_scope_fields, queries), get_diff_fields(None))


class BudgetEvaluator:
    """Evaluates budgets for one binary and its optional baseline."""

    def __init__(self, name: str, old: Snapshot | None, new: Snapshot, rules: BudgetRules) -> None:
        self.name, self.new, self.old, self._rules = name, new, old, rules
        self._comparisons: dict[str, SnapshotComparison] = {}
        self._new_selector = ScopeSelector(new, rules.components, rules.tree)

    def get_comparison(self, quantity: str = "size") -> SnapshotComparison | None:
        if self.old is not None and quantity not in self._comparisons:
            self._comparisons[quantity] = SnapshotComparison(self.old, self.new, quantity)
        return self._comparisons.get(quantity)

    def evaluate_budget(self, budget: SizeBudget) -> BudgetVerdict | None:
        """Return None if `budget` matches nothing in the new build.

        Raise `InputError` if the verdict depends on bytes that may or may not be in its scope.
        """
        sizes = self._measure_sizes(budget)
        allowed_growth = None if sizes.old is None else budget.compute_allowed_growth(sizes.old)
        verdict = BudgetVerdict(
            budget.name,
            self.name,
            sizes.old,
            sizes.new,
            budget.max,
            allowed_growth,
            BudgetStatus.PASSED,
            (),
            budget.is_total_size,
        )
        if verdict.over_max or (verdict.over_growth and not self._rules.is_growth_accepted):
            return replace(verdict, status=BudgetStatus.FAILED, causes=self.find_growth_causes(budget))
        self._validate_attribution(budget, verdict, sizes)
        if verdict.over_growth:
            return replace(verdict, status=BudgetStatus.ACCEPTED, causes=self.find_growth_causes(budget))
        if budget.scope and not sizes.new and self.find_unmatched_patterns(budget) == set(budget.patterns):
            return None
        return (
            replace(verdict, status=BudgetStatus.NO_BASELINE)
            if sizes.old is None and budget.max is None
            else verdict
        )

    def find_unmatched_patterns(self, budget: SizeBudget) -> set[str]:
        """The patterns of `budget` that match nothing in the new build."""
        return {pattern for pattern in budget.patterns if not self._new_selector.has_match(budget, pattern)}

    def find_growth_causes(self, budget: SizeBudget) -> tuple[DiffRow, ...]:
        """The rows that grew in the scope of `budget`. A section's row would only repeat the verdict."""
        query, comparison = self._rules.build_query(budget), self.get_comparison(budget.quantity or "size")
        if comparison is None or budget.scope in ("section", "component") or budget.is_total_size:
            return ()

        def is_in_scope(name: str) -> bool:
            return self._new_selector.classify_name(budget, budget.patterns, name) is Membership.INSIDE

        rows = comparison.get_columns(query).list_changes(_MAX_CAUSE_ROWS, is_in_scope if query else None)
        return tuple(row for row in rows if row.delta > 0 and not row.others)

    @cached_property
    def _old_selector(self) -> ScopeSelector:
        comparison = self.get_comparison()
        assert comparison is not None
        deleted_files = frozenset(comparison.old.files).difference(self.new.files)
        return ScopeSelector(comparison.old, self._rules.components, self._rules.tree, deleted_files)

    def _measure_sizes(self, budget: SizeBudget) -> ScopeSizes:
        quantity, comparison = budget.quantity or "size", self.get_comparison()
        if budget.scope is None:
            old_size = comparison.totals[quantity].old if comparison else None
            return ScopeSizes(old_size, compute_totals(self.new).quantities[quantity])
        new_bytes = self._new_selector.select_bytes(budget)
        if comparison is None:
            return measure_first_build(new_bytes)
        if (
            budget.scope == "path"
            and has_debug_info_paths(self.new.files)
            and not has_debug_info_paths(comparison.old.files)
        ):
            raise InputError(
                f"the baseline of {self.name} has no debug info, which path budgets need; build it with -g"
            )
        sizes = measure_growth(self._old_selector.select_bytes(budget), new_bytes, comparison.entity_matching)
        if budget.scope != "template":
            return sizes
        # Templates are matched as in `diff`, to follow renames.
        columns = (self.get_comparison(quantity) or comparison).get_columns(self._rules.build_query(budget))
        rows = columns.list_changes(None, compile_name_matcher(budget.patterns))
        return replace(sizes, old=sizes.new - sum(row.delta for row in rows if not row.others))

    def _validate_attribution(self, budget: SizeBudget, verdict: BudgetVerdict, sizes: ScopeSizes) -> None:
        """Raise `InputError` if `verdict` would fail with the unattributed bytes of `sizes` in its scope."""
        if replace(verdict, new=sizes.new + sizes.unattributed_size).over_max:
            byte_count = sizes.unattributed_size
            alternative = "pass the build as its own baseline" if sizes.old is None else "raise its max"
        elif (
            replace(verdict, new=sizes.new + sizes.unattributed_growth).over_growth
            and not self._rules.is_growth_accepted
        ):
            byte_count, alternative = (
                sizes.unattributed_growth,
                "accept the growth with a Size-Accept trailer",
            )
        else:
            return
        missing, remedy = (
            ("symbol", "check the binary before `strip`")
            if budget.scope == "template"
            else (
                "known source file in the project",
                "build every unit with -g, for full debug info, and do not strip it",
            )
        )
        raise InputError(
            f"the budget {budget.name!r} cannot be evaluated for {self.name}: {byte_count:,} "
            f"{'' if sizes.old is None else 'new or grown '}bytes have no {missing}, and would exceed it "
            f"(most are in {sizes.unattributed_name}); {remedy}, or if they are outside the budget, "
            f"{alternative}"
        )
