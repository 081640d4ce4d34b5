"""The rows of a comparison as columns. Records are created only for the rows that are displayed."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sizetool.results.diff import DiffRow, make_remainder_row
from sizetool.snapshot.tables import Int64Array


@dataclass(frozen=True)
class DiffColumns:
    size: Int64Array  # two rows: old and new. Includes unchanged items
    get_name: Callable[[int], str]
    describe_row: Callable[[int, DiffRow], DiffRow]  # adds the reason and the location

    def list_changes(
        self, limit: int | None, name_filter: Callable[[str], object] | None = None
    ) -> tuple[DiffRow, ...]:
        """The `limit` largest changes that `name_filter` accepts, and a remainder for all other changes."""
        delta = self.size[1] - self.size[0]
        changed_rows = np.flatnonzero(delta)
        changed_rows = changed_rows[np.lexsort((-delta[changed_rows], -np.abs(delta[changed_rows])))]
        selected_rows = changed_rows.tolist() if name_filter else changed_rows[:limit].tolist()
        selected_rows = (
            [row for row in selected_rows if name_filter(self.get_name(row))][:limit]
            if name_filter
            else selected_rows
        )
        rows = [
            self.describe_row(row, DiffRow(self.get_name(row), old, new))
            for row, old, new in zip(selected_rows, *self.size[:, selected_rows].tolist(), strict=True)
        ]
        if omitted_count := len(changed_rows) - len(selected_rows):
            old, new = (
                self.size[:, changed_rows].sum(axis=1) - self.size[:, selected_rows].sum(axis=1)
            ).tolist()
            rows.append(make_remainder_row(omitted_count, old, new))
        return tuple(rows)


def get_pair(column: Int64Array, row: int) -> tuple[int, int]:
    """The old and the new value of `column` at `row`."""
    return column.item(0, row), column.item(1, row)
