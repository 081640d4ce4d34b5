"""Runs tools with bounded concurrency and timeouts. No tool outlives this process."""

import os
import re
import shlex
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from sizetool.errors import BuildError, InputError
from sizetool.process import process_group

INITIAL_TIMEOUT = 3600.0  # seconds per command, until the baseline build has been timed
MIN_TIMEOUT = 120.0  # seconds per command after that, plus 10 times the build time
GRACE_PERIOD = 20.0  # seconds that a command may take after the time budget has expired
DISK_FULL_MESSAGE = "the disk of the cache directory is full; free some space or pass --cache-dir"
_NO_SPACE = re.compile(r'^(?=\S)[^\n"]*(No space left on device|Disk quota exceeded)', re.MULTILINE)


class CommandCancelledError(Exception):
    """The command was killed, or never started, because the run is stopping."""


class ProcessRunner:
    def __init__(self, job_count: int | None, temporary_directory: Path) -> None:
        """By default, run one tool more than there are cores, so that none idles while a long unit waits."""
        self.job_count = job_count or len(os.sched_getaffinity(0))
        self.max_timeout = INITIAL_TIMEOUT
        self._deadline = float("inf")
        self._grace_period = GRACE_PERIOD
        self._slots = threading.Semaphore(job_count or self.job_count + 1)
        self._running_groups: set[int] = set()
        self._is_cancelled = False
        self._environment = {
            **os.environ,
            "TMPDIR": str(temporary_directory),
            "CCACHE_DISABLE": "1",
            "LC_ALL": "C",
        }

    def set_time_budget(self, budget: float, start: float) -> None:
        """Time out a command that runs past `start + budget` and also exceeds the grace period."""
        self._deadline = start + budget
        self._grace_period = max(GRACE_PERIOD, budget)

    def set_build_time(self, build_time: float) -> None:
        """Scale the timeouts to `build_time`, the duration of a clean build in seconds."""
        self.max_timeout = MIN_TIMEOUT + 10 * build_time
        self._grace_period = GRACE_PERIOD + 3 * build_time

    @property
    def current_timeout(self) -> float:
        """The timeout in seconds of a command that starts now."""
        return min(self.max_timeout, max(self._deadline - time.monotonic(), self._grace_period))

    def run_tool(
        self,
        command: Sequence[str],
        directory: str | Path,
        stdin: bytes = b"",
        display_command: Sequence[str] = (),
    ) -> bytes:
        """Return the stdout of `command`, or raise BuildError with a shell line that reproduces the failure.

        That line uses `display_command` if given, since `command` may name temporary files.
        A command that times out or is killed raises UnfinishedError.
        """
        with self._slots, ExitStack() as stack:
            if self._is_cancelled:
                raise CommandCancelledError
            try:
                process = stack.enter_context(
                    process_group.start_process(
                        command, directory, self._environment, groups=self._running_groups
                    )
                )
            except (FileNotFoundError, PermissionError) as error:
                raise InputError(
                    f"cannot run {command[0]} in {directory}: {error.strerror}; "
                    "install it, or configure the build on this machine"
                ) from None
            if self._is_cancelled:
                raise CommandCancelledError
            result = process_group.wait_for_process(
                process, display_command or command, stdin, self.current_timeout
            )
        if result.returncode == 0:
            return result.stdout
        if self._is_cancelled:
            raise CommandCancelledError
        message = result.stderr.decode(errors="replace").strip() or f"error: exit status {result.returncode}"
        if _NO_SPACE.search(message):
            raise InputError(DISK_FULL_MESSAGE)
        process_group.check_external_failure(result)
        line = f"cd {shlex.quote(str(directory))} && {shlex.join(display_command or command)}"
        raise BuildError(message, command=line)

    def cancel_commands(self) -> None:
        """Kill running commands and reject new ones until `reset_cancellation`. Safe in a signal handler."""
        self._is_cancelled = True
        process_group.kill_groups(self._running_groups)

    def reset_cancellation(self) -> None:
        self._is_cancelled = False
