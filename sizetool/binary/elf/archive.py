"""Lists the members of a GNU, BSD or thin `ar` archive."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from sizetool.binary.elf.image import Buffer
from sizetool.errors import InputError

MAGIC, THIN_MAGIC = b"!<arch>\n", b"!<thin>\n"
_HEADER_SIZE = 60
_MAX_NAME_LENGTH = 4096
_GNU_TABLE_NAMES = (b"/", b"//", b"/SYM64/")


@dataclass(frozen=True)
class ArchiveEntry:
    name: str
    offset: int | None  # None in a thin archive, where `name` is a path from the archive's directory
    length: int


def iter_entries(archive_name: str, data: Buffer) -> Iterator[ArchiveEntry]:
    is_thin, long_names, offset = data[:8] == THIN_MAGIC, b"", len(MAGIC)
    while offset < len(data):
        header, start = data[offset : offset + _HEADER_SIZE], offset + _HEADER_SIZE
        name, size = header[:16].rstrip(), header[48:58].strip()
        is_stored = not is_thin or name in _GNU_TABLE_NAMES
        if header[58:] != b"`\n" or not size.isdigit() or start + (int(size) if is_stored else 0) > len(data):
            raise _make_format_error(archive_name, f"the member at byte {offset:,} is incomplete")
        end = start + int(size)
        offset = end + end % 2 if is_stored else start
        if name == b"//":
            long_names = data[start:end]
        if name in _GNU_TABLE_NAMES:
            continue
        if name.startswith(b"#1/") and name[3:].isdigit():  # BSD: the name comes first in the content
            content_start = min(start + int(name[3:]), end)
            name, start = data[start:content_start].rstrip(b"\0"), content_start
        elif name.startswith(b"/") and name[1:].isdigit():
            name = long_names[int(name[1:]) : int(name[1:]) + _MAX_NAME_LENGTH + 1].partition(b"\n")[0]
        if len(name) > _MAX_NAME_LENGTH:
            raise _make_format_error(
                archive_name, f"a member's name is over the limit of {_MAX_NAME_LENGTH:,} bytes"
            )
        if not name.startswith(b"__.SYMDEF"):
            path = os.fsdecode(name.partition(b"\0")[0].removesuffix(b"/"))
            yield ArchiveEntry(path, start if is_stored else None, end - start)


def _make_format_error(archive_name: str, problem: str) -> InputError:
    return InputError(f"{archive_name} is a cut or damaged archive: {problem}; build or copy it again")
