"""Feeds mutated inputs to a parser in a child process, which isolates crashes, hangs and memory exhaustion.

An input passes if `FuzzSeed.read`, which includes the seed's assertions, returns or raises a SizetoolError.
Input NUMBER of a target is always the same mutation, so `--first NUMBER --inputs 1` repeats it.
"""

import multiprocessing
import random
import shutil
import signal
import sys
import time
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sizetool import SizetoolError

# Limits for one input. The wall-clock limit catches a blocked process.
MAX_CPU_SECONDS, MAX_WALL_SECONDS, MAX_MEMORY_BYTES = 10, 300, 1 << 30
_NEXT, _ACCEPTED, _REJECTED, _FAILED = range(4)


@dataclass(frozen=True)
class FuzzSeed:
    path: Path  # a valid file, which each mutated input replaces
    mutate: Callable[[bytes, random.Random], bytes]
    read: Callable[[random.Random], object]


@dataclass(frozen=True)
class OutcomeCounts:
    accepted_count: int
    rejected_count: int
    failed_count: int

    @property
    def input_count(self):
        return self.accepted_count + self.rejected_count + self.failed_count


class FuzzCampaign:
    def __init__(self, name, seeds, failure_directory):
        self._name, self._seeds, self._failure_directory = name, seeds, failure_directory
        self._original_contents = [seed.path.read_bytes() for seed in seeds]
        self._counts = multiprocessing.RawArray("q", 4)

    def run_inputs(self, input_numbers, seconds):
        """Run the inputs in the range `input_numbers`, for at most `seconds`."""
        for seed in self._seeds:  # a seed that is rejected before mutation would test nothing
            seed.read(random.Random(0))
        self._counts[_NEXT], deadline = input_numbers.start, time.monotonic() + seconds
        while True:
            child = multiprocessing.get_context("fork").Process(
                target=self._run_worker, args=(input_numbers, deadline)
            )
            child.start()
            if not (failure := _wait_for_worker(child)):
                return OutcomeCounts(*self._counts[_ACCEPTED:])
            self._save_failure(failure)
            self._record_outcome(_FAILED)

    def _run_worker(self, input_numbers, deadline):
        warnings.simplefilter("error")  # NumPy's overflow warnings would reach the user's terminal
        while (input_number := self._counts[_NEXT]) in input_numbers and time.monotonic() < deadline:
            rng, seed_index = random.Random(f"{self._name} {input_number}"), input_number % len(self._seeds)
            seed = self._seeds[seed_index]
            _replace_file(seed.path, seed.mutate(self._original_contents[seed_index], rng))
            # Both timers kill the process, even within compiled code.
            signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)
            signal.alarm(MAX_WALL_SECONDS)
            try:
                seed.read(rng)
                self._record_outcome(_ACCEPTED)
            except SizetoolError:
                self._record_outcome(_REJECTED)
            except Exception:
                self._save_failure(traceback.format_exc(-8)[:4000])
                self._record_outcome(_FAILED)

    def _record_outcome(self, outcome):
        seed_index = self._counts[_NEXT] % len(self._seeds)
        # Restore the file, which other seeds may also read.
        _replace_file(self._seeds[seed_index].path, self._original_contents[seed_index])
        self._counts[outcome] += 1
        self._counts[_NEXT] += 1

    def _save_failure(self, failure):
        input_number = self._counts[_NEXT]
        path, directory = (
            self._seeds[input_number % len(self._seeds)].path,
            self._failure_directory / f"{self._name}-{input_number}",
        )
        directory.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, directory)
        (directory / "failure.txt").write_text(failure, errors="backslashreplace")
        print(f"FAILED {directory / path.name}\n{failure}", file=sys.stderr, flush=True)


def _replace_file(path, data):
    path.unlink()  # the old file may still be memory-mapped
    path.write_bytes(data)


def _wait_for_worker(child):
    """Return why `child` failed, or "". Polls its RSS, since AddressSanitizer cannot run under RLIMIT_AS."""
    while child.is_alive():
        if int(Path(f"/proc/{child.pid}/statm").read_text().split()[1]) * 4096 > MAX_MEMORY_BYTES:
            child.kill()
            child.join()
            return f"it took over {MAX_MEMORY_BYTES >> 20:,} MiB"
        child.join(0.02)
    if child.exitcode in (-signal.SIGPROF, -signal.SIGALRM):
        return "it hung"
    return f"it crashed with status {child.exitcode}" if child.exitcode else ""
