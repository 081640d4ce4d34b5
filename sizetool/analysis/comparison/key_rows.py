"""Compares by any other key of `scan`. Rows are matched by name, and then by a hash of their content."""

from bisect import bisect_left
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from sizetool.analysis.comparison.diff_columns import DiffColumns, get_pair
from sizetool.analysis.comparison.matching import NAME_STAGE, RowMatching, hash_integers, sum_by_index
from sizetool.analysis.comparison.reasons import explain_inline_change, explain_size_change
from sizetool.analysis.comparison.symbol_matching import EntityTable
from sizetool.analysis.grouping.intervals import split_intervals
from sizetool.analysis.grouping.keys import OptionalLocation
from sizetool.analysis.grouping.query import GroupingQuery
from sizetool.analysis.grouping.views import group_snapshot
from sizetool.results.diff import DiffRow
from sizetool.snapshot.columns import append_values
from sizetool.snapshot.tables import Int64Array, QuantityFlags, Snapshot, SpanRole

_RENAMABLE_KEYS = ("namespace", "file", "function-file", "unit", "inline")


class KeyGroups:
    """One build's rows under a key, in the order of their codes: for lines, by file and line."""

    def __init__(
        self,
        snapshot: Snapshot,
        query: GroupingQuery,
        quantity: str,
        get_joint_indices: Callable[[], Int64Array],
    ) -> None:
        self._snapshot, self._query, self._get_joint_indices = snapshot, query, get_joint_indices
        level = group_snapshot(snapshot, query)[0]
        order = np.argsort(level.code)
        self._labels, self._code = level.labels, level.code[order]
        self.size, self.count = level.measures[quantity][order], level.measures["count"][order]

    def get_name(self, row: int) -> str:
        return self._labels.get_name(self._code.item(row))

    def get_location(self, row: int) -> OptionalLocation:
        return self._labels.get_location(self._code.item(row))

    def decode_lines(self, file_indices: dict[str | None, int]) -> tuple[Int64Array, Int64Array]:
        """For the key `line`: each row's file index, and its line or 0. A file's codes are contiguous."""
        file, line = np.zeros((2, len(self._code)), np.int64)
        start = 0
        while start < len(file):
            path, first_line = self.get_location(start)
            end = self._find_file_end(path, start) if path else start + 1
            file[start:end] = file_indices.setdefault(path, len(file_indices))
            line[start:end] = self._code[start:end] - self._code[start] + (first_line or 0)
            start = end
        return file, line

    def _find_file_end(self, path: str, start: int) -> int:
        return bisect_left(
            range(len(self._code)), True, start, key=lambda row: self.get_location(row)[0] != path
        )

    @cached_property
    def locations(self) -> list[OptionalLocation]:
        return list(map(self._labels.get_location, self._code.tolist()))

    @cached_property
    def content_hash(self) -> NDArray[np.uint64]:
        """A hash of each row's byte count per function. It is invariant under moves and renames."""
        intervals = split_intervals(self._snapshot, self._query.required_fields, include_sites=False)
        assert self._snapshot.names is not None
        symbol_hash = append_values(
            hash_integers(self._get_joint_indices())[self._snapshot.names.label], np.uint64(0)
        )
        spans = intervals.spans
        is_loaded = self._snapshot.sections.quantity_flags[spans.section] & QuantityFlags.VM_SIZE != 0
        # Exclude symbol table entries, whose size depends on the name.
        span_hash = symbol_hash[np.maximum(spans.owner, -1)] * (is_loaded & (spans.role != SpanRole.SYMBOL))
        hashes = span_hash[intervals.span] * intervals.length.view(np.uint64)
        hash_by_code = np.zeros(int(self._code.max(initial=0)) + 1, np.uint64)
        np.add.at(hash_by_code, self._labels.code[: len(hashes)], hashes)
        return hash_by_code[self._code]


def compare_by_key(
    old: Snapshot,
    new: Snapshot,
    query: GroupingQuery,
    quantity: str,
    get_entity_matching: Callable[[], RowMatching[EntityTable]],
) -> DiffColumns:
    """`get_entity_matching` is called only if matching by name leaves rows unmatched."""
    old_groups = KeyGroups(old, query, quantity, lambda: get_entity_matching().compute_joint_indices()[0])
    new_groups = KeyGroups(new, query, quantity, lambda: np.arange(len(get_entity_matching().new_to_old)))
    matching = RowMatching(old_groups, new_groups, (len(old_groups.size), len(new_groups.size)))
    key = query.keys[0]
    if key == "line":
        _match_lines(matching)
    elif key == "inline":
        _match_inlines(matching)
    else:
        matching.match_by_key(NAME_STAGE, KeyGroups.get_name)
    if key in _RENAMABLE_KEYS and matching.has_unmatched_rows:
        matching.match_by_columns("renamed", old_groups.content_hash, new_groups.content_hash)
    return _build_diff_columns(matching, key)


def _match_inlines(matching: RowMatching[KeyGroups]) -> None:
    """Overloads share a name, and their line numbers can shift, so size and count are keys too."""
    matching.match_by_key(
        NAME_STAGE,
        lambda side, row: (
            side.get_name(row),
            side.locations[row][0],
            side.size.item(row),
            side.count.item(row),
        ),
    )
    matching.match_by_key(
        NAME_STAGE,
        lambda side, row: (side.get_name(row), side.locations[row][0], side.count.item(row)),
        unique=True,
    )
    matching.match_by_key(NAME_STAGE, lambda side, row: (side.get_name(row), side.locations[row]))
    matching.match_by_key("moved", lambda side, row: (side.get_name(row), side.locations[row][0]))
    matching.match_by_key("moved", KeyGroups.get_name)


def _match_lines(matching: RowMatching[KeyGroups]) -> None:
    """Lines with unchanged content are anchors. A changed line is assumed to shift with its anchor."""
    old, new = matching.old, matching.new
    file_indices: dict[str | None, int] = {}
    (old_file, old_line), (new_file, new_line) = (
        old.decode_lines(file_indices),
        new.decode_lines(file_indices),
    )

    def hash_location(file: Int64Array, line: Int64Array) -> NDArray[np.uint64]:
        return np.where(line != 0, hash_integers(file << 32 ^ line), np.uint64(0))

    def predict_locations(step: int) -> NDArray[np.uint64]:
        """Hash each old line, shifted like the nearest anchor above it (`step` 1) or below it (-1)."""
        matched_row, file, line = matching.old_to_new[::step], old_file[::step], old_line[::step]
        is_anchor = (matched_row >= 0) & (line > 0) & (append_values(new_file, -1)[matched_row] == file)
        anchor = np.maximum.accumulate(np.where(is_anchor, np.arange(len(line)), 0))
        shift = (append_values(new_line, 0)[matched_row] - line)[anchor] * (
            is_anchor[anchor] & (file[anchor] == file)
        )
        return hash_location(file, (line + shift) * (line > 0))[::step]

    matching.match_by_key(
        NAME_STAGE,
        lambda side, row: None if (old_line if side is old else new_line).item(row) else side.get_name(row),
    )
    new_location, content_and_file = (
        hash_location(new_file, new_line),
        (old.content_hash + hash_integers(old_file), new.content_hash + hash_integers(new_file)),
    )
    matching.match_by_columns("moved", *content_and_file, unique=True)
    for step in (1, -1):
        matching.match_by_columns(
            "moved", predict_locations(step) + old.content_hash, new_location + new.content_hash
        )
    matching.match_by_columns("moved", *content_and_file)
    matching.match_by_columns("moved", old.content_hash, new.content_hash)  # to another file
    for step in (1, -1):
        matching.match_by_columns("moved", predict_locations(step), new_location)
    matching.match_by_columns(NAME_STAGE, hash_location(old_file, old_line), new_location)


def _build_diff_columns(matching: RowMatching[KeyGroups], key: str) -> DiffColumns:
    old, new = matching.old, matching.new
    joint_index, joint_count = matching.compute_joint_indices()
    removed_rows = np.flatnonzero(matching.old_to_new < 0)
    size = np.array(
        [sum_by_index(joint_index, old.size, joint_count), np.pad(new.size, (0, len(removed_rows)))]
    )
    site_count = np.array(
        [sum_by_index(joint_index, old.count, joint_count), np.pad(new.count, (0, len(removed_rows)))]
    )

    def resolve_row(row: int) -> tuple[KeyGroups, int]:
        return (new, row) if row < len(new.size) else (old, removed_rows.item(row - len(new.size)))

    def get_name(row: int) -> str:
        side, side_row = resolve_row(row)
        return side.get_name(side_row)

    def describe_row(row: int, change: DiffRow) -> DiffRow:
        if change.name.startswith("["):
            return change
        side, side_row = resolve_row(row)
        reason, detail = explain_size_change(get_pair(size, row))
        if key == "inline" and all(get_pair(site_count, row)):
            reason, detail = explain_inline_change(get_pair(size, row), get_pair(site_count, row))
        path, line = (
            (change.name, None) if key in ("file", "function-file", "unit") else side.get_location(side_row)
        )
        change = change._replace(why=reason, detail=detail, path=path, line=line if side is new else None)
        if side is new and (stage := matching.get_match_stage(row)):
            old_name = old.get_name(matching.new_to_old.item(row))
            return change._replace(was=old_name, matched=stage) if old_name != change.name else change
        return change

    return DiffColumns(size, get_name, describe_row)
