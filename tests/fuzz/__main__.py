"""Fuzzes the parsers, and prints a row for each. scripts/fuzz runs this under AddressSanitizer."""

import argparse
import logging
import os
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path

from tests.fuzz.engine import FuzzCampaign
from tests.fuzz.targets import TARGETS


def main():
    parser = argparse.ArgumentParser(prog="scripts/fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"by default all: {', '.join(TARGETS)}")
    parser.add_argument("--minutes", type=float, default=24, help="for all targets together")
    parser.add_argument("--inputs", type=int, default=1 << 60, help="at most this many for each target")
    parser.add_argument("--first", type=int, default=0, metavar="NUMBER", help="of the first input")
    parser.add_argument("--keep", type=Path, required=True, metavar="DIRECTORY", help="for inputs that fail")
    parser.add_argument("--sanitized", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown_targets := set(options.targets) - TARGETS.keys():
        parser.error(f"there is no target {min(unknown_targets)}; use {', '.join(TARGETS)}")
    if options.sanitized:
        import_module("tests.fuzz.sanitizer").install_sanitizer_hooks()
    logging.disable()
    names = options.targets or list(TARGETS)
    total_weight = sum(TARGETS[name].weight for name in names)
    print(f"{'target':10}{'seconds':>9}{'tried':>9}{'accepted':>9}{'refused':>9}{'failed':>9}", flush=True)
    failure_count = 0
    for name in names:
        with tempfile.TemporaryDirectory() as directory:
            os.environ["SIZETOOL_CACHE"] = f"{directory}/cache"
            campaign = FuzzCampaign(name, list(TARGETS[name].iter_seeds(Path(directory))), options.keep)
            start_time, seconds = time.monotonic(), 60 * options.minutes * TARGETS[name].weight / total_weight
            counts = campaign.run_inputs(range(options.first, options.first + options.inputs), seconds)
        values = (
            round(time.monotonic() - start_time),
            counts.input_count,
            counts.accepted_count,
            counts.rejected_count,
            counts.failed_count,
        )
        print(f"{name:10}" + "".join(f"{value:9}" for value in values), flush=True)
        failure_count += counts.failed_count
    sys.exit(bool(failure_count))


main()
