"""Command-line arguments that several benchmarks share."""

import argparse
from collections.abc import Collection
from pathlib import Path


def add_work_directory(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "work_directory",
        metavar="WORK",
        type=lambda text: Path(text).resolve(),
        help="the directory for inputs, builds and results",
    )


def add_run_count(parser: argparse.ArgumentParser, default: int) -> None:
    def parse_run_count(text: str) -> int:
        if not text.isdecimal() or int(text) < 1:
            raise argparse.ArgumentTypeError(f"expected a positive integer, not {text!r}")
        return int(text)

    parser.add_argument(
        "--runs", type=parse_run_count, default=default, help="runs for each median; default: %(default)s"
    )


def add_selection(parser: argparse.ArgumentParser, name: str, choices: Collection[str]) -> None:
    """Add a positional list named `name`, which is all of `choices` if it is omitted."""
    parser.add_argument(
        name,
        nargs="*",
        choices=choices,
        default=list(choices),
        metavar=name.upper(),
        help="%(choices)s; default: all",
    )
