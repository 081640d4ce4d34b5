"""The result records of `check`."""

from dataclasses import dataclass
from enum import StrEnum

from sizetool.results.diff import Diff, DiffRow, compute_optional_percent
lazy from sizetool.results.suggestion import Suggestion


class BudgetStatus(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    ACCEPTED = "accepted"  # it exceeds the growth limit, and a reason was given
    NO_BASELINE = "no baseline"


@dataclass(frozen=True)
class BudgetVerdict:
    """The result of one budget on one binary."""

    budget: str
    binary: str
    old: int | None  # None without a baseline
    new: int
    max: int | None
    allowed_growth: int | None  # in bytes, the noise floor included
    status: BudgetStatus
    causes: tuple[DiffRow, ...] = ()  # the rows that grew in its scope; empty if `whole`
    whole: bool = False  # whether it limits the `size` of the whole binary

    @property
    def delta(self) -> int | None:
        return None if self.old is None else self.new - self.old

    @property
    def percent(self) -> float | None:
        return None if self.old is None else compute_optional_percent(self.new - self.old, self.old)

    @property
    def over_max(self) -> bool:
        return self.max is not None and self.new > self.max

    @property
    def over_growth(self) -> bool:
        return self.allowed_growth is not None and (self.delta or 0) > self.allowed_growth

    def excess(self, size: int, accepted: bool) -> int:
        """The bytes by which `size` exceeds the limits, or 0. `accepted` waives the growth limit."""
        limits = [size if self.max is None else self.max]
        if self.old is not None and self.allowed_growth is not None and not accepted:
            limits.append(self.old + self.allowed_growth)
        return max(size - min(limits), 0)


@dataclass(frozen=True)
class CheckedBinary:
    """One binary of a check."""

    name: str
    size: int
    diff: Diff | None  # None without a baseline
    fix: Suggestion | None = None  # the result of the patch search, if one ran


@dataclass(frozen=True)
class CheckResult:
    binaries: tuple[CheckedBinary, ...]
    verdicts: tuple[BudgetVerdict, ...]
    acceptance: str | None = None  # the reason that was given for growth
    remarks: tuple[str, ...] = ()  # about the run, such as which baseline it used

    @property
    def failures(self) -> tuple[BudgetVerdict, ...]:
        return tuple(verdict for verdict in self.verdicts if verdict.status is BudgetStatus.FAILED)

    @property
    def passed(self) -> bool:
        return not self.failures
