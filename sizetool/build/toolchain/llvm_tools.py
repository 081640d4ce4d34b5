"""Finds LLVM's tools, which Debian installs under versioned names such as `clang-format-19`."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path


def iter_installed_programs(name: str, *preferred: str) -> Iterator[str]:
    """Yield the executables among `preferred`, `name`, and the versioned names, newest first."""
    yield from filter(shutil.which, dict.fromkeys([*preferred, name]))
    versioned_names = {
        path.name for directory in os.get_exec_path() for path in Path(directory).glob(f"{name}-[0-9][0-9]")
    }
    yield from filter(shutil.which, sorted(versioned_names - set(preferred), reverse=True))


def find_program(name: str, *preferred: str) -> str | None:
    return next(map(shutil.which, iter_installed_programs(name, *preferred)), None)
