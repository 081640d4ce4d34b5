"""The task of a campaign's worker process."""

import logging
import shutil
import traceback

from tests.integration.planted_growth.report import format_problems
from tests.integration.planted_growth.runner import run_scenario
from tests.integration.planted_growth.scenario import generate_scenario


def run_seed(seed, work_directory):
    """Return the result of `seed`, or the traceback of its exception. Keep only a reported seed's files."""
    logging.disable(logging.WARNING)
    directory = work_directory / f"seed-{seed}"
    shutil.rmtree(directory, ignore_errors=True)
    try:
        result = run_scenario(generate_scenario(seed), directory)
    except Exception:
        return f"seed {seed}: ERROR\n{traceback.format_exc()}"
    if not format_problems(result):
        shutil.rmtree(directory)
    return result
