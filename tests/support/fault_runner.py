"""Runs one job, and asserts the invariants that must hold after any fault."""

import json
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from tests.support.fault_projects import JOBS
from tests.support.search_projects import compute_fingerprint

LAUNCHER_PATH = Path(__file__).with_name("fault_launcher.py")
TIMEOUT_SECONDS = 240  # for events that should be immediate; a hanging tool sleeps for 600 s
RUN_ID_VARIABLE = "SIZETOOL_TEST_RUN"


def wait_until(condition, description):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting for {description}"
        time.sleep(0.01)


def find_run_processes(run_id):
    """Map the PID of each process of `run_id` to its command line. Skip those with SIGKILL pending."""
    command_lines = {}
    for process_directory in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if f"{RUN_ID_VARIABLE}={run_id}\0".encode() in (process_directory / "environ").read_bytes():
                status = dict(
                    line.split(":", 1) for line in (process_directory / "status").read_text().splitlines()
                )
                if not int(status["ShdPnd"], 16) >> signal.SIGKILL - 1 & 1:
                    command_lines[int(process_directory.name)] = (process_directory / "cmdline").read_bytes()
    return command_lines


@dataclass(frozen=True)
class RunOutcome:
    status: int
    stdout_json: object
    output_content: object


class PausableRun:
    def __init__(
        self,
        case,
        options=(),
        pause_point=None,
        has_short_timeouts=False,
        max_file_size=None,
        wrapper_command=(),
        stdout=None,
    ):
        """Pause at `pause_point`: the index of an audit event, or text on stderr that precedes the event.

        `wrapper_command` is prepended to the command line.
        """
        self.case = case
        self._control_socket, child_socket = socket.socketpair()
        self._control_socket.settimeout(TIMEOUT_SECONDS)
        settings = {
            "socket_fd": child_socket.fileno(),
            "pause_point": pause_point,
            "has_short_timeouts": has_short_timeouts,
            "max_file_size": max_file_size,
        }
        arguments = case.fault_workspace.expand_command(case.job.command_template, case.output_directory)
        self._stdout_path, self._stderr_path = case.case_directory / "stdout", case.case_directory / "stderr"
        settings["stderr"] = str(self._stderr_path)
        self.point_log = ""  # one character per audit event: "T" if it starts a tool, otherwise "."
        with (
            child_socket,
            open(self._stdout_path, "w") as stdout_file,
            open(self._stderr_path, "w") as stderr_file,
        ):
            self.process = subprocess.Popen(
                [
                    *wrapper_command,
                    sys.executable,
                    "-P",
                    LAUNCHER_PATH,
                    json.dumps(settings),
                    *arguments,
                    *options,
                ],
                cwd=case.root,
                env=case.environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout or stdout_file,
                stderr=stderr_file,
                pass_fds=[child_socket.fileno()],
                start_new_session=True,
            )

    def wait_for_pause(self):
        while "!" not in self.point_log:
            if not (received := self._control_socket.recv(4096)):
                return False
            self.point_log += received.decode()
        return True

    def resume_execution(self):
        with suppress(OSError):
            self._control_socket.send(b"!")

    @property
    def stderr(self):
        return self._stderr_path.read_text(errors="replace")

    def has_exited(self):
        with suppress(BlockingIOError, ConnectionResetError):
            self._control_socket.setblocking(False)
            self.point_log += self._control_socket.recv(1 << 16).decode()
        return self.process.poll() is not None

    def wait_for_outcome(self):
        wait_until(self.has_exited, "the run to end")
        self.has_exited()
        self._control_socket.close()
        status = self.process.returncode
        if status < 0:  # killed without cleanup, so its children exit shortly after it
            wait_until(
                lambda: not find_run_processes(self.case.case_directory), "the child processes to exit"
            )
        assert not (leaked_processes := find_run_processes(self.case.case_directory)), (
            f"leaked processes: {leaked_processes}"
        )
        return RunOutcome(
            status, _parse_stable_json(self._stdout_path.read_text()), self.case.read_output_content()
        )


def _parse_stable_json(text):
    """Parse `text` without the keys that vary between runs. Return None if it is not JSON."""
    unstable_keys = ("command", "benchmark")
    with suppress(ValueError):
        return json.loads(
            text, object_hook=lambda row: {k: v for k, v in row.items() if k not in unstable_keys}
        )
    return None


class FaultCase:
    """A job with private directories: an empty cache, and the previous version of its output file."""

    def __init__(self, workspace, name, cache_directory=None):
        self.fault_workspace, self.name, self.job = workspace, name, JOBS[name]
        self.root = workspace.ensure_project(self.job.project_name)
        self.case_directory = Path(tempfile.mkdtemp(prefix="case-", dir=workspace.base_directory))
        self.output_directory = shutil.copytree(
            workspace.ensure_previous_output(self.job), self.case_directory / "out"
        )
        self.cache_directory, self.temporary_directory = (
            cache_directory or self.case_directory / "cache",
            self.case_directory / "tmp",
        )
        self.cache_directory.mkdir(exist_ok=True)
        self.temporary_directory.mkdir()
        self.environment = {
            **os.environ,
            "SIZETOOL_CACHE": str(self.cache_directory),
            "TMPDIR": str(self.temporary_directory),
            RUN_ID_VARIABLE: str(self.case_directory),
        }
        self.previous_output = self.read_output_content()
        self.expected_fingerprint = compute_fingerprint(self.root)

    def __enter__(self):
        return self

    def __exit__(self, error_type, error, _):
        for pid in find_run_processes(self.case_directory):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        if error and (self.case_directory / "stderr").exists():
            error.add_note((self.case_directory / "stderr").read_text(errors="replace")[-3000:])
        self.fault_workspace.set_fault()
        shutil.rmtree(self.case_directory)

    @property
    def reference_run(self):
        """A fault-free run of this job, with the extra attributes `outcome`, `seconds` and `tool_runs`."""
        if self.name not in self.fault_workspace.reference_runs:
            with FaultCase(self.fault_workspace, self.name) as case:
                self.fault_workspace.set_fault()
                start_time, run = time.monotonic(), PausableRun(case)
                run.outcome = run.wait_for_outcome()
                run.seconds, run.tool_runs = (
                    time.monotonic() - start_time,
                    self.fault_workspace.read_invocations(),
                )
                assert run.outcome.status == (1 if self.name == "check -p" else 0)
                assert (
                    run.outcome.output_content != case.previous_output
                    or self.name == "record"
                    or not self.job.output_name
                )
            self.fault_workspace.reference_runs[self.name] = run
        return self.fault_workspace.reference_runs[self.name]

    def read_output_content(self):
        path = self.output_directory / self.job.output_name
        if path.suffix == ".db":
            # Open a copy, so that a hot journal is left for the next run to roll back.
            with tempfile.TemporaryDirectory(dir=self.case_directory) as copy:
                shutil.copytree(self.output_directory, copy, dirs_exist_ok=True)
                with closing(sqlite3.connect(Path(copy, path.name))) as history:
                    assert history.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
                    return set(history.execute("SELECT * FROM sizes"))
        if path.suffix == ".json":
            return sorted(map(str, json.loads(path.read_bytes())))
        return path.read_bytes() if self.job.output_name else None

    def assert_invariants(self, run, outcome, allow_partial=False):
        """With `allow_partial`, a search may return fewer changes, provided that it reports the reason."""
        expected = self.reference_run.outcome
        # A traceback is acceptable only during interpreter shutdown.
        is_shutdown_error = (
            outcome.output_content == expected.output_content and "Exception ignored" in run.stderr
        )
        assert "Traceback" not in run.stderr or is_shutdown_error, "stderr contains a traceback"
        assert compute_fingerprint(self.root) == self.expected_fingerprint, "the project was modified"
        if outcome.status == expected.status and outcome != expected:
            assert allow_partial, f"expected {expected}, got {outcome}"
            assert any(
                fragment in str(outcome.stdout_json) for fragment in ("interrupted", "budget", "not measured")
            )
        elif isinstance(
            self.previous_output, set
        ):  # a history stores each commit atomically, and its cause afterwards
            old_rows, actual_rows, expected_rows = (
                {row[:6] for row in rows}
                for rows in (self.previous_output, outcome.output_content, expected.output_content)
            )
            assert old_rows <= actual_rows <= expected_rows, "the history has missing or unexpected rows"
        else:
            assert outcome.output_content in (self.previous_output, expected.output_content), (
                "the output is neither the old nor the new one"
            )

    def assert_rerun_succeeds(self):
        expected = self.reference_run.outcome
        self.fault_workspace.set_fault()
        assert (outcome := PausableRun(self).wait_for_outcome()) == expected, (
            f"rerun: expected {expected}, got {outcome}"
        )
        assert compute_fingerprint(self.root) == self.expected_fingerprint, "the project was modified"
        expected_names = [self.job.output_name] if self.job.output_name else []
        assert os.listdir(self.output_directory) == expected_names, os.listdir(self.output_directory)
        leaked_files = [
            *self.temporary_directory.glob("sizetool*"),
            *self.cache_directory.glob("runs/*"),
            *self.cache_directory.glob("blobs/*.*"),
        ]
        assert not leaked_files, f"leaked files: {leaked_files}"
