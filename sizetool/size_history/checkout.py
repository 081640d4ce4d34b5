"""Checks commits out, with their submodules, outside the user's working tree."""

import logging
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sizetool.errors import InputError
from sizetool.git.repository import query_repository_path, run_git
from sizetool.support.terminal_text import escape_unprintable

# An entry of `ls-tree -z` or `ls-files --stage -z` with a submodule's mode. Captures commit and path.
_GITLINK = re.compile(r"160000 (?:commit )?(\w+)(?: 0)?\t(.*)", re.DOTALL)
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Submodule:
    superproject: Path
    path: str  # relative to `superproject`
    commit: str

    @property
    def directory(self) -> Path:
        return self.superproject / self.path

    @property
    def is_populated(self) -> bool:
        return (self.directory / ".git").exists()

    def run_command(self, *arguments: str, may_prompt: bool = False) -> None:
        """Run `git submodule ARGUMENTS` for this submodule only."""
        pathspec = f":(literal){self.path}"
        run_git(self.superproject, "submodule", "--quiet", *arguments, "--", pathspec, may_prompt=may_prompt)


class ScratchCheckout:
    """A working tree that shares a repository's objects.

    `git worktree` would register it in the user's repository, and a killed run would leave that entry.
    After `check_out`, each submodule is at its recorded commit or is empty.
    """

    def __init__(self, repository: Path, directory: Path, skipped_paths: Sequence[Path] = ()) -> None:
        """`skipped_paths` are the submodules to leave empty, relative to the root of `repository`."""
        self.directory = directory
        self.unavailable_submodules: list[Submodule] = []
        self._repository, self._skipped_paths = repository, skipped_paths
        self._local_clones = list(
            _iter_submodule_clones(query_repository_path(repository, "--git-common-dir"))
        )
        self._working_trees: list[Path] = []
        self._failed_fetches: set[tuple[Submodule, bytes]] = set()
        _clone_shared(repository, directory)
        with suppress(InputError):  # submodule URLs may be relative to the origin's
            url = run_git(repository, "remote", "get-url", "origin").strip()
            run_git(directory, "remote", "set-url", "origin", url)

    def check_out(self, commit: str, clean: bool) -> None:
        """With `clean`, remove untracked files too."""
        self.unavailable_submodules, self._working_trees = [], []
        self._check_out_recursively(self.directory, commit)
        if clean:
            self.remove_untracked_files()

    def remove_untracked_files(self) -> None:
        for directory in self._working_trees:
            run_git(directory, "clean", "-ffdxq")

    def get_relative_path(self, submodule: Submodule) -> Path:
        return submodule.directory.relative_to(self.directory)

    def _check_out_recursively(self, directory: Path, commit: str) -> None:
        # git leaves the files of a submodule that was removed or moved.
        retained_paths = {each.path for each in _list_submodules(directory, "ls-tree", "-r", commit)}
        for submodule in _list_submodules(directory, "ls-files", "--stage"):
            if submodule.path not in retained_paths:
                remove_submodule_files(submodule)
        run_git(directory, "checkout", "--quiet", "--force", "--no-recurse-submodules", "--detach", commit)
        self._working_trees.append(directory)
        for submodule in _list_submodules(directory, "ls-files", "--stage"):
            is_skipped = any(map(self.get_relative_path(submodule).is_relative_to, self._skipped_paths))
            if not is_skipped and self._obtain_commit(submodule):
                self._check_out_recursively(submodule.directory, submodule.commit)
                continue
            remove_submodule_files(submodule)
            submodule.directory.mkdir()
            if not is_skipped:
                self.unavailable_submodules.append(submodule)

    def _obtain_commit(self, submodule: Submodule) -> bool:
        """Return whether `submodule.directory` is now a repository that has `submodule.commit`."""
        if submodule.is_populated and _has_commit(submodule.directory / ".git", submodule.commit):
            return True
        gitmodules = submodule.superproject / ".gitmodules"
        fetch_key = (submodule, gitmodules.read_bytes() if gitmodules.is_file() else b"")
        if fetch_key in self._failed_fetches:
            return False
        if self._copy_local_clone(submodule):
            return True
        try:
            _fetch_submodule(submodule)
        except InputError as error:
            self._failed_fetches.add(fetch_key)
            problem = (
                f"{self.get_relative_path(submodule)} is unavailable at {submodule.commit[:10]}: {error}"
            )
            _log.warning("the submodule %s", escape_unprintable(problem))
            return False
        return True

    def _copy_local_clone(self, submodule: Submodule) -> bool:
        """Use the user's own clone, which works offline, for a dead URL, and for an unpushed commit."""
        clones = [
            self._repository / self.get_relative_path(submodule) / ".git",
            *sorted(self._local_clones, key=lambda clone: clone.name != submodule.directory.name),
        ]
        for clone in clones:
            if clone.exists() and _has_commit(clone, submodule.commit):
                remove_submodule_files(submodule)
                with suppress(InputError):
                    _clone_shared(clone, submodule.directory)
                    with suppress(InputError):  # .gitmodules may have no entry
                        submodule.run_command("init")
                        submodule.run_command("sync")  # nested URLs may be relative to this one
                    # The copy of a shallow clone has only the commits that its references reach.
                    if _has_commit(submodule.directory / ".git", submodule.commit):
                        return True
        return False


def remove_submodule_files(submodule: Submodule) -> None:
    """Remove `submodule.directory`, without following a symlink that a build may have created."""
    directory = submodule.directory
    if directory.parent.resolve() != directory.parent:
        return
    if directory.is_dir(follow_symlinks=False):
        shutil.rmtree(directory)
    else:
        directory.unlink(missing_ok=True)


def _list_submodules(directory: Path, command: str, *arguments: str) -> list[Submodule]:
    matches = map(_GITLINK.fullmatch, run_git(directory, command, "-z", *arguments).split("\0"))
    return [Submodule(directory, match[2], match[1]) for match in matches if match]


def _fetch_submodule(submodule: Submodule) -> None:
    def update_submodule() -> None:
        submodule.run_command("sync")  # the URL may differ from that of the previous commit
        # `--checkout` overrides `update = none`, with which git would succeed and leave other contents.
        submodule.run_command("update", "--force", "--checkout", may_prompt=True)

    was_populated = submodule.is_populated
    submodule.run_command("init")
    try:
        update_submodule()
    except InputError:
        # git may have reused the clone of a removed submodule, whose URL `sync` can only now correct.
        if was_populated or not submodule.is_populated:
            raise
        update_submodule()
    if not submodule.is_populated or not _has_commit(submodule.directory / ".git", submodule.commit):
        raise InputError("git submodule skipped it; check `submodule.active` in the git configuration")


def _clone_shared(source: Path, destination: Path) -> None:
    options = ("--quiet", "--shared", "--no-checkout", "--origin=origin")
    run_git(destination.parent, "clone", *options, "--", source, destination)


def _has_commit(git_directory: Path, commit: str) -> bool:
    # `--work-tree` overrides `core.worktree`, which names a missing directory if the submodule was removed.
    options = (f"--git-dir={git_directory}", "--work-tree=.")
    try:
        run_git(git_directory.parent, *options, "cat-file", "-e", f"{commit}^{{commit}}")
    except InputError:
        return False
    return True


def _iter_submodule_clones(git_directory: Path) -> Iterator[Path]:
    """The git directories of the submodules, including nested and removed ones, and those of worktrees."""
    for modules_directory in (git_directory / "modules", *git_directory.glob("worktrees/*/modules")):
        for directory, subdirectories, files in os.walk(modules_directory):
            if "HEAD" in files and "objects" in subdirectories:
                subdirectories.clear()
                yield Path(directory)
                yield from _iter_submodule_clones(Path(directory))
