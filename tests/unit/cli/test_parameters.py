"""Commands that are built from signatures, and the installation of shell completion."""

import os
import sysconfig
from pathlib import Path
from typing import Annotated

import pytest
from click.testing import CliRunner

from sizetool.cli.output import FormatOption, OutputFormat, RowsOption
from sizetool.cli.parameters import Argument, CommandGroup, Option, OptionGroup, create_command
from tests.support.commands import run_command


def create_settings(replay: Annotated[bool, Option(help="Replay.")] = True, rows: RowsOption = None):
    return replay, rows


def invoke_example(command_line):
    """Return Click's result, and the arguments of each call of the command's function."""
    calls = []

    def run_example(
        inputs: Annotated[list[Path], Argument(metavar="FILE...", help="Inputs.")],
        settings: Annotated[tuple, OptionGroup(create_settings)],
        prefix_map: Annotated[list[str] | None, Option(help="Prefixes.")] = None,
        format: FormatOption = OutputFormat.TABLE,
    ):
        calls.append((inputs, settings, prefix_map, format))

    return CliRunner().invoke(create_command(run_example), command_line), calls


def test_omitted_options_get_the_defaults_of_the_signature():
    _, calls = invoke_example("a")
    assert calls == [([Path("a")], (True, None), None, OutputFormat.TABLE)]


def test_values_are_converted_to_the_annotated_types():
    _, calls = invoke_example("a b --no-replay -n 3 --prefix-map x --prefix-map -y --format JSON")
    assert calls == [([Path("a"), Path("b")], (False, 3), ["x", "-y"], OutputFormat.JSON)]
    assert calls[0][-1] is OutputFormat.JSON


@pytest.mark.parametrize(
    ("command_line", "message"),
    [
        ("", "Missing argument 'FILE...'"),
        ("a -n -1", "not in the range"),
        ("a --prefix-map", "requires an argument"),
        ("a --format xml", "is not one of 'table'"),
    ],
)
def test_invalid_command_line_is_a_usage_error(command_line, message):
    result, calls = invoke_example(command_line)
    assert result.exit_code == 2 and message in result.stderr and not calls


def test_keyboard_interrupt_exits_with_130():
    def interrupt():
        raise KeyboardInterrupt

    group = CommandGroup(commands=[create_command(interrupt)])
    assert CliRunner().invoke(group, "interrupt").exit_code == 130


def test_install_completion_extends_bashrc_once(tmp_path):
    bashrc = tmp_path / ".bashrc"
    bashrc.write_text("export EDITOR=vi")
    search_path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    script = "sizetool --install-completion; sizetool --install-completion; . ~/.bashrc; complete -p sizetool"
    result = run_command("bash", "-ec", script, env=os.environ | {"HOME": str(tmp_path), "PATH": search_path})
    assert "-F _sizetool_completion sizetool" in result.stdout
    expected = ["export EDITOR=vi", f"source '{tmp_path}/.bash_completions/sizetool.sh'"]
    assert bashrc.read_text().splitlines() == expected
