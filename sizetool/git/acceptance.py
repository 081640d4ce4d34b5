"""Selects the Size-Accept trailers that belong to the change under test, and to no other change."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from sizetool.errors import InputError
from sizetool.git import trailers
from sizetool.git.repository import Commit, read_log, run_git
from sizetool.git.upstream import (
    find_merge_base,
    find_upstream,
    is_ancestor,
    is_merge_of_main_branch,
    resolve_commits,
)

_MAX_PATHSPECS = 100
_SOURCE_COMMIT_VARIABLE = "CI_MERGE_REQUEST_SOURCE_BRANCH_SHA"  # empty unless HEAD is a merged result
_log = logging.getLogger(__name__)


def read_acceptance_reason(
    directory: Path, revisions: str | None, baseline_commits: Iterable[str | None]
) -> str | None:
    """The reasons in the trailers of `revisions` that neither a baseline nor the target branch has.

    `revisions` is a range or a commit. None is HEAD and, if that is a merge, the change that it merges;
    outside a repository it selects no commit, as the empty string always does.
    """
    if revisions == "":
        return None
    revisions = _select_merge_request_range(directory, revisions)
    is_range = revisions is not None and ".." in revisions
    try:
        commits = read_log(directory, revisions or "HEAD", *(["--topo-order"] if is_range else ["-1"]))
    except InputError, FileNotFoundError:
        if revisions:
            raise
        return None
    if revisions is None and len(commits[0].parents) > 1:
        commits += _read_merged_commits(directory, commits[0])
    if not any(trailers.parse_reasons(commit.message) for commit in commits):
        return None
    change = _Change(directory, commits, revisions if is_range else None, set(filter(None, baseline_commits)))
    return trailers.join_reasons(change.iter_reasons())


def _select_merge_request_range(directory: Path, revisions: str | None) -> str | None:
    """In GitLab's merged results, end at the source branch: HEAD may have only a squash of its commits."""
    source = os.environ.get(_SOURCE_COMMIT_VARIABLE)
    base = os.environ.get("CI_MERGE_REQUEST_DIFF_BASE_SHA")
    if source and base and revisions in (None, f"{base}..HEAD"):
        with suppress(InputError, FileNotFoundError):
            if resolve_commits(directory, [base, source]) == {base, source}:
                return f"{base}..{source}"
    return revisions


def _read_merged_commits(directory: Path, merge: Commit) -> list[Commit]:
    """The commits that some parent of `merge` lacks. Any parent may be the target branch."""
    first, *others = merge.parents
    present = resolve_commits(directory, merge.parents)
    commits = {
        commit.hash: commit
        for other in others
        if {first, other} <= present
        for commit in read_log(directory, f"{first}...{other}", "--topo-order")
    }
    return list(commits.values())


class _Change:
    """The part of `commits`, of which the first is the tip, that is known to be one change."""

    def __init__(
        self, directory: Path, commits: list[Commit], revision_range: str | None, baselines: set[str]
    ) -> None:
        self._directory, self._tip, self._range = directory, commits[0], revision_range
        self._commits = {commit.hash: commit for commit in commits}
        self._baselines = resolve_commits(directory, baselines)
        upstream = find_upstream(directory, self._tip.hash, os.environ)
        self._is_on_main_branch = upstream.is_checked_out
        # On a main branch, an explicit range may include commits that were already pushed.
        self._targets = frozenset[str]() if upstream.is_checked_out and revision_range else upstream.commits
        self._upstream = self._baselines | self._targets
        self._excluded_parents: set[str] = set()

    def iter_reasons(self) -> Iterator[str]:
        own_commits = self._select_own_commits()
        for commit in self._commits.values():
            if not (reasons := trailers.parse_reasons(commit.message)):
                continue
            if cause := self._find_exclusion_cause(commit, own_commits):
                if cause is not trailers.COMMIT_IS_UPSTREAM or commit is self._tip:
                    _log.warning("%s", trailers.format_ignored_trailer(commit.hash, cause))
            else:
                yield from reasons

    def _run_git(self, *arguments: str, stdin: str = "") -> str:
        return run_git(self._directory, *arguments, stdin=os.fsencode(stdin))

    def _is_in_history(self, commit: str, tips: Iterable[str]) -> bool:
        return any(is_ancestor(self._directory, commit, tip) for tip in tips)

    def _select_own_commits(self) -> set[str]:
        """Walk from the tip, and at each merge follow only the parents that are known to be the change."""
        pending, selected = [self._tip.hash], set[str]()
        # In GitLab's merge trains, HEAD also has the merge requests that precede this one.
        source = os.environ.get(_SOURCE_COMMIT_VARIABLE)
        if source and source != self._tip.hash:
            pending, selected = [source], {self._tip.hash}
        while pending:
            commit = self._commits.get(pending.pop())
            if commit and commit.hash not in selected:
                selected.add(commit.hash)
                pending += self._select_parents(commit) if len(commit.parents) > 1 else commit.parents
        return selected

    def _select_parents(self, merge: Commit) -> list[str]:
        parents = list(merge.parents)
        if len(resolve_commits(self._directory, parents)) < len(parents):
            return []
        if self._is_on_main_branch and self._range:
            return parents
        excluded = [
            parent
            for parent in parents
            if self._is_in_history(parent, self._upstream) or (self._range and parent not in self._commits)
        ]
        if not excluded and self._is_on_main_branch and merge is self._tip:
            if is_merge_of_main_branch(merge):  # made on the change's branch, then fast-forwarded
                return []
            excluded = parents[:1]
        excluded = excluded or [each for each in parents if self._is_in_history(each, self._excluded_parents)]
        if not excluded:
            if self._targets and (self._range or self._baselines):
                return parents
            # The target branch descends from the baseline. If every parent does, none is selected.
            excluded = [
                parent
                for parent in parents
                if any(is_ancestor(self._directory, baseline, parent) for baseline in self._baselines)
            ]
            if len(excluded) in (0, len(parents)):
                return []
        self._excluded_parents.update(excluded)
        return [parent for parent in parents if parent not in excluded]

    def _find_exclusion_cause(self, commit: Commit, own_commits: set[str]) -> str | None:
        other_tips = self._upstream | self._excluded_parents
        if self._is_in_history(commit.hash, other_tips):
            return trailers.COMMIT_IS_UPSTREAM
        if commit.hash not in own_commits:
            return "it may have been merged from another change"
        if commit is not self._tip and self._may_precede_boundary(commit, other_tips):
            return "the clone is too shallow to tell which branch it is from (run `git fetch --unshallow`)"
        for tip in other_tips:
            later_commits = read_log(self._directory, f"{commit.hash}..{tip}")
            if any(trailers.is_message_copied(commit.message, each.message) for each in later_commits) or (
                later_commits and commit is not self._tip and self._is_patch_applied(commit, tip, own_commits)
            ):
                return trailers.COPY_IS_UPSTREAM
        return None

    @cached_property
    def _shallow_boundaries(self) -> list[Commit]:
        """The commits whose parents a shallow clone hides."""
        path = self._directory / self._run_git("rev-parse", "--git-path", "shallow").removesuffix("\n")
        hashes = resolve_commits(self._directory, path.read_text().split()) if path.exists() else ()
        return [commit for each in hashes if (commit := read_log(self._directory, each, "-1")[0]).parents]

    def _may_precede_boundary(self, commit: Commit, tips: frozenset[str]) -> bool:
        """Whether `commit` may be in the part of the history of `tips` that a shallow clone hides."""
        if self._range and self._shallow_boundaries:
            ends = self._run_git("rev-parse", "--revs-only", self._range).split()
            tips |= {end[1:] for end in ends if end.startswith("^")}
        return any(
            boundary.time >= commit.time
            and self._is_in_history(boundary.hash, tips)
            and not is_ancestor(self._directory, boundary.hash, commit.hash)
            for boundary in self._shallow_boundaries
        )

    def _is_patch_applied(self, commit: Commit, tip: str, own_commits: set[str]) -> bool:
        """Whether `tip` has the diff of `commit`, or of a part of the branch that includes `commit`.

        This finds a squash merge whose message omits the trailer, below a branch that was stacked on it.
        """
        if not (base := find_merge_base(self._directory, commit.hash, tip)):
            return False
        paths = self._run_git("diff-tree", "-r", "-z", "--name-only", base, commit.hash).split("\0")[:-1]
        if not paths:
            return False
        pathspecs = [f":(top,literal){path}" for path in paths[:_MAX_PATHSPECS]]
        applied = self._run_git("rev-list", "--no-merges", f"{commit.hash}..{tip}", "--", *pathspecs)
        if not applied:
            return False
        comparisons = [commit.hash, f"{commit.hash} {base}"]
        descendants = self._run_git(
            "rev-list", "--ancestry-path", "--topo-order", "--reverse", f"{commit.hash}..{self._tip.hash}"
        )
        for descendant in descendants.split()[:-1]:
            if descendant in own_commits:
                if len(self._commits[descendant].parents) > 1:
                    base = find_merge_base(self._directory, descendant, tip) or base
                comparisons.append(f"{descendant} {base}")
        # `diff-tree --stdin` keeps the parents that a line sets, so the commit's own diff is listed first.
        return bool(self._compute_patch_ids(comparisons) & self._compute_patch_ids(applied.split()))

    def _compute_patch_ids(self, comparisons: list[str]) -> set[str]:
        """Each of `comparisons` is a commit, optionally followed by the commit to compare it with."""
        request = "".join(f"{line}\n" for line in comparisons)
        patches = self._run_git("diff-tree", "--stdin", "-p", "-U0", "--full-index", stdin=request)
        return {line.split()[0] for line in self._run_git("patch-id", "--stable", stdin=patches).splitlines()}
