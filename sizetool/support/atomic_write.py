"""Writes files atomically, so that neither a concurrent reader nor a crash exposes a partial file."""

import os
import stat
import zlib
from contextlib import suppress
from pathlib import Path


def write_atomically(path: Path, data: bytes) -> None:
    """`path` keeps its permissions, and `data` is synced to disk before it replaces the old contents."""
    try:
        if path.exists() and not path.is_file():  # /dev/stdout or a pipe, which a rename would replace
            with suppress(BrokenPipeError):
                path.write_bytes(data)
        else:
            _replace_file(Path(os.path.realpath(path)), data)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _replace_file(target: Path, data: bytes) -> None:
    prefix = f".sizetool-{zlib.crc32(os.fsencode(target.name)):08x}-"  # the name itself may be too long
    temporary_path = target.with_name(prefix + os.urandom(6).hex())
    try:
        with temporary_path.open("xb") as file:
            with suppress(FileNotFoundError, PermissionError):  # FAT has no modes
                os.fchmod(file.fileno(), stat.S_IMODE(target.stat().st_mode))
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        try:
            temporary_path.replace(target)
        except FileNotFoundError:
            # A concurrent writer has finished and removed the temporary file, as below. Its write wins.
            target.stat()
    finally:
        temporary_path.unlink(missing_ok=True)
    with suppress(OSError):
        for name in os.listdir(target.parent):
            if name.startswith(prefix):  # left by a killed process
                target.with_name(name).unlink()
