"""The tables of `explain`."""

from collections.abc import Sequence

from sizetool.report.tables.table import Cell, Column, ColumnStyle, Table, format_location
from sizetool.results.explanation import ExplainedChain, ExplainedDefinition, ExplainedSite, Explanation

_COST_COLUMNS = (
    Column("copies", ColumnStyle.NUMBER),
    Column("bytes", ColumnStyle.NUMBER),
    Column("% of size", ColumnStyle.FINE_PERCENT),
)


def create_explanation_tables(result: Explanation, limit: int | None, root: str = "") -> list[Table]:
    """Paths that start with `root` are shown without it."""
    remark_tables = [] if result.remarks is None else [_create_remarks_table(result, limit, root)]
    chain_tables = (
        [_create_chains_table(result, limit)]
        if any(len(chain.functions) > 1 for chain in result.chains)
        else []
    )
    return [
        _create_sites_table(result, limit, root),
        *chain_tables,
        *(_create_source_table(result, d, root) for d in result.definitions[:limit]),
        *remark_tables,
    ]


def _create_cost_rows(
    result: Explanation,
    rows: Sequence[ExplainedSite | ExplainedChain],
    labels: list[list[Cell]],
    limit: int | None,
) -> list[list[Cell]]:
    """Return the first `limit` rows, and a remainder row that sums the others."""
    costs = [(row.copies, row.size) for row in rows[:limit]]
    labels = labels[:limit]
    if omitted_rows := rows[len(costs) :]:
        costs.append((sum(row.copies for row in omitted_rows), sum(row.size for row in omitted_rows)))
        labels.append([f"[{len(omitted_rows):,} more]", *[None] * (len(labels[0]) - 1)])
    return [
        [copy_count, size, result.percent(size), *label]
        for (copy_count, size), label in zip(costs, labels, strict=True)
    ]


def _create_sites_table(result: Explanation, limit: int | None, root: str) -> Table:
    labels: list[list[Cell]] = [
        [format_location(site.path.removeprefix(root), site.line), site.caller] for site in result.sites
    ]
    copy_count = sum(site.copies for site in result.sites)
    title = f"Where {result.function} was inlined, in a binary of {result.size:,} bytes"
    return Table(
        title if copy_count else f"{result.function} has no inlined copy in the binary",
        [*_COST_COLUMNS, Column("call", ColumnStyle.PATH), Column("caller")],
        _create_cost_rows(result, result.sites, labels, limit),
        [copy_count, result.inclusive, result.percent(result.inclusive), "total", None]
        if copy_count
        else None,
        result.notes,
    )


def _create_chains_table(result: Explanation, limit: int | None) -> Table:
    labels: list[list[Cell]] = [[" > ".join(chain.functions)] for chain in result.chains]
    columns = [*_COST_COLUMNS, Column("from the function that holds the code, down to the caller")]
    return Table("Through which chain", columns, _create_cost_rows(result, result.chains, labels, limit))


def _create_source_table(result: Explanation, definition: ExplainedDefinition, root: str) -> Table:
    columns = [
        *(Column(name, ColumnStyle.NUMBER) for name in ("inlined", "out of line", "line")),
        Column("source"),
    ]
    rows: list[list[Cell]] = [
        [
            row.inlined or None,
            row.out_of_line or None,
            str(row.line or ""),
            row.text if row.line else "[no line]",
        ]
        for row in definition.source
    ]
    share = f"{result.percent(definition.inclusive):.2f}% of the binary"
    counts = f"bytes in {definition.sites:,} inlined ({share}) and {definition.bodies:,} out-of-line copies"
    title = f"{definition.name} at {definition.path.removeprefix(root)}:{definition.line}"
    return Table(title, columns, rows, [definition.inclusive, definition.out_of_line, None, counts])


def _create_remarks_table(result: Explanation, limit: int | None, root: str) -> Table:
    remarks = result.remarks or ()
    columns = [
        Column("calls", ColumnStyle.NUMBER),
        Column("call", ColumnStyle.PATH),
        Column("caller"),
        Column("decision"),
    ]
    columns += [
        Column("cost", ColumnStyle.NUMBER),
        Column("threshold", ColumnStyle.NUMBER),
        Column("why", ColumnStyle.SENTENCE),
    ]
    rows: list[list[Cell]] = [
        [
            *(
                remark.calls,
                format_location(remark.path.removeprefix(root), remark.line),
                remark.caller,
                "inlined" if remark.inlined else "not inlined",
            ),
            *(_format_range(remark.cost), _format_range(remark.threshold), remark.reason),
        ]
        for remark in remarks[:limit]
    ]
    notes = [f"{len(remarks) - len(rows):,} more; -n 0 shows all."] if len(rows) < len(remarks) else []
    return Table(
        "What the compiler decided", columns, rows, notes=notes if rows else ["It saw no direct call."]
    )


def _format_range(bounds: tuple[int, int] | None) -> Cell:
    return None if bounds is None else bounds[0] if bounds[0] == bounds[1] else f"{bounds[0]} to {bounds[1]}"
