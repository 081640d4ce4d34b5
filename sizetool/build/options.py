"""The options of every command that rebuilds a program. Field names are public."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from sizetool.errors import InputError

PathLike = str | os.PathLike[str]

DEFAULT_CACHE_SIZE = 5 * 2**30


@dataclass(frozen=True)
class MlirOptions:
    """Each tool is a path or a name on PATH, and may be followed by flags."""

    pipeline: str | None = None  # mlir-opt's flags, or `builtin.module(...)`; it ends in the LLVM dialect
    mlir_opt: str | None = None
    mlir_translate: str | None = None
    clang: str | None = None


@dataclass(frozen=True)
class BuildOptions:
    root: PathLike | None = None  # by default, the build's source directory
    link_command: str | None = None
    attribute: str | None = None
    config: PathLike | None = None
    jobs: int | None = None
    cache_dir: PathLike | None = None
    cache_size: int = DEFAULT_CACHE_SIZE
    scheduler: str | None = None
    replay: bool = True
    mlir: MlirOptions = field(default_factory=MlirOptions)
    exclude: Sequence[str] = ()  # globs of files that are never edited


def parse_levels(text: str) -> tuple[str, ...]:
    """Parse a list of levels such as `O2,Os`, `-O2, -Os` or `2,s`."""
    levels = []
    for word in re.split(r"[,\s]+", text.strip(", ")):
        if not (level := re.fullmatch(r"-?[Oo]?([0-3]|s|z|g|fast)", word)):
            raise InputError(f"{word!r} is not an optimisation level; write --opt like O2,Os")
        levels.append(f"O{level[1]}")
    return tuple(dict.fromkeys(levels))


def select_report_levels(build_level: str) -> tuple[str, ...]:
    """The levels that are measured in addition to `build_level`, unless --opt names the levels."""
    return tuple(level for level in ("O2", "Os") if level != build_level)
