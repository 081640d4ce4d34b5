"""Finds the lines that differ between two texts, and writes the unified diff."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from pathlib import Path

CONTEXT_LINE_COUNT = 3
_LINE = re.compile(rb"[^\n]*\n|[^\n]+")  # as in git, a lone CR does not end a line

DiffBlock = tuple[int, int, int, int]
"""Old lines `[0]:[1]` became new lines `[2]:[3]`, counting from 0."""


def find_changed_blocks(old: bytes, new: bytes) -> list[DiffBlock]:
    before, after = _LINE.findall(old), _LINE.findall(new)
    blocks = []
    for a, a_end, b, b_end in _iter_unmatched_blocks(before, after):
        matcher = SequenceMatcher(None, before[a:a_end], after[b:b_end], autojunk=a_end - a > 2000)
        blocks += [
            (a + i, a + i_end, b + j, b + j_end)
            for tag, i, i_end, j, j_end in matcher.get_opcodes()
            if tag != "equal"
        ]
    return blocks


def _iter_unmatched_blocks(before: Sequence[bytes], after: Sequence[bytes]) -> Iterator[DiffBlock]:
    """Split the files at lines that are unique in both: difflib alone is quadratic on a long header."""
    old_indices, new_indices = _index_unique_lines(before), _index_unique_lines(after)
    anchors = [(i, new_indices[line]) for line, i in old_indices.items() if line in new_indices]
    a = b = 0
    for i, j in [*anchors, (len(before), len(after))]:
        if j >= b:
            if before[a:i] != after[b:j]:
                yield a, i, b, j
            a, b = i + 1, j + 1


def _index_unique_lines(lines: Sequence[bytes]) -> dict[bytes, int]:
    indices: dict[bytes, int] = {}
    for index, line in enumerate(lines):
        indices[line] = -1 if line in indices else index
    return {line: index for line, index in indices.items() if index >= 0}


def map_to_original_line(blocks: Sequence[DiffBlock], line: int) -> int:
    """Map `line` of the patched file to the unpatched file. Both line numbers are 1-based."""
    shift = 0
    for old, old_end, new, new_end in blocks:
        if line <= new:
            break
        if line <= new_end:
            return min(old + line - new, max(old_end, old + 1))
        shift = old_end - new_end
    return line + shift


def format_unified_diff(root: Path, files: Mapping[str, tuple[bytes | None, bytes | None]]) -> bytes:
    """The diff of each path's old and new contents, for `git apply` or `patch -p1` in `root`.

    None denotes a file that does not exist. The diff has no `diff --git` lines. With them, git resolves paths
    from the top of the repository, and in a `root` below that it skips every file and reports success.
    """
    pieces = []
    for path, (old, new) in sorted(files.items()):
        if old != new:
            name = os.fsencode(os.path.relpath(path, root))
            old_name = b"/dev/null" if old is None else _format_file_name(b"a/" + name)
            new_name = b"/dev/null" if new is None else _format_file_name(b"b/" + name)
            pieces.append(b"--- %s\n+++ %s\n" % (old_name, new_name))
            old, new = old or b"", new or b""
            pieces += _format_hunks(_LINE.findall(old), _LINE.findall(new), find_changed_blocks(old, new))
    return b"".join(pieces)


def _format_file_name(name: bytes) -> bytes:
    quoted = re.sub(rb'[\x00-\x1f"\\]', lambda match: b"\\%03o" % match[0][0], name)
    if quoted != name:
        return b'"%s"' % quoted
    return name + b"\t" if b" " in name else name


def _format_hunks(
    before: Sequence[bytes], after: Sequence[bytes], blocks: Sequence[DiffBlock]
) -> Iterator[bytes]:
    groups: list[list[DiffBlock]] = []
    for block in blocks:
        if not groups or block[0] - groups[-1][-1][1] > 2 * CONTEXT_LINE_COUNT:
            groups.append([])
        groups[-1].append(block)
    for group in groups:
        leading_count, trailing_count = (
            min(CONTEXT_LINE_COUNT, group[0][0]),
            min(CONTEXT_LINE_COUNT, len(before) - group[-1][1]),
        )
        index, end = group[0][0] - leading_count, group[-1][1] + trailing_count
        yield b"@@ -%s +%s @@\n" % (
            _format_range(index, end),
            _format_range(group[0][2] - leading_count, group[-1][3] + trailing_count),
        )
        for old, old_end, new, new_end in group:
            yield from _format_lines(b" ", before[index:old])
            yield from _format_lines(b"-", before[old:old_end])
            yield from _format_lines(b"+", after[new:new_end])
            index = old_end
        yield from _format_lines(b" ", before[index:end])


def _format_range(start: int, end: int) -> bytes:
    return b"%d,%d" % (start + (end > start), end - start)


def _format_lines(sign: bytes, lines: Sequence[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield sign + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n")
