"""One binary's size over commits, as the history chart draws it."""

from dataclasses import dataclass

from sizetool.errors import InputError
from sizetool.results.history import HistoryPoint, SizeHistory


@dataclass(frozen=True)
class Timeline:
    points: tuple[HistoryPoint, ...]  # oldest first, and never empty
    budget: int | None
    points_by_growth: tuple[HistoryPoint, ...]

    @property
    def growth(self) -> int:
        return self.points[-1].size - self.points[0].size

    @property
    def remaining_budget(self) -> int:
        """`budget` minus the latest size; negative if the budget is exceeded."""
        return (self.budget or 0) - self.points[-1].size


def build_timeline(history: SizeHistory, preferred_name: str = "") -> Timeline:
    """The timeline of the only binary in `history`, or else of the one named `preferred_name`."""
    names = history.binaries
    if len(names) > 1 and preferred_name not in names:
        raise InputError(f"the history contains {', '.join(names)}; select one with --name")
    name = preferred_name if preferred_name in names else names[0]
    binary_history = SizeHistory(tuple(point for point in history.points if point.binary == name))
    return Timeline(binary_history.points, history.budgets.get(name), binary_history.grew_most())
