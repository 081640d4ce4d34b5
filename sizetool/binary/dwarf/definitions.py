"""Merges the DIEs of one function across units, and groups functions into source definitions."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import overload

import numpy as np
from numpy.typing import NDArray

from sizetool.binary.demangling.names import Demangler
from sizetool.binary.dwarf.decoder import Interner, group_rows
from sizetool.binary.elf.image import Records

UNKNOWN_FUNCTION = "[unknown function]"
# The closure type whose call operator a linkage name ends in: its signature and number, or clang's `$_3`.
_CLOSURE = re.compile(rb".*EN[KVRO]*(Ul.{0,2000}?E\d*_|\d+\$_\d+)cl[EIB]", re.DOTALL)
_MAX_CLOSURE_NAME_LENGTH = 1 << 14
_CLOSURE_SCOPE = re.compile(r"(?:\{unnamed\}|<lambda[^:]*)(?=::(?:operator|_FUN|~?<lambda))")


class LazyNames(Sequence[str]):
    """Computes names on access. Most are never shown, and demangling all takes longer than reading them."""

    def __init__(self, count: int, compute_name: Callable[[int], str]) -> None:
        self._cache: list[str | None] = [None] * count
        self._compute_name = compute_name

    def __len__(self) -> int:
        return len(self._cache)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return [self[item_index] for item_index in range(len(self))[index]]
        name = self._cache[index]
        if name is None:
            name = self._cache[index] = self._compute_name(index)
        return name


@dataclass(frozen=True)
class MergedDefinitions:
    """The fields of `InlineTree`, and each origin's function."""

    function: NDArray[np.int32]
    symbol: Sequence[str]
    definition: NDArray[np.int32]
    name: Sequence[str]
    file: NDArray[np.int32]
    line: NDArray[np.int32]


def merge_origins(origins: Records, file: NDArray[np.int32], names: Interner) -> MergedDefinitions:
    linkage_name, line = origins["linkage_name"], origins["line"].clip(0)
    is_mangled, is_external = linkage_name >= 0, origins["external"] > 0
    symbol = np.where(is_mangled, linkage_name, origins["name"])
    # An external linkage name identifies a function. Any other name can denote different ones in two files.
    function, first_rows = group_rows(
        symbol,
        np.where(is_mangled & is_external, -1, file),
        np.where(is_mangled, origins["local_unit"], origins["scope_hash"]),
        np.where(is_mangled, 0, line << 20 ^ origins["column"].clip(0) * ~is_external),
    )
    # Debug info with only line tables has no DW_AT_external.
    if (is_mangled & is_external).any() and (is_mangled & ~is_external).any():
        merge_group, _ = group_rows(symbol, file, np.where(is_mangled, origins["local_unit"], function))
        function, first_rows = group_rows(_merge_labels(function, merge_group))
    first_rows = _select_representatives(function, first_rows, line)
    functions, file, symbol = origins.take(first_rows), file[first_rows], symbol[first_rows]
    definition, first_rows = _group_definitions(functions, file, names)
    label = np.where(functions["qualified_name"] >= 0, functions["qualified_name"], symbol)[first_rows]

    compute_family = Demangler().compute_family

    def decode_name(name_index: int) -> str:
        return names[name_index].decode(errors="replace") if name_index >= 0 else UNKNOWN_FUNCTION

    def format_name(index: int) -> str:
        raw_name = decode_name(label[index])
        return (
            compute_family(raw_name)
            if raw_name.startswith(("_Z", "_R"))
            else _CLOSURE_SCOPE.sub("{lambda}", raw_name)
        )

    return MergedDefinitions(
        function,
        LazyNames(len(symbol), lambda index: decode_name(symbol[index])),
        definition,
        LazyNames(len(first_rows), format_name),
        file[first_rows],
        functions["line"][first_rows].clip(0).astype(np.int32),
    )


def _merge_labels(label: NDArray[np.int32], group: NDArray[np.int32]) -> NDArray[np.int32]:
    """Merge the labels that occur in the same `group`."""
    min_label = np.full(len(label), len(label), np.int32)
    np.minimum.at(min_label, group, label)
    new_label = np.arange(len(label), dtype=np.int32)
    np.minimum.at(new_label, label, min_label[group])
    return new_label[label]


def _select_representatives(
    function: NDArray[np.int32], first_rows: NDArray[np.int64], line: Records
) -> NDArray[np.int64]:
    """Return each function's first origin that has a line number, or else its first origin."""
    located_rows = np.flatnonzero((line > 0) & (line[first_rows] == 0)[function])[::-1]
    first_rows[function[located_rows]] = located_rows
    return first_rows


def _group_definitions(
    functions: Records, file: NDArray[np.int32], names: Interner
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Group `functions` by file, line and base name, then split groups that hold distinct definitions."""
    line, base_name = functions["line"].clip(0), functions["base_name"]
    is_ungrouped = (base_name < 0) | ((line == 0) & (functions["linkage_name"] >= 0))
    location, _ = group_rows(file, line, base_name, np.where(is_ungrouped, np.arange(len(line)), -1))
    column = functions["column"].clip(0)
    special_member_kind = functions["special_member_kind"].clip(0)
    # Implicit members share their class's line. But for some T, `Box(const T&)` is a copy constructor too.
    owner = np.where(functions["artificial"] > 0, 0, functions["class_hash"])
    return group_rows(
        location,
        _keep_conflicting_variants(location, np.zeros_like(column), column),
        _keep_conflicting_variants(location, owner, special_member_kind),
        _keep_conflicting_variants(location, *_identify_closures(functions, location, names)),
    )


def _keep_conflicting_variants(location: NDArray[np.int32], owner: Records, variant: Records) -> Records:
    """Return `variant` at the locations where one owner has two nonzero variants, and 0 elsewhere."""
    rows = np.flatnonzero(variant)
    rows = rows[group_rows(location[rows], owner[rows], variant[rows])[1]]
    pair_index, first_rows = group_rows(location[rows], owner[rows])
    conflicting_locations = location[rows[first_rows[np.bincount(pair_index, minlength=len(first_rows)) > 1]]]
    return variant * np.isin(location, conflicting_locations)


def _identify_closures(
    functions: Records, location: NDArray[np.int32], names: Interner
) -> tuple[Records, Records]:
    """Return IDs of each lambda's enclosing function and closure type. clang's lambdas have no column."""
    owner, variant = np.zeros((2, len(location)), np.int64)
    is_call_operator = (functions["base_name"] == names.intern(b"operator()")) & (functions["column"] <= 0)
    rows = np.flatnonzero(
        is_call_operator & (functions["linkage_name"] >= 0) & (np.bincount(location)[location] > 1)
    )
    id_by_key: dict[object, int] = {}
    for row, linkage_name, unit in zip(
        rows.tolist(), *(functions[key][rows].tolist() for key in ("linkage_name", "local_unit")), strict=True
    ):
        if match := _CLOSURE.match(symbol := names[linkage_name], endpos=_MAX_CLOSURE_NAME_LENGTH):
            owner[row] = id_by_key.setdefault((symbol[: match.start(1)], unit), len(id_by_key))
            variant[row] = 1 + id_by_key.setdefault(match[1], len(id_by_key))
    return owner, variant
