"""Checks an output path before any work is done."""

from collections.abc import Iterable
from pathlib import Path

from sizetool.errors import InputError


def check_output_path(output: Path, description: str, inputs: Iterable[Path] = ()) -> None:
    """Raise InputError unless `output` can be a file and is not in `inputs`. `description` is for errors."""
    if output.is_dir() or not output.resolve().parent.is_dir():
        raise InputError(
            f"cannot write the {description} to {output}; name a file in a directory that exists"
        )
    for path in inputs:
        if output.samefile(path) if output.exists() and path.exists() else output.resolve() == path.resolve():
            raise InputError(
                f"{output} is an input, and the {description} would replace it; choose another name"
            )
