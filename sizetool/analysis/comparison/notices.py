"""Build-wide differences between two builds: the target, the compiler and the flags."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from itertools import compress

import numpy as np

from sizetool.analysis.comparison.causes import InlineCauses
from sizetool.analysis.comparison.matching import RowMatching
from sizetool.analysis.comparison.symbol_matching import EntityTable
from sizetool.analysis.comparison.unit_producers import ProducerComparison, compare_producers
from sizetool.results.diff import DiffNotice
from sizetool.snapshot.flag_redaction import get_redacted_name
from sizetool.snapshot.tables import Int64Array, RowIndices, Snapshot, SpanRole, SymbolKind

_LINKER_COMMENT = re.compile(r"Linker:|mold ")
# Symbols that code refers to only under some flag.
_FLAG_BY_RUNTIME_SYMBOL = {
    "__stack_chk_fail": "-fstack-protector",
    "__asan_init": "-fsanitize=address",
    "__tsan_init": "-fsanitize=thread",
    "__msan_init": "-fsanitize=memory",
    "__ubsan_handle_add_overflow": "-fsanitize=undefined",
    "__ubsan_handle_type_mismatch_v1": "-fsanitize=undefined",
    "__gcov_init": "--coverage",
    "llvm_gcov_init": "--coverage",
    "__llvm_profile_runtime": "-fprofile-instr-generate",
    "__cyg_profile_func_enter": "-finstrument-functions",
    "mcount": "-pg",
}
_MAX_LISTED_CHANGES = 3
_MIN_INLINED_DEFINITIONS = 3
_MIN_CHANGED_FUNCTIONS = 8  # fewer may have been edited individually
_RECORD_FLAGS_HINT = "To have flags compared, build with -g, and under clang also -grecord-command-line"


def iter_recorded_notices(old: Snapshot, new: Snapshot) -> Iterator[DiffNotice]:
    """Yield the differences in the recorded metadata of `old` and `new`."""
    for kind, description, values in (
        (
            "architecture",
            "architecture",
            [{build.architecture for build in side.builds} for side in (old, new)],
        ),
        ("kind", "kind of file", [{build.kind for build in side.builds} for side in (old, new)]),
    ):
        if all(values) and values[0] != values[1]:
            yield DiffNotice(
                kind, f"The {description} differs: {_format_set_difference(values[0], values[1])}."
            )
    producers = compare_producers(old, new)
    removed, added = _find_changed_tools(old, new, producers)
    if removed or added:
        yield DiffNotice(
            "compiler", f"The compiler or linker differs: {_format_set_difference(removed, added)}."
        )
    if text := _describe_flag_changes(producers):
        yield DiffNotice("flags", f"The flags differ: {text}.")


def infer_notices(
    matching: RowMatching[EntityTable], causes: InlineCauses | None, is_concentrated: bool
) -> list[DiffNotice]:
    """Infer notices from the size changes. `is_concentrated` means that a few rows have most of the delta."""
    old, new = matching.old, matching.new
    has_recorded_flags = compare_producers(old.snapshot, new.snapshot).has_recorded_flags
    if not has_recorded_flags and (flag_evidence := list(_iter_flag_evidence(matching, causes))):
        return [DiffNotice("likely flags", f"The flags probably differ: {'; '.join(flag_evidence)}.")]
    rows = np.flatnonzero((matching.new_to_old >= 0) & (new.kind == SymbolKind.FUNCTION))
    growth = new.body_size[rows] - old.body_size[matching.new_to_old[rows]]
    if causes is None and not is_concentrated and (text := _describe_uniform_growth(growth[growth != 0])):
        return [DiffNotice("likely inlining", text)]
    is_evidence = np.full(len(rows), not is_concentrated)
    if causes:  # callers of an edited function and prebuilt start-up code are no evidence
        is_evidence = (new.file[rows] >= 0) & ~causes.is_affected[rows]
    if not has_recorded_flags and _has_majority_changed(new.family[rows[is_evidence]], growth[is_evidence]):
        summary = f"{np.count_nonzero(growth):,} of the {len(rows):,} functions in both builds changed size"
        return [DiffNotice("likely flags", f"The flags probably differ: {summary}. {_RECORD_FLAGS_HINT}.")]
    return []


def _iter_flag_evidence(matching: RowMatching[EntityTable], causes: InlineCauses | None) -> Iterator[str]:
    for side, other_side, matched_row, verb in (
        (matching.new, matching.old, matching.new_to_old, "added"),
        (matching.old, matching.new, matching.old_to_new, "dropped"),
    ):
        names = (side.names[row] for row in np.flatnonzero(matched_row < 0).tolist())
        for flag, name in {
            _FLAG_BY_RUNTIME_SYMBOL[name]: name for name in names if name in _FLAG_BY_RUNTIME_SYMBOL
        }.items():
            # Distributions build their static libraries with the stack protector.
            if flag != "-fstack-protector" or not _links_additional_code(side.snapshot, other_side.snapshot):
                yield f"{flag} seems {verb}, to judge by {name}"
    if causes:
        old_count, new_count = (
            int(np.count_nonzero(side.site_count))
            for side in (causes.definitions.old, causes.definitions.new)
        )
        # Some functions are always inlined.
        if max(old_count, new_count) >= max(_MIN_INLINED_DEFINITIONS, 20 * min(old_count, new_count)):
            yield f"the {'new' if new_count < old_count else 'old'} build inlines next to nothing, as at -O0"


def _describe_uniform_growth(growth: Int64Array) -> str | None:
    """Without debug info, uniform `growth` is the only evidence that an inlined function changed."""
    median = float(np.median(growth)) if len(growth) else 0
    near_median = growth[np.abs(growth - median) <= abs(median) / 4]
    if not median or len(near_median) < max(_MIN_CHANGED_FUNCTIONS, len(growth) * 2 / 3):
        return None
    return (
        f"{len(near_median):,} functions {'grew' if median > 0 else 'shrank'} "
        f"by about {abs(median):,.0f} bytes each, {abs(int(near_median.sum())):,} in all. "
        "A function that is inlined in them, a macro or a flag probably changed; "
        "build both with -g to have it named."
    )


def _has_majority_changed(family: RowIndices, growth: Int64Array) -> bool:
    """Whether most of the source's functions changed. A template counts once, as one edit can change it."""
    changed_count = len(np.unique(family[growth != 0]))
    return changed_count >= _MIN_CHANGED_FUNCTIONS and 2 * changed_count >= len(np.unique(family))


def _collect_compilers(snapshot: Snapshot) -> set[str]:
    return {compiler for build in snapshot.builds for compiler in build.compilers}


def _find_changed_tools(
    old: Snapshot, new: Snapshot, producers: ProducerComparison
) -> tuple[set[str], set[str]]:
    """Return the removed and the added compilers and linkers, except those of code in only one build."""
    old_tools, new_tools = _collect_compilers(old), _collect_compilers(new)
    removed, added = (
        (old_tools - new_tools, new_tools - old_tools) if old_tools and new_tools else (set(), set())
    )
    if changes := [change for change in producers.changes if change.old.compiler != change.new.compiler]:
        if removed or added:
            return removed, added
        return {change.old.compiler for change in changes}, {change.new.compiler for change in changes}
    # `.comment` does not say which code each compiler produced.
    has_debug_info = producers.shared_unit_count > 0
    if has_debug_info or not (removed and added):
        if removed and _links_additional_code(old, new, has_debug_info):
            removed = set(filter(_LINKER_COMMENT.match, removed))
        if added and _links_additional_code(new, old, has_debug_info):
            added = set(filter(_LINKER_COMMENT.match, added))
    return removed, added


def _links_additional_code(snapshot: Snapshot, other: Snapshot, ignore_sizes: bool = False) -> bool:
    """Whether `snapshot` defines global symbols that `other` lacks, while most shared code has equal size."""
    sizes, other_sizes = _measure_global_symbols(snapshot), _measure_global_symbols(other)
    if not sizes.keys() - other_sizes.keys() - _FLAG_BY_RUNTIME_SYMBOL.keys():
        return False
    shared = [name for name in sizes.keys() & other_sizes.keys() if sizes[name]]
    changed_count = sum(sizes[name] != other_sizes[name] for name in shared)
    return ignore_sizes or changed_count <= max(1, len(shared) // 2)


def _measure_global_symbols(snapshot: Snapshot) -> dict[str, int]:
    """The code size of each defined symbol that is not local to a source file."""
    symbols, spans = snapshot.symbols, snapshot.spans
    if symbols is None or spans is None:
        return {}
    is_code = (spans.owner >= 0) & (spans.role == SpanRole.CODE)
    span_sizes = np.diff(spans.start, append=snapshot.length)
    sizes = np.bincount(spans.owner[is_code], span_sizes[is_code], len(symbols.kind)).astype(np.int64)
    is_global = (symbols.kind != SymbolKind.IMPORT) & (symbols.scope < 0)
    return dict(compress(zip(symbols.symbol, sizes.tolist(), strict=True), is_global.tolist()))


def _describe_flag_changes(producers: ProducerComparison) -> str:
    """Describe each distinct change, most common first, with its units unless all units have it."""
    units_by_change = defaultdict(list)
    for unit, old, new in producers.changes:
        if old.has_recorded_flags and new.has_recorded_flags and old.effective_flags != new.effective_flags:
            is_reordered = old.flags == new.flags
            flags = (old.effective_flags, new.effective_flags) if is_reordered else (old.flags, new.flags)
            units_by_change[_format_flag_difference(*flags)].append(unit)
    descriptions = []
    for text, units in sorted(units_by_change.items(), key=lambda item: (-len(item[1]), item[0])):
        if len(units) < producers.shared_unit_count:
            others = f" and {len(units) - 1:,} more" if len(units) > 1 else ""
            text += f" (in {posixpath.basename(min(units))}{others})"
        descriptions.append(text)
    if len(descriptions) > _MAX_LISTED_CHANGES:
        descriptions[_MAX_LISTED_CHANGES:] = [f"and {len(descriptions) - _MAX_LISTED_CHANGES:,} more"]
    return "; ".join(descriptions)


def _format_flag_difference(old: Set[str], new: Set[str]) -> str:
    """A flag whose value is redacted is shown by its name, without the digest."""
    removed, added = ({get_redacted_name(flag) or flag for flag in flags} for flags in (old - new, new - old))
    changed = removed & added
    parts = [_format_set_difference(removed, added, " ")] if removed != added else []
    if changed:
        parts.append(f"changed the value of {' '.join(sorted(changed))}")
    return ", ".join(parts)


def _format_set_difference(old: set[str], new: set[str], separator: str = "; ") -> str:
    def format_values(values: Iterable[str]) -> str:
        ordered = sorted(values)
        suffix = f" and {len(ordered) - 12} more" if len(ordered) > 12 else ""
        return separator.join(ordered[:12]) + suffix

    removed, added = format_values(old - new), format_values(new - old)
    return (
        f"was {removed}, now {added}"
        if removed and added
        else f"added {added}"
        if added
        else f"dropped {removed}"
    )
