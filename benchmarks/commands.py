"""Times every command, and its Python function, on a small, a typical and a tenfold input.

Each run is a new process with an empty cache. Memory is the peak of sizetool's own process. Later runs reuse
the inputs in WORK. Prints Markdown, and exits with 1 if time or memory grows faster than the input.
Run it on an idle machine.
"""

import argparse
import re
import shlex
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.command_inputs import BINARIES, BUILD_COMMAND, MODULE, PROJECT, REPOSITORY, InputKind
from benchmarks.options import add_work_directory
from benchmarks.processes import MIB, BenchmarkError, Cost, compile_bytecode, compute_median_cost, run_command
from sizetool.report.tables.table import Cell, Column, ColumnStyle, Table, to_markdown

# A job is repeated until its total time or its run count reaches one of these.
REPEAT_SECONDS = 3
MAX_RUN_COUNT = 5
MAX_GROWTH = 12  # the input grows by a factor of 10; the rest is a tolerance for timing noise
# Records VmHWM of the Python process, because ru_maxrss would be that of the largest compiler.
PROLOGUE = """\
import atexit, os, pathlib, sizetool
status, peak = pathlib.Path("/proc/self/status"), pathlib.Path(os.environ["SCRATCH"], "status")
atexit.register(lambda: peak.write_text(status.read_text()))
scratch = os.environ["SCRATCH"]
"""
COMMAND_LINE = "from sizetool.cli.main import main; main()"


@dataclass(frozen=True)
class Job:
    name: str
    input_kind: InputKind
    command: str  # $SCRATCH is an empty directory
    python_code: str | None = None  # `scratch` is an empty directory
    expected_status: int = 0  # of `command`


TARGET = "build/shapes -p build"
PYTHON_TARGET = "'build/shapes', 'build'"
JOBS = (
    Job("scan", BINARIES, "scan new", "sizetool.scan('new').by('template')"),
    Job("scan --by inline", BINARIES, "scan new --by inline", "sizetool.scan('new').inlines"),
    Job(
        "scan --by file,line", BINARIES, "scan new --by file,line", "sizetool.scan('new').by('file', 'line')"
    ),
    Job("scan --save", BINARIES, "scan new --save $SCRATCH/s", "sizetool.scan('new').save(f'{scratch}/s')"),
    Job("scan a snapshot", BINARIES, "scan new.size --waste", "sizetool.scan('new.size').templates"),
    Job("explain", BINARIES, "explain new resolveTypeID", "sizetool.explain('new', 'resolveTypeID')"),
    Job("diff", BINARIES, "diff old.size new", "sizetool.diff('old.size', 'new').rows"),
    Job(
        "check",
        BINARIES,
        "check old.size new --max-growth 0%",
        "sizetool.check('old.size', 'new', max_growth='0%')",
        expected_status=1,
    ),
    Job(
        "report, a page",
        BINARIES,
        "report new --base old.size -o $SCRATCH/a.html",
        "sizetool.write_report('new', f'{scratch}/a.html', base='old.size')",
    ),
    Job(
        "report, a chart",
        BINARIES,
        "report new -o $SCRATCH/a.png",
        "sizetool.write_report('new', f'{scratch}/a.png')",
    ),
    Job("record, a clean build", PROJECT, "record -o $SCRATCH -- cmake --build record-build --clean-first"),
    Job("candidates", PROJECT, f"candidates {TARGET}", f"sizetool.candidates({PYTHON_TARGET})"),
    Job("suggest", PROJECT, f"suggest {TARGET} --opt O2", f"sizetool.suggest({PYTHON_TARGET}, opt='O2')"),
    Job(
        "measure",
        PROJECT,
        f"measure {TARGET} fix.patch --opt O2 --total",
        f"sizetool.measure({PYTHON_TARGET}, 'fix.patch', opt='O2', total_only=True)",
    ),
    Job(
        "flags", PROJECT, f"flags {TARGET} --only Os,link", f"sizetool.flags({PYTHON_TARGET}, only='Os,link')"
    ),
    Job(
        "explain -p",
        PROJECT,
        f"explain {TARGET} resolveTypeID",
        "sizetool.explain('build/shapes', 'resolveTypeID', 'build')",
    ),
    Job(
        "check -p",
        PROJECT,
        f"check patched.size {TARGET} --max-growth 0%",
        "sizetool.check('patched.size', 'build/shapes', max_growth='0%', fix=sizetool.FixOptions('build'))",
        expected_status=1,
    ),
    Job("scan .mlir", MODULE, "scan model.mlir --by inline", "sizetool.scan('model.mlir').inlines"),
    Job("suggest .mlir", MODULE, "suggest model.mlir --opt O2", "sizetool.suggest('model.mlir', opt='O2')"),
    Job(
        "explain .mlir",
        MODULE,
        "explain model.mlir helper0",
        "sizetool.explain_mlir('model.mlir', 'helper0')",
    ),
    Job("history", REPOSITORY, "history --db sizes.sqlite", "sizetool.history('sizes.sqlite').frame()"),
    Job(
        "history record",
        REPOSITORY,
        "history record app --db sizes.sqlite",
        "sizetool.record_history('app', database='sizes.sqlite')",
    ),
    Job(
        "history backfill",
        REPOSITORY,
        f"history backfill first..HEAD app --build '{BUILD_COMMAND}' --db $SCRATCH/h",
        f"sizetool.backfill('first..HEAD', ['app'], '{BUILD_COMMAND}', database=f'{{scratch}}/h')",
    ),
    Job(
        "report --history",
        REPOSITORY,
        "report --history sizes.sqlite -o $SCRATCH/a.png",
        "sizetool.write_report(None, f'{scratch}/a.png', history='sizes.sqlite')",
    ),
    Job("doctor", REPOSITORY, "doctor"),
)


def measure_run(code: str, command: str, directory: Path, expected_status: int) -> Cost:
    """Run the Python `code` in `directory`, with `command` as its arguments."""
    with tempfile.TemporaryDirectory(dir=directory.parent) as scratch_directory:
        cost = run_command(
            *(sys.executable, "-c", PROLOGUE + code),
            *(argument.replace("$SCRATCH", scratch_directory) for argument in shlex.split(command)),
            cwd=directory,
            environment={"SCRATCH": scratch_directory, "SIZETOOL_CACHE": f"{scratch_directory}/cache"},
            expected_statuses=(expected_status,),
        ).cost
        (peak_kib,) = re.findall(r"VmHWM:\s*(\d+)", Path(scratch_directory, "status").read_text())
    return cost._replace(peak_bytes=int(peak_kib) * 1024)


def measure_median_cost(code: str, command: str, directory: Path, expected_status: int) -> Cost:
    costs: list[Cost] = []
    while sum(cost.wall_seconds for cost in costs) < REPEAT_SECONDS and len(costs) < MAX_RUN_COUNT:
        costs.append(measure_run(code, command, directory, expected_status))
    return compute_median_cost(costs)


def format_cost(cost: Cost) -> str:
    precision = 2 if cost.wall_seconds < 10 else 0
    return f"{cost.wall_seconds:.{precision}f} s, {cost.peak_bytes / MIB:.0f}"


def measure_job(job: Job, work_directory: Path) -> tuple[list[Cell], float]:
    """Return the row, and the largest growth of time or memory from the typical to the tenfold input."""
    directories = [job.input_kind.prepare_directory(work_directory, size) for size in job.input_kind.sizes]
    cells: list[Cell] = []
    growth = 0.0
    for code, command, status in ((COMMAND_LINE, job.command, job.expected_status), (job.python_code, "", 0)):
        if code is None:
            cells += [None] * len(directories)
            continue
        costs = [measure_median_cost(code, command, directory, status) for directory in directories]
        cells += map(format_cost, costs)
        _, typical, tenfold = costs
        growth = max(
            growth, tenfold.wall_seconds / typical.wall_seconds, tenfold.peak_bytes / typical.peak_bytes
        )
    return [job.name, *cells, f"{growth:.1f}"], growth


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_work_directory(parser)
    parser.add_argument("--only", default="", metavar="REGEX", help="run the jobs whose names match")


def run_benchmark(arguments: argparse.Namespace) -> None:
    jobs = [job for job in JOBS if re.search(arguments.only, job.name)]
    if not jobs:
        raise BenchmarkError(f"--only matches none of: {'; '.join(job.name for job in JOBS)}")
    compile_bytecode()
    size_names = ("small", "typical", "tenfold")
    headings = (*size_names, *(f"Python, {name}" for name in size_names), "growth")
    columns = [Column("time, MiB"), *(Column(heading, ColumnStyle.NUMBER) for heading in headings)]
    superlinear_jobs = []
    for input_kind in dict.fromkeys(job.input_kind for job in jobs):
        rows = []
        for job in (job for job in jobs if job.input_kind is input_kind):
            row, growth = measure_job(job, arguments.work_directory)
            print(*filter(None, row), sep=" | ", file=sys.stderr)
            rows.append(row)
            if growth > MAX_GROWTH:
                superlinear_jobs.append(job.name)
        title = "{:,}, {:,} and {:,} {}".format(*input_kind.sizes, input_kind.unit)
        print(to_markdown(Table(title, columns, rows)), flush=True)
    if superlinear_jobs:
        raise BenchmarkError(f"time or memory grows faster than the input in: {'; '.join(superlinear_jobs)}")
