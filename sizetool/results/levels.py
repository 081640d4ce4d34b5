"""The JSON schema of a binary's size before and after a patch."""

from msgspec import Struct

from sizetool.results.numbers import Integer
from sizetool.support.percentages import compute_percent


class LevelSizes(Struct, frozen=True):
    name: str  # of the optimisation level, such as O2
    before: Integer
    after: Integer

    @property
    def saved(self) -> int:
        return self.before - self.after

    def compute_percent(self, saved: int) -> float:
        """`saved` as a percentage of `before`."""
        return compute_percent(saved, self.before)
