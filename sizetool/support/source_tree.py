"""Looks up files in a project's directory."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from sizetool.support.bounded_read import read_regular_file

_INCLUDE = re.compile(rb'^[ \t]*(?:#[ \t]*include|\.include|\.incbin)[ \t]*["<]([^">\n]+)', re.MULTILINE)
_MAX_SOURCE_SIZE = 64 << 20


class SourceTree:
    def __init__(self, root: str) -> None:
        """`root` is absolute and has a trailing slash."""
        self.root = root
        self._includes_by_path: dict[str, list[str]] = {}

    def has_path(self, relative_path: str) -> bool:
        return os.path.exists(self.root + relative_path)

    def find_file_suffix(self, path: str) -> str | None:
        """Return the longest suffix of `path` that is the relative path of a file under `root`."""
        parts = path.split("/")
        suffixes = (parts[start:] for start in range(not parts[0], len(parts)))
        relative_paths = ("/".join(suffix) for suffix in suffixes if ".." not in suffix)
        return next((each for each in relative_paths if os.path.isfile(self.root + each)), None)

    def find_files_by_name(self, base_name: str) -> list[str]:
        """Return the relative paths of the files named `base_name`, except in hidden directories."""
        return self._paths_by_name.get(base_name, [])

    def find_included_files(self, paths: Iterable[str]) -> set[str]:
        """Return every file that one of `paths` may include, directly or not, under any search path."""
        pending, included = list(paths), set[str]()
        while pending:
            added = set(self._read_includes(pending.pop())) - included
            included |= added
            pending += added
        return included

    def _read_includes(self, path: str) -> list[str]:
        if path not in self._includes_by_path:
            text = read_regular_file(Path(self.root + path), _MAX_SOURCE_SIZE) or b""
            names = {os.path.basename(os.fsdecode(name)) for name in _INCLUDE.findall(text)}
            self._includes_by_path[path] = [each for name in names for each in self.find_files_by_name(name)]
        return self._includes_by_path[path]

    @cached_property
    def _paths_by_name(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for directory, subdirectories, names in os.walk(self.root):
            subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
            for name in names:
                paths[name].append(os.path.join(directory, name).removeprefix(self.root))
        return paths
