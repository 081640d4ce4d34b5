"""Times `sizetool diff` on large snapshots, through the command line, for each key.

Without NEW, it compares OLD with a copy in which every function is one byte longer. That is the worst case,
as after a change of flags: no function can be skipped as unchanged.
"""

import argparse
import json
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.options import add_run_count
from benchmarks.processes import (
    SIZETOOL,
    BenchmarkError,
    Cost,
    compile_bytecode,
    compute_median_cost,
    run_command,
)
from sizetool.snapshot.file_format import load_snapshot, save_snapshot
from sizetool.snapshot.tables import SpanRole

KEYS = ("cause", "template", "symbol", "file", "line", "inline", "section")


def grow_functions(input_path: Path, output_path: Path) -> None:
    """Write a copy of the snapshot at `input_path` in which every function is one byte longer."""
    snapshot = load_snapshot(input_path)
    spans, tree = snapshot.spans, snapshot.inlines
    if spans is None or tree is None:
        raise BenchmarkError(f"{input_path} has no inline tree; save a snapshot of a binary built with -g")
    function_starts = spans.start[spans.role == SpanRole.CODE]
    tables = {name: getattr(snapshot, name) for name in ("sections", "spans", "lines", "nodes")}
    shifted_tables = {
        name: replace(table, start=table.start + function_starts.searchsorted(table.start))
        for name, table in tables.items()
    }
    is_root = tree.parent < 0
    grown_tree = replace(tree, exclusive=tree.exclusive + is_root, inclusive=tree.inclusive + is_root)
    length = snapshot.length + len(function_starts)
    save_snapshot(replace(snapshot, length=length, inlines=grown_tree, **shifted_tables), output_path)


def measure_diff(old_path: Path, new_path: Path, key: str) -> Cost:
    stdout, cost = run_command(
        *SIZETOOL, "diff", old_path, new_path, "--by", key, "--format", "json", "-n", 20
    )
    result = json.loads(stdout)
    row_total, expected_total = sum(row["delta"] for row in result["rows"]), result["total"]["delta"]
    if row_total != expected_total:
        raise BenchmarkError(f"the rows of --by {key} sum to {row_total:,}, not {expected_total:,}")
    return cost


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old_path", metavar="OLD", type=Path, help="from `sizetool scan BINARY --save`")
    parser.add_argument("new_path", metavar="NEW", type=Path, nargs="?")
    parser.add_argument("--by", default=",".join(KEYS), help="comma-separated keys")
    add_run_count(parser, default=5)


def run_benchmark(arguments: argparse.Namespace) -> None:
    compile_bytecode()
    with TemporaryDirectory() as directory:
        old_path, new_path = arguments.old_path, arguments.new_path or Path(directory, "new.size")
        measure_diff(old_path, arguments.new_path or old_path, "symbol")  # validates and warms the page cache
        if not arguments.new_path:
            with ProcessPoolExecutor(1) as pool:  # a child's ru_maxrss starts at its parent's resident size
                pool.submit(grow_functions, old_path, new_path).result()
        print(f"{'key':10}{'wall s':>8}{'CPU s':>8}{'MB':>6}   (median of {arguments.runs})")
        for key in arguments.by.split(","):
            cost = compute_median_cost(measure_diff(old_path, new_path, key) for _ in range(arguments.runs))
            print(f"{key:10}{cost.wall_seconds:8.2f}{cost.cpu_seconds:8.2f}{cost.peak_bytes / 1e6:6.0f}")
