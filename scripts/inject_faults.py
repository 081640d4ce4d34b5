#!/usr/bin/env python3
"""Injects faults into real runs of sizetool, and counts the runs that violate a recovery invariant.

A fault that did not trigger before the run ended is not counted. Exits with 1 if any run fails.
Needs the packages that scripts/test installs.
"""

import argparse
import re
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.fault_injection.faults import FAULTS_BY_KIND, can_mount_tmpfs, inject_fault
from tests.support.fault_projects import FaultWorkspace


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the seed of the first round")
    parser.add_argument("--rounds", type=int, default=1, help="each round injects every fault once")
    parser.add_argument("--only", default="", metavar="REGEX", help="inject the faults whose labels match")
    arguments = parser.parse_args()
    injected_counts, failed_counts = Counter(), Counter()
    with tempfile.TemporaryDirectory(prefix="faults-") as directory:
        site = FaultWorkspace(Path(directory).resolve())
        for seed in range(arguments.seed, arguments.seed + arguments.rounds):
            for kind, faults in FAULTS_BY_KIND.items():
                for index, (fault, job) in enumerate(faults):
                    label = f"{kind} #{index}, {job}, seed {seed}"
                    if not re.search(arguments.only, label):
                        continue
                    try:
                        triggered = inject_fault(site, fault, job, label)
                        outcome = "ok" if triggered else "not triggered"
                    except AssertionError:
                        triggered, outcome = True, f"FAILED\n{traceback.format_exc()}"
                        failed_counts[kind] += 1
                    if triggered:
                        injected_counts[kind] += 1
                    print(f"{label}: {outcome}", file=sys.stderr)
    print("| fault | injected | failed |\n| --- | --- | --- |")
    for kind in FAULTS_BY_KIND:
        print(f"| {kind} | {injected_counts[kind]} | {failed_counts[kind]} |")
    print(f"| all | {injected_counts.total()} | {failed_counts.total()} |")
    print("\nA full disk was simulated with", "a small tmpfs." if can_mount_tmpfs() else "a file size limit.")
    return 1 if failed_counts else 0


if __name__ == "__main__":
    sys.exit(main())
