"""Compares the compiler and flags of the units that two builds share.

A unit that only one build links, such as a member of libgcc, is not a change of compiler or flags.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from sizetool.snapshot.producers import parse_producer
from sizetool.snapshot.tables import Snapshot

_CODE_FLAG = re.compile(r"-(?:[DUOfm]|std|ansi|pg|-target|-param|-defsym|-coverage)")
# Flags that affect only diagnostics and debug info.
_SIZE_NEUTRAL_FLAG = re.compile(
    r"-f(?:no-)?(?:debug|diagnostics|color|message|record|standalone|var-tracking|limit-debug|dwarf)"
)
# libgcc compiles one source file many times with different flags, so its path does not identify a unit.
_LIBGCC_FLAG = "-fbuilding-libgcc"
_MAX_SAME_NAME_PAIRS = 10_000  # for one base name; bounds the quadratic search for moved directories


class UnitSettings(NamedTuple):
    compiler: str
    flags: frozenset[str]  # those that affect code; empty if the compiler recorded none
    effective_flags: frozenset[str]  # `flags` without those that a later one overrides
    has_recorded_flags: bool


class SettingsChange(NamedTuple):
    unit: str  # the path in the new build; empty if unknown
    old: UnitSettings
    new: UnitSettings


@dataclass(frozen=True)
class ProducerComparison:
    changes: list[SettingsChange]
    shared_unit_count: int
    has_recorded_flags: bool  # in both builds, for some shared unit


type _SettingsSet = frozenset[UnitSettings]


class _BuildSettings:
    """If a snapshot does not map producers to units, each unit has the settings of every producer."""

    def __init__(self, snapshot: Snapshot) -> None:
        parsed = {text: _parse_settings(text) for text in snapshot.producer_units or snapshot.producers}
        by_producer = {text: each for text, each in parsed.items() if _LIBGCC_FLAG not in each.flags}
        self.all: _SettingsSet = frozenset(by_producer.values())
        self.is_exact = bool(snapshot.producer_units)
        self.by_unit: dict[str, _SettingsSet] = {}
        if self.is_exact:
            for text, settings in by_producer.items():
                singleton = frozenset([settings])
                for unit in snapshot.producer_units[text]:
                    self.by_unit[unit] = self.by_unit.get(unit, singleton) | singleton
        elif self.all and (table := snapshot.origins or snapshot.inlines):
            self.by_unit = dict.fromkeys(table.units, self.all)


def compare_producers(old_snapshot: Snapshot, new_snapshot: Snapshot) -> ProducerComparison:
    old, new = _BuildSettings(old_snapshot), _BuildSettings(new_snapshot)
    pairs = _match_units(old, new)
    if pairs and (old.is_exact or new.is_exact):
        groups = [(new_unit, old.by_unit[unit], new.by_unit[new_unit]) for unit, new_unit in pairs.items()]
        is_old_shared, is_new_shared = old.is_exact and not new.is_exact, new.is_exact and not old.is_exact
    else:
        groups = [("", old.all, new.all)] if old.all and new.all else []
        is_old_shared, is_new_shared = (0 < len(side.by_unit) <= len(pairs) for side in (old, new))
    changes = [
        SettingsChange(unit, *settings)
        for unit, old_set, new_set in groups
        for settings in _pair_settings(old_set, new_set, is_old_shared, is_new_shared)
    ]
    has_recorded_flags = any(
        all(any(each.has_recorded_flags for each in side) for side in sides) for _, *sides in groups
    )
    return ProducerComparison(changes, len(groups), has_recorded_flags)


def _parse_settings(producer: str) -> UnitSettings:
    compiler, arguments = parse_producer(producer)
    flags = [flag for flag in arguments if _CODE_FLAG.match(flag) and not _SIZE_NEUTRAL_FLAG.match(flag)]
    # The last level overrides the others, as does the last of `-fNAME` and `-fno-NAME`.
    by_option = {
        "-O" if flag.startswith("-O") else re.sub("^(-[fm])no-", r"\1", flag): flag for flag in flags
    }
    # gcc names the language standard before its version: `GNU C++17 12.2.0`.
    compiler = re.sub(r"^GNU (?:C|C\+\+|GIMPLE)\d* ", "GCC ", compiler)
    return UnitSettings(compiler, frozenset(flags), frozenset(by_option.values()), bool(arguments))


def _pair_settings(
    old: _SettingsSet, new: _SettingsSet, is_old_shared: bool, is_new_shared: bool
) -> Iterator[tuple[UnitSettings, UnitSettings]]:
    """Yield each changed item of `old` or `new` with the most similar item of the other set.

    `is_old_shared` means that every item of `old` belongs to a unit that both builds have. Otherwise an item
    that only `old` has counts as changed only if `new` has a replacement. `is_new_shared` is the converse.
    """
    removed, added = old - new, new - old
    if added and (is_new_shared or (removed and not is_old_shared)):
        yield from ((_find_most_similar(each, removed or old), each) for each in sorted(added, key=_sort_key))
    elif removed and is_old_shared:
        yield from ((each, _find_most_similar(each, added or new)) for each in sorted(removed, key=_sort_key))


def _sort_key(settings: UnitSettings) -> tuple[str, list[str], list[str]]:
    return settings.compiler, sorted(settings.flags), sorted(settings.effective_flags)


def _find_most_similar(settings: UnitSettings, candidates: _SettingsSet) -> UnitSettings:
    return min(
        candidates,
        key=lambda each: (
            each.compiler != settings.compiler,
            len(each.flags ^ settings.flags),
            _sort_key(each),
        ),
    )


def _match_units(old: _BuildSettings, new: _BuildSettings) -> dict[str, str]:
    """Map old unit paths to new ones: equal paths, then moved directories, then renamed files."""
    pairs = {unit: unit for unit in old.by_unit if unit in new.by_unit}
    matched_new_units = set(pairs)

    def is_replaced(old_unit: str, new_unit: str) -> bool:
        return not (old.by_unit[old_unit] <= new.all or new.by_unit[new_unit] <= old.all)

    for candidates in _group_by_directory_move(old.by_unit.keys() - pairs, new.by_unit.keys() - pairs):
        # Equal base names are not sufficient: the C library's printf.c can replace the project's.
        if any(
            old.by_unit[old_unit] & new.by_unit[new_unit] or is_replaced(old_unit, new_unit)
            for old_unit, new_unit in candidates
        ):
            for old_unit, new_unit in candidates:
                if old_unit not in pairs and new_unit not in matched_new_units:
                    pairs[old_unit] = new_unit
                    matched_new_units.add(new_unit)
    new_unit_by_directory = _index_unmatched_directories(new.by_unit, matched_new_units)
    for directory, old_unit in _index_unmatched_directories(old.by_unit, set(pairs)).items():
        if directory in new_unit_by_directory and is_replaced(old_unit, new_unit_by_directory[directory]):
            pairs[old_unit] = new_unit_by_directory[directory]
    return pairs


def _group_by_directory_move(old_units: set[str], new_units: set[str]) -> list[list[tuple[str, str]]]:
    """Group the pairs of paths that have one base name by their differing prefixes, largest group first."""
    old_by_name, new_by_name = _group_by_base_name(old_units), _group_by_base_name(new_units)
    pairs_by_move = defaultdict(list)
    for name, old_paths in old_by_name.items():
        new_paths = new_by_name.get(name, [])
        for old_path in old_paths[: _MAX_SAME_NAME_PAIRS // max(len(new_paths), 1)]:
            for new_path in new_paths:
                old_parts, new_parts = old_path.split("/"), new_path.split("/")
                while old_parts and new_parts and old_parts[-1] == new_parts[-1]:
                    del old_parts[-1], new_parts[-1]
                pairs_by_move[*old_parts, "", *new_parts].append((old_path, new_path))
    return sorted(pairs_by_move.values(), key=len, reverse=True)


def _group_by_base_name(paths: set[str]) -> dict[str, list[str]]:
    paths_by_name = defaultdict(list)
    for path in sorted(paths):
        paths_by_name[posixpath.basename(path)].append(path)
    return paths_by_name


def _index_unmatched_directories(units: Mapping[str, object], matched_units: set[str]) -> dict[str, str]:
    """Map each directory that has none of `matched_units` to one of its `units`."""
    matched_directories = set(map(posixpath.dirname, matched_units))
    unit_by_directory = {posixpath.dirname(unit): unit for unit in units}
    return {
        directory: unit
        for directory, unit in unit_by_directory.items()
        if directory not in matched_directories
    }
