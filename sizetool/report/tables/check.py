"""The tables of a check."""

from collections.abc import Sequence
from dataclasses import replace

lazy from msgspec.structs import astuple

from sizetool.report.tables.change_cells import format_edit, format_evidence
from sizetool.report.tables.diff import create_diff_table, format_change, format_reason, format_row_location
from sizetool.report.tables.table import Cell, Column, ColumnStyle, Table, format_location
from sizetool.results.check import BudgetStatus, BudgetVerdict, CheckResult
from sizetool.results.diff import PADDING, DiffRow
lazy from sizetool.results.schemas.check import build_check_document
lazy from sizetool.results.suggestion import Suggestion

_MAX_RAM_CAUSES = 3


def format_outcome(result: CheckResult) -> str:
    statuses = [verdict.status for verdict in result.verdicts]
    if failed_count := statuses.count(BudgetStatus.FAILED):
        noun = "budgets" if len(statuses) > 1 else "budget"
        return f"Size check failed: {failed_count} of {len(statuses)} {noun} exceeded"
    if BudgetStatus.ACCEPTED in statuses:
        return "Size check passed, with growth accepted"
    if any(not each.diff for each in result.binaries):
        return "Size check passed, with no baseline to compare"
    return "Size check passed"


def format_failure(verdict: BudgetVerdict) -> str:
    """`verdict.status` must be FAILED or ACCEPTED."""
    problems = []
    if verdict.over_growth:
        share = "" if verdict.percent is None else f" ({verdict.percent:+.2f}% of {verdict.old:,})"
        problems.append(f"grew by {verdict.delta:,} bytes{share}, and may grow by {verdict.allowed_growth:,}")
    if verdict.max is not None and verdict.over_max:
        excess = verdict.new - verdict.max
        share = f" ({100 * excess / verdict.max:.2f}%)" if verdict.max else ""
        problems.append(f"is {verdict.new:,} bytes, {excess:,}{share} over its limit of {verdict.max:,}")
    return f"{verdict.binary}: {verdict.budget} {'; and '.join(problems)}"


def format_cause(row: DiffRow) -> str:
    share = "" if row.percent is None else f" ({row.percent:+.1f}% of its {row.old:,})"
    reason = f", {format_reason(row)}" if row.why else ""
    return f"{row.name}: {row.delta:+,} bytes{share}{reason}"


def format_ram_growth(total: DiffRow, causes: Sequence[DiffRow]) -> str:
    largest = [f"{row.name} ({row.delta:+,})" for row in causes if row.name != PADDING][:_MAX_RAM_CAUSES]
    suffix = f" Most in: {', '.join(largest)}." if largest else ""
    return f"RAM grew: {format_change(total)}, now {total.new:,}.{suffix}"


def get_verdict_causes(result: CheckResult, verdict: BudgetVerdict) -> tuple[DiffRow, ...]:
    """Return the rows that grew most in the scope of `verdict`, or else in its binary."""
    diff = next(each.diff for each in result.binaries if each.name == verdict.binary)
    return verdict.causes or (diff.causes()[:5] if diff and diff.total.delta > 0 else ())


def list_notices(result: CheckResult) -> list[str]:
    """Return the lines that precede the tables."""
    has_multiple_binaries = len(result.binaries) > 1
    lines = [
        f"{each.name}: {notice.text}" if has_multiple_binaries else notice.text
        for each in result.binaries
        if each.diff
        for notice in each.diff.notices
    ]
    return [*lines, *result.remarks]


def list_hints(result: CheckResult) -> list[str]:
    if any(verdict.status is BudgetStatus.ACCEPTED for verdict in result.verdicts):
        return [f"Growth accepted: {result.acceptance}"]
    if any(not verdict.over_max for verdict in result.failures):
        return ['If the growth is intended, end a commit message with "Size-Accept: REASON".']
    return []


def create_check_tables(result: CheckResult, limit: int | None, root: str = "") -> list[Table]:
    """Return the causes, then the budgets, then any fix. The prefix `root` is stripped from paths."""
    tables = []
    for each in result.binaries:
        if each.diff and each.diff.rows:
            # A notice already has any growth in RAM.
            totals = tuple(total for total in each.diff.totals if total.name != "ram" or total.delta < 0)
            table = create_diff_table(replace(each.diff.top(limit), totals=totals), root)
            tables.append(
                Table(f"{each.name}. {table.title}", table.columns, table.rows, table.total, table.notes)
            )
    tables += [_create_causes_table(verdict, root) for verdict in result.verdicts if verdict.causes][:limit]
    tables.append(create_budget_table(result))
    return tables + [
        _create_fix_table(result, each.name, each.fix, limit) for each in result.binaries if each.fix
    ]


def create_budget_table(result: CheckResult) -> Table:
    columns = [
        *map(Column, ("binary", "budget")),
        Column("old", ColumnStyle.NUMBER),
        Column("new", ColumnStyle.NUMBER),
    ]
    columns += [Column("delta", ColumnStyle.DELTA), Column("of old", ColumnStyle.PERCENT_DELTA)]
    columns += [Column("may grow", ColumnStyle.NUMBER), Column("max", ColumnStyle.NUMBER), Column("result")]
    rows: list[list[Cell]] = [
        [v.binary, v.budget, v.old, v.new, v.delta, v.percent, v.allowed_growth, v.max, v.status.value]
        for v in sorted(result.verdicts, key=lambda verdict: verdict.status is not BudgetStatus.FAILED)
    ]
    return Table("Budgets, in bytes", columns, rows)


def _create_causes_table(verdict: BudgetVerdict, root: str) -> Table:
    columns = [
        Column("name"),
        Column("old", ColumnStyle.NUMBER),
        Column("new", ColumnStyle.NUMBER),
        Column("delta", ColumnStyle.DELTA),
    ]
    columns += [
        Column("of row", ColumnStyle.PERCENT_DELTA),
        Column("why", ColumnStyle.SENTENCE),
        Column("location", ColumnStyle.PATH),
    ]
    rows: list[list[Cell]] = [
        [
            row.name.removeprefix(root),
            row.old,
            row.new,
            row.delta,
            row.percent,
            format_reason(row),
            format_row_location(row, root),
        ]
        for row in verdict.causes
    ]
    return Table(f"{verdict.binary}. What grew most in {verdict.budget}", columns, rows)


def _create_fix_table(result: CheckResult, binary: str, fix: Suggestion, limit: int | None) -> Table:
    columns, level = [Column("function"), Column("location", ColumnStyle.PATH)], fix.configs[0]
    if not fix.changes:
        rejected_rows = [
            [each.function, format_location(each.path, each.line), each.reason]
            for each in fix.rejected[:limit]
        ]
        hint = "By default only code with a reason to be cold is tried; --all tries the rest."
        notes = [hint] if any(not each.tried for each in fix.rejected) else []
        return Table(
            f"{binary}. No noinline patch was found",
            [*columns, Column("why not", ColumnStyle.SENTENCE)],
            rejected_rows,
            notes=notes,
        )
    columns += [
        Column("edit"),
        Column("evidence"),
        Column("saved", ColumnStyle.NUMBER),
        Column("of total", ColumnStyle.FINE_PERCENT),
    ]
    rows: list[list[Cell]] = [
        [
            change.function,
            format_location(change.path, change.line),
            format_edit(change),
            format_evidence(change),
            saved,
            level.compute_percent(saved),
        ]
        for change in fix.changes
        for saved in [change.saved[level.name]]
    ]
    total: list[Cell] = ["total", None, None, None, level.saved, level.compute_percent(level.saved)]
    title = f"{binary}. A patch, measured by rebuilding, leaves {level.after:,} bytes"
    notes = [
        _describe_patched_verdict(result, each, level.after)
        for each in result.failures
        if each.binary == binary
    ]
    return Table(title, columns, rows, total, notes)


def _describe_patched_verdict(result: CheckResult, verdict: BudgetVerdict, patched_size: int) -> str:
    if not verdict.whole:
        return f"Whether {verdict.budget} then passes was not measured; apply the patch and check again."
    excess = verdict.excess(patched_size, result.acceptance is not None)
    return f"With it, {verdict.budget} " + (f"is still {excess:,} bytes over." if excess else "passes.")


def create_flat_check_table(result: CheckResult, limit: int | None) -> Table:
    """Return the rows of the JSON document, for CSV output."""
    rows = build_check_document(result, limit).rows
    names = rows[0].__struct_fields__ if rows else ("name", "old", "new", "delta")
    return Table("", list(map(Column, names)), list(map(astuple, rows)))
