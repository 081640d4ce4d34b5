"""Tracks the input files of one run: each is hashed once, and a change during the run is an error."""

import os
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from sizetool.build.execution.cache import compute_digest
from sizetool.errors import InputError

_Stamp = tuple[int, int, int] | None  # None for a missing file
_MAX_INCLUDE_COMPONENTS = 4  # the most path components that an #include is assumed to have


class SourceTracker:
    def __init__(self) -> None:
        self._start_time = time.time_ns()
        self._digests: dict[str, str] = {}
        self._stamps: dict[str, _Stamp] = {}
        self._listings: dict[str, frozenset[str]] = {}

    def hash_files(self, paths: Iterable[str], files: Mapping[str, bytes]) -> str:
        """Hash the contents of `paths`. Entries of `files` override the contents on disk."""
        return compute_digest(
            [
                (path, compute_digest(files[path]) if path in files else self._hash_file(path))
                for path in paths
            ]
        )

    def _hash_file(self, path: str) -> str:
        if path not in self._digests:
            self.register_paths([path])
            try:
                with open(path, "rb") as file:
                    self._digests[path] = compute_digest(file.read())
            except FileNotFoundError:
                return "missing"
        return self._digests[path]

    def list_shadowing_files(self, paths: Sequence[str], search_directories: Iterable[str]) -> list[str]:
        """Other files that an #include of `paths` could find in their directories or `search_directories`.

        A new one may shadow a header that was read before, although no input file has changed.
        """
        include_names = defaultdict(set)
        for path in paths:
            parts = path.split("/")[1:][-_MAX_INCLUDE_COMPONENTS:]
            for index, first in enumerate(parts):
                include_names[first].add("/".join(parts[index:]))
        candidates = {
            f"{directory}/{include_name}"
            for directory in {*search_directories, *map(os.path.dirname, paths)}
            for first in include_names.keys() & self._list_directory(directory)
            for include_name in include_names[first]
        }
        return sorted(filter(os.path.isfile, candidates.difference(paths)))

    def _list_directory(self, directory: str) -> frozenset[str]:
        if directory not in self._listings:
            try:
                self._listings[directory] = frozenset(os.listdir(directory))
            except OSError:
                self._listings[directory] = frozenset()
        return self._listings[directory]

    def register_paths(self, paths: Iterable[str]) -> None:
        """Record the stamps of `paths`. A path through a symlink also changes when the symlink does."""
        for path in paths:
            if path not in self._stamps:
                self._stamps[path] = _read_stamp(path)

    def check_unchanged(self, paths: Iterable[str] | None = None) -> None:
        """Raise InputError if one of `paths` (default: all registered) has changed since the run began."""
        for path in list(self._stamps) if paths is None else paths:
            stamp = _read_stamp(path)
            # The stamp also detects a replaced directory, and works despite a file server's clock skew.
            if stamp != self._stamps.get(path, stamp) or (stamp and self._is_recent(stamp[-1])):
                raise _create_changed_error(path)

    def check_not_removed(self, path: str) -> None:
        """Raise InputError if the missing input `path` may have been removed in this run, not misparsed."""
        directory = os.path.dirname(path)
        while not (stamp := _read_stamp(directory)):
            directory = os.path.dirname(directory)
        if self._is_recent(stamp[-1]):
            raise _create_changed_error(path)

    def _is_recent(self, change_time: int) -> bool:
        """Unlike the mtime, `change_time` cannot be set back, or be set to the future by tar."""
        return self._start_time < change_time <= time.time_ns()


def _read_stamp(path: str) -> _Stamp:
    try:
        status = os.stat(path)
    except FileNotFoundError, NotADirectoryError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


def _create_changed_error(path: str) -> InputError:
    return InputError(f"{path} changed during the run, so its results would be stale; run again")
