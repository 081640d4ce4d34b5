"""Cleanup of a build's processes when `record` receives a signal."""

import os
import signal
from contextlib import contextmanager
from dataclasses import replace

import pytest

from tests.support.commands import write_files
from tests.support.fault_runner import FaultCase, PausableRun, wait_until

# Each script replaces gcc's cc1, which `record` does not intercept, and creates `ready` once it is set up.
COMPILER_SCRIPTS = {
    "ignores signals": "trap '' INT TERM; touch ready; sleep 600",
    "has lost its parent": "(sleep 600 &); touch ready; sleep 600",
    "is a daemon": "setsid -f sh -c \"trap '' INT TERM; touch ready; sleep 600\"; sleep 600",
    "starts more as it dies": "trap 'sleep 600 & exit' INT TERM; touch ready; sleep 600 & wait",
    "keeps changing its pid": "trap '' INT TERM; touch ready; sleep 0.01; $0 &\n[ $# = 0 ] || sleep 600",
}


@contextmanager
def start_recording(workspace, compiler, command_suffix="& wait", wrapper_command=()):
    with FaultCase(workspace, "record") as case:
        build = "cd {out}/..; gcc -wrapper ./compiler -xc /dev/null -fsyntax-only " + command_suffix
        case.job = replace(case.job, command_template=f"record -o {{out}} -- sh -c '{build}'")
        write_files(case.case_directory, {"compiler": f"#!/bin/sh\n{compiler}\n"})
        (case.case_directory / "compiler").chmod(0o755)
        run = PausableRun(case, wrapper_command=wrapper_command)
        wait_until((case.case_directory / "ready").exists, "the compiler to start")
        yield run


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("name", COMPILER_SCRIPTS)
def test_no_build_process_outlives_a_signal(workspace, name, signal_number):
    with start_recording(workspace, COMPILER_SCRIPTS[name], "; true") as run:
        run.process.send_signal(signal_number)
        assert run.wait_for_outcome().status == 130


def test_a_background_compiler_that_ignores_sigint_can_remove_its_partial_output(workspace):
    compiler = "trap 'rm half.o; exit' TERM; touch half.o ready; sleep 600 & wait"
    with start_recording(workspace, compiler) as run:
        run.process.send_signal(signal.SIGINT)
        assert run.wait_for_outcome().status == 130
        assert not (run.case.case_directory / "half.o").exists()


def test_a_child_outside_the_build_is_not_killed(workspace, tmp_path):
    """An example is the tee of `sizetool record ... > >(tee log)`."""
    wrapper_command = ["sh", "-c", f'env -i sleep 600 & echo $! > {tmp_path}/pid; exec "$@"', "sh"]
    with start_recording(
        workspace, COMPILER_SCRIPTS["has lost its parent"], wrapper_command=wrapper_command
    ) as run:
        run.process.send_signal(signal.SIGTERM)
        assert run.wait_for_outcome().status == 130
    os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)  # raises if the process has exited
