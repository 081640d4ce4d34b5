"""Times `sizetool scan` against other tools, and checks its sums, on Debian's large binaries.

It downloads and unpacks ceph-mon and wb_view with their debug packages (500 MB) into WORK, once. Every run
is a new process that reuses no result. The other tools are llvm-gsymutil, and Bloaty if it is on PATH.
Prints Markdown, and exits with 1 if a target is missed.
"""

import argparse
import json
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import sizetool
from benchmarks.options import add_run_count, add_work_directory
from benchmarks.processes import (
    MIB,
    SIZETOOL,
    BenchmarkError,
    Cost,
    compile_bytecode,
    compute_median_cost,
    measure_binutils_size,
    run_command,
)
from benchmarks.projects import GOOGLETEST, GOOGLETEST_DIRECTORY
from sizetool.analysis.grouping.keys import GROUPING_KEYS
from sizetool.report.tables.table import Cell, Column, Table, to_markdown

PACKAGES = {"ceph-mon": "ceph-mon", "wb_view": "connectome-workbench"}
LIBRARIES = (*Path("/usr/lib").glob("*/libLLVM.so.19.1"), Path("/usr/lib/llvm-19/lib/libclang-cpp.so.19.1"))
SCAN = (*SIZETOOL, "scan")
REFERENCE_NAME = "llvm-gsymutil --convert"
HEADINGS = {
    "speed": "binary|command|wall s|CPU s|peak MiB|wall / gsymutil|memory / gsymutil|both at most 0.4",
    "latency": "query|wall s|CPU s|target s|met",
    "balance": "binary|keys|size|binutils size|file length|every key sums to both",
    "coverage": "binary|size|in bracketed rows|of it padding|identical|--icf=all saves|bracketed under 5%",
}


class Row(NamedTuple):
    cells: list[Cell]
    meets_target: bool | None  # None if the row has no target


def measure_interleaved(commands: Sequence[Sequence[object]], run_count: int) -> list[Cost]:
    """Return the median cost of each command. Runs are interleaved, so that load affects all equally."""
    rounds = [[run_command(*command).cost for command in commands] for _ in range(run_count)]
    return [compute_median_cost(costs) for costs in zip(*rounds, strict=True)]


def download_binary(work_directory: Path, name: str) -> Path:
    """Return the path of the binary `name`. Download its packages unless an earlier run did."""
    binary, package = work_directory / "root/usr/bin" / name, PACKAGES[name]
    if not binary.exists():
        run_command("apt-get", "download", package, f"{package}-dbg", cwd=work_directory)
        for archive in sorted(work_directory.glob(f"{package}*.deb")):
            run_command("dpkg", "-x", archive, work_directory / "root")
    return binary


def find_debug_file(work_directory: Path, binary: Path) -> Path:
    (build_id,) = re.findall(r"Build ID: (\w+)", run_command("readelf", "-n", binary).stdout.decode())
    return work_directory / f"root/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"


def measure_speed(arguments: argparse.Namespace) -> Iterator[Row]:
    work_directory = arguments.work_directory
    for binary in (download_binary(work_directory, name) for name in PACKAGES):
        debug_file = find_debug_file(work_directory, binary)
        commands = {
            REFERENCE_NAME: ("llvm-gsymutil-19", "--convert", debug_file, "-o", work_directory / "out.gsym"),
            **{f"scan --by {key}": (*SCAN, binary, "--by", key) for key in ("inline", "file")},
        }
        if shutil.which("bloaty"):
            commands["bloaty -d inlines"] = ("bloaty", "-d", "inlines", f"--debug-file={debug_file}", binary)
        costs = dict(zip(commands, measure_interleaved([*commands.values()], arguments.runs), strict=True))
        reference = costs[REFERENCE_NAME]
        for name, cost in costs.items():
            ratios = (cost.wall_seconds / reference.wall_seconds, cost.peak_bytes / reference.peak_bytes)
            cells = [binary.name, name, *format_times(cost), f"{cost.peak_bytes / MIB:.0f}"]
            cells += (f"{ratio:.2f}" for ratio in ratios)
            yield Row(cells, max(ratios) <= 0.4 if name.startswith("scan") else None)


def format_times(cost: Cost) -> tuple[str, str]:
    return f"{cost.wall_seconds:.2f}", f"{cost.cpu_seconds:.2f}"


def measure_latency(arguments: argparse.Namespace) -> Iterator[Row]:
    small_library, snapshot = arguments.work_directory / "small", arguments.work_directory / "wb_view.size"
    source = GOOGLETEST_DIRECTORY / "samples/sample2.cc"
    run_command("clang++-19", "-O2", "-g", "-shared", "-fPIC", source, "-o", small_library)
    run_command(*SCAN, download_binary(arguments.work_directory, "wb_view"), "--save", snapshot)
    queries = [(small_library, "template", 0.35), (small_library, "inline", 0.35)]
    queries += [(library, "template", 1.0) for library in LIBRARIES]
    queries += [(snapshot, key, 0.6) for key in ("template", "file", "line", "inline", "dir,file,template")]
    for path, key, max_seconds in queries:
        (cost,) = measure_interleaved([(*SCAN, path, "--by", key)], arguments.runs)
        yield Row(
            [f"{path.name} --by {key}", *format_times(cost), max_seconds], cost.wall_seconds <= max_seconds
        )


def check_balance(arguments: argparse.Namespace) -> Iterator[Row]:
    for binary in [*(download_binary(arguments.work_directory, name) for name in PACKAGES), *LIBRARIES]:
        result, expected = sizetool.scan(binary), (measure_binutils_size(binary), binary.stat().st_size)
        views = (result.view(key).rows for key in GROUPING_KEYS)
        sums = {(sum(row.size for row in rows), sum(row.file_size for row in rows)) for rows in views}
        yield Row([binary.name, len(GROUPING_KEYS), result.size, *expected], sums == {expected})


def build_googletest(work_directory: Path) -> tuple[Path, Path]:
    """Link googletest's samples without `--gc-sections`. Return the binaries without and with `--icf=all`."""
    binary, folded_binary = work_directory / "googletest", work_directory / "googletest-folded"
    flags = ("-O2", "-ffunction-sections", f"-I{GOOGLETEST_DIRECTORY}", f"-I{GOOGLETEST_DIRECTORY}/include")
    objects = []
    for pattern in GOOGLETEST.sources:
        for source in sorted(GOOGLETEST_DIRECTORY.glob(pattern)):
            objects.append(work_directory / f"{source.stem}.o")
            if not objects[-1].exists():
                run_command("clang++-19", *flags, "-c", source, "-o", objects[-1])
    run_command("clang++-19", "-fuse-ld=lld", *objects, "-o", binary)
    run_command("clang++-19", "-fuse-ld=lld", "-Wl,--icf=all", *objects, "-o", folded_binary)
    return binary, folded_binary


def relink_with_icf(binary: Path, output_path: Path) -> Path:
    """Link `binary`, a CMake and Ninja target, into `output_path` with `--icf=all`."""
    commands = run_command("ninja", "-t", "commands", "-s", binary.name, cwd=binary.parent).stdout.decode()
    link_command = next(command for command in commands.split("&&") if " -o " in command)
    argv = [argument for argument in shlex.split(link_command) if "--dependency-file" not in argument]
    argv[argv.index("-o") + 1] = str(output_path)
    run_command(*argv, "-Wl,--icf=all", cwd=binary.parent)
    return output_path


def measure_coverage(arguments: argparse.Namespace) -> Iterator[Row]:
    pairs = [build_googletest(arguments.work_directory)]
    if workload := arguments.workload:
        pairs.append((workload, relink_with_icf(workload, arguments.work_directory / "workload-folded")))
    for binary, folded_binary in pairs:
        result = json.loads(run_command(*SCAN, binary, "--waste", "--format", "json").stdout)
        total, sizes = result["total"], {row["name"]: row["size"] for row in result["rows"]}
        unattributed_fraction = (
            sum(size for name, size in sizes.items() if name.startswith("[")) / total["size"]
        )
        percentages = (f"{unattributed_fraction:.2%}", f"{sizes['[padding]'] / total['size']:.2%}")
        saved_bytes = total["size"] - measure_binutils_size(folded_binary)
        cells = [binary.name, total["size"], *percentages, total["identical"], saved_bytes]
        yield Row(cells, unattributed_fraction < 0.05)


PARTS = {
    "speed": measure_speed,
    "latency": measure_latency,
    "balance": check_balance,
    "coverage": measure_coverage,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_work_directory(parser)
    parser.add_argument("--only", default=",".join(PARTS), metavar="PARTS", help="default: %(default)s")
    add_run_count(parser, default=3)
    parser.add_argument(
        "--workload",
        type=Path,
        metavar="BINARY",
        help="another binary for `coverage`, in its Ninja build directory",
    )


def run_benchmark(arguments: argparse.Namespace) -> None:
    names = arguments.only.split(",")
    if unknown_names := [name for name in names if name not in PARTS]:
        raise BenchmarkError(f"--only has {', '.join(unknown_names)}; choose from {', '.join(PARTS)}")
    arguments.work_directory.mkdir(parents=True, exist_ok=True)
    compile_bytecode()
    failed_parts = []
    for name in names:
        rows = list(PARTS[name](arguments))
        if any(row.meets_target is False for row in rows):
            failed_parts.append(name)
        cells = [[*row.cells, {True: "yes", False: "NO", None: ""}[row.meets_target]] for row in rows]
        columns = [Column(heading) for heading in HEADINGS[name].split("|")]
        print(
            to_markdown(Table(f"{name} (load average {os.getloadavg()[0]:.1f})", columns, cells)), flush=True
        )
    if failed_parts:
        raise BenchmarkError(f"targets missed in: {', '.join(failed_parts)}")
