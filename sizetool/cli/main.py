"""The entry point: dispatches the command, and converts exceptions to messages and exit statuses."""

import logging
import os
import sys
from importlib import import_module
from typing import NoReturn

import click

import sizetool
from sizetool.cli.parameters import CommandGroup, create_command
from sizetool.cli.shell_setup import install_completion, show_completion
from sizetool.cli.streams import ignore_broken_pipes
from sizetool.errors import SizetoolError
from sizetool.support.terminal_text import escape_unprintable

# Each is a module of sizetool.cli.commands. The help lists them in this order.
COMMANDS = {
    "scan": "Show where the bytes come from.",
    "suggest": "Search for a patch that removes bytes, and verify it.",
    "candidates": "Rank the functions that a search would try.",
    "explain": "Show where a function was inlined, and why.",
    "measure": "Measure the bytes that a patch saves.",
    "flags": "Compare other flags and compilers with a patch.",
    "record": "Capture the commands of any build system.",
    "diff": "Show what grew between two builds, and why.",
    "check": "Fail if a build exceeds its size budgets.",
    "report": "Draw a chart, or write an HTML page.",
    "doctor": "Report which tools were found, and what to install.",
    "action": "Run the GitHub Action.",
    "history": "Record and list sizes over commits.",
}
_HELP = f"""{sizetool.__doc__}

\b
Examples:
  sizetool scan build/app
  sizetool suggest build/app -p build -o fix.patch
  sizetool check main.size build/app --max-growth 2%
"""


def create_application(command_names: list[str]) -> click.Group:
    @click.group(
        cls=CommandGroup,
        help=_HELP,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    @click.version_option(package_name="sizetool", message="sizetool %(version)s", help="Print the version.")
    @click.option(
        "--install-completion",
        is_flag=True,
        expose_value=False,
        callback=install_completion,
        help="Install completion for the current shell.",
    )
    @click.option(
        "--show-completion",
        is_flag=True,
        expose_value=False,
        callback=show_completion,
        help="Show completion for the current shell, to copy it or customize the installation.",
    )
    def run_group() -> None:
        pass

    for name in command_names:
        module = import_module(f"sizetool.cli.commands.{name}")
        command = create_command(getattr(module, f"run_{name}"), *getattr(module, "SUBCOMMANDS", ()))
        command.short_help = COMMANDS[name]
        run_group.add_command(command)
    return run_group


def _exit_with_error(message: str, status: int = 2) -> NoReturn:
    """Escape control characters: `message` may quote names from the input, and compiler output."""
    print("sizetool:", "\n".join(map(escape_unprintable, message.expandtabs().split("\n"))), file=sys.stderr)
    sys.exit(status)


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # BLAS is unused, but its threads spin at start-up
    ignore_broken_pipes()
    logging.basicConfig(format="sizetool: %(message)s")
    # Importing only the command that runs keeps start-up short.
    app = create_application([name for name in sys.argv[1:2] if name in COMMANDS] or list(COMMANDS))
    try:
        app(prog_name="sizetool")
    except SizetoolError as error:
        _exit_with_error(str(error), error.status)
    except MemoryError:
        _exit_with_error("out of memory; raise the limit, or run on a larger machine")
    except OSError as error:
        path_prefix = f"{error.filename}: " if error.filename else ""
        _exit_with_error(f"{path_prefix}{error.strerror or error}; fix that and run again")
