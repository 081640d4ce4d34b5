"""The tables of `scan`."""

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter

from sizetool.report.tables.table import Cell, Column, ColumnStyle, Table
from sizetool.results.scan import ScanRow, ScanView
lazy from sizetool.results.schemas.scan import build_row_documents, list_leaf_keys

_PATH_KEYS = ("file", "dir", "function-file", "function-dir", "line", "unit")
_SECTION_KEYS = ("section", "segment", "member")
ColumnSpec = tuple[Column, Callable[[ScanRow], Cell]]


def create_flat_scan_table(view: ScanView) -> Table:
    """Emit one row for each leaf, so that the columns sum to the totals. Each outer key gets a column."""
    json_keys = list_leaf_keys(view)
    get_cells = attrgetter(*json_keys[1:])  # the name is the last of each leaf's `names`
    leaf_rows = list(iter_leaves(view.rows, len(view.keys)))
    documents = build_row_documents(view, (row for _, row in leaf_rows), len(view.keys) - 1)
    rows: list[Sequence[Cell]] = []
    for (names, row), document in zip(leaf_rows, documents, strict=True):
        cells = (*names, *get_cells(document))
        rows.append((*cells[:-1], "; ".join(row.aliases)) if json_keys[-1] == "aliases" else cells)
    return Table("", [Column(name) for name in (*view.keys[:-1], *json_keys)], rows)


def iter_leaves(
    rows: Sequence[ScanRow], depth: int, ancestor_names: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], ScanRow]]:
    """Yield (names from the root, row) for each leaf. A remainder's name is repeated down to `depth`."""
    for row in rows:
        if row.children:
            yield from iter_leaves(row.children, depth - 1, (*ancestor_names, row.name))
        else:
            yield (*ancestor_names, *[row.name] * depth), row


def create_scan_table(view: ScanView, root: str = "") -> Table:
    """Return the display table: children are indented, and rows that are 0 in every shown size are omitted.

    Paths that start with `root` are shown without it.
    """
    keys, specs = view.keys, _create_numeric_specs(view)
    labelled_rows = list(_iter_indented_rows(view.rows, 0, _should_show_all_sizes(view), root))
    optional_specs = [
        spec for spec in _create_optional_specs() if any(spec[1](row) for _, row in labelled_rows)
    ]
    name_column = Column(
        " > ".join(keys), ColumnStyle.PATH if all(key in _PATH_KEYS for key in keys) else ColumnStyle.TEXT
    )
    rows = [
        [*(get_cell(row) for _, get_cell in specs), text, *(get_cell(row) for _, get_cell in optional_specs)]
        for text, row in labelled_rows
    ]
    total = [
        None if column.name in ("mean", "inclusive", "symbols") else get_cell(view.total)
        for column, get_cell in specs
    ]
    columns = [*(column for column, _ in specs), name_column, *(column for column, _ in optional_specs)]
    return Table(
        _format_title(view),
        columns,
        rows,
        [*total, "total", *[None] * len(optional_specs)],
        _list_notes(view),
    )


def _is_firmware(view: ScanView) -> bool:
    return any(build.firmware for build in view.builds)


def _should_show_all_sizes(view: ScanView) -> bool:
    is_sorted_by_other_size = view.sort in ("file_size", "vm_size", "ram")
    return is_sorted_by_other_size or _is_firmware(view) or set(view.keys) <= set(_SECTION_KEYS)


def _iter_indented_rows(
    rows: Sequence[ScanRow], depth: int, include_empty: bool, root: str
) -> Iterator[tuple[str, ScanRow]]:
    for row in rows:
        if include_empty or row.vm_size or row.inclusive:
            yield "  " * depth + row.name.removeprefix(root), row
            if [child.name for child in row.children] != [row.name]:  # `[padding]` within `[padding]`
                yield from _iter_indented_rows(row.children, depth + 1, include_empty, root)


def _create_quantity_spec(title: str, quantity: str) -> ColumnSpec:
    return Column(title, ColumnStyle.NUMBER), lambda row: row.quantities[quantity]


def _create_numeric_specs(view: ScanView) -> list[ColumnSpec]:
    is_firmware = _is_firmware(view)
    is_by_section = set(view.keys) <= set(_SECTION_KEYS)
    specs = [_create_quantity_spec("flash" if is_firmware else "size", "size")]
    specs.append((Column("% of match" if view.filter else "%", ColumnStyle.PERCENT), view.share))
    if view.filter:
        specs.append((Column("% of all", ColumnStyle.PERCENT), view.share_of_whole))
    if is_firmware or view.sort == "ram":
        specs.append(_create_quantity_spec("RAM", "ram"))
    specs += [
        _create_quantity_spec(name, name)
        for name in ("file_size", "vm_size")
        if is_by_section or view.sort == name
    ]
    if not is_by_section:
        count_title = "sites" if "inline" in view.keys else "copies" if "template" in view.keys else "symbols"
        title = count_title if len(view.keys) == 1 else "count"
        specs.append((Column(title, ColumnStyle.NUMBER), lambda row: row.count or None))
    if "inline" in view.keys:
        specs.append((Column("inclusive", ColumnStyle.NUMBER), lambda row: row.inclusive or None))
    elif view.keys == ("template",):
        specs.append((Column("mean", ColumnStyle.NUMBER), lambda row: None if row.others else row.mean))
    if view.waste:
        specs.append((Column("identical", ColumnStyle.NUMBER), lambda row: row.identical))
        specs.append((Column("similar", ColumnStyle.NUMBER), lambda row: row.similar))
    return specs


def _create_optional_specs() -> list[ColumnSpec]:
    def format_definition_location(row: ScanRow) -> str | None:
        if row.path is None or row.name.startswith(row.path):
            return None
        name = row.path.rpartition("/")[2]
        return f"{name}:{row.line}" if row.line else name

    return [
        (Column("defined at", ColumnStyle.PATH), format_definition_location),
        (Column("aliases"), lambda row: ", ".join(row.aliases)),
    ]


def _format_title(view: ScanView) -> str:
    names, total = [build.name for build in view.builds], view.whole
    inputs = ", ".join(names) if len(names) <= 3 else f"{len(names):,} files"
    if _is_firmware(view):
        return f"{inputs}: flash {total.size:,}, RAM {total.ram:,}, file_size {total.file_size:,}"
    return f"{inputs}: size {total.size:,}, file_size {total.file_size:,}, vm_size {total.vm_size:,}"


def _list_notes(view: ScanView) -> list[str]:
    notes = []
    if view.filter is not None:
        share = view.share_of_whole(view.total) or 0
        keys = " or ".join(view.filter_keys)
        matched = f"{view.total.size:,} of {view.whole.size:,} bytes ({share:.1f}% of size)"
        notes.append(f"{matched} have a {keys} that matches {view.filter.pattern}")
    if view.waste:
        notes.append("identical: code and unwind bytes that repeat another function's; --icf=all folds them.")
        notes.append("similar: those, and copies of a template that differ only in addresses.")
    return notes
