"""The cache, scratch directory and process pool that all the builds of one run share."""

import errno
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from sizetool.build.discovery.steps import CompileStep
from sizetool.build.execution.cache import BlobCache, compute_digest, get_default_cache_directory
from sizetool.build.execution.executors import CompileJob, DaskExecutor, Executor, LocalExecutor
from sizetool.build.execution.source_tracker import SourceTracker
from sizetool.build.options import BuildOptions
from sizetool.build.toolchain.compilers import identify_compiler
from sizetool.errors import InputError
from sizetool.process.interrupts import InterruptHandler
from sizetool.process.runner import DISK_FULL_MESSAGE, ProcessRunner


@dataclass(frozen=True)
class BuildContext:
    """The resources that all the builds of one run share."""

    cache: BlobCache
    scratch_directory: Path
    runner: ProcessRunner
    executor: Executor
    source_tracker: SourceTracker

    @property
    def thread_count(self) -> int:
        """Enough threads to keep every slot busy while one of them prepares the next job."""
        return max(self.executor.slot_count, self.runner.job_count) + 1

    @contextmanager
    def create_temporary_directory(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.scratch_directory) as directory:
            yield Path(directory)

    def run_job(
        self, step: CompileStep, arguments: Sequence[str], text: bytes, is_local: bool = False
    ) -> bytes:
        """Compile `text` with the step's compiler, unless the cache has the result."""
        job = CompileJob(step.program, identify_compiler(step.program), tuple(arguments), text)
        key = compute_digest("job", job.compiler, job.arguments, get_file_stamps(step), text)
        output = self.cache.read_blob(key)
        if output is None:
            if is_local:
                output = job.run_compiler(self.runner, step.directory, self.scratch_directory)
            else:
                output = self.executor.run_job(job, step.directory)
            self.cache.write_blob(key, output)
        return output


def list_implicit_inputs(step: CompileStep) -> list[str]:
    """The inputs that no dependency file lists: the compiler, profiles, plugins and list files."""
    values = (option[0].partition("=")[2] for option in step.options if option[0].startswith(("-f", "-sp")))
    paths = (os.path.join(step.directory, value) for value in (step.program, *values) if value)
    return list(filter(os.path.isfile, paths))


def get_file_stamps(step: CompileStep) -> list[tuple[int, int]]:
    return [(stat.st_size, stat.st_mtime_ns) for stat in map(os.stat, list_implicit_inputs(step))]


@contextmanager
def open_build_context(options: BuildOptions) -> Iterator[BuildContext]:
    """On exit no tool is running and the scratch directory is gone. Raises if an input has changed."""
    source_tracker = SourceTracker()
    try:
        cache = BlobCache(Path(options.cache_dir or get_default_cache_directory()), options.cache_size)
        with ExitStack() as stack:
            stack.enter_context(InterruptHandler().handle_signals())
            scratch_directory = stack.enter_context(cache.open_scratch_directory())
            runner = ProcessRunner(options.jobs, scratch_directory)
            executor: Executor = LocalExecutor(runner, scratch_directory)
            if options.scheduler:
                executor = DaskExecutor(options.scheduler, runner)
            stack.callback(executor.close)
            stack.callback(executor.cancel_jobs)
            stack.enter_context(InterruptHandler(executor.cancel_jobs).handle_signals())
            yield BuildContext(cache, scratch_directory, runner, executor, source_tracker)
    except Exception as error:
        # A concurrent edit can cause any error, so it is reported instead.
        source_tracker.check_unchanged()
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise InputError(DISK_FULL_MESSAGE) from None
        raise
    source_tracker.check_unchanged()
