"""Refuses a build that cannot be measured, and a baseline that is not an earlier build of the same binary."""

from collections.abc import Mapping

import numpy as np

from sizetool.analysis.budgets.binary_names import is_declared_rename, normalize_binary_name
from sizetool.analysis.budgets.runtime_symbols import is_runtime_name
from sizetool.analysis.comparison.symbol_matching import strip_file_suffix
from sizetool.errors import InputError
from sizetool.snapshot.tables import QuantityFlags, Snapshot, SymbolKind, find_step_indices

_SLIM_LTO_SYMBOL = "__gnu_lto_slim"  # gcc defines it in each object that has no machine code
_UNREADABLE_SECTION = "[unreadable member]"
_LTO_REMEDY = "check the linked binary, or compile without -flto or with -ffat-lto-objects"
_LINKED_KINDS = ("executable", "shared library")  # a static PIE has the headers of a shared library
_MAX_SHARED_FRACTION = 0.1  # of the symbols of two unrelated programs
# The fewest symbols that show two programs to be unrelated, by how much their file names agree.
_MIN_SYMBOLS_SAME_NAME, _MIN_SYMBOLS_SAME_STEM, _MIN_SYMBOLS_NO_STEM = 8, 3, 1


def validate_measurable(snapshot: Snapshot, description: str) -> None:
    """Raise `InputError` if a member of `snapshot` has contents whose size is unknown until link time."""
    sections = snapshot.sections
    if slim_members := _find_slim_lto_members(snapshot):
        raise InputError(
            f"{description} cannot be measured: {sections.members[min(slim_members)]} holds gcc's LTO "
            f"bytecode and no machine code; {_LTO_REMEDY}"
        )
    for name, member in zip(sections.name, sections.member.tolist(), strict=True):
        if name == _UNREADABLE_SECTION:
            raise InputError(
                f"{description} cannot be measured: {sections.members[member]} is LLVM bitcode, or otherwise "
                f"no readable ELF object; for bitcode, {_LTO_REMEDY}, and else rebuild or remove the member"
            )
    for member in np.setdiff1d(np.arange(len(sections.members)), sections.member)[:1].tolist():
        raise InputError(
            f"{description} cannot be measured: {sections.members[member]} is missing or empty; "
            "build it again"
        )


def _find_slim_lto_members(snapshot: Snapshot) -> set[int]:
    """The members that define `_SLIM_LTO_SYMBOL`, or whose symbols are stripped and that load no contents."""
    sections, symbols = snapshot.sections, snapshot.symbols
    assert symbols is not None
    rows = list(zip(sections.name, sections.member.tolist(), sections.quantity_flags.tolist(), strict=True))
    if not (lto_members := {member for name, member, _ in rows if name.startswith(".gnu.lto_")}):
        return set()
    is_marker = np.array([symbol == _SLIM_LTO_SYMBOL for symbol in symbols.symbol], bool)
    marked_members = sections.member[find_step_indices(sections.start, symbols.position[is_marker])]
    stripped_members = lto_members - {
        member
        for name, member, flags in rows
        if name == ".symtab" or (flags & QuantityFlags.VM_SIZE and not name.startswith(".note"))
    }
    return stripped_members.union(marked_members.tolist())


def validate_baseline(old: Snapshot, new: Snapshot, renames: Mapping[str, str]) -> None:
    """Raise `InputError` if `old` is of another architecture, or of a binary that `renames` does not name."""
    old_name, new_name = (", ".join(build.name for build in side.builds) for side in (old, new))
    old_architectures, new_architectures = (
        sorted({build.architecture for build in side.builds} - {""}) for side in (old, new)
    )
    if old_architectures and new_architectures and old_architectures != new_architectures:
        raise InputError(
            f"the baseline {old_name} is for another architecture ({', '.join(old_architectures)}) than "
            f"{new_name} ({', '.join(new_architectures)}); keep a baseline for each architecture "
            "(in the Action, give each job its own name)"
        )
    if not is_declared_rename(old_name, new_name, renames) and (difference := _describe_difference(old, new)):
        raise InputError(
            f"the baseline {old_name} is of another binary than {new_name}: {difference}; use the "
            f"baseline of {new_name}, or if they are the same binary pass --rename {old_name}={new_name} "
            "(in the Action, the input renames)"
        )


def _describe_difference(old: Snapshot, new: Snapshot) -> str | None:
    old_kinds, new_kinds = (
        sorted({"linked file" if build.kind in _LINKED_KINDS else build.kind for build in side.builds})
        for side in (old, new)
    )
    if old_kinds != new_kinds:
        return f"the kind of file was {', '.join(old_kinds)}, and is now {', '.join(new_kinds)}"
    old_stems, new_stems = (
        sorted(normalize_binary_name(build.name) for build in side.builds) for side in (old, new)
    )
    if len(old_stems) != len(new_stems):
        return "the number of files differs"
    if [build.name for build in old.builds] == [build.name for build in new.builds]:
        min_symbol_count = _MIN_SYMBOLS_SAME_NAME
    elif old_stems == new_stems:
        min_symbol_count = _MIN_SYMBOLS_SAME_STEM
    elif not any(old_stems) or not any(new_stems):
        min_symbol_count = _MIN_SYMBOLS_NO_STEM
    else:
        return "the names differ by more than a version"
    if _are_unrelated(old, new, min_symbol_count):
        return "they have almost no symbols or source files in common"
    return None


def _are_unrelated(old: Snapshot, new: Snapshot, min_symbol_count: int) -> bool:
    old_symbols, new_symbols = _collect_symbol_names(old), _collect_symbol_names(new)
    symbol_count = min(len(old_symbols), len(new_symbols))
    if (
        symbol_count < min_symbol_count
        or len(old_symbols & new_symbols) > _MAX_SHARED_FRACTION * symbol_count
    ):
        return False
    old_units, new_units = _collect_unit_names(old), _collect_unit_names(new)
    return 2 * len(old_units & new_units) <= min(len(old_units), len(new_units))


def _collect_symbol_names(snapshot: Snapshot) -> set[str]:
    """The defined names without their scopes, so that a renamed namespace changes none."""
    symbols, names = snapshot.symbols, snapshot.names
    assert symbols is not None and names is not None
    families = list(names.families)
    rows = np.unique(names.family[symbols.kind != SymbolKind.IMPORT]).tolist()
    unqualified_names = {strip_file_suffix(families[row]).rpartition("::")[2] for row in rows}
    return {name for name in unqualified_names if name != "main" and not is_runtime_name(name)}


def _collect_unit_names(snapshot: Snapshot) -> set[str]:
    assert snapshot.origins is not None
    names = {unit.rpartition("/")[2] for unit in snapshot.origins.units}
    names -= {"", "<artificial>", *snapshot.sections.members}
    return {name for name in names if not is_runtime_name(name)}
