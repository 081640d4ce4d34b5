"""Selects the bytes of one build that a budget covers, and those that it may cover."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from sizetool.analysis.budgets.definitions import SizeBudget
from sizetool.analysis.budgets.path_selection import Membership, ProjectFiles, has_source_path
from sizetool.analysis.comparison.symbol_matching import strip_file_suffix
from sizetool.analysis.grouping.intervals import IndexArray, Intervals, split_intervals
from sizetool.analysis.grouping.keys import GROUPING_KEYS, IntervalLabels
from sizetool.analysis.grouping.query import Component, GroupingQuery
from sizetool.analysis.grouping.views import QUANTITY_FLAGS, group_snapshot
from sizetool.snapshot.columns import append_values
from sizetool.snapshot.source_files import parse_symbol_table_file
from sizetool.snapshot.tables import (
    Int64Array,
    Mask,
    QuantityFlags,
    Snapshot,
    SnapshotFields,
    SpanRole,
    SpecialOwner,
    SymbolKind,
)
from sizetool.support.globs import translate_glob
from sizetool.support.source_tree import SourceTree

# The keys whose names come from debug info, and those whose names come from the symbol table.
_DEBUG_INFO_KEYS = frozenset(("file", "dir", "function-file", "function-dir", "line", "unit", "inline"))
_SYMBOL_KEYS = frozenset(("template", "symbol", "namespace"))
_LINKER_SECTION = re.compile(
    r"\[(?!COMMON)|\.(?:interp|note|hash|gnu\.(?:hash|version)|dyn(?:amic|sym|str)|c?rel[ar]?\.|[ig]?got|i?plt"
    r"|toc|opd|eh_frame|sframe|ARM\.ex|(?:pre)?(?:init|fini)(?:_array|$)|[cd]tors|tm_clone_table|relro_padding)"
)
_ZERO_FILLED_SECTION = re.compile(r"\[COMMON\]|\.[tsl]?bss|\.noinit")
# The output sections that a linker merges `NAME.*` into.
_MERGED_SECTION = re.compile(
    r"\.(?:text|[sl]?rodata|data\.rel\.ro|[tsl]?data|[tsl]?bss|gcc_except_table)(?=\.)"
)
_RELRO_SECTION = ".data.rel.ro"


@dataclass(frozen=True)
class ScopeBytes:
    """The intervals of one build, classified for one budget."""

    intervals: Intervals
    size: Int64Array  # in the budget's quantity
    membership: NDArray[np.uint8]
    labels: IntervalLabels  # by the budget's key

    def sum_bytes(self, membership: Membership) -> int:
        return int(self.size[self.membership == membership].sum())


def build_scope_query(budget: SizeBudget, components: tuple[Component, ...]) -> GroupingQuery | None:
    key = "file" if budget.scope == "path" else budget.scope
    return None if key is None else GroupingQuery((key,), components=components)


def get_scope_fields(query: GroupingQuery) -> SnapshotFields:
    """A component needs files as well, to find the bytes that have none."""
    return query.required_fields | (
        SnapshotFields.FILES if query.keys == ("component",) else SnapshotFields.SECTIONS
    )


@lru_cache
def compile_name_matcher(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    pattern = re.compile("|".join(translate_glob(each, ".") for each in patterns), re.DOTALL)
    return lambda name: bool(pattern.fullmatch(name) or pattern.fullmatch(strip_file_suffix(name)))


def list_output_sections(name: str, is_relocatable: bool) -> list[str]:
    """Return `name`, and the names of the sections that a linker would merge it into."""
    if name == "[COMMON]":
        return [name, ".bss"]
    if not is_relocatable and (not _MERGED_SECTION.match(name) or name == _RELRO_SECTION):
        return [name]
    min_length = len(_RELRO_SECTION) if f"{name}.".startswith(f"{_RELRO_SECTION}.") else 1
    return [name, *(name[:index] for index in range(min_length, len(name)) if name[index] == ".")]


class ScopeSelector:
    """Classifies the bytes of `snapshot`. The labels of a key are computed once for all its budgets."""

    def __init__(
        self,
        snapshot: Snapshot,
        components: tuple[Component, ...],
        tree: SourceTree,
        deleted_files: frozenset[str] = frozenset(),
    ) -> None:
        self._snapshot, self._components, self._tree = snapshot, components, tree
        self._project_files = ProjectFiles(snapshot, tree, deleted_files)
        self._labels_by_query: dict[GroupingQuery, tuple[Intervals, list[IntervalLabels]]] = {}

    def classify_name(self, budget: SizeBudget, patterns: tuple[str, ...], name: str) -> Membership:
        """`name` is a name under the key of `budget`."""
        if budget.scope == "path":
            return self._project_files.classify_file(name, patterns)
        names = list_output_sections(name, self._is_relocatable) if budget.scope == "section" else [name]
        return Membership(any(map(compile_name_matcher(patterns), names)))

    def has_match(self, budget: SizeBudget, pattern: str) -> bool:
        labels = self._get_labels(budget)[1][0]
        names = map(labels.get_name, np.unique(labels.code).tolist())
        return any(self.classify_name(budget, (pattern,), name) is Membership.INSIDE for name in names)

    def select_bytes(self, budget: SizeBudget) -> ScopeBytes:
        intervals, labels = self._get_labels(budget)
        membership = _map_labels(labels[0], lambda name: self.classify_name(budget, budget.patterns, name))
        if budget.scope == "template":
            membership[self._mark_stripped(intervals) & (membership == Membership.OUTSIDE)] = (
                Membership.UNKNOWN
            )
        elif budget.scope == "component":
            membership[self._mark_component_candidates(budget, intervals, *labels)] = Membership.UNKNOWN
        membership[(membership == Membership.UNKNOWN) & ~self._mark_source_bytes(intervals)] = (
            Membership.OUTSIDE
        )
        quantity_flag = (
            QUANTITY_FLAGS[budget.quantity]
            if budget.quantity
            else QuantityFlags.FILE_SIZE | QuantityFlags.VM_SIZE
        )
        size = intervals.length * _expand_sections(
            intervals, self._snapshot.sections.quantity_flags & quantity_flag != 0
        )
        return ScopeBytes(intervals, size, membership, labels[0])

    @cached_property
    def _is_relocatable(self) -> bool:
        return any(build.kind in ("object", "archive") for build in self._snapshot.builds)

    def _get_labels(self, budget: SizeBudget) -> tuple[Intervals, list[IntervalLabels]]:
        """The labels by the key of `budget`, and for a component also by file."""
        query = build_scope_query(budget, self._components)
        assert query is not None
        if query not in self._labels_by_query:
            intervals = split_intervals(self._snapshot, get_scope_fields(query), include_sites=False)
            if budget.scope == "component":
                file_query = GroupingQuery((*query.keys, "file"), components=self._components)
                labels = [level.labels for level in group_snapshot(self._snapshot, file_query)]
            else:
                labels = [GROUPING_KEYS[query.keys[0]].build_labels(intervals)]
            self._labels_by_query[query] = intervals, labels
        return self._labels_by_query[query]

    def _mark_source_bytes(self, intervals: Intervals) -> Mask:
        """Mark the bytes that a source file may have produced: no padding, import or linker table."""
        sections, symbols = self._snapshot.sections, self._snapshot.symbols
        assert symbols is not None
        names, flags = list(sections.name), sections.quantity_flags
        is_content = np.array([not _LINKER_SECTION.match(name) for name in names]) & (
            flags & QuantityFlags.VM_SIZE != 0
        )
        # A linker script reserves the stack and the heap as sections without contents or symbols.
        is_content &= (flags & QuantityFlags.FILE_SIZE != 0) | [
            bool(_ZERO_FILLED_SECTION.match(name)) for name in names
        ]
        is_defined = append_values(symbols.kind != SymbolKind.IMPORT, False)[np.maximum(intervals.owner, -1)]
        is_source: Mask = (intervals.spans.role != SpanRole.PADDING)[intervals.span] & (
            is_defined | ((intervals.owner < 0) & _expand_sections(intervals, is_content))
        )
        return is_source

    def _mark_stripped(self, intervals: Intervals) -> Mask:
        """Mark the bytes that would have a symbol if none had been stripped."""
        sections = self._snapshot.sections
        may_be_stripped = (sections.quantity_flags & QuantityFlags.CODE != 0) | (
            ".symtab" not in list(sections.name)
        )
        is_stripped: Mask = (intervals.owner == SpecialOwner.SECTION) & _expand_sections(
            intervals, may_be_stripped
        )
        return is_stripped

    def _mark_component_candidates(
        self,
        budget: SizeBudget,
        intervals: Intervals,
        component_labels: IntervalLabels,
        file_labels: IntervalLabels,
    ) -> Mask:
        """Mark the bytes that lack a name that a component of `budget` reads, and match no earlier one."""
        is_selected = compile_name_matcher(budget.patterns)
        is_candidate = np.zeros(len(intervals.length), bool)
        for index, component in enumerate(self._components):
            if not is_selected(component.name):
                continue
            keys = {key for key, _ in component.patterns}
            lacks_name = self._mark_stripped(intervals) & bool(keys & _SYMBOL_KEYS)
            if keys & _DEBUG_INFO_KEYS:
                lacks_name |= self._mark_unresolved_files(component, file_labels)
            is_candidate |= lacks_name & (component_labels.code > index)
        is_candidate &= _map_labels(component_labels, is_selected) == 0
        return is_candidate

    def _mark_unresolved_files(self, component: Component, file_labels: IntervalLabels) -> Mask:
        def may_match(file: str) -> bool:
            if has_source_path(file):
                return False
            paths = self._tree.find_files_by_name(name) if (name := parse_symbol_table_file(file)) else []
            return not paths or any(
                key != "file" or pattern.search(self._tree.root + path)
                for key, pattern in component.patterns
                if key in _DEBUG_INFO_KEYS
                for path in (*paths, *self._tree.find_included_files(paths))
            )

        is_unresolved: Mask = _map_labels(file_labels, may_match) != 0
        return is_unresolved


def _expand_sections(intervals: Intervals, by_section: Mask) -> Mask:
    by_interval: Mask = by_section[intervals.spans.section][intervals.span]
    return by_interval


def _map_labels(labels: IntervalLabels, classify: Callable[[str], int]) -> NDArray[np.uint8]:
    """Call `classify` once for each distinct name, and return its result by interval."""
    codes: IndexArray = np.flatnonzero(np.bincount(labels.code))
    by_code = np.zeros(int(codes.max(initial=0)) + 1, np.uint8)
    by_code[codes] = [classify(labels.get_name(code)) for code in codes.tolist()]
    by_interval: NDArray[np.uint8] = by_code[labels.code]
    return by_interval
