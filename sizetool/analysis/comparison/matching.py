"""Matches the rows of two builds in named stages. Each stage gets the rows that stricter ones left."""

from collections.abc import Callable, Hashable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sizetool.analysis.grouping.intervals import IndexArray
from sizetool.snapshot.tables import Int64Array

NAME_STAGE = "name"


class RowMatching[Side]:
    """Matches row indices. `Side` is the per-build data that a stage's key function reads."""

    def __init__(self, old: Side, new: Side, row_counts: tuple[int, int]) -> None:
        self.old, self.new = old, new
        self.old_to_new = np.full(row_counts[0], -1)  # -1 if unmatched
        self.new_to_old = np.full(row_counts[1], -1)
        self._stage_index = np.zeros(row_counts[1], np.uint8)
        self._stage_names = [NAME_STAGE]

    @property
    def has_unmatched_rows(self) -> bool:
        """Whether both sides have unmatched rows, so that a further stage could match some."""
        return bool((self.old_to_new < 0).any() and (self.new_to_old < 0).any())

    def record_matches(
        self, stage: str, old_rows: Int64Array | list[int], new_rows: Int64Array | list[int]
    ) -> None:
        self.old_to_new[old_rows], self.new_to_old[new_rows] = new_rows, old_rows
        self._stage_index[new_rows] = len(self._stage_names)
        self._stage_names.append(stage)

    def match_by_key(self, stage: str, key: Callable[[Side, int], Hashable], unique: bool = False) -> None:
        """Match rows with equal `key`, in order; if `unique`, only unambiguous ones. None never matches."""
        if not self.has_unmatched_rows:
            return
        code_by_key: dict[Hashable, int] = {None: 0}
        old_keys, new_keys = (
            np.zeros(len(self.old_to_new), np.int64),
            np.zeros(len(self.new_to_old), np.int64),
        )
        for side, matched_row, column in (
            (self.old, self.old_to_new, old_keys),
            (self.new, self.new_to_old, new_keys),
        ):
            rows = np.flatnonzero(matched_row < 0)
            column[rows] = [code_by_key.setdefault(key(side, row), len(code_by_key)) for row in rows.tolist()]
        self.match_by_columns(stage, old_keys, new_keys, unique)

    def match_by_columns(
        self, stage: str, old_keys: IndexArray, new_keys: IndexArray, unique: bool = False
    ) -> None:
        """Like `match_by_key`, with an integer key per row. Zero never matches."""
        old_rows, new_rows = (
            _sort_unmatched_rows(self.old_to_new, old_keys),
            _sort_unmatched_rows(self.new_to_old, new_keys),
        )
        old_keys, new_keys = old_keys[old_rows], new_keys[new_rows]
        rank = np.arange(len(old_keys)) - old_keys.searchsorted(old_keys)
        start, end = new_keys.searchsorted(old_keys), new_keys.searchsorted(old_keys, "right")
        is_matched = start + rank < end
        if unique:
            is_matched &= (end - start == 1) & (
                old_keys.searchsorted(old_keys, "right") - old_keys.searchsorted(old_keys) == 1
            )
        self.record_matches(stage, old_rows[is_matched], new_rows[(start + rank)[is_matched]])

    def get_match_stage(self, new_row: int) -> str | None:
        """The stage that matched `new_row`, or None if it was matched by name."""
        stage = self._stage_names[self._stage_index.item(new_row)]
        return None if stage == NAME_STAGE else stage

    def compute_joint_indices(self) -> tuple[Int64Array, int]:
        """Return the old rows' joint indices, and the joint row count. New rows keep their own index."""
        is_removed = self.old_to_new < 0
        new_count = len(self.new_to_old)
        return np.where(is_removed, new_count + np.cumsum(is_removed) - 1, self.old_to_new), new_count + int(
            is_removed.sum()
        )


class GroupIndex:
    """Looks up the rows of `keys` that have a given value."""

    def __init__(self, keys: IndexArray) -> None:
        self._order = np.argsort(keys, kind="stable")
        self._sorted_keys = keys[self._order].astype(np.int64)

    def find_rows(self, key: int) -> Int64Array:
        return self._order[slice(*self._sorted_keys.searchsorted((key, key + 1)))]


def _sort_unmatched_rows(matched_row: Int64Array, key: IndexArray) -> Int64Array:
    rows = np.flatnonzero((matched_row < 0) & (key != 0))
    return rows[np.argsort(key[rows], kind="stable")]


def find_rows_by_name(old_names: list[str], new_names: list[str]) -> Int64Array:
    """The index of each of `old_names` in `new_names`, which are distinct, or -1."""
    row_by_name = dict(zip(new_names, range(len(new_names)), strict=True))
    return np.fromiter((row_by_name.get(name, -1) for name in old_names), np.int64, len(old_names))


def sum_by_index(indices: IndexArray, values: ArrayLike, min_length: int) -> Int64Array:
    """The sum of `values` for each index in `indices`. Exact below 2**53."""
    return np.bincount(indices, np.asarray(values), min_length).astype(np.int64)


def hash_integers(numbers: IndexArray) -> NDArray[np.uint64]:
    """Hash each of `numbers`, so that a sum of the hashes is a hash of the multiset."""
    hashes: NDArray[np.uint64] = (numbers.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    hashes ^= hashes >> np.uint64(29)
    hashes *= np.uint64(0xBF58476D1CE4E5B9)
    hashes ^= hashes >> np.uint64(32)
    return hashes
