"""The tables of `suggest` and `candidates`."""

from collections.abc import Iterator

from msgspec import UNSET

from sizetool.report.tables.change_cells import format_edit, format_evidence
from sizetool.report.tables.levels import create_levels_table
from sizetool.report.tables.table import Cell, Column, ColumnStyle, Table, format_location
from sizetool.results.levels import LevelSizes
from sizetool.results.suggestion import SKIPPED, CandidateRanking, Suggestion
from sizetool.support.percentages import compute_percent

_END_REASON_NOTES = {
    "budget": "The time budget cut the search short. Run it again to resume, or raise --budget.",
    "interrupted": "The search was interrupted. Run it again to resume.",
}


def create_suggestion_tables(result: Suggestion, limit: int | None) -> list[Table]:
    """The changes come first even if there are none, since a CSV file holds the first table."""
    return [
        _create_changes_table(result),
        *([_create_rejected_table(result, limit)] if result.rejected else []),
        _create_totals_table(result),
    ]


def _create_changes_table(result: Suggestion) -> Table:
    def create_saving_cells(savings: list[int]) -> list[Cell]:
        return [
            cell
            for level, saved in zip(result.configs, savings, strict=True)
            for cell in (saved, level.compute_percent(saved))
        ]

    columns = [
        Column("function"),
        Column("location", ColumnStyle.PATH),
        Column("edit"),
        Column("category"),
        Column("evidence"),
    ]
    for level in result.configs:
        columns += [
            Column(f"saved -{level.name}", ColumnStyle.NUMBER),
            Column(f"% -{level.name}", ColumnStyle.FINE_PERCENT),
        ]
    rows: list[list[Cell]] = [
        [
            *(
                change.function,
                format_location(change.path, change.line),
                format_edit(change),
                change.category,
                format_evidence(change),
            ),
            *create_saving_cells([change.saved[level.name] for level in result.configs]),
        ]
        for change in result.changes
    ]
    total = ["total", None, None, None, None, *create_saving_cells([level.saved for level in result.configs])]
    note = "Each saving is measured after the changes above it. Percentages are of the unpatched binary."
    if rows:
        return Table("Changes", columns, rows, total, [note])
    return Table("Changes", columns, rows, notes=[_explain_empty_patch(result)])


def _explain_empty_patch(result: Suggestion) -> str:
    if any(rejection.tried for rejection in result.rejected):
        return "No change was kept; the table of rejected ones says why."
    if result.rejected or result.ended != "finished":
        return "No change was tried."
    return "No change was tried: no inlined function is estimated to cost enough."


def _create_rejected_table(result: Suggestion, limit: int | None) -> Table:
    columns = [
        Column("function"),
        Column("location", ColumnStyle.PATH),
        Column("estimate", ColumnStyle.NUMBER),
        Column("why not", ColumnStyle.SENTENCE),
    ]
    rows: list[list[Cell]] = [
        [r.function, format_location(r.path, r.line), r.estimated, r.reason] for r in result.rejected
    ]
    return Table("Rejected", columns, rows[:limit], notes=_list_truncation_notes(len(rows), limit))


def _create_totals_table(result: Suggestion) -> Table:
    end_notes = [_END_REASON_NOTES[result.ended]] if result.ended in _END_REASON_NOTES else []
    return create_levels_table(
        result.configs,
        [
            *result.notes,
            *_describe_extra_results(result),
            *_describe_safety(result),
            *_describe_untried(result),
            *end_notes,
        ],
    )


def _describe_untried(result: Suggestion) -> Iterator[str]:
    """Count the candidates that need --all, which are hard to find among rejections in system headers."""
    if count := sum(row.cause.is_lifted_by_all for row in result.rejected if row.cause is not UNSET):
        functions = "function that is" if count == 1 else "functions that are"
        yield f"--all also tries {count:,} {functions} not shown to be cold; check its speed with --bench."


def _describe_safety(result: Suggestion) -> Iterator[str]:
    if passed := [each.configuration for each in result.verified if each.result != SKIPPED]:
        yield f"Also compiles under: {'; '.join(dict.fromkeys(passed))}."
    if skipped := [each.configuration for each in result.verified if each.result == SKIPPED]:
        yield f"Not checked, since the unpatched source fails there: {'; '.join(skipped)}."
    if (exports := result.exports) and (exports.added or exports.removed):
        counts = f"{len(exports.added):,} added, {len(exports.removed):,} removed"
        yield f"Exported symbols: {counts}; --format markdown lists them."
    if result.installed_headers:
        yield f"The patch edits installed headers: {', '.join(result.installed_headers)}."


def _describe_extra_results(result: Suggestion) -> Iterator[str]:
    if part := result.part:
        matched = LevelSizes(part.filter, part.before, part.after)
        share = f"{matched.compute_percent(matched.saved):.2f}% of the {part.before:,} bytes"
        yield f"The patch saves {matched.saved:,} bytes, {share} that match {part.filter}."
    if result.benchmark:
        yield f"Benchmark: {result.benchmark}."
    if result.test:
        yield f"The patched binary passes: {result.test}"
    for saving in result.relink:
        share = f"{abs(saving.percent):.2f}% of the patched binary"
        yield (
            f"Linking with {saving.flag} saves {saving.saved:,} bytes more ({share}); cost: {saving.cost}."
        )


def create_candidates_table(result: CandidateRanking, limit: int | None) -> Table:
    columns = [
        Column("estimate", ColumnStyle.NUMBER),
        Column("% of size", ColumnStyle.FINE_PERCENT),
        Column("sites", ColumnStyle.NUMBER),
    ]
    columns += [
        Column("function"),
        Column("location", ColumnStyle.PATH),
        Column("category"),
        Column("reason", ColumnStyle.SENTENCE),
        Column("not tried because", ColumnStyle.SENTENCE),
    ]
    rows: list[list[Cell]] = [
        [
            candidate.estimated,
            compute_percent(candidate.estimated, result.size),
            candidate.sites,
            candidate.function,
            format_location(candidate.path, candidate.line),
            candidate.category,
            candidate.reason,
            candidate.excluded,
        ]
        for candidate in result.candidates
    ]
    note = "Estimates only: links of one inline chain claim the same bytes. `sizetool suggest` measures."
    return Table(
        f"Candidates in {result.size:,} bytes",
        columns,
        rows[:limit],
        notes=[*_list_truncation_notes(len(rows), limit), note],
    )


def _list_truncation_notes(row_count: int, limit: int | None) -> list[str]:
    return [f"{row_count - limit:,} more; -n 0 shows all."] if limit is not None and row_count > limit else []
