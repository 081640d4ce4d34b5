"""Groups symbol table entries into functions and variables, and finds the byte ranges of their bodies."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from sizetool.binary.demangling.names import strip_symbol_suffixes
from sizetool.binary.elf.layout import SectionLayout
from sizetool.binary.elf.symbol_tables import (
    STB_GLOBAL,
    STB_LOCAL,
    STT_FILE,
    STT_FUNC,
    STT_GNU_IFUNC,
    STT_NOTYPE,
    STT_OBJECT,
    STT_SECTION,
    SymbolEntries,
)
from sizetool.snapshot.columns import append_values
from sizetool.snapshot.tables import Int64Array, Mask, SymbolColumns, SymbolKind, find_step_indices

# Mapping symbols of Arm and RISC-V, and local labels of the assembler and compiler.
_MARKER_SYMBOL = re.compile(r"\$[adtx](?:$|\.|rv)|\.L|GCC_except_table\d|L0\x01|$")
# Symbols that linker scripts define at section boundaries. Matched only in data: functions have such names.
_BOUNDARY_SYMBOL = re.compile(
    r"(?:_*+(?:[se](?:i?data|bss|text|rodata|stack|heap)|end|(?:start|stop)_.*|dso_handle|global_pointer\$)"
    r"|.*_(?:start|end|begin)_*+|.*_END__)$"
)
# The suffix of a static symbol that LTO made global. The number identifies its source file.
_LTO_PROMOTION_SUFFIX = re.compile(r"\.(?:llvm|__uniq)\.\d+")
GCC_LTO_UNIT = "<artificial>"
# The STT_FILE names of the output of gcc's LTO and clang's full LTO, which holds the statics of many units.
_LTO_FILE_NAMES = ("", GCC_LTO_UNIT, "ld-temp.o")
_COLD_SUFFIX = re.compile(r"\.cold(?:\.\d+)?")
# The suffixes with which LTO renames a static whose name is taken.
_LTO_RENAME_SUFFIX = re.compile(r"^\.\d|\.lto_priv\.")
# The names that gcc and clang give to data that has none in the source, or that they derive from a function.
_ANONYMOUS_DATA = re.compile(
    r"(?:CSWTCH|C\.\d+|__compound_literal|__func__|__FUNCTION__|__PRETTY_FUNCTION__|constinit)\.\d"
    r"|\.(?:compoundliteral|str|ref\.tmp|_anon_\d+|_\d+)(?:\.|$)"
    r"|(?:switch\.table|reltable|__const)\.|anon\.[0-9a-f]{32}\."
)


@dataclass(frozen=True)
class SymbolBodies:
    """The byte ranges of symbols. They may nest; for equal starts, the longer range is first."""

    start: Int64Array
    end: Int64Array
    owner: Int64Array
    is_code: Mask
    is_thumb: Mask
    is_anonymous: Mask  # data that the compiler named, such as a switch table or a compound literal


@dataclass(frozen=True)
class SymbolOwners:
    symbols: SymbolColumns
    image_index: Int64Array  # by symbol
    entry_owner: Int64Array  # by entry; -1 for a marker symbol, STT_FILE or STT_SECTION
    bodies: SymbolBodies
    entries: SymbolEntries
    representative: Int64Array  # by symbol: its row in `entries`
    file_rows: Int64Array  # the STT_FILE rows of `entries`, which are the first of `symbols.scopes`
    is_lto_local: Mask  # by symbol: local to LTO's output, so its scope does not identify its unit


def find_symbol_owners(layout: SectionLayout, entries: SymbolEntries) -> SymbolOwners:
    is_named = _mark_named_entries(layout, entries)
    size = _infer_sizes(layout, entries, is_named)
    file_rows = np.flatnonzero(entries.type == STT_FILE)
    scope, scopes, is_lto_local = _find_scopes(layout, entries, file_rows)
    rows = np.flatnonzero(is_named)
    symbol_id = np.full(len(is_named), -1)
    symbol_id[rows], base_names = _assign_symbol_ids(entries, rows, scope, scopes, is_lto_local)
    primary, alias, alias_target = _resolve_aliases(
        entries, np.flatnonzero(is_named & (entries.section >= 0)), size, symbol_id
    )

    # The table entries of a name that occurs only as an alias are attributed to the aliased symbol.
    canonical_id = np.arange(len(base_names))
    canonical_id[symbol_id[alias]] = symbol_id[alias_target]
    canonical_id[symbol_id[primary]] = symbol_id[primary]
    is_canonical = canonical_id == np.arange(len(base_names))
    new_index = append_values((np.cumsum(is_canonical) - 1)[canonical_id], -1)
    entry_owner = new_index[symbol_id]
    symbol_count = int(is_canonical.sum())

    # A symbol's representative entry is that of its largest body, or else its first entry.
    representative = np.empty(symbol_count, np.int64)
    primary_by_size = primary[np.argsort(size[primary], kind="stable")]
    for candidates in (rows[::-1], primary_by_size):
        representative[entry_owner[candidates]] = candidates
    is_code = append_values(layout.is_code, False)[entries.section]
    is_function = np.isin(entries.type, (STT_FUNC, STT_GNU_IFUNC)) | (is_code & (entries.type == STT_NOTYPE))
    kind = np.where(
        entries.is_undefined,
        SymbolKind.IMPORT,
        np.where(is_function, SymbolKind.FUNCTION, SymbolKind.VARIABLE),
    )
    symbol_names = [base_names[name_index] for name_index in np.flatnonzero(is_canonical).tolist()]
    aliases = [""] * symbol_count
    alias_pairs = {
        (owner, base_names[name_index])
        for owner, name_index in zip(
            entry_owner[alias_target].tolist(), symbol_id[alias].tolist(), strict=True
        )
    }
    for owner, group in groupby(sorted(alias_pairs), lambda pair: pair[0]):
        aliases[owner] = "\n".join(name for _, name in group if name != symbol_names[owner])
    symbols = SymbolColumns(
        symbol_names,
        aliases,
        kind[representative].astype(np.uint8),
        entries.position[representative],
        scope[representative].astype(np.int32),
        scopes,
    )
    start = entries.position[primary]
    bodies = SymbolBodies(
        start,
        start + size[primary],
        entry_owner[primary],
        (is_function & is_code)[primary],
        entries.is_thumb[primary],
        _mark_anonymous_data(entries, primary),
    )
    return SymbolOwners(
        symbols,
        entries.image_index[representative],
        entry_owner,
        bodies,
        entries,
        representative,
        file_rows,
        is_lto_local[representative],
    )


def _mark_anonymous_data(entries: SymbolEntries, rows: Int64Array) -> Mask:
    is_anonymous: Mask = entries.type[rows] == STT_OBJECT
    names = map(entries.name.__getitem__, rows[is_anonymous].tolist())
    is_anonymous[is_anonymous.copy()] = ["." in name and bool(_ANONYMOUS_DATA.match(name)) for name in names]
    return is_anonymous


def _mark_named_entries(layout: SectionLayout, entries: SymbolEntries) -> Mask:
    """Select the entries that name a function, a variable or an import."""
    is_allocated_or_import = append_values(layout.is_allocated, False)[entries.section] | entries.is_undefined
    is_named: Mask = is_allocated_or_import & (entries.type != STT_SECTION) & (entries.type != STT_FILE)
    is_unsized_data = (
        (entries.size == 0) & ~entries.is_undefined & ~append_values(layout.is_code, True)[entries.section]
    )
    for pattern, is_candidate in (
        (_MARKER_SYMBOL, entries.binding == STB_LOCAL),
        (_BOUNDARY_SYMBOL, is_unsized_data),
    ):
        rows = np.flatnonzero(is_named & is_candidate).tolist()
        is_named[[row for row in rows if pattern.match(entries.name[row])]] = False
    return is_named


def _infer_sizes(layout: SectionLayout, entries: SymbolEntries, is_named: Mask) -> Int64Array:
    """Extend each symbol without `.size` to the next symbol. A label within a sized symbol keeps size 0.

    Clears `is_named` for the entries that are left without a body.
    """
    max_size = np.where(entries.section >= 0, layout.end[entries.section] - entries.position, 0)
    size = np.minimum(entries.size, max_size)
    defined_rows = np.flatnonzero(is_named & (entries.section >= 0))
    defined_rows = defined_rows[np.argsort(entries.position[defined_rows], kind="stable")]
    start = entries.position[defined_rows]
    covered_end = np.maximum.accumulate(start + size[defined_rows])
    unsized_rows = defined_rows[size[defined_rows] == 0]
    position, section = entries.position[unsized_rows], entries.section[unsized_rows]
    last_index = find_step_indices(start, position)
    end = np.minimum(append_values(start, layout.length)[last_index + 1], layout.end[section])
    is_program_section = (layout.is_code & ~layout.match_prefixes(".plt", ".iplt")) | layout.is_data
    is_uncovered = (covered_end[last_index] <= position) & is_program_section[section]
    size[unsized_rows] = np.where(is_uncovered, end - position, 0)
    body_starts = append_values(-1, start[size[defined_rows] > 0])
    is_named[
        unsized_rows[
            (body_starts[find_step_indices(body_starts, position)] != position)
            | (position == layout.end[section])
        ]
    ] = False
    return np.asarray(size, np.int64)


def _find_scopes(
    layout: SectionLayout, entries: SymbolEntries, file_rows: Int64Array
) -> tuple[Int64Array, list[str], Mask]:
    """Return the source file of each local symbol: the last `STT_FILE` entry before it in the same member.

    Linkers make hidden symbols local. GNU ld lists those under an empty file name; others keep STV_HIDDEN.
    Also return the names of the scopes, and a mask of the local entries that may be from LTO's output.
    """
    names = [entries.name[row] for row in file_rows.tolist()]
    scope = np.cumsum(entries.type == STT_FILE) - 1
    has_file_entry = append_values(entries.image_index[file_rows], -1)[scope] == entries.image_index
    scope = np.where(has_file_entry, scope, len(names) + entries.image_index)
    names += [image.member.name for image in layout.images]
    is_local = (
        (entries.binding == STB_LOCAL) & ~entries.is_hidden & np.array([*map(bool, names)], bool)[scope]
    )
    is_lto_scope = np.array([name in _LTO_FILE_NAMES or ".ltrans" in name for name in names], bool)
    return np.where(is_local, scope, -1), names, is_lto_scope[scope] & (entries.binding == STB_LOCAL)


def _assign_symbol_ids(
    entries: SymbolEntries, rows: Int64Array, scope: Int64Array, scopes: list[str], is_lto_local: Mask
) -> tuple[list[int], list[str]]:
    """Return an ID for each of `rows`, shared by a symbol's entries and its clones, and each ID's name.

    Adds to `scope` and `scopes` a scope for each static symbol that LTO made global, and to `is_lto_local`
    each one that gcc renamed.
    """
    names = [entries.name[row] for row in rows.tolist()]
    base_names = [strip_symbol_suffixes(name) if "." in name or "@" in name else name for name in names]
    global_scope = -1 - entries.image_index[rows]
    scope_keys = np.where(scope[rows] < 0, global_scope, scope[rows]).tolist()
    keys: list[tuple[object, str]] = list(zip(scope_keys, base_names, strict=True))
    if scopes.count("") > 1:
        # GNU ld gives each output of ThinLTO an empty file name, so its statics are in the global scope.
        key_counts = Counter(key for key, name in zip(keys, names, strict=True) if key[1] == name)
        for index in np.flatnonzero(is_lto_local[rows] & (scope[rows] < 0)).tolist():
            if key_counts[keys[index]] > 1 and names[index] == base_names[index]:
                keys[index] = ((keys[index][0], entries.position.item(rows[index])), names[index])
    clone_indices = [
        index
        for index, name in enumerate(names)
        if name is not base_names[index] and name.startswith(".", len(base_names[index]))
    ]
    non_clone_keys = (
        {keys[index] for index in set(range(len(keys))).difference(clone_indices)} if clone_indices else set()
    )
    for index in clone_indices:
        suffix, global_key = (
            names[index][len(base_names[index]) :],
            (global_scope.item(index), base_names[index]),
        )
        is_lto_local[rows[index]] |= ".lto_priv." in suffix and scope[rows[index]] < 0
        has_parent = keys[index] in non_clone_keys or global_key in non_clone_keys
        if is_lto_local[rows[index]] and (not has_parent or _LTO_RENAME_SUFFIX.search(suffix)):
            # Only the debug info tells which of these are from one unit. Those then share a label.
            keys[index] = ((global_key[0], _COLD_SUFFIX.sub("", suffix)), base_names[index])
        elif keys[index] in non_clone_keys:
            continue
        elif global_key in non_clone_keys:  # the clones of a global function are local symbols
            keys[index] = global_key
        elif promotion_suffix := _LTO_PROMOTION_SUFFIX.search(names[index]):
            keys[index] = ((global_key[0], promotion_suffix[0]), base_names[index])
            if scope[rows[index]] < 0:
                scope[rows[index]] = len(scopes)
                scopes.append(promotion_suffix[0][1:])
    id_by_key: dict[tuple[object, str], int] = {}
    symbol_ids = [id_by_key.setdefault(key, len(id_by_key)) for key in keys]
    return symbol_ids, [name for _, name in id_by_key]


def _resolve_aliases(
    entries: SymbolEntries, rows: Int64Array, size: Int64Array, symbol_id: Int64Array
) -> tuple[Int64Array, Int64Array, Int64Array]:
    """Return the primary entry of each body, the alias entries, and the primary entry of each alias."""
    rows = rows[np.lexsort((-size[rows], entries.position[rows]))]
    starts_body = (np.diff(entries.position[rows], prepend=-1) != 0) | (
        (np.diff(size[rows], prepend=0) != 0) & (size[rows] > 0)
    )
    body_index = np.cumsum(starts_body) - 1
    primary = rows[starts_body]
    has_aliases = np.zeros(len(primary), bool)
    has_aliases[body_index[symbol_id[rows] != symbol_id[primary][body_index]]] = True
    is_candidate = has_aliases[body_index] & (size[rows] > 0)
    candidate_rows = rows[is_candidate]
    is_untyped = (entries.type[candidate_rows] == STT_NOTYPE).tolist()
    binding_rank = np.where(entries.binding == STB_GLOBAL, 0, np.where(entries.binding == STB_LOCAL, 2, 1))[
        candidate_rows
    ].tolist()
    names = [entries.name[row] for row in candidate_rows.tolist()]
    underscore_counts = [len(name) - len(name.lstrip("_")) for name in names]
    ranked_candidates = sorted(
        zip(
            body_index[is_candidate].tolist(),
            is_untyped,
            underscore_counts,
            binding_rank,
            names,
            candidate_rows.tolist(),
            strict=True,
        )
    )
    best_row_by_body = {body_id: row for body_id, *_, row in reversed(ranked_candidates)}
    primary[list(best_row_by_body)] = list(best_row_by_body.values())
    is_alias = symbol_id[rows] != symbol_id[primary][body_index]
    return primary, rows[is_alias], primary[body_index[is_alias]]
