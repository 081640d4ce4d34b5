"""Finds the translation unit of the symbols that have no debug info, from `STT_FILE` symbols."""

import posixpath
from collections.abc import Iterator, Sequence

import numpy as np

from sizetool.binary.attribution.byte_owners import ByteAttribution
from sizetool.binary.attribution.range_map import find_owners_at
from sizetool.binary.attribution.symbol_owners import SymbolOwners
from sizetool.binary.elf.layout import MemberImage, SectionLayout
from sizetool.binary.elf.symbol_tables import STT_NOTYPE
from sizetool.snapshot.columns import append_values
from sizetool.snapshot.source_files import format_symbol_table_file
from sizetool.snapshot.tables import Int64Array, Mask, SymbolKind

_STB_WEAK, _STB_GNU_UNIQUE = 2, 10
# Linkers name an object that has no STT_FILE after the object, and LTO's output after no file at all.
_NON_SOURCE_SUFFIXES = (".o", ".obj", ".os", ".oS", ".lo", ".a", ".bc", ">", ")")
_ASSEMBLY_SUFFIXES = (".s", ".S", ".asm", ".sx")


def find_unit_files(
    layout: SectionLayout,
    owners: SymbolOwners,
    attribution: ByteAttribution,
    lacks_file: Mask,
    unit: Int64Array,
    units: Sequence[str],
) -> dict[int, str]:
    """Return the file of each symbol in `lacks_file` whose unit is certain, by symbol.

    `unit` is by symbol: its index in `units` according to the debug info, or -1.
    """
    symbols, entries, entry = owners.symbols, owners.entries, owners.representative
    names = [posixpath.basename(name.replace("\\", "/")) for name in symbols.scopes[: len(owners.file_rows)]]
    is_source = np.array([bool(name) and not name.endswith(_NON_SOURCE_SUFFIXES) for name in names] + [False])
    is_assembly = np.array([name.endswith(_ASSEMBLY_SUFFIXES) for name in names] + [False])
    sole_scope = _find_sole_scopes(layout, owners)[owners.image_index]
    scope = np.where(sole_scope >= 0, sole_scope, np.where(symbols.scope < len(names), symbols.scope, -1))
    # Compilers give each symbol a type. One without is from assembly, which often has no STT_FILE.
    has_scope = is_source[scope] & ((entries.type[entry] != STT_NOTYPE) | is_assembly[scope])
    scope = np.where(has_scope & (symbols.kind != SymbolKind.IMPORT), scope, -1)

    unit_names = [posixpath.basename(path) for path in units]
    units_by_scope = _collect_matching_units(scope, unit, names, unit_names)
    references = attribution.references
    target = find_owners_at(attribution.spans, references.target)
    is_relevant = append_values(lacks_file & (scope >= 0), False)[target]
    referrer_unit = append_values(unit, -1)[find_owners_at(attribution.spans, references.source[is_relevant])]
    units_by_symbol = _collect_matching_units(
        target[is_relevant], referrer_unit, [*map([*names, ""].__getitem__, scope.tolist())], unit_names
    )
    is_delimited = [_has_complete_file_symbols(image) for image in layout.images]
    debug_unit_names = set(unit_names)
    is_weak = np.isin(entries.binding[entry], (_STB_WEAK, _STB_GNU_UNIQUE))

    files: dict[int, str] = {}
    for symbol in np.flatnonzero(lacks_file & (scope >= 0)).tolist():
        scope_index = scope.item(symbol)
        is_certain = sole_scope[symbol] >= 0 or is_delimited[owners.image_index[symbol]]
        candidates = units_by_symbol.get(symbol) or (is_certain and units_by_scope.get(scope_index))
        if candidates:
            # A weak symbol without a DIE, such as a typeinfo object, is usually from a header.
            if len(candidates) == 1 and not is_weak[symbol]:
                files[symbol] = units[min(candidates)]
        elif is_certain or names[scope_index] not in debug_unit_names:
            files[symbol] = format_symbol_table_file(names[scope_index])
    for symbol, neighbor in _iter_enclosed_globals(layout, owners, scope, lacks_file):
        if neighbor in files and scope[neighbor] not in units_by_scope:
            files[symbol] = files[neighbor]
    return files


def _find_sole_scopes(layout: SectionLayout, owners: SymbolOwners) -> Int64Array:
    """By image: its scope if it is an object file with exactly one `STT_FILE`, or else -1."""
    file_image = owners.entries.image_index[owners.file_rows]
    sole_scope = np.full(len(layout.images), -1)
    sole_scope[file_image] = np.arange(len(file_image))
    is_object = np.array([image.elf.is_relocatable for image in layout.images], bool)
    return np.where(is_object & (np.bincount(file_image, minlength=len(sole_scope)) == 1), sole_scope, -1)


def _collect_matching_units(
    key: Int64Array, unit: Int64Array, key_names: Sequence[str], unit_names: Sequence[str]
) -> dict[int, set[int]]:
    """Group `unit` by `key`, and keep the units whose base name is that of their key."""
    is_valid = (key >= 0) & (unit >= 0)
    units_by_key: dict[int, set[int]] = {}
    for pair in np.unique(key[is_valid] << 32 | unit[is_valid]).tolist():
        key_index, unit_index = divmod(pair, 1 << 32)
        if key_names[key_index] == unit_names[unit_index]:
            units_by_key.setdefault(key_index, set()).add(unit_index)
    return units_by_key


def _has_complete_file_symbols(image: MemberImage) -> bool:
    """GNU ld adds an `STT_FILE` to an object without one. lld and gold list its locals under the previous."""
    return ".note.gnu.gold-version" not in image.elf.section_names and b"LLD" not in bytes(
        image.elf.read_section(".comment")
    )


def _iter_enclosed_globals(
    layout: SectionLayout, owners: SymbolOwners, scope: Int64Array, lacks_file: Mask
) -> Iterator[tuple[int, int]]:
    """Yield (global, local) for each global variable that lies between two local variables of one unit.

    This requires a section in link order: each unit's locals are contiguous, and not sorted by name. Code
    and `.data.rel.ro` are not in link order, since linkers group their input sections by kind.
    """
    symbols = owners.symbols
    variables = np.flatnonzero((symbols.kind == SymbolKind.VARIABLE) & (symbols.position >= 0))
    variables = variables[np.argsort(symbols.position[variables], kind="stable")]
    section = owners.entries.section[owners.representative[variables]]
    is_ordered = layout.is_data & ~layout.is_relocatable & ~layout.match_prefixes(".data.rel.ro")
    for row in np.unique(section[is_ordered[section] & lacks_file[variables]]).tolist():
        members = variables[section == row]
        anchors = np.flatnonzero(scope[members] >= 0)
        anchor_scope = scope[members[anchors]]
        is_same_unit = anchor_scope[1:] == anchor_scope[:-1]
        if np.count_nonzero(~is_same_unit) + 1 != len(np.unique(anchor_scope)):
            continue
        for first, last in zip(
            anchors[:-1][is_same_unit].tolist(), anchors[1:][is_same_unit].tolist(), strict=True
        ):
            run = members[first : last + 1].tolist()
            names = [symbols.symbol[symbol] for symbol in run]
            if names != sorted(names) and lacks_file[run].all():
                yield from ((symbol, run[0]) for symbol in run[1:-1] if symbols.scope[symbol] < 0)
