"""Detects tool outputs that a full disk has truncated."""

from pathlib import Path

from sizetool.binary.elf.image import MAGIC, map_file, parse_elf
from sizetool.errors import InputError
from sizetool.process.runner import DISK_FULL_MESSAGE


def validate_output_file(path: Path) -> Path:
    """Return `path`, or raise InputError if it is a truncated ELF file.

    GNU binutils exit with 0 on ENOSPC in the last write.
    """
    data = map_file(path)
    if data[: len(MAGIC)] == MAGIC:
        try:
            parse_elf("a tool's output", data, 0, len(data))
        except InputError as error:
            raise InputError(error.message, remedy=f"most likely {DISK_FULL_MESSAGE}") from None
    return path
