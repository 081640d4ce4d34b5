"""How the command line behaves in a terminal, a pipeline and a shell."""

import os
import pty
import re
import subprocess
import sysconfig
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest

from sizetool.cli import commands
from sizetool.cli.main import COMMANDS
from tests.support.commands import REPOSITORY, SIZETOOL, run_command, run_sizetool
from tests.support.search_projects import build_cmake_project

SUGGEST_ARGUMENTS = ("suggest", "build/app", "-p", "build", "--opt", "O2")
COLOR_ESCAPE = re.compile(r"\x1b\[[\d;]*[349]\d[\d;]*m")


@pytest.fixture(scope="module")
def project_root(tmp_path_factory):
    return build_cmake_project(tmp_path_factory.mktemp("terminal") / "app")


def test_version_matches_pyproject():
    metadata = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    assert run_sizetool("--version").stdout == f"sizetool {metadata['version']}\n"


def test_help_lists_every_command_with_its_full_summary():
    modules = {path.stem for path in Path(commands.__file__).parent.glob("[a-z]*.py")}
    listed_commands = re.findall(
        r"^  (\w+) +(.*)", run_sizetool("--help").stdout.partition("Commands:")[2], re.M
    )
    assert listed_commands == list(COMMANDS.items())
    assert set(COMMANDS) == modules


@pytest.mark.parametrize("command", ["", *COMMANDS, "history record", "history backfill"])
def test_each_help_has_an_example(command):
    examples = re.split("Examples?:", run_sizetool(*command.split(), "-h").stdout)[1]
    assert f"sizetool {command}" in examples


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("su", ["suggest"]),
        ("history ba", ["backfill"]),
        ("suggest app --cache-d", ["--cache-dir"]),
        ("scan app --by dir,fi", ["dir,file"]),
        ("scan app --format c", ["csv"]),
        ("diff a b --by c", ["cause", "component"]),
        ("report app --chart tr", ["treemap"]),
        ("scan ap", []),  # so that the shell offers files
    ],
)
def test_bash_completion_offers_the_expected_words(command_line, expected):
    script = f"""eval "$(sizetool --show-completion)"
COMP_WORDS=(sizetool {command_line}); COMP_CWORD={len(command_line.split())}
_sizetool_completion sizetool; echo "${{COMPREPLY[@]}}"
"""
    search_path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    assert (
        run_command("bash", "-c", script, env={**os.environ, "PATH": search_path}).stdout.split() == expected
    )


def run_in_terminal(root, cache_directory, **overrides):
    master_fd, slave_fd = pty.openpty()
    environment = {name: value for name, value in os.environ.items() if "COLOR" not in name}
    environment |= {"TERM": "xterm-256color", **overrides}
    command = [*SIZETOOL, *SUGGEST_ARGUMENTS, "--cache-dir", cache_directory]
    with subprocess.Popen(command, cwd=root, env=environment, stdout=slave_fd, stderr=slave_fd) as process:
        os.close(slave_fd)
        output = b""
        with suppress(OSError):  # the terminal closes when the command ends
            while chunk := os.read(master_fd, 1 << 16):
                output += chunk
    os.close(master_fd)
    assert process.returncode == 0 and b"report_error" in output
    return output.decode()


def test_no_color_and_dumb_terminals_disable_color(project_root, tmp_path):
    assert COLOR_ESCAPE.search(run_in_terminal(project_root, tmp_path / "1"))
    assert not COLOR_ESCAPE.search(run_in_terminal(project_root, tmp_path / "2", NO_COLOR="1"))
    dumb_output = run_in_terminal(project_root, tmp_path / "3", TERM="dumb")
    assert "\x1b" not in dumb_output and "reading the source" in dumb_output


def run_with_closed_pipe(*arguments, cwd):
    read_fd, write_fd = os.pipe()
    os.close(read_fd)
    with open(write_fd, "wb") as pipe:
        return subprocess.run([*SIZETOOL, *arguments], cwd=cwd, stdout=pipe, stderr=pipe).returncode


def test_closed_pipe_affects_neither_output_files_nor_exit_status(project_root, tmp_path):
    patch = tmp_path / "fix.patch"
    assert (
        run_with_closed_pipe(*SUGGEST_ARGUMENTS, "-o", patch, "--cache-dir", tmp_path, cwd=project_root) == 0
    )
    assert b"noinline" in patch.read_bytes()
    for arguments in (["--help"], ["--version"], ["scan", "build/app", "--save", "/dev/stdout"]):
        assert run_with_closed_pipe(*arguments, cwd=project_root) == 0
    assert run_with_closed_pipe("scan", "nothing", cwd=project_root) == 2
    config = tmp_path / "sizetool.toml"
    config.write_text("[budget]\nmax = 1")
    assert run_with_closed_pipe("check", "build/app", "build/app", "--config", config, cwd=project_root) == 1


def test_error_message_escapes_control_sequences(tmp_path):
    message = run_sizetool("scan", tmp_path / "a\x1b[2Jb", status=2).stderr
    assert "\x1b" not in message and r"a\x1b[2Jb" in message
