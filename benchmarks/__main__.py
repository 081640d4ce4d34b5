"""Runs one benchmark. `scripts/benchmark NAME --help` describes its arguments."""

import argparse
import sys
from functools import partial
from importlib import import_module

from benchmarks import BENCHMARKS
from benchmarks.processes import BenchmarkError
from sizetool import SizetoolError

Parser = partial(argparse.ArgumentParser, formatter_class=argparse.RawDescriptionHelpFormatter)


def main() -> None:
    summaries = "".join(f"\n  {name:13}{summary}" for name, summary in BENCHMARKS.items())
    parser = Parser(prog="scripts/benchmark", description=__doc__, epilog=f"benchmarks:{summaries}")
    parser.add_argument("name", choices=BENCHMARKS, metavar="NAME")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, metavar="ARGUMENTS")
    selection = parser.parse_args()

    # Only the selected module is imported, because a child's ru_maxrss starts at its parent's resident size.
    benchmark = import_module(f"benchmarks.{selection.name}")
    parser = Parser(prog=f"scripts/benchmark {selection.name}", description=benchmark.__doc__)
    benchmark.add_arguments(parser)
    try:
        benchmark.run_benchmark(parser.parse_args(selection.arguments))
    except (BenchmarkError, OSError, SizetoolError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
