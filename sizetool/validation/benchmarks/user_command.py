"""Runs a user's shell command, in which `{}` is a placeholder for a trial binary."""

import os
import re
import shutil
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from sizetool.errors import BuildError, InputError
from sizetool.process import process_group
from sizetool.process.runner import INITIAL_TIMEOUT, CommandCancelledError

_VARIABLE = "SIZETOOL_BINARY"
_TOKEN = re.compile(r"""\\.|\$\(|\{\}|['"()]""", re.DOTALL)
_MIRROR_DEPTH = 3  # directories above the binary's own, for run paths such as $ORIGIN/../lib
_MAX_OUTPUT_BYTES = 2000  # bytes of a failed command's output to show


class UserCommandError(BuildError):
    def __init__(self, failure: str, output: str) -> None:
        """`failure` names the command and its exit status. `output` is the tail of its output."""
        super().__init__(f"error: {failure}\n{output}".strip())
        self.failure, self.output = failure, output


class UserCommand:
    """Runs in the current directory with the user's environment. Its subprocesses are killed on exit."""

    def __init__(self, option: str, text: str, binary: Path, scratch_directory: Path) -> None:
        if "{}" not in text:
            raise InputError(
                f"{option} must have {{}} where the binary goes, as in {option} '{{}} input.txt'"
            )
        self.text = text
        self.timeout = INITIAL_TIMEOUT
        # Polled during a run, which raises CommandCancelledError if it returns true.
        self.is_cancelled: Callable[[], bool] = lambda: False
        self._option = option
        self._script = _substitute_placeholders(text)
        self._original_path = binary.resolve()
        self._directory = Path(tempfile.mkdtemp(dir=scratch_directory))
        self._staged_path: Path | None = None

    def run_binary(self, binary: Path, wrapper: Sequence[str] = ()) -> float:
        """Return the elapsed seconds, or raise UserCommandError with the tail of the output."""
        environment = {**os.environ, _VARIABLE: str(self._copy_to_staged_path(binary))}
        with tempfile.TemporaryFile(dir=self._directory) as output:
            command = [*wrapper, "/bin/sh", "-c", self._script]
            with process_group.report_long_wait(f"{self._option} {self.text!r}", self.timeout):
                start_time = time.perf_counter()
                with process_group.start_process(command, None, environment, output) as process:
                    end_time = self._wait_for_exit(process, start_time + self.timeout)
            if end_time is not None and process.returncode == 0:
                return end_time - start_time
            output.seek(max(output.seek(0, os.SEEK_END) - _MAX_OUTPUT_BYTES, 0))
            tail = output.read().decode(errors="replace").strip()
        cause = f"exit status {process.returncode}" if end_time else f"stopped after {self.timeout:.0f} s"
        raise UserCommandError(f"{self._option} {self.text!r} failed ({cause})", tail)

    def run_unpatched(self, binary: Path, wrapper: Sequence[str] = ()) -> float:
        """Raise InputError on failure, since no patch is the cause. Success sets `timeout` for later runs."""
        try:
            seconds = self.run_binary(binary, wrapper)
        except UserCommandError as error:
            message = f"{error.failure} on the unpatched binary; make it pass in {os.getcwd()}"
            raise InputError(f"{message}\n{error.output}".strip()) from None
        self.timeout = 60 + 10 * seconds
        return seconds

    def _wait_for_exit(self, process: subprocess.Popen[bytes], deadline: float) -> float | None:
        """Return the exit time, or None after `deadline`. Uses a thread, since `wait(timeout)` polls."""
        end_times: list[float] = []

        def record_end_time() -> None:
            process.wait()
            end_times.append(time.perf_counter())

        waiter = threading.Thread(target=record_end_time)
        waiter.start()
        while not end_times and time.perf_counter() < deadline:
            if self.is_cancelled():
                raise CommandCancelledError
            waiter.join(0.1)
        return end_times[0] if end_times else None

    def _copy_to_staged_path(self, binary: Path) -> Path:
        """Copy `binary` to a fixed path, in a tree of symlinks that mirrors the original's directories.

        It then finds libraries and files relative to itself, and the length of its path, which shifts the
        stack, is the same on both sides of a comparison.
        """
        if self._staged_path is None:
            self._staged_path = self._directory / "top"
            directories = self._original_path.parents[: _MIRROR_DEPTH + 1][::-1]
            for directory, child in zip(directories, [*directories[1:], self._original_path], strict=True):
                self._staged_path.mkdir()
                with suppress(PermissionError):
                    for name in set(os.listdir(directory)) - {child.name}:
                        sibling = directory / name
                        # Such as libx.so.1 -> libx.so.1.2.
                        is_alias = os.path.realpath(sibling) == str(self._original_path)
                        (self._staged_path / name).symlink_to(
                            os.path.relpath(self._original_path, directory) if is_alias else sibling
                        )
                self._staged_path /= child.name
        self._staged_path.unlink(missing_ok=True)
        shutil.copy(binary, self._staged_path)
        return self._staged_path


def _substitute_placeholders(text: str) -> str:
    """Replace each `{}` in `text` with a variable that expands to one word in any quoting context."""
    delimiters = [""]  # the open quotes and parentheses

    def replace_token(token: re.Match[str]) -> str:
        word, quote = token[0], delimiters[-1]
        if word == "{}":
            return {"'": f"'\"${_VARIABLE}\"'", '"': f"${{{_VARIABLE}}}"}.get(quote, f'"${_VARIABLE}"')
        if word == quote or (word, quote) == ("\\'", "'"):
            delimiters.pop()
        elif (word == "$(" and quote != "'") or (word in ("'", '"', "(") and quote in ("", ")")):
            delimiters.append(")" if "(" in word else word)
        return word

    return _TOKEN.sub(replace_token, text)
