"""The JSON schemas of `suggest` and `candidates`. Field names are public, as keys and as attributes."""

from copy import replace

from msgspec import UNSET, Struct, UnsetType

from sizetool.results.benchmark import BenchmarkResult
from sizetool.results.levels import LevelSizes
from sizetool.results.numbers import Integer
from sizetool.results.rejections import RejectionCause
from sizetool.support.percentages import compute_percent

COMPILES = "compiles"
LINKS = "compiles, with no new undefined reference"
SKIPPED = "not checked: fails without the patch"


class SuggestedChange(Struct, frozen=True, kw_only=True):
    function: str = ""
    path: str = ""  # relative to the root
    line: Integer
    kind: str = ""
    category: str = ""
    reason: str = ""
    evidence: str = ""
    estimated: Integer
    saved: dict[str, Integer]  # by level, measured after the preceding changes
    diff: str = ""  # of this change alone
    places: int = 1  # the calls that a call-site change marks; `path` and `line` are still the callee's
    installed_headers: tuple[str, ...] = ()  # those that it edits, relative to the root


class RejectedCandidate(Struct, frozen=True, kw_only=True):
    function: str = ""
    path: str = ""
    line: Integer = 0
    category: str = ""
    reason: str = ""
    estimated: Integer = 0
    tried: bool = False
    cause: RejectionCause | UnsetType = UNSET  # cached, but not printed


class FilteredSizes(Struct, frozen=True):
    """The bytes that `--filter` matches, at the first level."""

    filter: str
    before: int
    after: int


class ExportChanges(Struct, frozen=True):
    """How a patch changes a binary's dynamic symbols, by their demangled names."""

    added: tuple[str, ...]
    removed: tuple[str, ...]


class VerifiedConfiguration(Struct, frozen=True):
    """The outcome of compiling the patch in a configuration that the search did not measure."""

    configuration: str  # the compiler, and how it differs from the build
    sources: tuple[str, ...]  # relative to the root
    result: str  # COMPILES, LINKS or SKIPPED


class LinkFlagSaving(Struct, frozen=True, kw_only=True):
    flag: str = ""
    size: Integer
    saved: Integer  # bytes, against the same objects linked without `flag`
    cost: str = ""

    def __post_init__(self) -> None:
        if self.size + self.saved <= 0:
            raise ValueError("a link flag's `size` + `saved` is not positive")

    @property
    def percent(self) -> float:
        return compute_percent(self.saved, self.size + self.saved)


class Suggestion(Struct, frozen=True):
    configs: tuple[LevelSizes, ...]  # the first is the one optimised for
    changes: tuple[SuggestedChange, ...]
    rejected: tuple[RejectedCandidate, ...]
    patch: bytes = b""
    root: str = ""  # the directory to apply it in
    ended: str = "finished"  # or "budget" or "interrupted"
    trials: tuple[tuple[Integer, Integer], ...] = ()  # the estimated and measured saving of each first trial
    notes: tuple[str, ...] = ()
    binary: str = ""
    compilers: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    command: tuple[str, ...] = ()  # that reproduces it
    part: FilteredSizes | None = None
    benchmark: BenchmarkResult | None = None
    test: str = ""  # the command that passed
    profile: str = ""
    relink: tuple[LinkFlagSaving, ...] = ()  # link flags that shrink the patched binary further
    installed_headers: tuple[str, ...] = ()  # those that the patch edits, also just to define a macro
    verified: tuple[VerifiedConfiguration, ...] = ()
    exports: ExportChanges | None = None  # None for an empty patch, or a binary that exports nothing

    def __post_init__(self) -> None:
        if not self.configs:
            raise ValueError("it has no configs")
        for level in self.configs:
            if any(level.name not in change.saved for change in self.changes):
                raise ValueError(f"a change has no saving at {level.name!r}")

    def strip_internal_fields(self) -> Suggestion:
        """The record as it is printed."""
        return replace(self, rejected=tuple(replace(row, cause=UNSET) for row in self.rejected))


class RankedCandidate(Struct, frozen=True):
    """A definition with an estimate, and no trial."""

    function: str
    path: str
    line: int
    category: str
    reason: str
    estimated: int
    sites: int
    inclusive: int
    excluded: str  # why `suggest` would not try it; empty if it would


class CandidateRanking(Struct, frozen=True):
    size: int
    candidates: tuple[RankedCandidate, ...]
