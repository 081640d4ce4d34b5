"""A snapshot's bytes, summed by the keys of a query."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from sizetool.snapshot.tables import BuildInfo


class ScanRow(NamedTuple):
    """A tuple, since a view may have a million rows. Its sizes are the sums of its children's."""

    name: str
    size: int
    file_size: int
    vm_size: int
    ram: int
    count: int  # type: ignore[assignment]  # of copies, of sites, or of symbols: see docs/guides/scan.md
    inclusive: int = 0  # at and below the key `inline`; it overlaps between rows, so 0 for a remainder
    identical: int = 0  # with `ScanView.waste`
    similar: int = 0
    path: str | None = None
    line: int | None = None
    aliases: tuple[str, ...] = ()
    children: tuple[ScanRow, ...] = ()
    others: int = 0  # for a remainder, the number of rows that it aggregates

    @property
    def mean(self) -> int | None:
        return round(self.size / self.count) if self.count else None

    @property
    def sites(self) -> int:
        return self.count

    @property
    def quantities(self) -> dict[str, int]:
        """The sizes, by the names that `--quantity` and sizetool.toml use."""
        return {"size": self.size, "file_size": self.file_size, "vm_size": self.vm_size, "ram": self.ram}


@dataclass(frozen=True)
class ScanView:
    keys: tuple[str, ...]  # outermost first
    sort: str
    waste: bool
    filter: re.Pattern[str] | None
    filter_keys: tuple[str, ...]
    rows: tuple[ScanRow, ...]  # largest first; they sum to `total`
    total: ScanRow  # of the bytes that `filter` matches
    whole: ScanRow  # of the input
    builds: tuple[BuildInfo, ...]
    producers: tuple[str, ...]

    def share(self, row: ScanRow) -> float | None:
        """The row's percentage of `total.size`."""
        return 100 * row.size / self.total.size if self.total.size else None

    def share_of_whole(self, row: ScanRow) -> float | None:
        return 100 * row.size / self.whole.size if self.whole.size else None
