"""Starts child processes in process groups that are killed when the wait ends or this process dies."""

import logging
import os
import re
import shlex
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from sizetool.errors import UnfinishedError

log = logging.getLogger(__name__)
DEFAULT_TIMEOUT = 60.0  # seconds, for a query that builds nothing
# The leader of each child's process group. It kills the group on EOF, which it reads when this process dies,
# even by SIGKILL. It also does so on SIGTTIN or SIGTTOU, which would stop the child indefinitely.
_WATCHDOG_SCRIPT = "trap 'echo it needs the terminal, which it cannot have >&2' TTIN TTOU; read _; kill -9 0"
_MAX_DISPLAY_LENGTH = 200  # characters of a command in a warning
TERMINATION_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# A shell reports the first two as 128 + signal. A linker that mmaps its output gets SIGBUS on a full disk.
_EXTERNAL_SIGNALS = (
    signal.SIGKILL,
    signal.SIGTERM,
    signal.SIGINT,
    signal.SIGHUP,
    signal.SIGBUS,
    signal.SIGXFSZ,
)
# How drivers report such failures of their subprocesses. Source excerpts are indented, or within quotes.
_RESOURCE_FAILURE = re.compile(
    rb"^(?=\S)[^\n\"]*((Killed|Terminated|Bus error) signal terminated program"
    rb"|unable to execute command: (Killed|Terminated|Bus error|File size)"
    rb"|terminated with signal (7|9|15|25)\b|(ERROR|cc1\w*): out of memory|memory exhausted"
    rb"|Cannot allocate memory|Resource temporarily unavailable|File size limit exceeded|File too large).*",
    re.MULTILINE,
)
_running_groups: set[int] = set()


@contextmanager
def start_process(
    command: Sequence[str],
    directory: str | Path | None = None,
    environment: Mapping[str, str] | None = None,
    output: IO[bytes] | None = None,
    groups: set[int] | None = None,
) -> Iterator[subprocess.Popen[bytes]]:
    """Start `command` with pipes, or with no stdin and both streams in `output`. Registers it in `groups`.

    In a separate process group, it does not receive the terminal's Ctrl-C, and is killed with its children.
    """
    pipe, devnull = subprocess.PIPE, subprocess.DEVNULL
    registries = [_running_groups] if groups is None else [_running_groups, groups]
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG_SCRIPT],
        stdin=pipe,
        stdout=devnull,
        stderr=output or devnull,
        process_group=0,
    ) as watchdog:
        process = None
        try:
            process = subprocess.Popen(
                command,
                cwd=directory,
                env=environment,
                stdin=devnull if output else pipe,
                stdout=output or pipe,
                stderr=output or pipe,
                process_group=watchdog.pid,
            )
            for registry in registries:
                registry.add(watchdog.pid)
            yield process
        finally:
            for registry in registries:
                registry.discard(watchdog.pid)
            kill_groups({watchdog.pid})
            if process:
                with suppress(BrokenPipeError), process:
                    process.kill()  # it may have left the group, as `timeout` and `setsid` do


def kill_groups(groups: set[int] = _running_groups) -> None:
    """Send SIGKILL to `groups`, by default those of all children. Safe in a signal handler."""
    for group in list(groups):
        with suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)


@contextmanager
def handle_termination_signals(handler: Callable[[int, object], None]) -> Iterator[None]:
    """Install `handler`, in the main thread only. A signal that is ignored, as under nohup, stays ignored."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    handled_signals = [
        number
        for number in TERMINATION_SIGNALS
        if is_main_thread and signal.getsignal(number) is not signal.SIG_IGN
    ]
    previous = {number: signal.signal(number, handler) for number in handled_signals}
    try:
        yield
    finally:
        for number, previous_handler in previous.items():
            signal.signal(number, previous_handler)


@contextmanager
def report_long_wait(name: str, timeout: float) -> Iterator[None]:
    """Log a warning about `name` after 60 s or half of `timeout`, and whenever the elapsed time doubles."""
    finished = threading.Event()

    def log_warnings() -> None:
        elapsed, next_warning = 0.0, min(60, timeout / 2)
        while next_warning < timeout and not finished.wait(next_warning - elapsed):
            log.warning("still waiting after %.0f of at most %.0f s for: %s", next_warning, timeout, name)
            elapsed, next_warning = next_warning, 2 * next_warning

    threading.Thread(target=log_warnings, daemon=True).start()
    try:
        yield
    finally:
        finished.set()


def wait_for_process(
    process: subprocess.Popen[bytes], command: Sequence[str], stdin: bytes, timeout: float
) -> subprocess.CompletedProcess[bytes]:
    """Raise UnfinishedError after `timeout` seconds. `command` is the form shown in messages."""
    line = shlex.join(command)
    short_line = (
        line
        if len(line) <= _MAX_DISPLAY_LENGTH
        else f"{line[: _MAX_DISPLAY_LENGTH // 2]} ... {line[-_MAX_DISPLAY_LENGTH // 2 :]}"
    )
    try:
        with report_long_wait(short_line, timeout):
            stdout, stderr = process.communicate(stdin, timeout)
    except subprocess.TimeoutExpired:
        raise UnfinishedError(
            f"{command[0]} was stopped after {timeout:.0f} s",
            remedy="see why it hangs, or raise any --budget",
            command=line,
        ) from None
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def run_command(
    command: Sequence[str],
    directory: str | Path | None = None,
    environment: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    timeout: float | None = None,
) -> subprocess.CompletedProcess[bytes]:
    """Run a `command` that builds nothing. Raise UnfinishedError if it times out or is killed."""
    with start_process(command, directory, environment) as process:
        result = wait_for_process(process, command, stdin, timeout or DEFAULT_TIMEOUT)
    check_external_failure(result)
    return result


def check_external_failure(result: subprocess.CompletedProcess[bytes]) -> None:
    """Raise UnfinishedError if `result` failed from a signal or lack of resources, not from its input."""
    if result.returncode and (
        -result.returncode in _EXTERNAL_SIGNALS or result.returncode - 128 in _EXTERNAL_SIGNALS[:2]
    ):
        cause = signal.strsignal(abs(result.returncode) % 128)
    elif result.returncode and (report := _RESOURCE_FAILURE.search(result.stderr)):
        cause = report[0].decode(errors="replace")
    else:
        return
    raise UnfinishedError(
        f"{result.args[0]} could not finish ({cause})",
        remedy="if memory or disk space ran out, free some or pass a lower -j, and run again",
    )
