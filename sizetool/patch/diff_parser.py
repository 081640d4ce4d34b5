"""Parses a unified diff from git, `diff -u` or an email, and derives the old and new file contents."""

import io
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from sizetool.errors import InputError
from sizetool.support.bounded_read import read_regular_file

FileContents = Mapping[str, bytes | None]  # by resolved path; None for a file that does not exist

_HUNK = re.compile(rb"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_QUOTED = re.compile(rb'"((?:[^"\\]|\\[abtnvfr"\\]|\\[0-3][0-7][0-7])*+)"')  # as git and diff quote a name
_MAX_NAME_LENGTH, _MAX_STRIP_COUNT, _MAX_FILE_SIZE = 4096, 64, 1 << 30
_RENAME = re.compile(rb"(rename|copy) (from|to) (.*)")
_ONLY_IN = re.compile(rb"^Only in (.*): (.*?)\r?$", re.M)
SOURCE_FILE_PATTERN = re.compile(r".*\.(c|cc|cpp|cxx|c\+\+|h|hh|hpp|hxx|inc|inl|ipp|tcc|def|mlir)", re.I)


@dataclass(frozen=True)
class FileChanges:
    """The contents of changed files. `before` also has any other file whose contents on disk differ."""

    before: FileContents
    after: FileContents
    notes: tuple[str, ...] = ()
    unapplied_paths: tuple[str, ...] = ()  # non-source files to which the diff does not apply


@dataclass(frozen=True)
class _Hunk:
    starts: tuple[int, int]  # 0-based line indices, on the old and the new side
    lines: list[tuple[bytes, bytes]]  # the sign and the text


@dataclass
class _FileDiff:
    old: str | None
    new: str | None
    operation: str = ""  # "rename" or "copy"; if empty, both names denote one file
    hunks: list[_Hunk] = field(default_factory=list)


class _HunkMismatchError(Exception):
    pass


def read_diff(data: bytes, name: str, root: Path) -> FileChanges:
    """The patch may be applied already, as it is when it comes from `git diff`."""
    sections = list(_parse_sections(split_lines(data.removeprefix(b"\xef\xbb\xbf")), name))
    if not sections:
        raise InputError(f"{name} holds no unified diff; make it with `git diff` or `diff -ruN`")
    for file_name in (
        file_name for section in sections for file_name in (section.old, section.new) if file_name
    ):
        if "\0" in file_name or len(file_name) > _MAX_NAME_LENGTH:
            problem = f"a NUL, or over the limit of {_MAX_NAME_LENGTH:,} characters"
            raise InputError(f"{name} is malformed: a file name has {problem}; make the diff again")
    omitted_files = [
        os.fsdecode(file)
        for _, file in _ONLY_IN.findall(data)
        if SOURCE_FILE_PATTERN.fullmatch(os.fsdecode(file))
    ]
    notes = (
        [f"The diff lacks the text of {', '.join(omitted_files)}; `diff -ruN` includes it."]
        if omitted_files
        else []
    )
    base, strip_count = _infer_base_and_strip(sections, root)

    def resolve_name(file_name: str) -> str:
        return os.path.realpath(base / "/".join(_split_path(file_name)[strip_count:]))

    try:
        on_disk, patched, unapplied = _apply_sections(sections, resolve_name, reverse=False)
        return FileChanges(on_disk, patched, tuple(notes), unapplied)
    except _HunkMismatchError as error:
        try:
            on_disk, unpatched, unapplied = _apply_sections(sections[::-1], resolve_name, reverse=True)
        except _HunkMismatchError:
            raise InputError(
                f"{name} does not apply in {base}: {error}; make the diff again, or pass --root"
            ) from None
    notes.append("The source has this patch already; it was taken out for `before`.")
    return FileChanges(unpatched, on_disk, tuple(notes), unapplied)


def split_lines(text: bytes) -> list[bytes]:
    """Split `text` as git does: a lone CR does not end a line."""
    return io.BytesIO(text).readlines()


def read_file(path: str) -> bytes | None:
    return read_regular_file(path, _MAX_FILE_SIZE)


def _parse_sections(lines: list[bytes], name: str) -> Iterator[_FileDiff]:
    index, pending_rename = 0, None
    while index < len(lines):
        line = lines[index].rstrip(b"\r\n")
        index += 1
        if line.startswith(b"diff ") and pending_rename:  # a rename with no other change has no hunks
            yield pending_rename
            pending_rename = None
        elif rename := _RENAME.fullmatch(line):
            pending_rename = pending_rename or _FileDiff(None, None, rename[1].decode())
            setattr(
                pending_rename, "old" if rename[2] == b"from" else "new", f"a/{_parse_file_name(rename[3])}"
            )
        elif line.startswith(b"--- ") and b"".join(lines[index : index + 1]).startswith(b"+++ "):
            first_header = _HUNK.match(b"".join(lines[index + 1 : index + 2]))
            empty_sides = [
                bool(first_header and first_header.group(*side) == (b"0", b"0")) for side in ((1, 2), (3, 4))
            ]
            old, new = map(
                _parse_file_name, (line[4:], lines[index][4:].rstrip(b"\r\n")), empty_sides, strict=False
            )
            section = pending_rename or _FileDiff(old, new)
            index, pending_rename = index + 1, None
            while index < len(lines) and lines[index].startswith(b"@@ "):
                if not (header := _HUNK.match(lines[index])):
                    raise _create_syntax_error(name, index)
                index = _read_hunk(lines, index + 1, header, section, name)
            yield section
    if pending_rename:
        yield pending_rename


def _read_hunk(lines: list[bytes], index: int, header: re.Match[bytes], section: _FileDiff, name: str) -> int:
    old_start, old_count, new_start, new_count = (int(number or 1) for number in header.groups())
    hunk = _Hunk((old_start - (old_count > 0), new_start - (new_count > 0)), [])
    while old_count > 0 or new_count > 0 or (index < len(lines) and lines[index].startswith(b"\\")):
        line = lines[index] if index < len(lines) else b"\n" if old_count == new_count <= 3 else b""
        line = line if line.strip(b"\r\n") or not line else b" " + line  # editors trim an empty line's space
        sign = line[:1]
        if sign == b"\\" and hunk.lines:
            hunk.lines[-1] = hunk.lines[-1][0], hunk.lines[-1][1].removesuffix(b"\n")
        elif sign in (b" ", b"-", b"+"):
            hunk.lines.append((sign, line[1:].removesuffix(b"\n") + b"\n"))
            old_count, new_count = old_count - (sign != b"+"), new_count - (sign != b"-")
        else:
            raise _create_syntax_error(name, index)
        index += 1
    section.hunks.append(hunk)
    return index


def _create_syntax_error(name: str, index: int) -> InputError:
    return InputError(f"{name} is truncated or malformed at line {index + 1}; make the diff again")


def _parse_file_name(field: bytes, is_empty: bool = False) -> str | None:
    """None for a file that does not exist, which `diff -N` shows as empty and dated at the epoch."""
    if is_empty and re.search(rb"\t(1970-01-01|1969-12-31) ", field):
        return None
    if quoted := _QUOTED.match(field):
        return os.fsdecode(quoted[1].decode("unicode_escape").encode("latin-1"))
    name = os.fsdecode(field.partition(b"\t")[0])
    return None if name == os.devnull else name


def _split_path(name: str) -> list[str]:
    return re.split("/+", name)


def _infer_base_and_strip(sections: Sequence[_FileDiff], root: Path) -> tuple[Path, int]:
    """The directory (`root` or an ancestor) and `patch -p` value under which the most files exist."""
    names = [[_split_path(name) for name in (s.old, s.new) if name] for s in sections]
    max_depth = max((len(parts) for each in names for parts in each), default=1)
    strip_counts = sorted(range(min(max_depth, _MAX_STRIP_COUNT)), key=lambda strip_count: strip_count != 1)

    def count_existing_files(choice: tuple[Path, int]) -> tuple[int, int]:
        """Count the existing files under `root`; then those anywhere, except pairs of compared copies."""
        base, strip_count = choice
        sides = [{base / "/".join(parts[strip_count:]) for parts in each} for each in names]
        return (
            sum(any(path.is_relative_to(root) and os.path.isfile(path) for path in paths) for paths in sides),
            sum(len(paths) == 1 and os.path.isfile(*paths) for paths in sides),
        )

    return max(
        ((base, strip_count) for base in (root, *root.parents) for strip_count in strip_counts),
        key=count_existing_files,
    )


def _apply_sections(
    sections: Sequence[_FileDiff], resolve_name: Callable[[str], str], reverse: bool
) -> tuple[FileContents, FileContents, tuple[str, ...]]:
    """Return the files' contents on disk, their contents with `sections` applied, and the skipped paths."""
    texts: dict[str, bytes | None] = {}

    def read_current(file: str) -> bytes | None:
        return texts[file] if file in texts else read_file(file)

    unapplied_paths = []
    for section in sections:
        source, target = (
            name and resolve_name(name) for name in (section.old, section.new)[:: -1 if reverse else 1]
        )
        if source and target and not section.operation:  # as in `diff -u x.h.orig x.h`
            old, new = (target, source) if reverse else (source, target)
            source = target = old if read_current(new) is None and read_current(old) is not None else new
        file = source or target or ""
        try:
            if not source and read_current(file) is not None:
                raise _HunkMismatchError("exists already")
            if source and read_current(file) is None:
                raise _HunkMismatchError("is missing")
            text = _apply_hunks(read_current(file) or b"", section.hunks, reverse)
        except _HunkMismatchError as error:
            # A diff of two directories has their build files too, which differ in every copy.
            unapplied_paths.append(file)
            if SOURCE_FILE_PATTERN.fullmatch(file) or len(unapplied_paths) == len(sections):
                raise _HunkMismatchError(f"{file} {error}") from None
            continue
        if source and source != target and section.operation != "copy":
            texts[source] = None
        if target:
            texts[target] = text
    return {file: read_file(file) for file in texts}, texts, tuple(unapplied_paths)


def _apply_hunks(text: bytes, hunks: Sequence[_Hunk], reverse: bool) -> bytes:
    """Line endings are ignored, since email and git change them. A hunk may match at an offset; no fuzz."""
    removed, added = (b"+", b"-") if reverse else (b"-", b"+")
    lines = split_lines(text)
    keys = [line.rstrip() for line in lines]
    result: list[bytes] = []
    consumed = shift = 0
    for hunk in hunks:
        old_lines = [line.rstrip() for sign, line in hunk.lines if sign != added]
        starts = _list_candidate_starts(hunk, hunk.starts[reverse], len(old_lines), len(lines))
        expected = hunk.starts[reverse] + shift
        matches = (p for p in starts if p >= consumed and keys[p : p + len(old_lines)] == old_lines)
        is_at_expected = (
            expected in starts
            and expected >= consumed
            and keys[expected : expected + len(old_lines)] == old_lines
        )
        index = (
            expected
            if is_at_expected
            else min(matches, key=partial(_compute_distance, expected), default=None)
        )
        if index is None:
            raise _HunkMismatchError(f"differs near line {hunk.starts[reverse] + 1}")
        result += lines[consumed:index]
        shift = index - hunk.starts[reverse]
        for sign, line in hunk.lines:
            if sign != removed:
                result.append(line if sign == added else lines[index])
            index += sign != added
        consumed = index
    return b"".join([*result, *lines[consumed:]])


def _compute_distance(first: int, second: int) -> int:
    return abs(first - second)


def _list_candidate_starts(hunk: _Hunk, start: int, length: int, line_count: int) -> Sequence[int]:
    """A hunk without context at one end matches only at that end of the file, or it could apply twice."""
    signs = [sign for sign, _ in hunk.lines]
    if b" " not in signs:
        return range(line_count) if length else [start]
    if signs[-1] != b" ":
        return [line_count - length]
    return [0] if signs[0] != b" " else range(line_count)
