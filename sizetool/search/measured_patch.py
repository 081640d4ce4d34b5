"""A patch with the size after each of its changes."""

from collections.abc import Iterator
from dataclasses import dataclass

from sizetool.protocols.changes import Change, Patch


@dataclass(frozen=True)
class MeasuredPatch:
    patch: Patch
    sizes: tuple[int, ...]  # before any change, then after each

    @property
    def size(self) -> int:
        return self.sizes[-1]

    @property
    def saved(self) -> int:
        return self.sizes[0] - self.size

    def iter_savings(self) -> Iterator[tuple[Change, int]]:
        for index, change in enumerate(self.patch):
            yield change, self.sizes[index] - self.sizes[index + 1]

    def append_change(self, change: Change, growth: int) -> MeasuredPatch:
        return MeasuredPatch((*self.patch, change), (*self.sizes, self.size + growth))

    def shift_sizes(self, offset: int) -> MeasuredPatch:
        return MeasuredPatch(self.patch, tuple(size + offset for size in self.sizes))

    def get_prefix(self, change_count: int) -> MeasuredPatch:
        return MeasuredPatch(self.patch[:change_count], self.sizes[: change_count + 1])
