"""Runs sizetool and the real toolchain for the tests."""

import json
import subprocess
import sys
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
FIXTURES = REPOSITORY / "fixtures"
SIZETOOL = [sys.executable, "-m", "sizetool"]


def run_command(*command, cwd=None, status=0, **options):
    """Run a command, assert its exit status and return the finished process."""
    process = subprocess.run(
        [str(argument) for argument in command],
        cwd=cwd,
        capture_output=True,
        text=True,
        errors="replace",
        **options,
    )
    assert process.returncode == status, (
        f"{command} exited {process.returncode}:\n{process.stdout}\n{process.stderr}"
    )
    return process


def run_sizetool(*arguments, **options):
    process = run_command(*SIZETOOL, *arguments, **options)
    assert "Traceback" not in process.stderr, process.stderr
    return process


def run_sizetool_json(*arguments, **options):
    return json.loads(run_sizetool(*arguments, "--format", "json", **options).stdout)


def read_binutils_size(path):
    """Return text + data as reported by binutils `size`, summed over an archive's members."""
    rows = [line.split() for line in run_command("size", path).stdout.splitlines()[1:]]
    return sum(int(row[0]) + int(row[1]) for row in rows)


def write_files(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return root
