"""Runs a build command and records each compiler, archiver and linker invocation.

ptrace reports every `exec`, so it needs neither a preloaded library nor wrappers on PATH, which a Makefile
that names its compiler by absolute path would bypass.
"""

import ctypes
import json
import os
import signal
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from sizetool.build.discovery.build_systems import RECORDING_FILE_NAME, read_database_commands
from sizetool.build.discovery.commands import ToolCommand, classify_tool, parse_words
from sizetool.build.discovery.steps import parse_steps
from sizetool.errors import BuildError, InputError
from sizetool.process.foreground import ForegroundProcessTree
from sizetool.process.process_group import TERMINATION_SIGNALS
from sizetool.support.atomic_write import write_atomically

# From <sys/ptrace.h> and <sys/wait.h>.
_PTRACE_CONT, _PTRACE_DETACH, _PTRACE_SEIZE = 7, 17, 0x4206
_TRACE_OPTIONS = 0x02 | 0x04 | 0x08 | 0x10  # fork, vfork, clone and exec
_PTRACE_EVENT_EXEC = 4
_WALL = 0x40000000

_libc = ctypes.CDLL(None, use_errno=True)


def _call_ptrace(request: int, pid: int, data: int = 0) -> bool:
    return bool(_libc.ptrace(request, pid, None, ctypes.c_void_p(data)) == 0)


def record_build(command: Sequence[str], directory: Path) -> int:
    """Return the number of commands recorded. They replace those in `directory` with the same output."""
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / RECORDING_FILE_NAME
    previous_commands = list(read_database_commands(path)) if path.exists() else []
    process_tree = ForegroundProcessTree()
    with process_tree.handle_signals_and_orphans():
        traced_commands, status = _trace_build(command, process_tree)
    outputs = [{step.output for step in parse_steps(each)} for each in traced_commands]
    rebuilt_outputs = set().union(*outputs)
    retained = [
        each
        for each in previous_commands
        if rebuilt_outputs.isdisjoint(step.output for step in parse_steps(each))
    ]
    recorded = [each for each, output_paths in zip(traced_commands, outputs, strict=True) if output_paths]
    entries = [
        {"directory": each.directory, "arguments": [each.program, *each.arguments]}
        for each in retained + recorded
    ]
    write_atomically(path, json.dumps(entries, indent=1).encode())
    if process_tree.received_signal:
        raise KeyboardInterrupt
    if status:
        raise BuildError(f"{command[0]} failed with status {status}; fix the build and record again")
    return len(recorded)


def _trace_build(
    command: Sequence[str], process_tree: ForegroundProcessTree
) -> tuple[list[ToolCommand], int]:
    # Block the signals until there is a child to forward them to.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, TERMINATION_SIGNALS)
    try:
        child_pid = _spawn_traced(command, mask)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    process_tree.send_pending_signal()
    tool_commands: list[ToolCommand] = []
    while True:
        pid, status = os.waitpid(-1, _WALL)
        if pid == child_pid and not os.WIFSTOPPED(status):
            break
        _resume_tracee(pid, status, tool_commands)
    for _ in process_tree.iter_termination_polls():
        with suppress(ChildProcessError):
            while (event := os.waitpid(-1, _WALL | os.WNOHANG))[0]:
                _resume_tracee(*event, tool_commands)
    return tool_commands, os.waitstatus_to_exitcode(status)


def _resume_tracee(pid: int, status: int, tool_commands: list[ToolCommand]) -> None:
    if status >> 16 == _PTRACE_EVENT_EXEC and (command := _read_tool_command(pid)):
        tool_commands.append(command)
        _call_ptrace(_PTRACE_DETACH, pid)  # a tool's subprocesses are not recorded
    elif os.WIFSTOPPED(status):
        _call_ptrace(_PTRACE_CONT, pid, 0 if status >> 16 else os.WSTOPSIG(status))


def _spawn_traced(command: Sequence[str], signal_mask: Iterable[int]) -> int:
    read_fd, write_fd = os.pipe()
    child_pid = os.fork()
    if child_pid == 0:
        try:
            os.close(write_fd)
            signal.signal(signal.SIGPIPE, signal.SIG_DFL)
            for signal_number in TERMINATION_SIGNALS:
                if signal.getsignal(signal_number) is not signal.SIG_IGN:
                    signal.signal(signal_number, signal.SIG_DFL)
            if os.read(read_fd, 1):
                signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)
                os.execvp(command[0], list(command))
        finally:
            os._exit(127)
    os.close(read_fd)
    is_traced = _call_ptrace(_PTRACE_SEIZE, child_pid, _TRACE_OPTIONS)
    with open(write_fd, "wb") as start_pipe:
        start_pipe.write(b"!" if is_traced else b"")
    if not is_traced:
        os.waitpid(child_pid, 0)
        raise InputError(
            f"cannot trace the build on this system (ptrace: {os.strerror(ctypes.get_errno())}); "
            "allow ptrace, or use a compile_commands.json with --link-command"
        )
    return child_pid


def _read_tool_command(pid: int) -> ToolCommand | None:
    with suppress(OSError, InputError):
        words = os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")[:-1]
        if words and (
            classify_tool(words[0]) or os.path.basename(words[0]) in ("ccache", "sccache", "distcc")
        ):
            environment = os.fsdecode(Path(f"/proc/{pid}/environ").read_bytes()).split("\0")
            search_path = next((entry[5:] for entry in environment if entry.startswith("PATH=")), None)
            return parse_words(os.readlink(f"/proc/{pid}/cwd"), words, search_path)
    return None
