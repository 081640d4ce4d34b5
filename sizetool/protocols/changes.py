"""What a transformation proposes to the search."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum

from sizetool.analysis.inlining.definitions import InlinedDefinition
from sizetool.patch.delta import AttributeChange, BuildDelta, Rewrite, merge_deltas
from sizetool.patch.edits import Edit
from sizetool.results.rejections import Rejection


class Category(StrEnum):
    DIAGNOSTIC = "diagnostic"
    ERROR_PATH = "error-path"
    TYPE_ID = "type-id"
    ONE_TIME_INIT = "one-time-init"
    REGISTRATION = "registration"
    PRINTING = "printing"
    LIFETIME = "lifetime"
    OUTSIDE_LOOPS = "outside-loops"  # MLIR: no loop or recursion runs the call
    GENERAL = "general"


class Evidence(StrEnum):
    """What the source shows about the run-time cost of a change."""

    NONE = ""
    COLD = "cold by structure"  # control flow shows that the moved code seldom runs
    OUTSIDE_LOOPS = "outside loops"  # no loop in any inline chain repeats the added call
    AMORTISED = "amortised in loops"  # each loop around it costs far more than the added call


@dataclass(frozen=True)
class ChangeKind:
    """The traits that all changes of one transformation share. The search never branches on `name`."""

    name: str  # the `kind` in reports
    is_partial: bool = False  # it moves some calls or blocks out of line, and the hot part stays inline
    affects_out_of_line_copies: bool = False  # it also recompiles the copies that were never inlined
    requires_all: bool = False  # it overrides the author's explicit choice, so only --all tries it


@dataclass(frozen=True)
class MovedCalls:
    """The inlined copies at some of a definition's calls."""

    locations: tuple[tuple[str, int], ...]  # the path and line of each call


@dataclass(frozen=True)
class MovedBlocks:
    """Parts of a definition's body."""

    spans: tuple[tuple[int, int], ...]  # byte offsets in the definition's file


@dataclass(frozen=True, eq=False, kw_only=True)
class Change:
    """One reviewable change to one definition. Changes to different definitions combine freely."""

    definition: InlinedDefinition
    kind: ChangeKind
    delta: BuildDelta
    category: Category
    reason: str
    evidence: Evidence
    moved_code: MovedCalls | MovedBlocks | None = None  # for a profile to weigh; None for the whole function
    share: float = 1.0  # the estimated fraction of the definition's inlined bytes that it moves out of line
    speed_risk: Rejection | None = None  # applies unless --all is given, or a profile shows the code is cold
    mark_count: int = 1  # the separate attributes that a reviewer has to read
    declaration_count: int = 0  # the special members that it adds to a class


@dataclass(frozen=True)
class Proposal:
    """A language's classification of one definition, and the alternative changes to it."""

    definition: InlinedDefinition
    category: Category
    reason: str
    changes: tuple[Change, ...] = ()
    refusal: str = ""  # the precondition that rules out a change to the whole function


type Patch = tuple[Change, ...]  # in the order in which the search took them


def merge_changes(changes: Iterable[Change]) -> BuildDelta:
    return merge_deltas(change.delta for change in changes)


def create_rewrite_delta(
    definition: InlinedDefinition, edits: Iterable[Edit], attribute_change: AttributeChange | None = None
) -> BuildDelta:
    """The delta of text `edits`. Pass `attribute_change` if that is their only effect."""
    rewrite = Rewrite(
        definition.path, definition.symbols, tuple(edits), attribute_change or AttributeChange()
    )
    return BuildDelta(rewrites=(rewrite,))
