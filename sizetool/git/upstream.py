"""Finds the commits that a change is merged into, from branch names and the variables of CI systems."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sizetool.errors import InputError
from sizetool.git.repository import Commit, run_git

_MAIN_BRANCH_NAMES = ("main", "master", "trunk", "develop")
_TARGET_BRANCH_VARIABLES = ("CI_MERGE_REQUEST_TARGET_BRANCH_NAME", "GITHUB_BASE_REF")
_SOURCE_BRANCH_VARIABLES = ("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME", "GITHUB_HEAD_REF")
_TARGET_COMMIT_VARIABLES = ("CI_MERGE_REQUEST_TARGET_BRANCH_SHA", "CI_MERGE_REQUEST_DIFF_BASE_SHA")


@dataclass(frozen=True)
class Upstream:
    commits: frozenset[str]  # their history is no part of the change
    is_checked_out: bool  # whether the change is already on a main branch


def resolve_commits(directory: Path, names: Iterable[str]) -> frozenset[str]:
    """The full hashes of those of `names` that the repository has."""
    request = "".join(f"{name}^{{commit}}\n" for name in names).encode()
    lines = run_git(directory, "cat-file", "--batch-check=%(objectname)", stdin=request).splitlines()
    return frozenset(line for line in lines if " " not in line)


def find_merge_base(directory: Path, first: str, second: str) -> str | None:
    with suppress(InputError):  # the histories are unrelated, or truncated by a shallow clone
        return run_git(directory, "merge-base", first, second).strip()
    return None


def is_ancestor(directory: Path, ancestor: str, descendant: str) -> bool:
    """Both are full hashes. A commit is its own ancestor."""
    return find_merge_base(directory, ancestor, descendant) == ancestor


def is_merge_of_main_branch(merge: Commit) -> bool:
    """Whether `merge` has git's default subject for merging `main`, `master` or `trunk`."""
    return bool(re.match(r"Merge (remote-tracking )?branch '([^']+/)?(main|master|trunk)'", merge.subject))


def find_upstream(directory: Path, tip: str, environment: Mapping[str, str]) -> Upstream:
    """`tip` is the last commit of the change."""

    def read_variables(*names: str) -> set[str]:
        return {value for name in names if (value := environment.get(name))}

    target_names = read_variables(*_TARGET_BRANCH_VARIABLES)
    target_commits = read_variables(*_TARGET_COMMIT_VARIABLES)
    names = {*_MAIN_BRANCH_NAMES, *target_names, *read_variables("CI_DEFAULT_BRANCH")}
    if target_names or target_commits:
        names -= read_variables(*_SOURCE_BRANCH_VARIABLES) - target_names
        commits = resolve_commits(directory, target_commits) | _list_branch_tips(directory, names)
        return Upstream(commits, is_checked_out=False)
    branch = ""
    if resolve_commits(directory, ["HEAD"]) == {tip}:
        branch = run_git(directory, "branch", "--show-current").strip()
        branch = branch or environment.get("CI_COMMIT_BRANCH", "")
    # On a main branch, the others are not upstream: a release merges `develop` into `main`.
    commits = _list_branch_tips(directory, {branch} & names or names)
    if branch and branch not in names:
        return Upstream(commits, is_checked_out=False)
    descendants = {commit for commit in commits if is_ancestor(directory, tip, commit)}
    is_checked_out = bool(branch) or any(
        tip in run_git(directory, "rev-list", "--first-parent", commit, "--not", f"{tip}^@").split()
        for commit in descendants
    )
    return Upstream(commits - descendants, is_checked_out)


def _list_branch_tips(directory: Path, names: set[str]) -> frozenset[str]:
    patterns = [f"refs/{prefix}/{name}" for name in names for prefix in ("heads", "remotes/*")]
    lines = run_git(directory, "for-each-ref", "--format=%(objectname) %(refname)", *patterns).splitlines()
    # A pattern also matches as a prefix: refs/heads/develop matches refs/heads/develop/topic.
    return frozenset(
        commit
        for commit, reference in (line.split(" ", 1) for line in lines)
        if reference.split("/", 3 if reference.startswith("refs/remotes/") else 2)[-1] in names
    )
