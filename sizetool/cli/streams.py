"""Standard output and standard error that ignore EPIPE."""

import io
import os
import sys
from contextlib import suppress
from typing import Any, TextIO


class _BrokenPipeTolerantFile(io.FileIO):
    """Unbuffered, so that ENOSPC is raised by `write` and not by a flush at exit."""

    def write(self, data: Any) -> int:
        remaining = memoryview(data)
        with suppress(BrokenPipeError):
            while remaining:
                remaining = remaining[os.write(self.fileno(), remaining) :]
        return len(data)


def _wrap_stream(stream: TextIO | None) -> TextIO:
    if stream is None:  # closed by the shell
        return io.StringIO()
    raw_file = _BrokenPipeTolerantFile(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(raw_file, stream.encoding, "replace", write_through=True)


def ignore_broken_pipes() -> None:
    """Replace both streams, so that a closed pipe (`| head`) changes neither the run nor the exit status."""
    sys.stdout, sys.stderr = _wrap_stream(sys.stdout), _wrap_stream(sys.stderr)
