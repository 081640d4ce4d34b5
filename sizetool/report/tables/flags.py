"""The table of `flags`."""

from sizetool.report.tables.table import Cell, Column, ColumnStyle, Table
from sizetool.results.benchmark import BenchmarkMode, BenchmarkResult
from sizetool.results.flag_matrix import FlagMatrix, FlagMatrixRow


def create_matrix_table(result: FlagMatrix, limit: int | None) -> Table:
    benchmarks = [bench for row in result.rows for bench in (row.bench, row.patched_bench) if bench]
    metric_name = (
        "instructions" if benchmarks and benchmarks[0].mode == BenchmarkMode.INSTRUCTIONS else "run time"
    )
    has_intervals = any(bench.runs > 1 for bench in benchmarks)

    def create_bench_columns(prefix: str) -> list[Column]:
        if not benchmarks:
            return []
        interval = [Column(f"{prefix}95% interval", ColumnStyle.PERCENT_DELTA)] if has_intervals else []
        return [Column(prefix + metric_name, ColumnStyle.PERCENT_DELTA), *interval]

    def create_bench_cells(bench: BenchmarkResult | None) -> list[Cell]:
        if not benchmarks:
            return []
        slowdown = bench.slowdown if bench else None
        interval = f"{bench.low:+.1f}% to {bench.high:+.1f}%" if bench else None
        return [slowdown, interval] if has_intervals else [slowdown]

    def create_cells(row: FlagMatrixRow) -> list[Cell]:
        patched: list[Cell] = []
        if result.patch is not None:
            patched = [row.patched, row.patch_percent, *create_bench_cells(row.patched_bench)]
        remark = "unavailable" if row.size is None else row.cost
        return [row.name, row.size, row.percent, *create_bench_cells(row.bench), *patched, remark]

    columns = [
        Column("flags"),
        Column("size", ColumnStyle.NUMBER),
        Column("vs. build", ColumnStyle.PERCENT_DELTA),
    ]
    columns += create_bench_columns("")
    notes = [f"'vs. build' is of the {result.baseline:,} bytes as built."]
    if result.patch is not None:
        columns += [Column("patched", ColumnStyle.NUMBER), Column("vs. row", ColumnStyle.PERCENT_DELTA)]
        columns += create_bench_columns("patched ")
        notes[0] += " 'vs. row' is what the patch adds to the row's own size."
    if benchmarks:
        baseline = _format_baseline(benchmarks[0])
        notes.append(f"As built, {benchmarks[0].command!r} takes {baseline}; changes are against that.")
    shown_rows = result.rows[:limit]
    notes += [f"{row.name}: {row.problem}" for row in shown_rows if row.problem]
    if len(shown_rows) < len(result.rows):
        notes.append(f"{len(result.rows) - len(shown_rows)} more; -n 0 shows all.")
    title = f"Size of {result.binary} in bytes (text + data), from verification builds"
    return Table(
        title,
        [*columns, Column("what it costs", ColumnStyle.SENTENCE)],
        [*map(create_cells, shown_rows)],
        None,
        [*notes, *result.notes],
    )


def _format_baseline(bench: BenchmarkResult) -> str:
    return (
        f"{bench.baseline:,.0f} instructions"
        if bench.mode == BenchmarkMode.INSTRUCTIONS
        else f"{bench.baseline:.3f} s"
    )
