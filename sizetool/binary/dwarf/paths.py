"""Normalizes source file paths, so that each file has one path."""

import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

_WINDOWS_ROOT = re.compile(r"[A-Za-z]:/")
_MAX_PATH_LENGTH = 4096


class PathNormalizer:
    def __init__(self, prefix_map: Sequence[tuple[str, str]]) -> None:
        self._prefix_map = [
            (_normalize_lexically(old_prefix), new_prefix or ".")
            for old_prefix, new_prefix in reversed(prefix_map)
        ]
        self._resolve_directory = cache(os.path.realpath)
        self._roots: set[str] = set()

    def infer_roots(self, units: Iterable[tuple[bytes, bytes]]) -> None:
        """Infer from the (directory, name) pairs in `units` the relative roots that a prefix map produced.

        Under `-ffile-prefix-map=/top=.`, /top/src/a.cc compiled in /top/build is ./src/a.cc in ./build.
        Joining the two would give a nonexistent file, and a different path for a header per build directory.
        """
        root_scores: Counter[str] = Counter()
        for directory, name in units:
            root, _, subdirectory = _decode_path(directory).partition("/")
            source = _decode_path(name)
            if root and subdirectory and not source.startswith(("/", "<")) and not source.endswith(">"):
                root_scores[root] += 1 if source.startswith(root + "/") else -1
        self._roots = {root for root, score in root_scores.items() if score > 0}

    def normalize_path(self, *parts: bytes) -> str:
        """Join a compilation directory, a directory and a file name, starting from the last absolute one."""
        path = ""
        for part in parts:
            component = _decode_path(part)
            root = component.partition("/")[0]
            is_rooted = _WINDOWS_ROOT.match(component) or (
                root in self._roots and root == path.partition("/")[0]
            )
            path = component if is_rooted else posixpath.join(path, component)
        if path.endswith(">") and "<" in path:  # <built-in>, <stdin> and <artificial> are in no directory
            return path[path.rindex("<") :]
        path = self._apply_prefix_map(path)
        if not path.startswith("/"):
            # Resolving a relative path against the working directory would be a guess.
            return _normalize_lexically(path) if path else ""
        # `..` after a symlink cannot be collapsed lexically: clang writes /bin/../lib, and /bin is often one.
        directory, name = posixpath.split(path)
        path = posixpath.normpath(posixpath.join(self._resolve_directory(directory), name))
        return os.path.realpath(path) if os.path.islink(path) else path

    def _apply_prefix_map(self, path: str) -> str:
        for old_prefix, new_prefix in self._prefix_map:
            normalized_path = _normalize_lexically(path)
            if (
                old_prefix == "."
                and not normalized_path.startswith("/")
                and not _WINDOWS_ROOT.match(normalized_path)
            ):
                return posixpath.join(new_prefix, normalized_path)
            if normalized_path == old_prefix or normalized_path.startswith(old_prefix.rstrip("/") + "/"):
                return posixpath.join(new_prefix, normalized_path[len(old_prefix) :].lstrip("/"))
        return path


def _decode_path(raw_path: bytes) -> str:
    return os.fsdecode(raw_path[:_MAX_PATH_LENGTH]).replace("\\", "/")


def _normalize_lexically(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))
