"""Helpers that apply sizetool's patches and run the commands that it prints."""

import subprocess
from pathlib import Path

from tests.support.commands import run_command


def apply_patch(patch):
    Path("fix.patch").write_bytes(patch)
    run_command("git", "apply", "fix.patch")


def measure_command_size(command):
    """Run the pipeline `command` in a shell, and return the text + data size that it prints."""
    text_size, data_size, *_ = run_command("sh", "-c", command).stdout.splitlines()[-1].split()
    return int(text_size) + int(data_size)


def link_and_run(*inputs):
    run_command("clang-22", *inputs, "-o", "program")
    process = subprocess.run(["./program"], capture_output=True, text=True)
    return process.returncode, process.stdout


def find_line_number(path, text):
    [line_number] = [n for n, each in enumerate(Path(path).read_text().splitlines(), 1) if text in each]
    return line_number


def list_changed_lines(before, after):
    return [
        new.strip() for old, new in zip(before.splitlines(), after.splitlines(), strict=True) if old != new
    ]
