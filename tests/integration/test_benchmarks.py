"""The benchmarks' entry point, and the command runner that they share."""

import sys

import pytest

from benchmarks import BENCHMARKS
from benchmarks.processes import MIB, BenchmarkError, run_command
from tests.support import commands
from tests.support.commands import REPOSITORY


def run_entry_point(*arguments, status=0):
    return commands.run_command(sys.executable, "-m", "benchmarks", *arguments, cwd=REPOSITORY, status=status)


def test_help_lists_every_benchmark():
    listing = run_entry_point("--help").stdout.partition("benchmarks:\n")[2]
    modules = (REPOSITORY / "benchmarks").glob("*.py")
    expected_names = sorted(path.stem for path in modules if "def run_benchmark(" in path.read_text())
    assert [line.split()[0] for line in listing.splitlines()] == expected_names


@pytest.mark.parametrize("name", BENCHMARKS)
def test_each_benchmark_prints_its_help(name):
    assert run_entry_point(name, "--help").stdout.startswith(f"usage: scripts/benchmark {name} ")


@pytest.mark.parametrize("name", ["diff", "report", "symbolizer"])
def test_a_missing_input_is_named_without_a_traceback(name, tmp_path):
    stderr = run_entry_point(name, tmp_path / "missing-input", status=1).stderr
    assert "missing-input" in stderr
    assert "Traceback" not in stderr


def test_run_command_returns_the_output_and_the_cost():
    code = "import time; data = b'x' * 2**26; time.sleep(0.2); print(input())"
    stdout, cost = run_command(sys.executable, "-c", code, stdin=b"text")
    assert stdout == b"text\n"
    assert cost.wall_seconds >= 0.2
    assert cost.peak_bytes >= 64 * MIB


def test_run_command_reports_an_unexpected_status():
    with pytest.raises(BenchmarkError, match="exited with 3:\ncause"):
        run_command("sh", "-c", "echo cause >&2; exit 3")
