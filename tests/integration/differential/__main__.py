"""Runs a campaign: python -m tests.integration.differential --first-seed 0 --count 1000 --jobs 2"""

import argparse
import signal
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from tests.integration.differential.report import format_failures, format_summary
from tests.integration.differential.runner import ProgramResult, run_batch, split_into_batches


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tests.integration.differential", description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=100, help="number of programs")
    parser.add_argument("--jobs", type=int, default=1, help="number of worker processes")
    parser.add_argument("--keep", type=Path, metavar="DIRECTORY", help="receives the files of failing seeds")
    arguments = parser.parse_args()
    if arguments.first_seed < 0 or arguments.count < 1 or arguments.jobs < 1:
        parser.error("--first-seed must be at least 0, and --count and --jobs at least 1")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.default_int_handler)
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.count)
    results: list[ProgramResult] = []
    with tempfile.TemporaryDirectory(prefix="differential-", ignore_cleanup_errors=True) as work_directory:
        executor = ProcessPoolExecutor(arguments.jobs)
        try:
            futures = [
                executor.submit(run_batch, batch, Path(work_directory), arguments.keep)
                for batch in split_into_batches(seeds)
            ]
            for future in as_completed(futures):
                results += future.result()
                for result in future.result():
                    if result.failures:
                        print(format_failures(result))
                failure_count = sum(bool(result.failures) for result in results)
                print(f"{len(results)}/{len(seeds)} programs, {failure_count} failed", flush=True)
        except KeyboardInterrupt:
            print("interrupted")
        finally:
            executor.kill_workers()
            print(format_summary(results), flush=True)
    if any(result.failures for result in results):
        return 1
    return 0 if len(results) == len(seeds) else 130


if __name__ == "__main__":
    sys.exit(main())
