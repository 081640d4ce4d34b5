"""The tables of one build: files, templates, symbols, inlined functions and sections."""

import numpy as np

from sizetool.analysis.grouping.composition import PART_NAMES, FileComposition
from sizetool.analysis.grouping.query import GroupingQuery
from sizetool.analysis.grouping.row_limits import MAX_PAGE_ROWS, format_remainder_name
from sizetool.analysis.grouping.views import GroupLevel, compute_totals, group_snapshot
from sizetool.analysis.inlining.inlined_calls import collect_inlined_calls
from sizetool.report.contents import ReportContents
from sizetool.report.html.tables import NumberColumn, PageColumn, PageTable, PercentColumn, TextColumn
from sizetool.snapshot.tables import Int64Array, Mask, Snapshot


def build_size_tables(contents: ReportContents, files: FileComposition) -> list[PageTable]:
    builder = _SizeTableBuilder(contents.snapshot, contents.is_firmware)
    return [
        builder.build_file_table(files),
        *builder.build_template_tables(),
        *builder.build_inline_tables(),
        builder.build_section_table(),
    ]


def _create_name_column(title: str, level: GroupLevel, rows: Mask | Int64Array) -> TextColumn:
    return TextColumn(title, list(map(level.labels.get_name, level.code[rows].tolist())))


def _create_location_column(level: GroupLevel, rows: Mask | Int64Array) -> TextColumn:
    locations = list(map(level.labels.get_location, level.code[rows].tolist()))
    return TextColumn("defined at", [path for path, _ in locations], "path", [line for _, line in locations])


def _format_truncation_note(shown_rows: Int64Array, all_rows: Int64Array) -> str:
    omitted_count = len(all_rows) - len(shown_rows)
    if not omitted_count:
        return ""
    return f" The smallest {omitted_count:,} rows are left out; `sizetool scan` lists them."


class _SizeTableBuilder:
    def __init__(self, snapshot: Snapshot, is_firmware: bool) -> None:
        self.snapshot, self.is_firmware, self.total_size = (
            snapshot,
            is_firmware,
            compute_totals(snapshot).size,
        )

    def _create_size_columns(self, size: Int64Array, ram: Int64Array) -> list[NumberColumn | PercentColumn]:
        columns: list[NumberColumn | PercentColumn] = [
            NumberColumn("flash" if self.is_firmware else "size", size)
        ]
        columns.append(PercentColumn("share", self.total_size))
        if self.is_firmware:
            columns.append(NumberColumn("RAM", ram))
        return columns

    def _find_nonempty_rows(self, level: GroupLevel) -> Int64Array:
        return np.flatnonzero((level.measures["size"] > 0) | (level.measures["ram"] > 0) & self.is_firmware)

    def build_file_table(self, files: FileComposition) -> PageTable:
        parts = [NumberColumn(part, column) for part, column in zip(PART_NAMES, files.parts.T, strict=True)]
        note = "Inlined code counts for the file that it was written in."
        return PageTable(
            "files",
            "Files",
            [TextColumn("file", files.name), *self._create_size_columns(files.size, files.ram), *parts],
            note,
        )

    def build_template_tables(self) -> list[PageTable]:
        families, symbols = group_snapshot(self.snapshot, GroupingQuery(("template", "symbol"), waste=True))
        all_families, all_symbols = self._find_nonempty_rows(families), self._find_nonempty_rows(symbols)
        family_rows = all_families[:MAX_PAGE_ROWS]
        symbol_rows = all_symbols[np.argsort(-symbols.measures["size"][all_symbols], kind="stable")][
            :MAX_PAGE_ROWS
        ]
        row_of_family = np.full(len(families.code), -1)
        row_of_family[family_rows] = np.arange(len(family_rows))
        measures = {name: column[family_rows] for name, column in families.measures.items()}
        columns: list[PageColumn] = [
            _create_name_column("template", families, family_rows),
            *self._create_size_columns(measures["size"], measures["ram"]),
            NumberColumn("copies", measures["count"]),
            NumberColumn("identical", measures["identical"]),
            NumberColumn("similar", measures["similar"]),
            _create_location_column(families, family_rows),
        ]
        note = (
            "Open a template for its instantiations. Identical bytes repeat another function, and --icf=all "
            "folds them; similar bytes are those, and copies that differ only in addresses."
        )
        symbol_columns: list[PageColumn] = [
            _create_name_column("symbol", symbols, symbol_rows),
            *self._create_size_columns(
                symbols.measures["size"][symbol_rows], symbols.measures["ram"][symbol_rows]
            ),
        ]
        symbol_note = "Each function and variable, with what was inlined into it and its table entries."
        return [
            PageTable(
                "templates",
                "Templates",
                columns,
                note + _format_truncation_note(family_rows, all_families),
                child_id="symbols",
            ),
            PageTable(
                "symbols",
                "Symbols",
                symbol_columns,
                symbol_note + _format_truncation_note(symbol_rows, all_symbols),
                parent_rows=row_of_family[symbols.parent[symbol_rows]],
            ),
        ]

    def build_inline_tables(self) -> list[PageTable]:
        tree = self.snapshot.inlines
        assert tree is not None
        (level,) = group_snapshot(self.snapshot, GroupingQuery(("inline",), sort="inclusive"))
        rows = level.measures["inclusive"] > 0
        if not rows.any():
            return []
        columns: list[PageColumn] = [
            _create_name_column("function", level, rows),
            NumberColumn("inclusive", level.measures["inclusive"][rows], has_total=False),
            PercentColumn("share", self.total_size, has_total=False),
            NumberColumn("its own code", level.measures["size"][rows]),
            NumberColumn("sites", level.measures["count"][rows]),
            _create_location_column(level, rows),
        ]
        note = (
            "Open a function for its call sites. Inclusive bytes hold its inlined callees, so rows overlap."
        )
        row_of_definition = np.full(len(tree.name), -1)
        row_of_definition[level.code[rows]] = np.arange(np.count_nonzero(rows))
        calls, files, names = collect_inlined_calls(tree), [*tree.files, None], list(tree.name)
        callers = zip(calls.caller.tolist(), calls.line.tolist(), strict=True)
        call_columns: list[PageColumn] = [
            TextColumn(
                "called from",
                [names[caller] if caller >= 0 else format_remainder_name(line) for caller, line in callers],
            ),
            TextColumn(
                "at", [files[file] for file in calls.file.tolist()], "path", calls.line * (calls.file >= 0)
            ),
            NumberColumn("sites", calls.site_count),
            NumberColumn("inclusive", calls.inclusive),
        ]
        return [
            PageTable("inlines", "Inlined functions", columns, note, child_id="calls"),
            PageTable("calls", "", call_columns, parent_rows=row_of_definition[calls.definition]),
        ]

    def build_section_table(self) -> PageTable:
        (level,) = group_snapshot(self.snapshot, GroupingQuery(("section",)))
        measures = level.measures
        columns: list[PageColumn] = [
            _create_name_column("section", level, np.arange(len(level.code))),
            *self._create_size_columns(measures["size"], measures["ram"]),
            NumberColumn("in the file", measures["file_size"]),
            NumberColumn("in memory", measures["vm_size"]),
        ]
        return PageTable(
            "sections", "Sections", columns, "Debug info and symbol tables count only in the file."
        )
