"""Stops a command that shares this process's terminal and group, and so cannot be killed as a group."""

import ctypes
import os
import signal
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from sizetool.process.process_group import handle_termination_signals

_SET_CHILD_SUBREAPER = 36  # from <sys/prctl.h>
# Seconds after the root process of a signalled command has exited. SIGKILL makes a compiler leave a truncated
# object file, which Make treats as up to date.
_SIGTERM_DELAY, _SIGKILL_DELAY, _TERMINATION_TIMEOUT = 1, 3, 15


class ForegroundProcessTree:
    """All descendants of this process, except the children that it had at construction."""

    def __init__(self) -> None:
        self.received_signal = 0  # the last signal
        # Such as the tee of `> >(tee log)`.
        self._preexisting_children = set(_read_process_tree()[os.getpid()])

    @contextmanager
    def handle_signals_and_orphans(self) -> Iterator[None]:
        """Forward signals, and become a subreaper so that orphans are not reparented to init."""
        prctl = ctypes.CDLL(None).prctl
        prctl(_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
        try:
            with handle_termination_signals(self._handle_signal):
                yield
        finally:
            prctl(_SET_CHILD_SUBREAPER, ctypes.c_ulong(0))

    def send_pending_signal(self) -> None:
        """Call this after starting the command, to forward a signal that arrived earlier."""
        if self.received_signal:
            self._send_signal(self.received_signal)

    def reap_children(self) -> None:
        for pid in self._list_descendants():
            with suppress(ChildProcessError):
                os.waitpid(pid, os.WNOHANG)

    def iter_termination_polls(self) -> Iterator[None]:
        """Terminate the descendants after a signal. The caller reaps, and resumes tracees, at each yield.

        A scan of /proc misses a process that starts during it, but never its ancestor among this process's
        children, which stays listed until it is reaped.
        """
        start, sent_sigterm = time.monotonic(), False
        while (
            self.received_signal
            and self._list_descendants()
            and (elapsed := time.monotonic() - start) < _TERMINATION_TIMEOUT
        ):
            if elapsed > _SIGKILL_DELAY and sent_sigterm:
                self._send_signal(signal.SIGKILL)
            elif elapsed > _SIGTERM_DELAY and not sent_sigterm:  # a shell's background jobs ignore Ctrl-C
                self._send_signal(signal.SIGTERM)
                sent_sigterm = True
            time.sleep(0.01)
            yield

    def _handle_signal(self, signal_number: int, _frame: object) -> None:
        self.received_signal = signal_number
        _, _, group, _, _, foreground_group, *_ = _read_stat_fields("self")
        # The terminal sends Ctrl-C to its whole foreground group.
        if signal_number != signal.SIGINT or group != foreground_group:
            self._send_signal(signal_number)

    def _send_signal(self, signal_number: int) -> None:
        for pid in self._list_descendants():
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal_number)

    def _list_descendants(self) -> list[int]:
        """Parents first."""
        children_by_parent = _read_process_tree()
        descendants = [
            pid for pid in children_by_parent.pop(os.getpid(), ()) if pid not in self._preexisting_children
        ]
        for pid in descendants:
            descendants += children_by_parent.pop(pid, ())
        return descendants


def run_with_terminal(
    command: Sequence[str], environment: Mapping[str, str]
) -> subprocess.CompletedProcess[bytes]:
    """Run a `command` that may prompt. Both of its output streams are returned in `stderr`."""
    process_tree = ForegroundProcessTree()
    # The output goes to a file, since surviving descendants would keep a pipe open.
    with process_tree.handle_signals_and_orphans(), tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment)
        process_tree.send_pending_signal()
        process.wait()
        for _ in process_tree.iter_termination_polls():
            process_tree.reap_children()
        log.seek(0)
        result = subprocess.CompletedProcess(command, process.returncode, b"", log.read())
    if process_tree.received_signal:
        raise KeyboardInterrupt
    return result


def _read_process_tree() -> defaultdict[int, list[int]]:
    children_by_parent = defaultdict(list)
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError, IndexError):
            children_by_parent[int(_read_stat_fields(name)[1])].append(int(name))
    return children_by_parent


def _read_stat_fields(pid: str) -> list[bytes]:
    """The fields of /proc/`pid`/stat after the command name."""
    return Path("/proc", pid, "stat").read_bytes().rpartition(b")")[2].split()
