"""A scratch directory for one run. It is locked while the process lives; later runs remove unlocked ones."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_PREFIX = "sizetool-scratch-"


@contextmanager
def acquire_scratch_directory(parent: Path | None = None) -> Iterator[Path]:
    """Create and lock a directory in `parent`, by default the system's temporary directory."""
    parent = (parent or Path(tempfile.gettempdir())).resolve()
    for stale_directory in parent.glob(_PREFIX + "?" * 8):
        with suppress(OSError), _lock_directory(stale_directory):
            if stale_directory.lstat().st_uid == os.getuid():
                _remove_directory(stale_directory)
    with ExitStack() as stack:
        while True:
            directory = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
            # Until the directory is locked, another run may remove it.
            with suppress(BlockingIOError, FileNotFoundError):
                stack.enter_context(_lock_directory(directory))
                directory.stat()
                break
        stack.callback(_remove_directory, directory)
        yield directory


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def _remove_directory(directory: Path) -> None:
    shutil.rmtree(directory, ignore_errors=True)
    for subdirectory, _, _ in os.walk(directory):  # a build may have made directories read-only
        with suppress(OSError):
            os.chmod(subdirectory, 0o700)
    shutil.rmtree(directory, ignore_errors=True)
