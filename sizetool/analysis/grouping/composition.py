"""The breakdown of each file's bytes by kind, and the rows of the bar charts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from sizetool.analysis.grouping.query import GroupingQuery
from sizetool.analysis.grouping.row_limits import format_remainder_name
from sizetool.analysis.grouping.views import build_view, group_snapshot
from sizetool.snapshot.tables import Int64Array, Snapshot

NameFilter = Callable[[str], object] | None  # selects the names that get a separate bar
PART_NAMES = ("out-of-line code", "inlined code", "data", "tables, padding, other")
_PART_OF_KIND = {"code": 0, "inlined code": 1, "data": 2, "literals": 2}


@dataclass(frozen=True)
class ChartBar:
    name: str
    parts: tuple[int, ...]
    count: int = 0  # of copies or sites
    line: int | None = None  # of its definition
    is_remainder: bool = False

    @property
    def total(self) -> int:
        return sum(self.parts)


@dataclass(frozen=True)
class FileComposition:
    """One row per file, largest first."""

    name: Sequence[str]
    size: Int64Array
    ram: Int64Array
    parts: Int64Array  # a column for each of `PART_NAMES`; they sum to `size`

    @property
    def part_totals(self) -> list[int]:
        """The sum of each part over all files."""
        return [int(part) for part in self.parts.sum(axis=0)]

    def build_bars(self) -> list[ChartBar]:
        """Sections under 1% are one bar: a dozen of them would fill a small program's chart."""
        is_section = np.array([name.startswith("[section ") for name in self.name], bool)
        is_small = is_section & (self.size > 0) & (100 * self.size < self.size.sum())
        is_small &= np.count_nonzero(is_small) > 1
        bars = [
            ChartBar(self.name[row], tuple(self.parts[row].tolist()))
            for row in np.flatnonzero(~is_small).tolist()
        ]
        bars.append(
            ChartBar(
                f"[{np.count_nonzero(is_small)} small sections]",
                tuple(self.parts[is_small].sum(axis=0).tolist()),
            )
        )
        return sorted((bar for bar in bars if bar.total), key=lambda bar: -bar.total)


def compute_composition(snapshot: Snapshot) -> FileComposition:
    files, kinds = group_snapshot(snapshot, GroupingQuery(("file", "kind")))
    part_index = [
        _PART_OF_KIND.get(kinds.labels.get_name(code), len(PART_NAMES) - 1) for code in kinds.code.tolist()
    ]
    parts = np.zeros((len(files.code), len(PART_NAMES)), np.int64)
    np.add.at(parts, (kinds.parent, np.array(part_index, np.intp)), kinds.measures["size"])
    is_nonempty = (files.measures["size"] > 0) | (files.measures["ram"] > 0)
    names = [files.labels.get_name(code) for code in files.code[is_nonempty].tolist()]
    return FileComposition(
        names, files.measures["size"][is_nonempty], files.measures["ram"][is_nonempty], parts[is_nonempty]
    )


def build_template_bars(snapshot: Snapshot, limit: int, name_filter: NameFilter) -> list[ChartBar]:
    (level,) = group_snapshot(snapshot, GroupingQuery(("template",)))
    columns = (level.code.tolist(), level.measures["size"].tolist(), level.measures["count"].tolist())
    rows = zip(*columns, strict=True)
    return limit_bars(
        [ChartBar(level.labels.get_name(code), (size,), count) for code, size, count in rows if size],
        limit,
        name_filter,
    )


def build_inline_bars(snapshot: Snapshot, limit: int, name_filter: NameFilter) -> list[ChartBar]:
    """Bars of exclusive bytes and inlined callees' bytes. They overlap, so there is no remainder."""
    rows = build_view(
        snapshot, GroupingQuery(("inline",), sort="inclusive"), None if name_filter else limit
    ).rows
    selected_rows = [row for row in rows if row.inclusive and (not name_filter or name_filter(row.name))][
        :limit
    ]
    return [
        ChartBar(row.name, (row.size, row.inclusive - row.size), row.count, row.line) for row in selected_rows
    ]


def limit_bars(bars: Sequence[ChartBar], limit: int, name_filter: NameFilter = None) -> list[ChartBar]:
    """The first `limit` of `bars` that `name_filter` accepts, then a remainder for all the others."""
    selected: list[ChartBar] = []
    omitted: list[ChartBar] = []
    for bar in bars:
        (
            selected if len(selected) < limit and (not name_filter or name_filter(bar.name)) else omitted
        ).append(bar)
    if not omitted:
        return selected
    parts = tuple(map(sum, zip(*(bar.parts for bar in omitted), strict=True)))
    return [
        *selected,
        ChartBar(
            format_remainder_name(len(omitted)), parts, sum(bar.count for bar in omitted), is_remainder=True
        ),
    ]
