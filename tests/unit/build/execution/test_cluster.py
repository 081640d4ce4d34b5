"""Trials on a real Dask cluster on loopback."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager

import pytest

from sizetool import InputError
from sizetool.build.execution.executors import CompileJob, DaskExecutor
from sizetool.build.toolchain.compilers import identify_compiler
from sizetool.process.runner import ProcessRunner
from tests.support.commands import run_sizetool, write_files
from tests.support.fault_runner import wait_until
from tests.support.search_projects import (
    assert_patch_matches_result,
    build_cmake_project,
    get_function_names,
    run_suggest,
)

# On a worker, this logs the job. If the file `other` exists, it reports a different compiler version.
# If the file `armed` exists, it kills the first worker that receives a trial.
WRAPPER_SCRIPT = """\
#!/bin/bash
here=$(dirname "$0")
if [[ -n $WORKER && $1 == --version && -e $here/other ]]; then echo "clang version 3.4"; exit; fi
if [[ -n $WORKER && $1 != --version && $1 != -dumpmachine ]]; then
  echo $WORKER >> "$here/jobs"
  if [[ -e $here/armed && $(wc -l < "$here/jobs") -gt 3 ]] && rm "$here/armed"; then kill -9 $PPID; exit 1; fi
fi
exec COMPILER "$@"
"""


@contextmanager
def start_cluster(directory):
    dask_command = [sys.executable, "-m", "dask"]
    common_options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    common_options += ["--scheduler-file", directory / "scheduler.json"]
    with ExitStack() as stack:

        def start_process(*arguments, **environment):
            process = subprocess.Popen(
                [*dask_command, *arguments, *common_options],
                cwd=directory,
                env={**os.environ, **environment},
                stderr=subprocess.DEVNULL,
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        scheduler = start_process("scheduler", "--port", "0")
        workers = [start_process("worker", "--nthreads", "1", "--no-nanny", WORKER=name) for name in "12"]
        from distributed import Client

        with Client(scheduler_file=str(directory / "scheduler.json"), timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
        yield json.loads((directory / "scheduler.json").read_text())["address"], workers, scheduler


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("cluster")) as (address, workers, _):
        yield address, workers


def create_wrapped_project(tmp_path, compiler, *markers):
    name = compiler.partition("-")[0]
    files = {name: WRAPPER_SCRIPT.replace("COMPILER", compiler), **dict.fromkeys(markers, "")}
    wrapper = write_files(tmp_path / "tools", files) / name
    wrapper.chmod(0o755)
    return build_cmake_project(tmp_path / "app", str(wrapper))


def test_worker_with_another_compiler_is_rejected(tmp_path, cluster):
    root = create_wrapped_project(tmp_path, "clang-19", "other")
    process = run_sizetool(
        "suggest", "build/app", "-p", "build", "--scheduler", cluster[0], cwd=root, status=2
    )
    assert "a Dask worker has clang version 3.4" in process.stderr


def test_source_trials_are_sent_preprocessed(tmp_path, cluster):
    root = create_wrapped_project(tmp_path, "gcc")
    result = run_suggest(root, "--opt", "O2", "--scheduler", cluster[0])
    assert len((tmp_path / "tools/jobs").read_text().split()) > 3
    assert_patch_matches_result(root, result)


def test_search_completes_after_a_worker_is_killed(tmp_path, cluster):
    address, workers = cluster
    root = create_wrapped_project(tmp_path, "clang-19", "armed")
    result = run_suggest(root, "--opt", "O2", "--scheduler", address, "--cache-dir", tmp_path / "remote")
    wait_until(lambda: any(worker.poll() for worker in workers), "a worker to die")
    assert sorted(worker.poll() is None for worker in workers) == [False, True]
    assert get_function_names(result["changes"]) == ["report_error"]
    assert result["changes"] == run_suggest(root, "--opt", "O2", "--cache-dir", tmp_path / "local")["changes"]
    assert_patch_matches_result(root, result)


def test_lost_scheduler_connection_is_reported(tmp_path):
    job = CompileJob("gcc", identify_compiler("gcc"), ("-xc", "-S"), b"int answer;")
    with (
        start_cluster(tmp_path) as (address, _, scheduler),
        closing(DaskExecutor(address, ProcessRunner(1, tmp_path))) as executor,
    ):
        assert b"answer" in executor.run_job(job, "")
        scheduler.kill()
        wait_until(lambda: executor._client.status != "running", "the client to notice")
        for _ in ("while the client tries to reconnect", "once it has given up"):
            with pytest.raises(InputError, match="lost contact with the Dask scheduler"):
                executor.run_job(job, "")
            wait_until(lambda: executor._client.status == "closed", "the client to give up")
