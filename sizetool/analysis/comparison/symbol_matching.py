"""Finds each function and variable of the old build in the new one."""

import re
from collections import defaultdict
from collections.abc import Hashable
from functools import cached_property

import numpy as np

from sizetool.analysis.comparison.matching import NAME_STAGE, RowMatching, find_rows_by_name, sum_by_index
from sizetool.snapshot.columns import append_values
from sizetool.snapshot.tables import Int64Array, Mask, QuantityFlags, Snapshot, SpanRole, SymbolKind

# Source-order ordinals of lambdas, unnamed types and temporaries, in each demangler's syntax.
_ORDINAL = re.compile(r"(?:(?<='lambda)|(?<='unnamed)|(?<=\$_)|(?<=#)|(?<=\._anon_))\d+")
# The ` (a.c)` suffix that distinguishes same-named statics.
_FILE_SUFFIX = re.compile(r" \([^()]*[./][^()]*\)(?: ?#?\d+)?$")
# The ` #2` in `helper (util.c #2)`, which numbers the files of one name in link order.
_FILE_ORDINAL = re.compile(r" #\d+(?=\)+$)")
_MAX_PADDING_DELTA = 16  # bytes by which another link order changes the alignment of a symbol's literals
_MIN_DISTINCTIVE_SIZE = 64  # bytes: smaller bodies are too often equal by chance


class EntityTable:
    """The functions and variables of one build, as columns: one row for each of `NameColumns.labels`."""

    def __init__(self, snapshot: Snapshot, quantity_flag: QuantityFlags) -> None:
        spans, symbols, names, origins = snapshot.spans, snapshot.symbols, snapshot.names, snapshot.origins
        assert spans is not None and symbols is not None and names is not None and origins is not None
        self.snapshot, self.spans, self._symbols, self._label = snapshot, spans, symbols, names.label
        self.names, self.families = list(names.labels), list(names.families)
        entity_count = len(self.names)
        length = np.diff(spans.start, append=snapshot.length)
        self.span_bytes = length * (snapshot.sections.quantity_flags & quantity_flag != 0)[spans.section]
        # Spans without a symbol map to an extra last row, which is dropped.
        self.entity_of_span = append_values(names.label, np.int32(entity_count))[np.maximum(spans.owner, -1)]
        self.size = sum_by_index(self.entity_of_span, self.span_bytes, entity_count + 1)[:-1]
        is_body = (spans.role == SpanRole.CODE) | (spans.role == SpanRole.DATA)
        self.body_size = sum_by_index(self.entity_of_span, length * is_body, entity_count + 1)[:-1]
        self.literal_size = sum_by_index(
            self.entity_of_span, self.span_bytes * (spans.role == SpanRole.LITERAL), entity_count + 1
        )[:-1]
        self.instantiation_count = sum_by_index(names.label, names.is_instantiation, entity_count)
        first_symbol = np.zeros(entity_count, np.int64)
        first_symbol[names.label[::-1]] = np.arange(len(names.label))[::-1]
        self._first_symbol = first_symbol
        self.family, self.kind, self.position = (
            names.family[first_symbol],
            symbols.kind[first_symbol],
            symbols.position[first_symbol],
        )
        self.file, self.line = origins.file[first_symbol], origins.line[first_symbol]
        # The joint index of the nearest preceding matched entity in the binary.
        self.anchor = np.zeros(entity_count, np.int64)
        self.is_family_unmatched = np.zeros(entity_count, bool)

    @cached_property
    def files(self) -> list[str | None]:
        """The snapshot's files, followed by None for the index -1."""
        return [*self.snapshot.files, None]

    def get_path(self, row: int) -> str | None:
        return self.files[self.file.item(row)]

    def get_symbol(self, row: int) -> str:
        return self._symbols.symbol[self._first_symbol.item(row)]

    def get_family_name(self, row: int) -> str:
        return strip_file_suffix(self.families[self.family.item(row)])

    def get_size_and_kind(self, row: int) -> tuple[int, int]:
        return self.body_size.item(row), self.kind.item(row)

    @cached_property
    def mangled_names(self) -> dict[int, list[str]]:
        """All the mangled names of each row that has several."""
        return {
            self._label.item(symbol): [self._symbols.symbol[symbol], *aliases.split("\n")]
            for symbol, aliases in enumerate(self._symbols.aliases)
            if aliases
        }

    def find_rows_by_symbol(self, requested_names: set[str]) -> dict[str, int]:
        rows = {
            name: self._label.item(index)
            for index, name in enumerate(self._symbols.symbol)
            if name in requested_names
        }
        return rows | {
            name: row
            for row, names in self.mangled_names.items()
            for name in names
            if name in requested_names
        }


def strip_file_suffix(name: str) -> str:
    return _FILE_SUFFIX.sub("", name) if " (" in name else name


def match_entities(old: EntityTable, new: EntityTable) -> RowMatching[EntityTable]:
    """Clone suffixes and symbol versions need no stage: a snapshot counts them with their parent."""
    matching = RowMatching(old, new, (len(old.names), len(new.names)))
    _match_reordered_files(matching)
    _match_names(matching)
    matching.match_by_key("renumbered", _make_same_file_key, unique=True)
    matching.match_by_key(
        "renumbered", lambda side, row: (_normalize_name(side, row), side.body_size.item(row))
    )
    matching.match_by_key(NAME_STAGE, lambda side, row: side.names[row])
    matching.match_by_key("renumbered", _normalize_name)
    _match_aliases(matching)
    matching.match_by_key(
        "signature", lambda side, row: (side.get_family_name(row), side.get_size_and_kind(row))
    )
    matching.match_by_key("signature", _make_parameterless_key, unique=True)
    _match_renamed(matching)
    return matching


def _match_reordered_files(matching: RowMatching[EntityTable]) -> None:
    """Match the statics of same-named files by size, if a new link order has permuted their numbers."""
    names = {_FILE_ORDINAL.sub("", name) for name in matching.old.names if " #" in name}
    if not names:
        return
    old_groups, new_groups = (_group_by_file_name(side, names) for side in (matching.old, matching.new))
    old_size, new_size = (side.body_size + side.literal_size for side in (matching.old, matching.new))

    def has_equal_sizes(old_rows: list[int], new_rows: list[int]) -> bool:
        return bool((np.abs(old_size[old_rows] - new_size[new_rows]) <= _MAX_PADDING_DELTA).all())

    for name, old_rows in old_groups.items():
        new_rows = new_groups.get(name, [])
        if len(old_rows) == len(new_rows) and not has_equal_sizes(old_rows, new_rows):
            old_rows, new_rows = sorted(old_rows, key=old_size.item), sorted(new_rows, key=new_size.item)
            if has_equal_sizes(old_rows, new_rows):
                matching.record_matches("renumbered", old_rows, new_rows)


def _group_by_file_name(side: EntityTable, names: set[str]) -> dict[str, list[int]]:
    """Return the rows of each of `names`, with or without a file ordinal, in the order of their names."""
    groups = defaultdict(list)
    for row, name in enumerate(side.names):
        if (base_name := _FILE_ORDINAL.sub("", name) if " #" in name else name) in names:
            groups[base_name].append(row)
    return {name: sorted(rows, key=side.names.__getitem__) for name, rows in groups.items()}


def _match_names(matching: RowMatching[EntityTable]) -> None:
    """A name with an ordinal may now denote another lambda, so its size must match too."""
    old, new = matching.old, matching.new
    matched_row = find_rows_by_name(old.names, new.names)
    matched_row[matching.old_to_new >= 0] = -1
    rows = np.flatnonzero(matched_row >= 0)
    resized_rows = rows[old.body_size[rows] != new.body_size[matched_row[rows]]].tolist()
    matched_row[[row for row in resized_rows if _is_numbered(old.names[row])]] = -1
    # A new symbol without debug info may take the name of a static, which then gets another file suffix.
    lost_file_rows = rows[(old.file[rows] >= 0) & (new.file[matched_row[rows]] < 0)].tolist()
    if lost_file_rows:
        keys = {_make_same_file_key(new, row) for row, name in enumerate(new.names) if " (" in name} - {None}
        matched_row[[row for row in lost_file_rows if _make_same_file_key(old, row) in keys]] = -1
    rows = np.flatnonzero(matched_row >= 0)
    matching.record_matches(NAME_STAGE, rows, matched_row[rows])


def _is_numbered(name: str) -> bool:
    return "'" in name or "$_" in name or "#" in name or "._anon_" in name


def _normalize_name(side: EntityTable, row: int) -> str:
    name = strip_file_suffix(side.names[row])
    return _ORDINAL.sub("", name) if _is_numbered(name) else name


def _make_same_file_key(side: EntityTable, row: int) -> Hashable:
    """A static function gains a file suffix when another file defines one of the same name."""
    name, path = strip_file_suffix(side.names[row]), side.get_path(row)
    return None if path is None or _is_numbered(name) else (name, path)


def strip_parameters(name: str) -> str:
    """Remove the parameter list and qualifiers of a function. A variable's `name` is returned unchanged."""
    depth, index = 1, name.rfind(")")
    while depth and index > 0:
        index = max(name.rfind("(", 0, index), name.rfind(")", 0, index))
        depth += 1 if name[index] == ")" else -1
    return name[:index] if index > 0 and "::" not in name[name.rfind(")") :] else name


def _make_parameterless_key(side: EntityTable, row: int) -> Hashable:
    """The same function with C linkage, or with none, has no parameters in its name."""
    return side.get_family_name(row), strip_parameters(_normalize_name(side, row))


def _match_aliases(matching: RowMatching[EntityTable]) -> None:
    """Match by any alias. Folded functions are labelled by their first name, which varies with the set."""
    if not matching.has_unmatched_rows:
        return
    old, new = matching.old, matching.new
    sides = ((old, matching.old_to_new), (new, matching.new_to_old))
    alias_names = {
        name
        for side, matched_row in sides
        for row, names in side.mangled_names.items()
        if matched_row[row] < 0
        for name in names
    }
    if not alias_names:
        return
    old_rows, new_rows = old.find_rows_by_symbol(alias_names), new.find_rows_by_symbol(alias_names)
    pairs: dict[int, int] = {}
    for name in sorted(old_rows.keys() & new_rows.keys()):
        if matching.old_to_new[old_rows[name]] < 0 and matching.new_to_old[new_rows[name]] < 0:
            pairs.setdefault(old_rows[name], new_rows[name])
    unique_pairs = {new_row: old_row for old_row, new_row in pairs.items()}
    matching.record_matches("alias", list(unique_pairs.values()), list(unique_pairs))


def _match_renamed(matching: RowMatching[EntityTable]) -> None:
    """Equal size is insufficient: the family must be removed or added, and one more attribute must match."""
    if not matching.has_unmatched_rows:
        return
    old, new = matching.old, matching.new
    _set_rename_evidence(old, matching.old_to_new >= 0, matching.old_to_new)
    _set_rename_evidence(new, matching.new_to_old >= 0, np.arange(len(new.names)))

    def make_rename_key(side: EntityTable, row: int, *evidence: Hashable) -> Hashable:
        is_renamable = side.is_family_unmatched.item(row) and side.kind.item(row) != SymbolKind.IMPORT
        return (side.get_size_and_kind(row), *evidence) if is_renamable else None

    def make_member_key(side: EntityTable, row: int) -> Hashable:
        return make_rename_key(side, row, side.get_family_name(row).rpartition("::")[2], side.get_path(row))

    def make_distinctive_key(side: EntityTable, row: int) -> Hashable:
        return (
            make_rename_key(side, row, side.get_path(row))
            if side.body_size.item(row) >= _MIN_DISTINCTIVE_SIZE
            else None
        )

    matching.match_by_key("renamed", make_member_key)
    matching.match_by_key("renamed", lambda side, row: make_rename_key(side, row, side.anchor.item(row)))
    matching.match_by_key("renamed", make_distinctive_key, unique=True)


def _set_rename_evidence(side: EntityTable, is_matched: Mask, joint_index: Int64Array) -> None:
    order = np.argsort(side.position, kind="stable")
    last_matched = np.maximum.accumulate(
        np.where((is_matched & (side.position >= 0))[order], np.arange(len(order)), -1)
    )
    side.anchor[order] = append_values(joint_index[order], -1)[last_matched]
    side.is_family_unmatched = ~np.isin(side.family, side.family[is_matched])
