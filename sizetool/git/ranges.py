"""Reads the file contents at both ends of a git range, to build instead of the working tree's."""

from io import BytesIO
from os import fsencode
from os.path import realpath
from pathlib import Path

from sizetool.errors import InputError
from sizetool.git.repository import query_repository_path, run_git
from sizetool.patch.diff_parser import FileChanges


def read_range(revisions: str, root: Path) -> FileChanges:
    """`revisions` is `A..B`, `A...B` (from the merge base), or one commit. Nothing is checked out."""
    top_level = query_repository_path(root, "--show-toplevel")

    def resolve_commit(name: str) -> str:
        return run_git(
            top_level, "rev-parse", "--verify", "--end-of-options", f"{name or 'HEAD'}^{{commit}}"
        ).strip()

    first, dots, last = revisions.partition("..." if "..." in revisions else "..")
    new = resolve_commit(last if dots else first)
    old = resolve_commit(first if dots else f"{new}^")
    if dots == "...":
        old = run_git(top_level, "merge-base", old, new).strip()
    changed = _list_changed_blobs(top_level, old, new)
    stale = _list_changed_blobs(top_level, old) | changed
    blobs = _read_blobs(
        top_level, {*(blob for blob, _ in stale.values()), *(blob for _, blob in changed.values())}
    )
    before = {path: blobs.get(blob) for path, (blob, _) in stale.items()}
    return FileChanges(before, {path: blobs.get(blob) for path, (_, blob) in changed.items()})


def _list_changed_blobs(top_level: Path, *commits: str) -> dict[str, tuple[str, str]]:
    """The old and new blob of each changed regular file. One commit is compared with the working tree."""
    command = "diff-tree" if len(commits) == 2 else "diff-index"  # unlike `diff`, these never write the index
    fields = run_git(
        top_level, command, "-r", "-z", "--raw", "--no-renames", "--no-abbrev", *commits, "--"
    ).split("\0")
    entries = ((entry[1:].split(), name) for entry, name in zip(fields[::2], fields[1::2], strict=False))
    return {
        realpath(top_level / name): (words[2], words[3])
        for words, name in entries
        if all(mode.startswith(("100", "000")) for mode in words[:2])
    }


def _read_blobs(top_level: Path, names: set[str]) -> dict[str, bytes]:
    """Read `names` in one git process. The all-zero name, which denotes a missing file, is omitted."""
    requested = [name for name in names if name.strip("0")]
    request = "".join(f"{name}\n" for name in requested).encode()
    output = BytesIO(fsencode(run_git(top_level, "cat-file", "--batch", stdin=request)))
    blobs = {}
    for name in requested:
        if len(header := output.readline().split()) != 3:
            raise InputError(f"the repository lacks object {name}; run `git fetch`")
        blobs[name] = output.read(int(header[2]) + 1)[:-1]
    return blobs
