"""The options of the commands that read a binary's debug info."""

from pathlib import Path
from typing import Annotated

from sizetool.cli.parameters import Option

DebugFile = Annotated[
    Path | None, Option(metavar="FILE", help="A separate debug file, a .dwp, or a directory of them.")
]
PrefixMap = Annotated[
    list[str] | None,
    Option(metavar="OLD=NEW", help="Replace the start of recorded source paths. May be repeated."),
]
ComponentsConfig = Annotated[
    Path | None, Option("--config", metavar="FILE", help="The sizetool.toml that defines components.")
]
