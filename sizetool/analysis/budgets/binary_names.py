"""Decides from file names whether two builds are of the same binary."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from sizetool.errors import InputError

_EXTENSION = re.compile(r"\.so(?:\.\d+)*(?![a-z\d])|\.(?:elf|axf|exe|out|bin|[ao])(?![a-z\d])")
# A bare number of up to 6 digits is no version: `stage-1` and `nrf-52840` each name a binary.
_VERSION = re.compile(
    r"(?:(?<![a-z])v)?\d+(?:\.\d+)+(?:[a-z]|(?:rc|a|b)\d+)?(?:[-+]\d+)?(?![a-z\d])"
    r"|(?<![a-z\d])(?:\d{4}-\d\d-\d\d|\d{8}[-_t]\d{4,6}|(?:\d+-g|g)?[a-f\d]{7,}|v\d+"
    r"|(?:rc|alpha|beta|build)[-_.]?\d+)(?![a-z\d])"
)
# Words that name the side of a comparison or the state of a file.
_QUALIFIERS = frozenset((
    "old", "new", "before", "after", "base", "baseline", "head", "main", "master", "pr", "prev", "previous",
    "current", "latest", "orig", "original", "bak", "backup", "copy", "patched", "dirty", "stripped",
    "unstripped",
))  # fmt: skip


def normalize_binary_name(name: str) -> str:
    """Strip the extension, version, hash and qualifiers from `name`. The result is empty for `old.elf`."""
    stem = _EXTENSION.sub(" ", _VERSION.sub(" ", _EXTENSION.sub(" ", name.lower()))).removeprefix("lib")
    words = re.findall(r"[^\s._~+-]+(?:\+\+)?", stem)
    return " ".join(word for word in words if word not in _QUALIFIERS) or ("main" if "main" in words else "")


def parse_renames(pairs: Iterable[str]) -> dict[str, str]:
    """Map the old name of each `OLD=NEW` in `pairs` to its new name."""
    renames = {}
    for pair in pairs:
        old_name, _, new_name = (part.strip().rpartition("/")[2] for part in pair.partition("="))
        if not old_name or not new_name:
            raise InputError(f"the rename {pair!r} needs two file names; write it as OLD=NEW")
        renames[old_name] = new_name
    return renames


def is_declared_rename(old_name: str, new_name: str, renames: Mapping[str, str]) -> bool:
    """The names in `renames` may have wildcards, and also match other versions."""
    return any(
        all(
            fnmatchcase(name, pattern) or _match_names(name, pattern)
            for name, pattern in zip((old_name, new_name), rename, strict=True)
        )
        for rename in renames.items()
    )


def select_baseline_name(name: str, baseline_names: Iterable[str], renames: Mapping[str, str]) -> str | None:
    """Select from `baseline_names` the binary `name`, or else its old name, or else another version of it."""
    baseline_names = sorted(set(baseline_names))
    if name in baseline_names:
        return name
    candidates = (
        [each for each in baseline_names if renames.get(each) == name]
        or [each for each in baseline_names if is_declared_rename(each, name, renames)]
        or [each for each in baseline_names if _match_names(each, name)]
    )
    if len(candidates) > 1:
        raise InputError(
            f"{candidates[0]} and {candidates[1]} could both be the baseline of {name}; "
            f"choose one with --rename {candidates[0]}={name} (in the Action, the input renames)"
        )
    return next(iter(candidates), None)


def _match_names(first: str, second: str) -> bool:
    """`libx.a` and `libx.so` differ, since one directory can hold the baselines of both."""

    def list_extensions(name: str) -> list[str]:
        return [extension.split(".")[1] for extension in _EXTENSION.findall(name.lower())]

    return first == second or (
        normalize_binary_name(first) == normalize_binary_name(second) != ""
        and list_extensions(first) == list_extensions(second)
    )
