"""Builds the command that installs optional Python packages, however sizetool was installed."""

import re
import shlex
import sys
lazy from importlib.metadata import requires


def format_install_command(extra: str) -> str:
    """Lists the packages of `extra`, since sizetool's original checkout or wheel may no longer exist."""
    lines = (line.partition(";") for line in requires("sizetool") or ())
    requirements = [name.strip() for name, _, marker in lines if re.search(f"extra == .{extra}.$", marker)]
    return shlex.join([sys.executable, "-m", "pip", "install", *requirements])
