"""Remaps the paths of one build to the checkout directory of the other."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache

from sizetool.snapshot.source_files import is_debug_info_path
from sizetool.snapshot.tables import Snapshot


def relocate_snapshot(old: Snapshot, new: Snapshot) -> Snapshot:
    """Return `old` with moved directories, and its input file, renamed as in `new`."""
    old_paths, new_paths = (set(filter(is_debug_info_path, side.files)) for side in (old, new))
    old = move_directories(old, find_directory_moves(old_paths, new_paths))
    if len(old.builds) == len(new.builds) == 1:
        old_name, new_name = old.builds[0].name, new.builds[0].name
        members = [name.replace(old_name, new_name, 1) for name in old.sections.members]
        old = replace(old, sections=replace(old.sections, members=members))
    return old


def move_directories(snapshot: Snapshot, moves: Mapping[str, str]) -> Snapshot:
    """Rename the directories in the paths of `snapshot`. `moves` is as `find_directory_moves` returns it."""
    if not moves:
        return snapshot

    @cache
    def remap_directory(path: str) -> str:
        prefix = next((each for each in _iter_path_prefixes(path) if each in moves), None)
        return path if prefix is None else moves[prefix] + path[len(prefix) :]

    def remap_paths(paths: Sequence[str]) -> list[str]:
        return [
            remap_directory(path[: (name_start := path.rfind("/") + 1)]) + path[name_start:]
            if is_debug_info_path(path)
            else path
            for path in paths
        ]

    files = remap_paths(snapshot.files)
    origins = snapshot.origins and replace(snapshot.origins, units=remap_paths(snapshot.origins.units))
    inlines = snapshot.inlines and replace(snapshot.inlines, files=files)
    return replace(snapshot, files=files, origins=origins, inlines=inlines)


def find_directory_moves(old_paths: set[str], new_paths: set[str]) -> dict[str, str]:
    """Map old directories to new ones. Each ends in a slash, or is empty for the root of relative paths.

    Each file counts towards the move implied by its longest path suffix in common with an added file.
    A directory that still contains a file under its old path has not moved.
    """
    added_by_suffix = {
        suffix: path
        for path in sorted(new_paths - old_paths, reverse=True)
        for suffix in _iter_path_suffixes(path)
    }
    common_directories = {
        path[: path.rfind("/") + 1] for path in old_paths & new_paths if not path.startswith("<")
    }
    unmoved_directories = {
        each for directory in common_directories for each in _iter_path_prefixes(directory)
    }
    move_counts: Counter[tuple[str, str]] = Counter()
    for path in sorted(old_paths - new_paths):
        if suffix := next((each for each in _iter_path_suffixes(path) if each in added_by_suffix), None):
            move_counts[path.removesuffix(suffix), added_by_suffix[suffix].removesuffix(suffix)] += 1
    moves: dict[str, str] = {}
    for (old_directory, new_directory), _ in move_counts.most_common():
        if old_directory not in unmoved_directories:
            moves.setdefault(old_directory, new_directory)
    return moves


def _iter_path_suffixes(path: str) -> Iterator[str]:
    """Longest first."""
    parts = path.split("/")
    return ("/".join(parts[start:]) for start in range(not parts[0], len(parts)))


def _iter_path_prefixes(directory: str) -> Iterator[str]:
    """Yield `directory` and its ancestors, longest first."""
    while directory:
        yield directory
        if directory == "/":
            return
        directory = directory[: directory.rfind("/", 0, -1) + 1]
    yield ""
