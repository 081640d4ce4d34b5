"""Finds the commit that a binary was built from."""

from contextlib import suppress
from pathlib import Path

from sizetool.errors import InputError
from sizetool.git.repository import run_git


def find_head_commit(binary: Path) -> str | None:
    """The full hash of HEAD in the checkout that contains `binary`, or else the working directory.

    None if git is not installed, or if neither is in a repository that has a commit.
    """
    for directory in (binary.parent, Path()):
        with suppress(InputError, OSError):
            return run_git(directory, "rev-parse", "--verify", "--quiet", "HEAD^{commit}").strip()
    return None
