"""The options of the commands that read a history."""

from pathlib import Path
from typing import Annotated

from sizetool.cli.parameters import Option

DatabaseOption = Annotated[
    Path | None,
    Option("--db", metavar="FILE", help="The history.  [default: sizetool-history.sqlite in .git]"),
]
RecordedBinaryOption = Annotated[
    str | None,
    Option("--binary", metavar="NAME", help="The binary of a recorded commit.  [default: the other side's]"),
]
