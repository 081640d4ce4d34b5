"""BuildDelta: how a variant of a program differs from the user's build."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from sizetool.patch.edits import Edit, EditConflictError, apply_edits, group_edits_by_path


@dataclass(frozen=True, order=True)
class AttributeChange:
    """The function attributes that an edit adds and removes, by their names in LLVM IR."""

    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()


@dataclass(frozen=True, order=True)
class Rewrite:
    """The text edits of one change to one definition."""

    path: str  # of the definition
    symbols: tuple[str, ...]  # of its instantiations
    edits: tuple[Edit, ...]
    # Not empty if changing these attributes of the instantiations is the only effect of `edits`.
    # An evaluator may then skip the compiler's front end.
    attribute_change: AttributeChange = AttributeChange()

    @property
    def is_attribute_change(self) -> bool:
        return bool(self.attribute_change.added or self.attribute_change.removed)


@dataclass(frozen=True, order=True)
class SymbolAttribute:
    """An attribute that the compiler is told to give a function, with no edit to its source."""

    symbol: str
    attribute: str  # its name in LLVM IR


@dataclass(frozen=True, kw_only=True)
class BuildDelta:
    """A hashable value. `BuildDelta()` is the user's build, and `merge_deltas` combines several."""

    rewrites: tuple[Rewrite, ...] = ()
    files: frozendict[str, bytes | None] = frozendict()  # whole contents by resolved path; None deletes
    attributes: tuple[SymbolAttribute, ...] = ()
    compiler: str = ""  # replaces the build's; a C or C++ driver, which flags may follow
    removed_flags: tuple[str, ...] = ()  # driver flags, each with its separate value if it has one
    level: str = ""  # replaces every -O flag
    compile_flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()  # as the driver takes them, with -Wl, for those of the linker

    @property
    def edits(self) -> list[Edit]:
        return [edit for rewrite in self.rewrites for edit in rewrite.edits]

    @property
    def command_delta(self) -> Self:
        """The part that changes the build's commands rather than its sources."""
        return replace(self, rewrites=(), files=frozendict())

    @property
    def has_only_rewrites(self) -> bool:
        return replace(self, rewrites=()) == NO_DELTA

    def check_conflicts(self) -> None:
        """Raise EditConflictError unless all of its edits can be applied together."""
        for path, edits in group_edits_by_path(self.edits).items():
            if path in self.files:
                raise EditConflictError(f"one change edits {path} and another replaces it")
            apply_edits(b"", edits)


NO_DELTA = BuildDelta()


def merge_deltas(deltas: Iterable[BuildDelta]) -> BuildDelta:
    """The order of `deltas` matters only as it does on a command line: a later flag overrides an earlier."""
    deltas = list(deltas)
    files: dict[str, bytes | None] = {}
    for path, contents in (item for delta in deltas for item in delta.files.items()):
        if files.setdefault(path, contents) != contents:
            raise EditConflictError(f"two changes give {path} different contents")
    return BuildDelta(
        rewrites=tuple(sorted({rewrite for delta in deltas for rewrite in delta.rewrites})),
        files=frozendict(sorted(files.items())),
        attributes=tuple(sorted({attribute for delta in deltas for attribute in delta.attributes})),
        compiler=next((delta.compiler for delta in reversed(deltas) if delta.compiler), ""),
        removed_flags=tuple(sorted({flag for delta in deltas for flag in delta.removed_flags})),
        level=next((delta.level for delta in reversed(deltas) if delta.level), ""),
        compile_flags=tuple(flag for delta in deltas for flag in delta.compile_flags),
        link_flags=tuple(flag for delta in deltas for flag in delta.link_flags),
    )
