"""Labels each symbol and its template family, and disambiguates static symbols of different files."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from sizetool.binary.attribution.symbol_owners import GCC_LTO_UNIT, SymbolOwners
from sizetool.binary.demangling.names import compute_family, demangle_all, is_rust
from sizetool.binary.demangling.template_families import ANONYMOUS_NAMESPACE
from sizetool.binary.elf.inputs import number_duplicates
from sizetool.snapshot.strings import intern_strings
from sizetool.snapshot.tables import (
    Int64Array,
    Mask,
    NameColumns,
    OriginColumns,
    RowIndices,
    SymbolColumns,
    SymbolKind,
)

_MAX_SUFFIX_DEPTH = 64  # path components; paths that are still ambiguous at this depth are used in full
_LOCAL_VARIABLE_PREFIXES = ("_ZZ", "_ZGVZ", "_ZGRZ")
_INTERNAL_PREFIXES = ("_ZL", "_ZZL", "_ZGVZL")
# A family's instances are its symbols of the lowest rank: functions, or else variables or these prefixes.
_RANK_BY_PREFIX = {"_ZTV": 1, "_ZTI": 2}
_FUNCTION_RANK, _VARIABLE_RANK, _GENERATED_RANK, _IMPORT_RANK = 0, 1, 3, 4


@dataclass(frozen=True)
class DemangledNames:
    """Indexed by symbol. These need no debug info, so they are computed while it is being read."""

    labels: list[str]
    families: list[str]


def demangle_symbols(symbols: SymbolColumns) -> DemangledNames:
    labels = demangle_all(symbols.symbol)
    families = list(map(compute_family, symbols.symbol, labels, strict=False))
    for row in np.flatnonzero(symbols.kind != SymbolKind.FUNCTION).tolist():
        if symbols.symbol[row].startswith(_LOCAL_VARIABLE_PREFIXES):  # each instantiation has its own
            families[row] = families[row].rpartition("::")[0] or families[row]
    return DemangledNames(labels, families)


def label_symbols(
    owners: SymbolOwners, demangled_names: DemangledNames, origins: OriginColumns, files: Sequence[str]
) -> NameColumns:
    symbols = owners.symbols
    is_rust_symbol = np.fromiter(map(is_rust, symbols.symbol), bool, len(symbols.kind))
    # gcc's link-time unit declares the functions of units without -g, so only their files distinguish them.
    is_link_time_unit = np.array([*(unit == GCC_LTO_UNIT for unit in origins.units), False])
    is_scoped_by_file = is_link_time_unit[origins.unit] & (origins.file >= 0)
    unit_scope = _find_unit_scopes(owners, origins, is_scoped_by_file)
    is_local = (unit_scope >= 0) & ~is_rust_symbol

    def get_unit_path(row: int) -> str:
        if is_scoped_by_file[row]:
            return files[origins.file.item(row)]
        unit = origins.unit.item(row)
        return origins.units[unit] if unit >= 0 else symbols.scopes[symbols.scope.item(row)]

    def get_file_path(row: int) -> str:
        return files[origins.file[row]] if origins.file[row] >= 0 else get_unit_path(row)

    label, labels = _disambiguate_names(
        demangled_names.labels, np.where(is_local, unit_scope, -1), get_unit_path
    )
    # A static function in a header is one family, however many units have a copy of it.
    internal_rows = [
        row
        for row in np.flatnonzero(is_local).tolist()
        if _has_internal_linkage(symbols.symbol[row], demangled_names.families[row])
    ]
    internal_rows += _find_unit_templates(demangled_names, is_local, origins, files)
    # Without a declaration, assume that a static template is in a header, and not defined twice.
    internal_rows = [
        row for row in internal_rows if origins.file[row] >= 0 or not _is_template(demangled_names, row)
    ]
    scope = np.full(len(is_local), -1)
    scope[internal_rows] = np.where(origins.file >= 0, origins.file, len(files) + unit_scope)[internal_rows]
    family_index, families = _disambiguate_names(demangled_names.families, scope, get_file_path)
    is_instance = _mark_instances(
        owners, np.where(is_rust_symbol, len(labels) + np.arange(len(is_rust_symbol)), label), family_index
    )
    return NameColumns(label, family_index, is_instance, labels, families)


def _find_unit_scopes(owners: SymbolOwners, origins: OriginColumns, is_scoped_by_file: Mask) -> Int64Array:
    """Return each symbol's scope. In LTO's output, each unit of the debug info is a scope of its own."""
    symbols = owners.symbols
    rows = np.flatnonzero(owners.is_lto_local & (origins.file >= 0) & (origins.unit >= 0))
    scope = symbols.scope.astype(np.int64)
    unit_or_file = np.where(is_scoped_by_file, len(origins.units) + origins.file, origins.unit)
    scope[rows] = len(symbols.scopes) + unit_or_file[rows]
    return scope


def _has_internal_linkage(symbol: str, name: str) -> bool:
    """Return whether the source gives it internal linkage. `std::sort<Lambda>` is only a local symbol."""
    unqualified_name = name.rpartition(":")[2]
    return (
        not symbol.startswith("_Z")
        or symbol.startswith(_INTERNAL_PREFIXES)
        or ANONYMOUS_NAMESPACE in name
        or f"L{len(unqualified_name)}{unqualified_name}" in symbol
    )


def _find_unit_templates(
    demangled_names: DemangledNames, is_local: Mask, origins: OriginColumns, files: Sequence[str]
) -> list[int]:
    """Return the symbols of the templates that are local and defined in a unit's main file.

    gcc mangles a static template like an external one.
    """
    unit_paths = set(origins.units)
    is_in_unit_file = np.array([*(file in unit_paths for file in files), False])[origins.file]
    families = demangled_names.families
    external_families = {families[row] for row in np.flatnonzero(is_in_unit_file & ~is_local).tolist()}
    return [
        row
        for row in np.flatnonzero(is_in_unit_file & is_local).tolist()
        if _is_template(demangled_names, row) and families[row] not in external_families
    ]


def _is_template(demangled_names: DemangledNames, row: int) -> bool:
    return f"{demangled_names.families[row]}<" in demangled_names.labels[row]


def _disambiguate_names(
    names: list[str], scope: Int64Array, get_path: Callable[[int], str]
) -> tuple[RowIndices, list[str]]:
    """Intern `names`. If a name occurs in several scopes, append the file path in each non-global scope."""
    name_index, unique_names = intern_strings(names)
    sample_scope = np.empty(len(unique_names), np.int64)
    sample_scope[name_index] = scope
    is_ambiguous = np.zeros(len(unique_names), bool)
    is_ambiguous[name_index[scope != sample_scope[name_index]]] = True
    rows = np.flatnonzero(is_ambiguous[name_index] & (scope >= 0)).tolist()
    if not rows:
        return name_index, unique_names
    names = names.copy()
    for name, group in groupby(sorted(rows, key=names.__getitem__), names.copy().__getitem__):
        scope_by_row = {row: scope.item(row) for row in group}
        paths = {scope_id: get_path(row) for row, scope_id in scope_by_row.items()}
        suffixes = dict(zip(paths, _find_unique_suffixes(list(paths.values())), strict=True))
        for row, scope_id in scope_by_row.items():
            names[row] = f"{name} ({suffixes[scope_id]})"
    return intern_strings(names)


def _find_unique_suffixes(paths: list[str]) -> list[str]:
    """Return the shortest distinguishing suffixes of `paths`, so that names omit the checkout directory."""
    suffixes = {path: path for path in paths}
    ambiguous_paths = set(paths)
    for depth in range(1, min(max(path.count("/") for path in paths), _MAX_SUFFIX_DEPTH) + 1):
        current_suffixes = {path: "/".join(path.split("/")[-depth:]) for path in ambiguous_paths}
        counts = Counter(current_suffixes.values())
        suffixes |= current_suffixes
        ambiguous_paths = {path for path, suffix in current_suffixes.items() if counts[suffix] > 1}
    return number_duplicates([path if path in ambiguous_paths else suffixes[path] for path in paths])


def _mark_instances(owners: SymbolOwners, label: Int64Array, family_index: RowIndices) -> Mask:
    """The variants of a constructor or destructor share a label, and count as one instance."""
    symbols = owners.symbols
    generated_rank = [
        _RANK_BY_PREFIX.get(symbol[:4], _GENERATED_RANK) if symbol.startswith(("_ZT", "_ZG")) else 0
        for symbol in symbols.symbol
    ]
    rank = np.maximum(
        generated_rank, np.array([_FUNCTION_RANK, _VARIABLE_RANK, _IMPORT_RANK])[symbols.kind]
    ).astype(np.int64)
    min_rank = np.full(len(rank), _IMPORT_RANK - 1)
    np.minimum.at(min_rank, family_index, rank)
    rows = np.flatnonzero(rank == min_rank[family_index])
    _, first_indices = np.unique(owners.image_index[rows] << 32 | label[rows], return_index=True)
    is_instance = np.zeros(len(rank), bool)
    is_instance[rows[first_indices]] = True
    return is_instance
