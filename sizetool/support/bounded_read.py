"""Reads files that may be unbounded, blocking or deeply nested. docs/reference/limits.md has the limits."""

import json
import os
from pathlib import Path
from typing import Any

from sizetool.errors import InputError

MAX_SOURCE_SIZE = 64 << 20  # of a source file whose lines are shown
TOO_DEEP_MESSAGE = "it is nested over 100 levels deep"


def read_user_file(path: Path, max_size: int) -> bytes:
    """Read a `path` that the user gave, which may be a pipe. Raise InputError if it exceeds `max_size`."""
    with path.open("rb") as file:
        data = file.read(max_size + 1)
    if len(data) > max_size:
        raise InputError(
            f"{path} is over the limit of {max_size >> 20:,} MiB; check that it is the right file"
        )
    return data


def read_regular_file(path: Path | str, max_size: int) -> bytes | None:
    """Read a `path` that an input refers to; None unless it is a regular file of at most `max_size` bytes.

    Only `st_size` bytes are read: files in /proc report a size of 0, and some of them are unbounded.
    """
    if not os.path.isfile(path) or (size := os.path.getsize(path)) > max_size:
        return None
    with open(path, "rb") as file:
        return file.read(size)


def parse_json(data: bytes | str, strict: bool = True) -> Any:
    """Raises only ValueError."""
    try:
        return json.loads(data, strict=strict)
    except RecursionError:
        raise ValueError(TOO_DEEP_MESSAGE) from None
