"""`sizetool record`"""

import shutil
import sys
from pathlib import Path
from typing import Annotated

from sizetool.cli.parameters import Argument, Option
from sizetool.errors import InputError
lazy from sizetool.build.discovery.recorder import record_build


def run_record(
    build_command: Annotated[list[str], Argument(metavar="-- COMMAND...", help="The command that builds.")],
    output: Annotated[
        Path, Option("-o", "--output", metavar="BUILD", help="The directory to pass to -p later.")
    ],
) -> None:
    """Run any build, and capture its compile and link commands for -p.

    Record a clean build once. Recording a later, partial build updates those commands.

    \b
    Example:
      make clean && sizetool record -o recorded -- make -j8
      sizetool suggest ./app -p recorded -o fix.patch
    """
    if not shutil.which(build_command[0]):
        raise InputError(f"cannot find the program {build_command[0]}; check its name and PATH")
    command_count = record_build(build_command, output)
    hint = "" if command_count else "; if the build was up to date, clean it and record again"
    noun = "command" if command_count == 1 else "commands"
    print(f"Recorded {command_count} {noun} in {output}{hint}", file=sys.stderr)
