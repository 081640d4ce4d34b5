"""Why a change is not in the patch. Code reads the cause; the message is only displayed."""

from dataclasses import dataclass
from enum import StrEnum, auto


class RejectionCause(StrEnum):
    # Before any trial.
    PRECONDITION = auto()
    NO_EVIDENCE = auto()  # nothing shows that the code is cold, or cheap to call
    TIGHT_LOOP = auto()
    HOT_IN_PROFILE = auto()
    # A trial failed.
    CONFLICT = auto()
    BUILD_FAILED = auto()  # or a check of the binary, such as --test
    UNFINISHED = auto()  # a tool timed out or was killed
    # A trial was measured.
    SAVING_TOO_SMALL = auto()
    GROWS_OTHER_LEVEL = auto()
    SLOWDOWN = auto()

    @property
    def is_lifted_by_all(self) -> bool:
        """Whether `--all` tries such a change."""
        return self in (RejectionCause.NO_EVIDENCE, RejectionCause.TIGHT_LOOP)

    @property
    def is_speed_cost(self) -> bool:
        """Whether a loop, a profile or a benchmark shows that the change would slow the program."""
        return self in (RejectionCause.TIGHT_LOOP, RejectionCause.HOT_IN_PROFILE, RejectionCause.SLOWDOWN)


@dataclass(frozen=True)
class Rejection:
    cause: RejectionCause
    message: str
