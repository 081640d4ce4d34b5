"""Runs a campaign: python -m tests.integration.planted_growth --count 1000 --jobs 2"""

import argparse
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from tests.integration.planted_growth.campaign import run_seed
from tests.integration.planted_growth.report import format_problems, format_summary


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.integration.planted_growth", description=__doc__)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--count", type=int, default=100, help="number of seeds")
    parser.add_argument("--jobs", type=int, default=1, help="number of worker processes")
    parser.add_argument(
        "--keep", type=Path, metavar="DIRECTORY", help="receives the files of each seed that is reported"
    )
    arguments = parser.parse_args()
    if arguments.first < 0 or arguments.count < 1 or arguments.jobs < 1:
        parser.error("--first must be at least 0, and --count and --jobs at least 1")
    return arguments


def main():
    arguments = parse_arguments()
    seeds = range(arguments.first, arguments.first + arguments.count)
    results, error_count = [], 0
    with tempfile.TemporaryDirectory(
        prefix="planted-growth-", ignore_cleanup_errors=True
    ) as temporary_directory:
        # Debug info holds absolute paths, so a seed that is kept is built where it stays.
        work_directory = (arguments.keep or Path(temporary_directory)).resolve()
        executor = ProcessPoolExecutor(arguments.jobs)
        try:
            for result in executor.map(partial(run_seed, work_directory=work_directory), seeds):
                if isinstance(result, str):
                    error_count += 1
                    print(result, flush=True)
                    continue
                results.append(result)
                if problems := format_problems(result):
                    print(problems, flush=True)
        except KeyboardInterrupt:
            print("interrupted")
        finally:
            executor.kill_workers()
            print(f"{format_summary(results)}\nseeds that raised an exception: {error_count}", flush=True)
    if error_count or any(result.has_violation for result in results):
        return 1
    return 0 if len(results) == len(seeds) else 130


if __name__ == "__main__":
    sys.exit(main())
