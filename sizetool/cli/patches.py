"""Validates the output path of a patch, and prints the command that applies it."""

import shlex
import sys
from collections.abc import Iterable
from pathlib import Path

from sizetool.errors import InputError
from sizetool.support.output_paths import check_output_path


def check_patch_path(output: Path | None, inputs: Iterable[Path] = ()) -> None:
    """A mistyped `output` must not replace a source or a binary with a patch."""
    if output is None:
        return
    check_output_path(output, "patch", inputs)
    if output.is_file() and output.suffix not in (".patch", ".diff"):
        with output.open("rb") as file:
            if file.read(4) not in (b"", b"--- "):
                raise InputError(
                    f"the patch would replace {output}, which is not a patch; give -o another name"
                )


def print_apply_hint(patch: bytes, root: str, output: Path | None) -> None:
    if patch and output:
        apply_command = shlex.join(["git", "-C", root, "apply", str(output.resolve())])
        print(f"Apply it with: {apply_command}", file=sys.stderr)
    elif patch:
        print("Add -o FILE to write the patch.", file=sys.stderr)
