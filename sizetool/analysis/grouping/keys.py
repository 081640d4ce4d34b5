"""The keys that bytes can be grouped by. Each maps every interval to a code, and each code to a name."""

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sizetool.analysis.grouping.intervals import IndexArray, Intervals
from sizetool.snapshot.columns import append_values
from sizetool.snapshot.source_files import NO_DEBUG_INFO, is_debug_info_path, locate_definitions
from sizetool.snapshot.strings import intern_strings
from sizetool.snapshot.tables import (
    Int64Array,
    QuantityFlags,
    RowIndices,
    SnapshotFields,
    SpanRole,
    SpecialOwner,
    SymbolKind,
)
lazy from sizetool.binary.demangling.names import Demangler

OptionalLocation = tuple[str | None, int | None]
_ROLE_NAMES = (
    *("[other]", "code", "data", "literals", "unwind tables", "exception tables", "relocations"),
    *("symbol tables", "PLT and GOT", "[padding]", "inlined code"),
)


@dataclass(frozen=True)
class IntervalLabels:
    """Names are computed on demand, since a table shows twenty of perhaps a million."""

    code: IndexArray  # by interval; non-negative
    get_name: Callable[[int], str]
    get_location: Callable[[int], OptionalLocation] = lambda _: (None, None)
    get_aliases: Callable[[int], tuple[str, ...]] = lambda _: ()


@dataclass(frozen=True)
class GroupingKey:
    required_fields: SnapshotFields
    build_labels: Callable[[Intervals], IntervalLabels]


def _expand_section_labels(
    intervals: Intervals, name_index: IndexArray, names: Sequence[str]
) -> IntervalLabels:
    code, distinct_names = intern_strings(names)
    return IntervalLabels(
        code[name_index][intervals.spans.section][intervals.span], distinct_names.__getitem__
    )


def _label_by_section(intervals: Intervals) -> IntervalLabels:
    sections = intervals.snapshot.sections
    return _expand_section_labels(intervals, np.arange(len(sections.start)), sections.name)


def _label_by_segment(intervals: Intervals) -> IntervalLabels:
    sections = intervals.snapshot.sections
    return _expand_section_labels(intervals, sections.segment, [*sections.segments, "[not loaded]"])


def _label_by_member(intervals: Intervals) -> IntervalLabels:
    sections = intervals.snapshot.sections
    return _expand_section_labels(intervals, sections.member, sections.members)


def _expand_symbol_labels(
    intervals: Intervals, name_index: IndexArray, names: Sequence[str], unknown_name: str = NO_DEBUG_INFO
) -> tuple[RowIndices, Callable[[int], str]]:
    """Return each span's code, and a name lookup. `name_index` is by symbol; bracketed names come last."""
    symbols, spans = intervals.snapshot.symbols, intervals.spans
    assert symbols is not None
    sections = (
        name if name.startswith("[") else f"[section {name}]" for name in intervals.snapshot.sections.name
    )
    code, bracketed_names = intern_strings(
        [*sections, unknown_name, "[imports]", "[shared literals]", "[padding]"]
    )
    code += len(names)
    fallback_code = np.where(symbols.kind == SymbolKind.IMPORT, code[-3], code[-4])
    by_owner = np.concatenate([np.where(name_index >= 0, name_index, fallback_code), code[-2:], [-1]]).astype(
        np.int32
    )
    by_span = np.where(spans.owner == SpecialOwner.SECTION, code[spans.section], by_owner[spans.owner])
    return by_span, lambda index: names[index] if index < len(names) else bracketed_names[index - len(names)]


def _label_by_template(intervals: Intervals) -> IntervalLabels:
    names = intervals.snapshot.names
    assert names is not None
    code, get_name = _expand_symbol_labels(intervals, names.family, names.families)
    return IntervalLabels(code[intervals.span], get_name, _make_location_lookup(intervals, names.family))


def _label_by_symbol(intervals: Intervals) -> IntervalLabels:
    names, symbols = intervals.snapshot.names, intervals.snapshot.symbols
    assert names is not None and symbols is not None
    code, get_name = _expand_symbol_labels(intervals, names.label, names.labels)
    aliases_by_label: dict[int, list[str]] = {}
    for label, aliases in zip(names.label.tolist(), symbols.aliases, strict=True):
        if aliases:
            aliases_by_label.setdefault(label, []).extend(aliases.split("\n"))
    demangle = Demangler().demangle_symbol

    def get_aliases(label: int) -> tuple[str, ...]:
        """The variants of a constructor demangle identically, so they are listed mangled."""
        name_pairs = ((demangle(alias), alias) for alias in aliases_by_label.get(label, ()))
        return tuple(
            dict.fromkeys(
                alias if get_name(label).startswith(demangled) else demangled
                for demangled, alias in name_pairs
            )
        )

    return IntervalLabels(
        code[intervals.span], get_name, _make_location_lookup(intervals, names.label), get_aliases
    )


def _make_location_lookup(
    intervals: Intervals, code_of_symbol: RowIndices
) -> Callable[[int], OptionalLocation]:
    """Overloads share a family. Its location is the one that most of its copies have."""
    names, origins, files = intervals.snapshot.names, intervals.snapshot.origins, intervals.snapshot.files
    assert names is not None and origins is not None
    located_symbols = np.flatnonzero(origins.file >= 0)
    located_symbols = located_symbols[
        np.lexsort(
            (origins.line[located_symbols], origins.file[located_symbols], code_of_symbol[located_symbols])
        )
    ]
    location_keys = np.column_stack([code_of_symbol, origins.file, origins.line])[located_symbols]
    run_starts = np.flatnonzero(np.diff(location_keys, axis=0, prepend=-1).any(axis=1))
    copy_counts = np.diff(
        append_values(0, np.cumsum(names.is_instantiation[located_symbols]))[
            append_values(run_starts, len(located_symbols))
        ]
    )
    sorted_runs = run_starts[np.lexsort((-run_starts, copy_counts))]
    representative = np.full(len(code_of_symbol), -1)
    representative[location_keys[sorted_runs, 0]] = located_symbols[sorted_runs]

    def get_location(code: int) -> OptionalLocation:
        symbol = representative.item(code) if code < len(representative) else -1
        return (
            (files[origins.file.item(symbol)], origins.line.item(symbol) or None)
            if symbol >= 0
            else (None, None)
        )

    return get_location


def _label_by_namespace(intervals: Intervals) -> IntervalLabels:
    names = intervals.snapshot.names
    assert names is not None
    name_index, namespaces = intern_strings(map(_parse_outermost_scope, names.families))
    code, get_name = _expand_symbol_labels(intervals, name_index[names.family], namespaces)
    return IntervalLabels(code[intervals.span], get_name)


def _parse_outermost_scope(family: str) -> str:
    scope, separator, _ = family.partition("::")
    if scope.startswith("<"):  # Rust's `<Type as Trait>::f`
        scope = scope.replace("<", " ").replace("&", " ").rpartition(" ")[2]
    return scope if separator and scope and not scope.startswith("operator ") else "(global)"


def _label_by_unit(intervals: Intervals) -> IntervalLabels:
    origins = intervals.snapshot.origins
    assert origins is not None
    name_index, units = intern_strings(origins.units)
    code, get_name = _expand_symbol_labels(intervals, append_values(name_index, -1)[origins.unit], units)
    return IntervalLabels(code[intervals.span], get_name)


def _locate_definitions(intervals: Intervals) -> tuple[RowIndices, RowIndices]:
    symbols, origins, lines = intervals.snapshot.symbols, intervals.snapshot.origins, intervals.snapshot.lines
    assert symbols is not None and origins is not None and lines is not None
    return locate_definitions(symbols, origins, lines)


def _has_line_info(intervals: Intervals) -> NDArray[np.bool_]:
    """Mark the intervals that have line info. Excludes padding, which the line table covers too."""
    assert intervals.file is not None
    has_line: NDArray[np.bool_] = (intervals.file >= 0) & (intervals.spans.role != SpanRole.PADDING)[
        intervals.span
    ]
    return has_line


def _label_by_path(intervals: Intervals, by_directory: bool, by_function: bool) -> IntervalLabels:
    files = intervals.snapshot.files
    path_index, paths = intern_strings(map(_get_directory, files) if by_directory else files)
    path_index = append_values(path_index, np.int32(-1))
    code, get_name = _expand_symbol_labels(intervals, path_index[_locate_definitions(intervals)[0]], paths)
    if NO_DEBUG_INFO in paths:  # the directory of the files that only the symbol table names
        is_duplicate = np.array([get_name(each) == NO_DEBUG_INFO for each in range(code.max() + 1)])
        code = np.where(is_duplicate[code], np.int32(paths.index(NO_DEBUG_INFO)), code)
    uses_line = _has_line_info(intervals)
    if by_function:  # a shared literal has no function, but it has a file if all its users do
        spans, flags = intervals.spans, intervals.snapshot.sections.quantity_flags
        is_shared_data = (spans.owner == SpecialOwner.SHARED) & (
            flags[spans.section] & QuantityFlags.CODE == 0
        )
        uses_line &= is_shared_data[intervals.span]
    return IntervalLabels(np.where(uses_line, path_index[intervals.file], code[intervals.span]), get_name)


def _get_directory(file: str) -> str:
    return posixpath.dirname(file) or ("." if is_debug_info_path(file) else file)


def _label_by_line(intervals: Intervals) -> IntervalLabels:
    """A code encodes a file index and a line."""
    assert intervals.file is not None and intervals.line is not None
    files = list(intervals.snapshot.files)
    file, line = _locate_definitions(intervals)
    code, get_name = _expand_symbol_labels(intervals, file, files)
    line_of_span = append_values(np.where(file >= 0, line, 0), np.zeros(-min(SpecialOwner), np.int32))[
        intervals.spans.owner
    ]
    has_line = _has_line_info(intervals)
    file, line = (
        np.where(has_line, intervals.file, code[intervals.span]),
        np.where(has_line, intervals.line, line_of_span[intervals.span]),
    )
    # Each file gets a contiguous range of codes, up to its highest line, so that the codes are dense.
    max_line = np.zeros(file.max() + 1, np.int32)
    np.maximum.at(max_line, file, line)
    first_code: Int64Array = np.cumsum(max_line + np.int64(1)) - max_line - 1

    def get_location(line_code: int) -> OptionalLocation:
        file_index = int(first_code.searchsorted(line_code, "right")) - 1
        return (
            (files[file_index], line_code - first_code.item(file_index) or None)
            if file_index < len(files) and is_debug_info_path(files[file_index])
            else (None, None)
        )

    def format_location(line_code: int) -> str:
        path, line_number = get_location(line_code)
        return (
            f"{path}:{line_number or '?'}"
            if path
            else get_name(int(first_code.searchsorted(line_code, "right")) - 1)
        )

    return IntervalLabels(first_code[file] + np.maximum(line, 0), format_location, get_location)


def _label_by_inline(intervals: Intervals) -> IntervalLabels:
    """Code without debug info is `[other code]`, never `[not inlined]`. Requires no symbols."""
    tree, spans = intervals.snapshot.inlines, intervals.spans
    assert tree is not None and intervals.node is not None
    definition_count, bracketed_names = len(tree.name), ("[not code]", "[other code]", "[not inlined]")
    is_code = intervals.snapshot.sections.quantity_flags[spans.section] & QuantityFlags.CODE != 0
    fallback_code = (definition_count + is_code).astype(np.int32)
    by_node = np.where(tree.parent >= 0, tree.definition[tree.function], np.int32(definition_count + 2))
    definition = append_values(by_node, np.int32(-1))[intervals.node]

    def get_location(code: int) -> OptionalLocation:
        has_location = code < definition_count and tree.file.item(code) >= 0
        return (
            (tree.files[tree.file.item(code)], tree.line.item(code) or None) if has_location else (None, None)
        )

    code = np.where(definition >= 0, definition, fallback_code[intervals.span])
    return IntervalLabels(
        code,
        lambda index: (
            tree.name[index] if index < definition_count else bracketed_names[index - definition_count]
        ),
        get_location,
    )


def _label_by_kind(intervals: Intervals) -> IntervalLabels:
    tree, spans = intervals.snapshot.inlines, intervals.spans
    assert tree is not None and intervals.node is not None
    is_unnamed_code = (spans.role == SpanRole.OTHER) & (
        intervals.snapshot.sections.quantity_flags[spans.section] & QuantityFlags.CODE != 0
    )
    role = np.where(
        is_unnamed_code, np.uint8(SpanRole.CODE), np.minimum(spans.role, np.uint8(SpanRole.PADDING))
    )
    is_inlined = append_values(tree.parent >= 0, False)[intervals.node]
    return IntervalLabels(
        np.where(is_inlined, np.uint8(len(_ROLE_NAMES) - 1), role[intervals.span]), _ROLE_NAMES.__getitem__
    )


GROUPING_KEYS = {
    "template": GroupingKey(SnapshotFields.NAMES, _label_by_template),
    "symbol": GroupingKey(SnapshotFields.NAMES, _label_by_symbol),
    "namespace": GroupingKey(SnapshotFields.NAMES, _label_by_namespace),
    "file": GroupingKey(SnapshotFields.FILES, partial(_label_by_path, by_directory=False, by_function=False)),
    "dir": GroupingKey(SnapshotFields.FILES, partial(_label_by_path, by_directory=True, by_function=False)),
    "function-file": GroupingKey(
        SnapshotFields.FILES, partial(_label_by_path, by_directory=False, by_function=True)
    ),
    "function-dir": GroupingKey(
        SnapshotFields.FILES, partial(_label_by_path, by_directory=True, by_function=True)
    ),
    "line": GroupingKey(SnapshotFields.LINES, _label_by_line),
    "unit": GroupingKey(SnapshotFields.ORIGINS, _label_by_unit),
    "inline": GroupingKey(SnapshotFields.TREE, _label_by_inline),
    "kind": GroupingKey(SnapshotFields.INLINES, _label_by_kind),
    "section": GroupingKey(SnapshotFields.SECTIONS, _label_by_section),
    "segment": GroupingKey(SnapshotFields.SECTIONS, _label_by_segment),
    "member": GroupingKey(SnapshotFields.SECTIONS, _label_by_member),
}
