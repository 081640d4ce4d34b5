"""The tables of a comparison."""

lazy from msgspec.structs import astuple

from sizetool.report.tables.table import Cell, Column, ColumnStyle, Table
from sizetool.results.diff import Diff, DiffRow
lazy from sizetool.results.schemas.diff import DiffRowDocument, build_diff_document

_QUANTITY_TITLES = {"size": "Size", "file_size": "File size", "vm_size": "Size in memory", "ram": "RAM"}
_NUMERIC_COLUMNS = (
    Column("old", ColumnStyle.NUMBER),
    Column("new", ColumnStyle.NUMBER),
    Column("delta", ColumnStyle.DELTA),
    Column("of row", ColumnStyle.PERCENT_DELTA),
    Column("of total", ColumnStyle.PERCENT_DELTA),
)


def format_change(change: DiffRow) -> str:
    """Return a text such as `+1,024 bytes (+2.50% of 40,960)`."""
    share = "" if change.percent is None else f" ({change.percent:+.2f}% of {change.old:,})"
    return f"{change.delta:+,} bytes{share}"


def format_reason(row: DiffRow) -> str:
    reason = f"{row.why}: {row.detail}" if row.detail else str(row.why)
    return f"{reason}; was {row.was}" if row.was else reason


def format_row_location(row: DiffRow, root: str = "") -> str | None:
    """`root` ends in a slash, and is stripped from the path."""
    return row.path and row.path.removeprefix(root) + (f":{row.line}" if row.line else "")


def format_headline(result: Diff) -> str:
    quantity, total = _QUANTITY_TITLES[result.quantity], result.total
    if not total.delta:
        return f"{quantity} is unchanged at {total.new:,} bytes"
    return f"{quantity}: {format_change(total)}, now {total.new:,}"


def format_first_cause(result: Diff) -> str:
    """Return the first notice, or else the first row whose delta has the same sign as the total's."""
    if result.notices:
        return result.notices[0].text
    row = next(iter(result.causes()), None)
    return "" if row is None else f"{row.name} ({format_reason(row)})" if row.why else row.name


def create_diff_table(result: Diff, root: str = "") -> Table:
    """The table excludes `result.notices`, which the caller prints above it."""
    has_locations = any(row.path and not row.name.startswith(row.path) for row in result.rows)

    def create_cells(row: DiffRow) -> list[Cell]:
        numbers: list[Cell] = [row.old, row.new, row.delta, row.percent, result.share(row)]
        location = [format_row_location(row, root)] if has_locations else []
        return [row.name.removeprefix(root), *numbers, format_reason(row), *location]

    is_path = result.key in ("file", "dir", "function-file", "function-dir", "line", "unit")
    columns = [
        Column(result.key, ColumnStyle.PATH if is_path else ColumnStyle.TEXT),
        *_NUMERIC_COLUMNS,
        Column("why", ColumnStyle.SENTENCE),
    ]
    if has_locations:
        columns.append(Column("location", ColumnStyle.PATH))
    notes = [
        f"{_QUANTITY_TITLES[total.name]}: {format_change(total)}; --quantity {total.name} says where."
        for total in result.totals
        if total.name == "ram" != result.quantity
        and (total.delta > 0 or -total.delta > abs(result.total.delta))
    ]
    return Table(
        format_headline(result),
        columns,
        list(map(create_cells, result.rows)),
        create_cells(result.total),
        notes,
    )


def create_flat_diff_table(result: Diff) -> Table:
    """Return a table with the JSON keys as columns, for CSV output."""
    rows = build_diff_document(result).rows
    return Table("", list(map(Column, DiffRowDocument.__struct_fields__)), list(map(astuple, rows)))
