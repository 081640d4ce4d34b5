"""A short run of each fuzz target, and a test that the harness detects each kind of failure."""

import multiprocessing
import os
import signal
import sys
from concurrent.futures import ProcessPoolExecutor
from unittest.mock import patch

import pytest

from sizetool import InputError
from tests.fuzz import engine
from tests.fuzz.targets import TARGETS
from tests.support.commands import REPOSITORY, run_command, write_files


@pytest.mark.parametrize("name", TARGETS)
def test_mutated_input_is_rejected_or_has_consistent_sums(name, tmp_path):
    options = ("--inputs", TARGETS[name].test_input_count, "--keep", tmp_path)
    process = run_command(sys.executable, "-m", "tests.fuzz", name, *options, cwd=REPOSITORY)
    input_count, accepted_count, rejected_count, failed_count = map(int, process.stdout.split()[-4:])
    assert (input_count, failed_count) == (TARGETS[name].test_input_count, 0)
    assert accepted_count > input_count // 20  # the mutations get past the first validation
    assert rejected_count or name in (
        "names",
        "unwind",
    )  # every name is accepted, as is nearly every unwind table


def raise_input_error():
    raise InputError("no")


def run_infinite_loop():
    while True:
        pass


def allocate_past_limit():
    return b"x" * (engine.MAX_MEMORY_BYTES + (1 << 20)), signal.pause()


def run_failing_campaign(directory):
    """Run one input for each outcome, and return the OutcomeCounts of the first four."""
    faults = [
        lambda: None,
        raise_input_error,
        lambda: [][0],
        lambda: os.kill(os.getpid(), signal.SIGKILL),
        run_infinite_loop,
        allocate_past_limit,
    ]
    path = write_files(directory, {"input": "0"}) / "input"
    seeds = [
        engine.FuzzSeed(path, lambda *_, n=number: b"%d" % n, lambda _: faults[int(path.read_text())]())
        for number in range(len(faults))
    ]
    campaign = engine.FuzzCampaign("t", seeds, directory)
    counts = campaign.run_inputs(range(4), 600)
    with patch.object(engine, "MAX_CPU_SECONDS", 0.05):
        campaign.run_inputs(range(4, 5), 600)
    campaign.run_inputs(range(5, 6), 600)
    return counts


def test_each_kind_of_failure_is_counted_and_its_input_saved(tmp_path):
    # A campaign forks, which is unsafe in pytest's multi-threaded process.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
        counts = executor.submit(run_failing_campaign, tmp_path).result()
    assert counts == engine.OutcomeCounts(accepted_count=1, rejected_count=1, failed_count=2)
    for number, report in enumerate(["IndexError", "it crashed", "it hung", "it took over"], 2):
        assert report in (tmp_path / f"t-{number}/failure.txt").read_text()
        assert (tmp_path / f"t-{number}/input").read_text() == str(number)
