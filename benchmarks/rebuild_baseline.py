"""The baseline of the `search` benchmark: a greedy search that does one full rebuild for each candidate.

It uses sizetool's internals, because the public API cannot apply a single candidate.
"""

import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from sizetool import BuildOptions
from sizetool.languages.cxx.program import open_cxx_program
from sizetool.protocols.changes import merge_changes
from sizetool.search.candidate_set import CandidateSet, compute_min_saving

TIMEOUT_FACTOR = 6  # the baseline stops at this multiple of the search's time


class SearchOutcome(NamedTuple):
    saved_bytes: int
    seconds: float


def compare_with_full_rebuilds(binary: Path, outcomes: Iterable[SearchOutcome]) -> None:
    """Print the time that the baseline needs to reach each saving. `binary` is at the top of its build."""
    start_time = time.perf_counter()
    with (
        tempfile.TemporaryDirectory(dir=binary.parents[2]) as cache_directory,
        open_cxx_program(
            binary, binary.parent, BuildOptions(cache_dir=cache_directory, replay=False)
        ) as project,
    ):
        initial_size = size = project.build_baseline(project.level)
        evaluator, candidate_set = (
            project.get_evaluator(project.level),
            CandidateSet(project.language, try_all=True),
        )
        patch, tried = (), set()
        for outcome in outcomes:
            deadline = start_time + TIMEOUT_FACTOR * outcome.seconds
            while initial_size - size < outcome.saved_bytes and time.perf_counter() < deadline:
                tree = evaluator.scan_inlines(merge_changes(patch)).tree
                candidate_set.load_scan(tree, patch, compute_min_saving(initial_size))
                untried = [each for each in candidate_set.candidates if each.changes and each not in tried]
                if not untried:
                    break
                best = max(untried, key=lambda each: each.change_estimates[each.changes[0]])
                tried.add(best)
                trial_patch = (*patch, best.changes[0])
                if (trial_size := evaluator.scan_inlines(merge_changes(trial_patch)).size) < size:
                    patch, size = trial_patch, trial_size
            seconds = time.perf_counter() - start_time
            print(f"one rebuild for each candidate: {1 - size / initial_size:.2%} after {len(tried)} trials")
            print(f"  {seconds:.0f} s, which is {seconds / outcome.seconds:.1f} times the time", end="")
            print(f" in which the search saved {outcome.saved_bytes / initial_size:.2%}")
