"""Reads the patch that `measure` and `flags` take: a diff file, standard input or a git range."""

import os
import sys
from collections.abc import Set
from dataclasses import replace
from pathlib import Path

from sizetool.build.options import PathLike
from sizetool.errors import InputError
from sizetool.git.ranges import read_range
from sizetool.patch.delta import BuildDelta
from sizetool.patch.diff_parser import FileChanges, read_diff
from sizetool.support.bounded_read import read_user_file

_MAX_PATCH_SIZE = 256 << 20
_MAX_LISTED_FILES = 8


def read_file_changes(patch: PathLike, root: Path) -> FileChanges:
    name = os.fspath(patch)
    if name == "-":
        return read_diff(sys.stdin.buffer.read(), "standard input", root)
    if os.path.exists(name) and not os.path.isdir(name):
        return read_diff(read_user_file(Path(name), _MAX_PATCH_SIZE), name, root)
    try:
        return read_range(name, root)
    except InputError as error:
        raise InputError(
            f"{name} is neither a file nor a git range ({error}); name a diff, or a range such as main..HEAD"
        ) from None


def select_input_changes(file_changes: FileChanges, input_paths: Set[str], root: Path) -> FileChanges:
    """`file_changes` without the files that are not in `input_paths`, and with a note that lists them."""
    if unapplied := input_paths & set(file_changes.unapplied_paths):
        raise InputError(f"the patch does not apply to {min(unapplied)}; make the diff again, or pass --root")
    changed = [path for path, text in file_changes.after.items() if text != file_changes.before[path]]
    notes = file_changes.notes
    if unread := [
        os.path.relpath(path, root)
        for path in (*changed, *file_changes.unapplied_paths)
        if path not in input_paths
    ]:
        names = ", ".join(unread[:_MAX_LISTED_FILES])
        if len(unread) > _MAX_LISTED_FILES:
            names += f" and {len(unread) - _MAX_LISTED_FILES} more"
        notes += (f"Not measured, since no compile command of this build reads them: {names}.",)
    return replace(
        file_changes,
        before={path: text for path, text in file_changes.before.items() if path in input_paths},
        after={path: file_changes.after[path] for path in changed if path in input_paths},
        notes=notes,
    )


def create_patch_deltas(file_changes: FileChanges) -> tuple[BuildDelta, BuildDelta]:
    """The build without and with the patch. The files on disk may be either side, or neither."""
    before = frozendict(file_changes.before)
    return BuildDelta(files=before), BuildDelta(files=before | frozendict(file_changes.after))
