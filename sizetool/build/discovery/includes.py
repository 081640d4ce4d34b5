"""Follows #include lines textually, ignoring preprocessor conditionals."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from sizetool.build.discovery.commands import resolve_path

INCLUDE_PATTERN = re.compile(rb'(?:#[ \t]*include(?:_next)?|__has_include[ \t]*\()[ \t]*["<]([^">\n\0]+)[">]')
SYSTEM_DIRECTORIES = ("/usr/include/", "/usr/lib/")


class IncludeScanner:
    """Finds every file that a unit could read in some configuration, without running a compiler."""

    def __init__(self) -> None:
        self.included_names: dict[str, list[str]] = {}  # by the path of the including file
        self._resolved_paths: dict[tuple[str, str], str] = {}

    def walk_includes(self, source: str, directories: Sequence[str], seen: set[str]) -> Iterator[str]:
        """Yield `source` and its transitive includes, except system headers and `seen`. Adds to `seen`."""
        pending = [source]
        while pending:
            path = pending.pop()
            if path and path not in seen and not path.startswith(SYSTEM_DIRECTORIES):
                seen.add(path)
                yield path
                pending += (self.resolve_include(path, name, directories) for name in self._read_names(path))

    def resolve_include(self, includer: str, name: str, directories: Sequence[str]) -> str:
        """The path of `name` in the directory of `includer` or in `directories`; empty if there is none."""
        search_directories = (os.path.dirname(includer), *directories)
        return next(
            filter(None, (self._resolve_name(directory, name) for directory in search_directories)), ""
        )

    def _read_names(self, path: str) -> list[str]:
        if path not in self.included_names:
            self.included_names[path] = []
            with suppress(OSError):
                self.included_names[path] = list(
                    map(os.fsdecode, INCLUDE_PATTERN.findall(Path(path).read_bytes()))
                )
        return self.included_names[path]

    def _resolve_name(self, directory: str, name: str) -> str:
        if (directory, name) not in self._resolved_paths:
            exists = os.path.isfile(os.path.join(directory, name))
            self._resolved_paths[directory, name] = resolve_path(directory, name) if exists else ""
        return self._resolved_paths[directory, name]
