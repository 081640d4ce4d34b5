"""Resolves a git revision to the snapshots that the history stores for it."""

import os
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from sizetool.errors import InputError, MissingInputError
from sizetool.git.repository import run_git
from sizetool.size_history.store import MAX_RETAINED_SNAPSHOTS, HistoryStore, open_store
from sizetool.snapshot.file_format import parse_snapshot
from sizetool.snapshot.tables import Snapshot, SnapshotFields

_HASH_PREFIX = re.compile(r"[0-9a-f]{4,64}", re.IGNORECASE)  # git's minimum length, up to that of SHA-256


@dataclass(frozen=True)
class RecordedCommit:
    store: HistoryStore
    revision: str  # as the user wrote it
    hash: str
    binaries: tuple[str, ...]  # sorted

    def __str__(self) -> str:
        is_hash = self.hash.startswith(self.revision.lower())
        return f"commit {self.hash[:10]}" if is_hash else f"{self.revision} (commit {self.hash[:10]})"

    def check_recorded(self) -> None:
        """Raise MissingInputError if the history has no binary at this commit."""
        if not self.binaries:
            raise MissingInputError(f"{self} is not recorded in {self.store.path}", remedy=self._remedy)

    def load_snapshot(self, binary: str, fields: SnapshotFields) -> Snapshot:
        """Raise MissingInputError if the history has no snapshot of `binary` at this commit."""
        self.check_recorded()
        if binary not in self.binaries:
            raise MissingInputError(
                f"{self} has no record of {binary} in {self.store.path}, only of {', '.join(self.binaries)}",
                remedy=f"select one with --binary, or {self._remedy}",
            )
        if not (data := self.store.read_snapshot(self.hash, binary)):
            raise MissingInputError(
                f"{self} is recorded without a snapshot of {binary}: {self.store.path} keeps only those of "
                f"a binary's last {MAX_RETAINED_SNAPSHOTS} records",
                remedy=self._remedy,
            )
        snapshot = parse_snapshot(memoryview(data), f"{binary} at {self} in {self.store.path}", fields)
        return replace(snapshot, commit=self.hash)

    @property
    def _remedy(self) -> str:
        options = ["--commit", self.hash[:10], "--db", str(self.store.path)]
        return f"build that commit and run `sizetool history record BINARY {shlex.join(options)}`"


def find_commit(revision: str, database: str | os.PathLike[str] | None) -> RecordedCommit | None:
    """None if `revision` names no commit. A hash that git does not have is looked up in the history."""
    commit = _resolve_revision(revision)
    if commit is None and not _HASH_PREFIX.fullmatch(revision):
        return None
    try:
        store = open_store(database, Path())
    except InputError, FileNotFoundError:  # outside a repository, or git is not installed
        return None
    if commit is None:
        matches = store.list_commit_hashes(revision.lower())
        if len(matches) > 1:
            raise InputError(f"{revision} is a prefix of several commits in {store.path}; give more digits")
        if not matches:
            return None
        (commit,) = matches
    return RecordedCommit(store, revision, commit, tuple(store.list_binaries(commit)))


def _resolve_revision(revision: str) -> str | None:
    command = (Path(), "rev-parse", "--verify", "--quiet", "--end-of-options")
    with suppress(InputError, FileNotFoundError):
        # In two steps, since a suffix would become part of the pattern in `:/text`.
        object_name = run_git(*command, revision).strip()
        if _HASH_PREFIX.fullmatch(object_name):  # `^main` gives `^HASH`
            return run_git(*command, f"{object_name}^{{commit}}").strip()
    return None
