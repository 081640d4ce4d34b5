"""Compares by `symbol`, `template` and `cause`: the keys whose rows are made of matched functions."""

from functools import cached_property

import numpy as np

from sizetool.analysis.comparison.alignment_padding import compute_entity_padding, find_unowned_padding
from sizetool.analysis.comparison.causes import InlineCauses
from sizetool.analysis.comparison.diff_columns import DiffColumns, get_pair
from sizetool.analysis.comparison.family_members import FamilyMember, explain_family_change
from sizetool.analysis.comparison.inline_contexts import InlineDefinitionTable
from sizetool.analysis.comparison.inlined_members import name_changed_function
from sizetool.analysis.comparison.library_code import is_library_code
from sizetool.analysis.comparison.library_users import LibraryUserFinder
from sizetool.analysis.comparison.matching import GroupIndex, RowMatching, find_rows_by_name, sum_by_index
from sizetool.analysis.comparison.reasons import (
    explain_inline_change,
    explain_size_change,
)
from sizetool.analysis.comparison.symbol_matching import EntityTable
from sizetool.analysis.grouping.intervals import IndexArray, split_intervals
from sizetool.analysis.grouping.keys import GROUPING_KEYS
from sizetool.results.diff import PADDING, ChangeReason, DiffRow
from sizetool.snapshot.columns import append_values
from sizetool.snapshot.tables import Int64Array, SnapshotFields

_NEW_SITE_REASONS = (ChangeReason.NEW_CODE, ChangeReason.MORE_INSTANTIATIONS, ChangeReason.MORE_SITES)


class SymbolDiffBuilder:
    """Entities have joint indices here. A matched old entity is grouped under the family of its match."""

    def __init__(self, matching: RowMatching[EntityTable]) -> None:
        self._matching = matching
        self._old, self._new = matching.old, matching.new
        self._joint_index, self._joint_count = matching.compute_joint_indices()
        self._removed_rows = np.flatnonzero(matching.old_to_new < 0)
        self._padding = compute_entity_padding(matching)
        self._size = self._stack_by_joint_index(self._old.size, self._new.size) - self._padding

    def compare_by_symbol(self) -> DiffColumns:
        def get_name(entity: int) -> str:
            side, row = self._resolve_entity(entity)
            return side.names[row]

        def describe_row(entity: int, change: DiffRow) -> DiffRow:
            side, row = self._resolve_entity(entity)
            reason, _ = explain_size_change(get_pair(self._size, entity), side.kind.item(row))
            change = self._add_location(change._replace(why=reason), entity)
            if side is self._new and (stage := self._matching.get_match_stage(row)):
                old_name = self._old.names[self._matching.new_to_old.item(row)]
                return change._replace(was=old_name if old_name != change.name else None, matched=stage)
            return change

        return self._append_unowned_rows(DiffColumns(self._size, get_name, describe_row))

    def compare_by_template(
        self, causes: InlineCauses | None = None, user_finder: LibraryUserFinder | None = None
    ) -> DiffColumns:
        """The inlined copies of `causes` move from their callers to the row of their out-of-line copies.

        With `user_finder`, a row of new library code names the project functions that need it.
        """
        family, names = self._families
        size = self._size if causes is None else self._size - causes.reassigned_size
        inlined_rows = _InlinedRows(causes, family, names) if causes else None
        names = inlined_rows.names if inlined_rows else names

        def sum_by_family(columns: Int64Array) -> Int64Array:
            return np.array([sum_by_index(family, column, len(names)) for column in columns])

        delta = size[1] - size[0]
        copy_count = self._stack_by_joint_index(self._old.instantiation_count, self._new.instantiation_count)
        out_of_line_size, family_copy_count = sum_by_family(size), sum_by_family(copy_count)
        literal_size = sum_by_family(
            self._stack_by_joint_index(self._old.literal_size, self._new.literal_size)
        )
        most_changed_entity = _find_group_argmax(family, np.abs(delta), len(names))

        def describe_row(row: int, change: DiffRow) -> DiffRow:
            change = explain_row(row, change)
            if user_finder is None or change.delta < 0 or not is_library_code(change.name, change.path):
                return change
            entities = self._family_index.find_rows(row)
            entities = entities[(entities < len(self._new.names)) & (self._size[0, entities] == 0)]
            is_mostly_new = 2 * size[1, entities].sum() >= change.delta
            has_new_sites = change.why in _NEW_SITE_REASONS
            return user_finder.add_users(
                change,
                entities.tolist() if is_mostly_new else [],
                inlined_rows.list_inlined_symbols(row) if inlined_rows and has_new_sites else [],
            )

        def explain_row(row: int, change: DiffRow) -> DiffRow:
            out_of_line_pair = get_pair(out_of_line_size, row)
            if inlined_rows and (
                described_change := inlined_rows.describe_row(row, change, out_of_line_pair)
            ):
                return described_change
            entity = most_changed_entity.item(row)
            side, side_row = self._resolve_entity(entity)
            if max(get_pair(family_copy_count, row)) > 1:
                members = self._list_members(row, size, copy_count)
                reason, detail = explain_family_change(change.name, members)
            else:
                reason, detail = explain_size_change(out_of_line_pair, side.kind.item(side_row))
            is_resized = reason in (ChangeReason.GREW, ChangeReason.SHRANK)
            literal_delta = literal_size[1, row] - literal_size[0, row]
            if (is_resized or not detail) and 2 * literal_delta / change.delta > 1:
                detail = ", ".join(filter(None, (detail, "mostly strings and constants")))
            change = self._add_location(change._replace(why=reason, detail=detail), entity)
            if side is self._new and (stage := self._matching.get_match_stage(side_row)):
                old_name = self._old.families[self._old.family[self._matching.new_to_old[side_row]]]
                return change._replace(was=old_name if old_name != change.name else None, matched=stage)
            return change

        total_size = out_of_line_size + inlined_rows.size if inlined_rows else out_of_line_size
        return self._append_unowned_rows(DiffColumns(total_size, names.__getitem__, describe_row))

    def _list_members(self, family: int, size: Int64Array, copy_count: Int64Array) -> list[FamilyMember]:
        entities = self._family_index.find_rows(family)
        return [
            FamilyMember(side.names[row], member_size, member_copy_count, side.kind.item(row))
            for (side, row), member_size, member_copy_count in zip(
                map(self._resolve_entity, entities.tolist()),
                zip(*size[:, entities].tolist(), strict=True),
                zip(*copy_count[:, entities].tolist(), strict=True),
                strict=True,
            )
        ]

    @cached_property
    def _family_index(self) -> GroupIndex:
        return GroupIndex(self._families[0])

    @cached_property
    def _families(self) -> tuple[Int64Array, list[str]]:
        """The family of each entity, and the families' names."""
        old, new, forward = self._old, self._new, self._matching.old_to_new
        new_family_of_old = np.full(len(old.families), -1)
        matched_rows = np.flatnonzero(forward >= 0)
        new_family_of_old[old.family[matched_rows]] = new.family[forward[matched_rows]]
        affected_families = np.unique(old.family[self._removed_rows])
        same_name_row = find_rows_by_name(
            [old.families[row] for row in affected_families.tolist()],
            new.families if len(affected_families) else [],
        )
        new_family_of_old[affected_families] = np.where(
            same_name_row >= 0, same_name_row, new_family_of_old[affected_families]
        )
        removed_families = affected_families[new_family_of_old[affected_families] < 0]
        new_family_of_old[removed_families] = len(new.families) + np.arange(len(removed_families))
        names = new.families + [old.families[row] for row in removed_families.tolist()]
        return append_values(new.family, new_family_of_old[old.family[self._removed_rows]]), names

    def _stack_by_joint_index(self, old: Int64Array, new: Int64Array) -> Int64Array:
        return np.array(
            [
                sum_by_index(self._joint_index, old, self._joint_count),
                np.pad(new, (0, len(self._removed_rows))),
            ]
        )

    def _resolve_entity(self, entity: int) -> tuple[EntityTable, int]:
        removed_index = entity - len(self._new.names)
        return (
            (self._new, entity) if removed_index < 0 else (self._old, self._removed_rows.item(removed_index))
        )

    def _add_location(self, change: DiffRow, entity: int) -> DiffRow:
        """A removed entity gets a path but no line, since lines refer to the new source."""
        side, row = self._resolve_entity(entity)
        return change._replace(
            path=side.get_path(row), line=side.line.item(row) or None if side is self._new else None
        )

    def _append_unowned_rows(self, columns: DiffColumns) -> DiffColumns:
        """Append rows for the bytes that no symbol owns. All padding is one row."""
        padding = self._padding.sum(axis=1).tolist()
        old, new = _sum_unowned_bytes(self._old, padding[0]), _sum_unowned_bytes(self._new, padding[1])
        names, row_count = list(new | old), columns.size.shape[1]
        size = np.array([[side.get(name, 0) for name in names] for side in (old, new)], np.int64)
        return DiffColumns(
            np.hstack([columns.size, size]),
            lambda row: columns.get_name(row) if row < row_count else names[row - row_count],
            lambda row, change: columns.describe_row(row, change) if row < row_count else change,
        )


class _InlinedRows:
    """Assigns each cause to the family row of its out-of-line copies, or to a new row."""

    def __init__(self, causes: InlineCauses, family: Int64Array, names: list[str]) -> None:
        self._causes, self.names = causes, names.copy()
        self._removed_rows = np.flatnonzero(causes.definitions.old_to_new < 0)
        cause_definitions = np.flatnonzero(causes.size.any(axis=0))
        rows = append_values(family, -1)[causes.body_entity[cause_definitions]]
        row_by_name = {name: row for row, name in enumerate(names)}
        for index in np.flatnonzero(rows < 0).tolist():
            side, row = self._resolve_definition(cause_definitions.item(index))
            name = side.names[row]
            if row_by_name.get(name, -1) >= len(names):  # the same name in another file
                name = f"{name} ({(side.paths[row] or '').rpartition('/')[2]})"
            if name not in row_by_name:  # else it is imported, or overloads a function of another file
                row_by_name[name] = len(self.names)
                self.names.append(name)
            rows[index] = row_by_name[name]
        self.size = np.array(
            [sum_by_index(rows, column[cause_definitions], len(self.names)) for column in causes.size]
        )
        self._site_count = np.array(
            [sum_by_index(rows, column[cause_definitions], len(self.names)) for column in causes.site_count]
        )
        abs_delta = np.abs(causes.size[1] - causes.size[0])[cause_definitions]
        self._definition = append_values(cause_definitions, -1)[
            _find_group_argmax(rows, abs_delta, len(self.names))
        ]

    def describe_row(self, row: int, change: DiffRow, out_of_line_size: tuple[int, int]) -> DiffRow | None:
        """Return None if the delta of the row's out-of-line copies dominates."""
        definition, size = self._definition.item(row), get_pair(self.size, row)
        inlined_delta, out_of_line_delta = size[1] - size[0], out_of_line_size[1] - out_of_line_size[0]
        has_moved = inlined_delta * out_of_line_delta < 0  # between the inlined and out-of-line copies
        if abs(out_of_line_delta) > abs(inlined_delta) * (4 if has_moved else 1):
            return None
        matching = self._causes.definitions
        side, side_row = self._resolve_definition(definition)
        old_row = matching.new_to_old.item(side_row) if side is matching.new else side_row
        new_row = side_row if side is matching.new else -1
        instantiation_counts = (
            matching.old.get_instantiation_count(old_row),
            matching.new.get_instantiation_count(new_row),
        )
        body_counts = get_pair(self._causes.body_count, definition)
        # An import has no body in the inline tree.
        body_counts = (
            body_counts if any(body_counts) else (min(out_of_line_size[0], 1), min(out_of_line_size[1], 1))
        )
        reason, detail = explain_inline_change(
            size, get_pair(self._site_count, row), body_counts, instantiation_counts
        )
        old_name = matching.old.names[old_row] if old_row >= 0 else None
        change = change._replace(
            why=reason,
            detail=detail,
            path=side.paths[side_row],
            line=_find_most_changed_line(matching, old_row, new_row),
            was=old_name if old_name != side.names[side_row] else None,
            matched=matching.get_match_stage(new_row) if new_row >= 0 else None,
        )
        return name_changed_function(change, matching, (old_row, new_row), inlined_delta)

    def list_inlined_symbols(self, row: int) -> list[str]:
        """The inlined functions of `row` in the new build, if their inlined size grew."""
        definition, (old_size, new_size) = self._definition.item(row), get_pair(self.size, row)
        functions = self._causes.definitions.new.list_functions(definition) if new_size > old_size else []
        return [function.symbol for function in functions if function.site_count]

    def _resolve_definition(self, definition: int) -> tuple[InlineDefinitionTable, int]:
        matching = self._causes.definitions
        removed_index = definition - len(matching.new_to_old)
        return (
            (matching.new, definition)
            if removed_index < 0
            else (matching.old, self._removed_rows.item(removed_index))
        )


def _find_most_changed_line(
    matching: RowMatching[InlineDefinitionTable], old_row: int, new_row: int
) -> int | None:
    """Of the overloads that share a row, the line of the one that changed most."""
    old, new = matching.old.list_overloads(old_row), matching.new.list_overloads(new_row)
    old_sizes = [size for _, size in old] if len(old) == len(new) else [0] * len(new)
    deltas = [(abs(size - old_size), line) for (line, size), old_size in zip(new, old_sizes, strict=True)]
    return max(deltas, default=(0, 0))[1] or None


def _find_group_argmax(group: IndexArray, value: Int64Array, group_count: int) -> Int64Array:
    """The row with the largest value in each group, or -1."""
    argmax = np.full(group_count, -1)
    order = np.argsort(value, kind="stable")
    argmax[group[order]] = order
    return argmax


def _sum_unowned_bytes(side: EntityTable, padding: int) -> dict[str, int]:
    labels = GROUPING_KEYS["template"].build_labels(
        split_intervals(side.snapshot, SnapshotFields.SYMBOLS, include_sites=False)
    )
    first_code, is_padding = len(side.families), find_unowned_padding(side)
    size = sum_by_index(labels.code, side.span_bytes * ~is_padding, first_code)[first_code:]
    rows = {labels.get_name(first_code + row): size.item(row) for row in np.flatnonzero(size).tolist()}
    return rows | {PADDING: rows.get(PADDING, 0) + padding + int(side.span_bytes[is_padding].sum())}
