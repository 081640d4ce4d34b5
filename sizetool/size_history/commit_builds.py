"""Builds past commits in a scratch checkout, for `history backfill`."""

import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from sizetool.build.execution.scratch import acquire_scratch_directory
from sizetool.errors import InputError, UnfinishedError
from sizetool.git import repository as git
from sizetool.process import process_group
from sizetool.process.interrupts import InterruptHandler
from sizetool.size_history.checkout import ScratchCheckout, Submodule
from sizetool.size_history.submodule_probes import ProbeKind, detect_reads

_FIRST_BUILD_TIMEOUT = 24 * 3600.0  # seconds, until one build has succeeded
_MIN_FREE_BYTES = 1 << 24  # with fewer, a failure is attributed to a full disk
_LOG_TAIL_BYTES = 1 << 16  # of a failed build's output, searched for its last lines


@contextmanager
def create_scratch_directory() -> Iterator[Path]:
    """Yield a directory that is removed on a signal too. Annotate an InputError if its disk is full."""
    with InterruptHandler().handle_signals(), acquire_scratch_directory() as directory:
        try:
            yield directory
        except InputError as error:  # git and linkers do not always name a full disk as the cause
            if _is_disk_full():
                raise InputError(
                    f"{error}\nThe disk of {directory.parent} is full; free some space, or set TMPDIR."
                ) from None
            raise


def list_commits(repository: Path, revisions: str) -> list[git.Commit]:
    """The first-parent commits of a range, oldest first. `A..B` includes A."""
    commits = git.read_log(repository, revisions, "--first-parent")
    if not commits:
        raise InputError(f"{revisions} contains no commits; write the older end first, as in v1.0..HEAD")
    for parent in commits[-1].parents[:1]:
        with suppress(InputError):  # a shallow clone may lack `parent`
            commits += git.read_log(repository, parent, "-1")
    return commits[::-1]


class CommitBuilder:
    """Runs a shell command in `subdirectory` of `checkout`, where it should write `binaries`."""

    def __init__(
        self, checkout: ScratchCheckout, subdirectory: Path, command: str, binaries: Sequence[Path]
    ) -> None:
        self._checkout, self._command = checkout, command
        self._working_directory = checkout.directory / subdirectory
        self._max_duration = 0.0
        self.outputs = [self._resolve_output(binary) for binary in binaries]
        self.required_submodules: set[str] = set()  # the paths of the unavailable ones that a build read
        self._needs_clean = False

    def build_commit(self, commit: str, incremental: bool) -> list[str]:
        """Return [] on success; otherwise the reason, then the last lines of the command's output."""
        previously_unavailable = self._checkout.unavailable_submodules
        self._check_out(commit, clean=self._needs_clean or not incremental)
        self._needs_clean = False
        if not (unavailable := self._checkout.unavailable_submodules):
            return self._run_build()
        if incremental and unavailable != previously_unavailable:
            # Earlier build products may hold the contents of these submodules.
            self._checkout.remove_untracked_files()
        if failure_lines := self._run_probed_build(unavailable, ProbeKind.SYMLINK):
            return failure_lines
        self._check_out(commit, clean=not incremental)
        return self._run_probed_build(unavailable, ProbeKind.DIRECTORY)

    def _check_out(self, commit: str, clean: bool) -> None:
        for output in self.outputs:  # so that a stale binary of an earlier commit is never recorded
            # A symlink may point outside the checkout.
            if output.parent.resolve().is_relative_to(self._checkout.directory):
                output.unlink(missing_ok=True)
        self._checkout.check_out(commit, clean)

    def _run_probed_build(self, unavailable: Sequence[Submodule], kind: ProbeKind) -> list[str]:
        with detect_reads(unavailable, kind) as accessed:
            failure_lines = self._run_build()
        # An incremental build would reuse what this one derived from the missing files.
        self._needs_clean = bool(accessed)
        paths = [str(self._checkout.get_relative_path(submodule)) for submodule in accessed]
        self.required_submodules.update(paths)
        return [*(f"the build reads the unavailable submodule {path}" for path in paths), *failure_lines]

    def _run_build(self) -> list[str]:
        timeout = 3600 + 10 * self._max_duration if self._max_duration else _FIRST_BUILD_TIMEOUT
        start_time = time.monotonic()
        failure_lines = self._run_command(timeout)
        if not failure_lines:
            self._max_duration = max(self._max_duration, time.monotonic() - start_time)
        return failure_lines

    def _resolve_output(self, binary: Path) -> Path:
        path = (self._working_directory / binary).resolve()
        if not path.is_relative_to(self._checkout.directory):
            raise InputError(
                f"{binary} would be the same file for every commit; give a path within the repository"
            )
        return path

    def _run_command(self, timeout: float) -> list[str]:
        if not self._working_directory.is_dir():
            return ["the commit lacks the build's working directory"]
        arguments, environment = ["/bin/sh", "-c", self._command], git.build_detached_environment()
        with tempfile.TemporaryFile() as log:
            try:
                with process_group.start_process(
                    arguments, self._working_directory, environment, log
                ) as process:
                    exit_status = process_group.wait_for_process(process, arguments, b"", timeout).returncode
            except UnfinishedError:
                return [f"the build timed out after {timeout:.0f} s"]
            log.seek(max(log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES, 0))
            lines = log.read().decode(errors="replace").splitlines()
        if exit_status and _is_disk_full():  # every later build would fail too
            raise InputError(f"the build exited with status {exit_status}")
        if exit_status:
            return [f"the build exited with status {exit_status}", *lines[-10:]]
        return [
            f"the build did not produce {output.name}" for output in self.outputs if not output.is_file()
        ][:1]


def _is_disk_full() -> bool:
    return shutil.disk_usage(tempfile.gettempdir()).free < _MIN_FREE_BYTES
