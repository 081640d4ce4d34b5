"""Detects, by access times, whether a build reads a submodule that could not be checked out.

A build may succeed without a submodule and still depend on it, through `__has_include` or a wildcard.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from enum import Enum, auto
from pathlib import Path

from sizetool.errors import InputError
from sizetool.git.repository import run_git
from sizetool.size_history.checkout import Submodule, remove_submodule_files


class ProbeKind(Enum):
    """What replaces the submodule during one run of the build. Each kind misses what the other detects."""

    SYMLINK = auto()  # its access time changes on the lookup of any path below it, but not on `find`
    DIRECTORY = auto()  # its access time changes only when it is listed


@contextmanager
def detect_reads(submodules: Sequence[Submodule], kind: ProbeKind) -> Iterator[list[Submodule]]:
    """Yield a list that, after the block, holds those of the empty `submodules` that it accessed."""
    accessed: list[Submodule] = []
    with ExitStack() as stack:
        for submodule in submodules:
            if kind is ProbeKind.SYMLINK:
                stack.enter_context(_replace_with_symlink(submodule))
            _initialize_probe(submodule)
        yield accessed
        accessed += [submodule for submodule in submodules if _was_accessed(submodule.directory)]


@contextmanager
def _replace_with_symlink(submodule: Submodule) -> Iterator[None]:
    """Put the symlink in the index and in HEAD's tree too, for a build that runs git.

    Otherwise `git submodule status` would fail, and `git describe --dirty` would report a change.
    """
    superproject, path = submodule.superproject, submodule.path
    submodule.directory.rmdir()
    submodule.directory.symlink_to(superproject / ".git" / "unavailable-submodule")  # does not exist
    run_git(superproject, "update-index", "--force-remove", "--", path)
    run_git(superproject, "update-index", "--add", "--", path)
    run_git(superproject, "update-index", "--assume-unchanged", "--", path)  # so that git does not read it
    replacement_ref = "refs/replace/" + run_git(superproject, "rev-parse", "HEAD^{tree}").strip()
    run_git(superproject, "update-ref", replacement_ref, run_git(superproject, "write-tree").strip())
    yield
    remove_submodule_files(submodule)
    submodule.directory.mkdir(parents=True)
    run_git(superproject, "update-ref", "-d", replacement_ref)
    run_git(superproject, "update-index", "--add", "--cacheinfo", "160000", submodule.commit, path)


def _initialize_probe(submodule: Submodule) -> None:
    """Reset the access time, and raise InputError if an access would not update it."""
    path = submodule.directory
    _reset_access_time(path)
    with suppress(OSError):
        os.listdir(path)
    if not _was_accessed(path):
        raise InputError(
            f"cannot tell whether the build reads the submodule {submodule.path}: "
            f"the file system of {submodule.superproject} does not update access times",
            remedy="set TMPDIR to another one, or pass --skip-submodule if the binaries do not depend on it",
        )
    _reset_access_time(path)


def _reset_access_time(path: Path) -> None:
    """Under `relatime` too, the next access updates an access time that is over a day old."""
    os.utime(path, ns=(0, path.lstat().st_mtime_ns), follow_symlinks=False)


def _was_accessed(path: Path) -> bool:
    """True also if `path` was removed."""
    return not os.path.lexists(path) or path.lstat().st_atime_ns != 0
