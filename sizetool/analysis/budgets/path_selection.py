"""Selects the source files of a path budget: the project's own, and never a prebuilt library's."""

import re
from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property

import numpy as np

from sizetool.snapshot.source_files import is_debug_info_path, parse_symbol_table_file
from sizetool.snapshot.tables import Snapshot
from sizetool.support.globs import translate_path_glob
from sizetool.support.source_tree import SourceTree

_TOOLCHAIN_PATH = re.compile(
    r"^/usr/(?:local/)?(?:include|lib(?:64)?)/"
    r"|(?:^|/)(?:libgcc|libstdc\+\+-v3|compiler-rt|libcxx(?:abi)?|newlib|libgloss|picolibc|glibc|musl|sysdeps)"
    r"(?:-[\d.]+)?/"
)
_TRANSLATION_UNIT = re.compile(r"\.(?:c|cc|cpp|cxx|c\+\+|s|asm)$", re.IGNORECASE)
_ANY_DIRECTORY = "(?:.*/)?"


class Membership(IntEnum):
    """Whether bytes are in the scope of a budget."""

    OUTSIDE = 0
    INSIDE = 1
    UNKNOWN = 2


def has_source_path(file: str) -> bool:
    """False for a bracketed name of `--by file`, and for `<artificial>` and `<stdin>`."""
    return not file.startswith(("[", "<"))


class ProjectFiles:
    """Maps the source paths of one build to paths in `tree`, though it may be built elsewhere or remapped.

    `deleted_files` are paths that only a baseline has, so that their absence from `tree` is no evidence.
    """

    def __init__(
        self, snapshot: Snapshot, tree: SourceTree, deleted_files: frozenset[str] = frozenset()
    ) -> None:
        self._snapshot, self._tree, self._deleted_files = snapshot, tree, deleted_files
        self._files = [file for file in snapshot.files if is_debug_info_path(file) and has_source_path(file)]

    def classify_file(self, file: str, patterns: Sequence[str]) -> Membership:
        """`file` is a name of `--by file`."""
        if base_name := parse_symbol_table_file(file):
            return self._classify_base_name(base_name, patterns)
        if not has_source_path(file):
            return Membership.UNKNOWN
        if _match_path(file, [pattern for pattern in patterns if pattern.startswith("/")]):
            return Membership.INSIDE
        patterns = [pattern for pattern in patterns if not pattern.startswith("/")]
        if self._build_root is None:
            return self._classify_without_sources(file, patterns)
        relative_path, membership = self._resolve_path(file, self._build_root)
        return membership if _match_path(relative_path, patterns) else Membership.OUTSIDE

    @cached_property
    def _files_by_prefix(self) -> dict[str, dict[str, str]]:
        """By directory prefix: the relative path of each file outside the root that `tree` also has."""
        files: dict[str, dict[str, str]] = defaultdict(dict)
        for file in self._files:
            if not file.startswith(self._tree.root) and (suffix := self._tree.find_file_suffix(file)):
                prefix = file.removesuffix(suffix)
                if not _TOOLCHAIN_PATH.search(prefix) and not (prefix + suffix).startswith("/usr/include/"):
                    files[prefix][file] = suffix
        return dict(files)

    @cached_property
    def _build_root(self) -> str | None:
        """The prefix that stands for the root in this build. None if `tree` has none of its sources."""
        if any(file.startswith(self._tree.root) for file in self._files):
            return self._tree.root
        return max(
            self._files_by_prefix,
            key=lambda prefix: (self._main_file in (files := self._files_by_prefix[prefix]), len(files)),
            default=None,
        )

    @cached_property
    def _main_file(self) -> str | None:
        symbols, origins = self._snapshot.symbols, self._snapshot.origins
        assert symbols is not None and origins is not None
        is_main = np.array([symbol == "main" for symbol in symbols.symbol], bool) & (origins.file >= 0)
        files = (self._snapshot.files[index] for index in origins.file[is_main].tolist())
        return next(filter(has_source_path, files), None)

    @cached_property
    def _file_set(self) -> set[str]:
        return set(self._files)

    def _is_second_copy(self, relative_path: str) -> bool:
        """Whether the build already has the project's translation unit `relative_path` under its own root."""
        return (
            bool(_TRANSLATION_UNIT.search(relative_path))
            and f"{self._build_root}{relative_path}" in self._file_set
        )

    @cached_property
    def _other_roots(self) -> dict[str, tuple[str, Membership]]:
        """Resolve the files under the other prefixes: a partial prefix map, or a library's similar paths."""
        resolved = {}
        for prefix, files in self._files_by_prefix.items():
            has_foreign_files = any(map(self._is_second_copy, files.values())) or any(
                file.startswith(prefix)
                and file.startswith("/") == prefix.startswith("/")
                and file not in files
                and not file.startswith(self._tree.root)
                and not _TOOLCHAIN_PATH.search(file)
                for file in self._files
            )
            membership = Membership.UNKNOWN if has_foreign_files else Membership.INSIDE
            for file, path in files.items():
                resolved[file] = path, Membership.OUTSIDE if self._is_second_copy(path) else membership
        return resolved

    def _resolve_path(self, file: str, build_root: str) -> tuple[str, Membership]:
        """Return the relative path of `file`, and its membership if a pattern matches that path."""
        path = file.removeprefix(build_root)
        if not file.startswith(build_root) or path.startswith(("/", "../")):
            return self._other_roots.get(file, (file, Membership.OUTSIDE))
        if build_root == self._tree.root or (build_root.startswith("/") and build_root != "/"):
            return path, Membership.INSIDE
        # Every library that was built with a prefix map shares a relative root.
        if self._tree.has_path(path):
            return path, Membership.INSIDE
        if _TOOLCHAIN_PATH.search(file) or ("/" in path and not self._tree.has_path(path.partition("/")[0])):
            return path, Membership.OUTSIDE
        return path, Membership.INSIDE if file in self._deleted_files else Membership.UNKNOWN

    @cached_property
    def _root_candidates(self) -> str:
        """A regular expression for the directories above the file that defines `main`."""
        parts = (self._main_file or "").split("/")[:-1]
        prefixes = ("".join(f"{part}/" for part in parts[:count]) for count in range(1, len(parts) + 1))
        relative_root = [] if parts and not parts[0] else ["(?!/)"]
        return "|".join([*map(re.escape, prefixes), *relative_root])

    def _classify_without_sources(self, file: str, patterns: Sequence[str]) -> Membership:
        """Patterns may start at any directory, and certainly apply at one above the file of `main`."""
        if not _match_path(file, patterns, _ANY_DIRECTORY):
            return Membership.OUTSIDE
        if self._main_file and _match_path(file, patterns, self._root_candidates):
            return (
                Membership.OUTSIDE
                if _TOOLCHAIN_PATH.search(file) and not self._shares_main_tree(file)
                else Membership.INSIDE
            )
        if _TOOLCHAIN_PATH.search(file):
            return Membership.OUTSIDE
        return Membership.UNKNOWN if self._main_file else Membership.INSIDE

    def _shares_main_tree(self, file: str) -> bool:
        """Whether `file` is of a vendored library: its absolute path starts like that of `main`."""
        return file.startswith("/") and file.split("/")[:3] == (self._main_file or "").split("/")[:3]

    def _classify_base_name(self, base_name: str, patterns: Sequence[str]) -> Membership:
        """Decide by the files in `tree` named like a unit without debug info, and by their headers."""
        paths = self._tree.find_files_by_name(base_name)
        # A prebuilt library may have a unit of the same name as one that has debug info.
        if not paths or base_name.endswith(".o") or all(map(self._is_second_copy, paths)):
            return Membership.UNKNOWN

        def is_selected(path: str) -> bool:
            return _match_path(path, patterns) or _match_path(self._tree.root + path, patterns)

        if all(map(is_selected, paths)):
            return Membership.INSIDE
        may_be_selected = any(map(is_selected, [*paths, *self._tree.find_included_files(paths)]))
        return Membership.UNKNOWN if may_be_selected else Membership.OUTSIDE


def _match_path(path: str, patterns: Sequence[str], start: str = "(?!/)") -> bool:
    return any(re.fullmatch(translate_path_glob(pattern, start), path, re.DOTALL) for pattern in patterns)
