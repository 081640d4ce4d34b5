"""Self-contained compile jobs, and the executors that run them locally or on a Dask cluster."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import zstandard

from sizetool.build.execution.output_files import validate_output_file
from sizetool.build.execution.scratch import acquire_scratch_directory
from sizetool.build.toolchain.compilers import CompilerIdentity, identify_compiler
from sizetool.errors import InputError
from sizetool.process.runner import CommandCancelledError, ProcessRunner
from sizetool.support.extras import format_install_command
from sizetool.support.run_cache import clear_run_caches

WORKER_TIMEOUT = 60  # seconds that a scheduler may be without workers


@dataclass(frozen=True)
class CompileJob:
    """Compiles `text` (IR, assembly or preprocessed source), which names no other file."""

    program: str
    compiler: CompilerIdentity
    arguments: tuple[str, ...]
    text: bytes

    def run_compiler(self, runner: ProcessRunner, directory: str | None, scratch_directory: Path) -> bytes:
        with tempfile.TemporaryDirectory(dir=scratch_directory) as job_directory:
            output = Path(job_directory, "output")
            runner.run_tool(
                [self.program, *self.arguments, "-", "-o", str(output)], directory or job_directory, self.text
            )
            return validate_output_file(output).read_bytes()


class Executor(Protocol):
    slot_count: int
    is_remote: bool

    def run_job(self, job: CompileJob, directory: str) -> bytes:
        """Block until `job` ends, and return its output. `directory` is the cwd for a local job."""

    def cancel_jobs(self) -> None: ...

    def close(self) -> None: ...


class LocalExecutor:
    is_remote = False

    def __init__(self, runner: ProcessRunner, scratch_directory: Path) -> None:
        self.slot_count = runner.job_count
        self._runner = runner
        self._scratch_directory = scratch_directory

    def run_job(self, job: CompileJob, directory: str) -> bytes:
        return job.run_compiler(self._runner, directory, self._scratch_directory)

    def cancel_jobs(self) -> None:
        self._runner.cancel_commands()

    def close(self) -> None:
        pass


class DaskExecutor:
    """Runs jobs on a Dask cluster, whose scheduler reassigns the jobs of a lost worker."""

    is_remote = True

    def __init__(self, address: str, runner: ProcessRunner) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError(f"--scheduler needs Dask; run: {format_install_command('dask')}") from None
        self._dask: Any = distributed
        self._runner = runner
        self._cancellation_count = 0
        try:
            self._client = self._dask.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot reach a Dask scheduler at {address}: {error}; check the address"
            ) from None
        with self._translate_connection_errors():
            self._require_workers()
            self.slot_count: int = sum(self._client.nthreads().values())

    @contextmanager
    def _translate_connection_errors(self) -> Iterator[None]:
        """Raise InputError if the scheduler is lost. The client raises many types, even plain Exception."""
        try:
            yield
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, OSError):
                raise
            raise InputError(
                "lost contact with the Dask scheduler; start it again, and rerun this command to resume"
            ) from None

    def _require_workers(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=WORKER_TIMEOUT)
        except TimeoutError:
            raise InputError(
                "the Dask scheduler has no workers; start some with `dask worker ADDRESS`"
            ) from None

    def run_job(self, job: CompileJob, directory: str) -> bytes:
        with self._translate_connection_errors():
            return self._submit_and_wait(job)

    def _submit_and_wait(self, job: CompileJob) -> bytes:
        compressed_job = CompileJob(job.program, job.compiler, job.arguments, zstandard.compress(job.text, 1))
        cancellation_count = self._cancellation_count
        future = self._client.submit(_run_on_worker, compressed_job, self._runner.current_timeout, pure=False)
        while cancellation_count == self._cancellation_count:
            try:
                return zstandard.decompress(future.result(timeout=1))
            except TimeoutError:
                self._require_workers()
            except (self._dask.KilledWorker, CancelledError, OSError) as error:
                raise InputError(f"the Dask cluster lost a job: {error}; check it and run again") from None
        future.cancel()
        raise CommandCancelledError

    def cancel_jobs(self) -> None:
        self._cancellation_count += 1
        self._runner.cancel_commands()

    def close(self) -> None:
        self._client.close()


@cache
def _identify_worker_compiler(program: str, _change_time: int) -> CompilerIdentity:
    """Cached by `_change_time`, since the compiler may be upgraded while a worker runs."""
    clear_run_caches()
    return identify_compiler(program)


def _run_on_worker(compressed_job: CompileJob, timeout: float) -> bytes:
    """Run `compressed_job`. Every job checks the compiler version, since workers can join at any time."""
    try:
        change_time = os.stat(shutil.which(compressed_job.program) or compressed_job.program).st_ctime_ns
        actual: object = _identify_worker_compiler(compressed_job.program, change_time)
    except InputError, OSError:
        actual = None
    if actual != compressed_job.compiler:
        description = (
            f"has {actual.version} for {actual.target}"
            if isinstance(actual, CompilerIdentity)
            else "has nothing"
        )
        raise InputError(
            f"a Dask worker {description} at {compressed_job.program}, "
            f"but the build uses {compressed_job.compiler.version} "
            f"for {compressed_job.compiler.target}; install the same compiler on every worker"
        )
    with acquire_scratch_directory() as directory:
        runner = ProcessRunner(1, directory)
        runner.max_timeout = timeout
        job = CompileJob(
            compressed_job.program,
            compressed_job.compiler,
            compressed_job.arguments,
            zstandard.decompress(compressed_job.text),
        )
        return zstandard.compress(job.run_compiler(runner, None, directory), 1)
