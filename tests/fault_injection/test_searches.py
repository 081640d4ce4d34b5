"""A sample of the faults that scripts/inject_faults.py injects, and some at chosen points."""

import shutil
import signal
from functools import partial

import pytest

from tests.fault_injection import faults
from tests.fault_injection.faults import INT, KILL, TERM, inject_fault
from tests.support.commands import read_binutils_size, run_command
from tests.support.fault_runner import FaultCase, PausableRun, wait_until
from tests.support.search_projects import configure_and_build, get_function_names

SAMPLE_FAULTS = {
    "kill a search": (partial(faults.inject_signal, KILL), "suggest gcc"),
    "kill a save": (partial(faults.inject_signal, KILL), "scan --save"),
    "kill a history": (partial(faults.inject_signal, KILL), "history record"),
    "kill while a build hangs": (partial(faults.inject_signal_during_hang, KILL), "history backfill"),
    "end while a build hangs": (partial(faults.inject_signal_during_hang, TERM), "history backfill"),
    "end a recording": (partial(faults.inject_signal_during_hang, TERM), "record"),
    "interrupt a recording": (partial(faults.inject_signal_during_hang, INT), "record"),
    "interrupt while a compiler hangs": (partial(faults.inject_signal_during_hang, INT), "candidates"),
    "full cache": (partial(faults.inject_full_disk, "cache", free_pages=12), "candidates"),
    "limited cache": (
        partial(faults.inject_full_disk, "cache", free_pages=12, use_tmpfs=False),
        "candidates",
    ),
    "full snapshot": (partial(faults.inject_full_disk, "out", free_pages=0), "scan --save"),
    "full history": (partial(faults.inject_full_disk, "out", free_pages=0), "history record"),
    "full checkout": (partial(faults.inject_full_disk, "temporary", free_pages=20), "history backfill"),
    "full report": (partial(faults.inject_full_disk, "out", free_pages=0), "report"),
    "full output": (partial(faults.inject_full_disk, "stdout"), "scan --save"),
    "hang at --version": (partial(faults.inject_compiler_fault, "hang", stage="--version"), "candidates"),
    "hang in the baseline": (partial(faults.inject_compiler_fault, "hang", stage="baseline"), "suggest gcc"),
    "compiler killed in a trial": (
        partial(faults.inject_compiler_fault, "die", stage="trial"),
        "suggest gcc",
    ),
    "two searches": (
        partial(faults.run_concurrent_searches, cache_size="1", other_job="suggest gcc"),
        "suggest gcc",
    ),
    "edit": (partial(faults.inject_source_edit, "replaced"), "candidates"),
    "edit and restore": (partial(faults.inject_source_edit, "restored"), "explain -p"),
}


@pytest.mark.parametrize("label", SAMPLE_FAULTS)
def test_invariants_hold_after_a_fault(workspace, label):
    is_triggered = inject_fault(workspace, *SAMPLE_FAULTS[label], seed=label)
    assert is_triggered or label.startswith("kill a")  # the run may exit before a randomly timed signal


def start_hanging_run(case, pattern, invocation_number=1):
    case.fault_workspace.set_fault("hang", invocation_number, pattern)
    search = PausableRun(case, ["-j1"])
    wait_until(
        lambda: case.fault_workspace.has_marker_file("hanging") or search.has_exited(), "the compiler to hang"
    )
    return search


def test_ctrl_c_ends_with_a_confirmed_patch_and_a_rerun_resumes(workspace, tmp_path):
    with FaultCase(workspace, "suggest clang") as case:
        workspace.set_fault()
        search = PausableRun(case, ["-j1"], pause_point="trying log_error")
        assert search.wait_for_pause()
        search.process.send_signal(signal.SIGINT)
        search.resume_execution()
        first = search.wait_for_outcome()
        assert (first.status, first.stdout_json["ended"]) == (0, "interrupted")
        assert get_function_names(first.stdout_json["changes"]) == ["report_error"]

        workspace.set_fault()
        resumed = PausableRun(case).wait_for_outcome()
        assert get_function_names(resumed.stdout_json["changes"]) == ["report_error", "log_error"]
        assert not any("-disable-llvm-passes" in line for line in workspace.read_invocations())
        workspace.set_fault()
        assert PausableRun(case).wait_for_outcome() == resumed
        assert set(workspace.read_invocations()) == {"--version", "-dumpmachine"}

        copy = shutil.copytree(case.root, tmp_path / "copy", ignore=shutil.ignore_patterns("build", ".git"))
        (tmp_path / "fix.patch").write_bytes(first.output_content)
        run_command("patch", "-p1", "-i", tmp_path / "fix.patch", cwd=copy)
        configure_and_build(copy, flags=f"-O2 -ffile-prefix-map={copy}={case.root}")
        assert read_binutils_size(copy / "build/app") == first.stdout_json["configs"][0]["after"]


def test_the_run_after_a_kill_removes_stale_files_and_ignores_corrupt_blobs(workspace):
    with FaultCase(workspace, "suggest gcc") as case:
        search = start_hanging_run(case, "-ffile-prefix-map=")
        search.process.kill()
        assert search.wait_for_outcome().status == -signal.SIGKILL
        assert list(case.cache_directory.glob("runs/*"))
        for index, blob in enumerate(sorted(case.cache_directory.glob("blobs/*"))[::2]):
            blob.write_bytes(blob.read_bytes()[: -5 * (index % 2)])
        case.assert_rerun_succeeds()


def test_a_transient_compiler_failure_is_not_cached(workspace):
    with FaultCase(workspace, "suggest gcc") as case:
        workspace.set_fault("fail", 1, "-ffile-prefix-map=")
        result = PausableRun(case).wait_for_outcome().stdout_json
        assert not result["changes"] and "no licence" in result["rejected"][0]["reason"]
        case.assert_rerun_succeeds()


def test_an_exhausted_budget_still_reports_a_confirmed_size(workspace):
    with FaultCase(workspace, "suggest gcc") as case:
        result = PausableRun(case, ["--budget", "0.01"]).wait_for_outcome().stdout_json
        assert (result["ended"], result["changes"]) == ("budget", [])
        assert result["configs"][0]["after"] == read_binutils_size(case.root / "build/app")
        case.assert_rerun_succeeds()


def test_a_source_edited_during_the_search_gives_no_result(workspace):
    with FaultCase(workspace, "suggest gcc") as case:
        search = start_hanging_run(case, "-ffile-prefix-map=")
        with faults.apply_temporary_edit(case, case.root / "src/main.c", "edited"):
            search.process.send_signal(signal.SIGINT)
            outcome = search.wait_for_outcome()
        assert "main.c changed during the run" in search.stderr
        assert (outcome.status, outcome.output_content) == (2, case.previous_output)


@pytest.mark.parametrize(("job", "point_offset"), [("scan --save", -1), ("history backfill", -3)])
def test_a_rerun_repairs_a_kill_before_the_last_write(workspace, job, point_offset):
    """At that point the snapshot is still a temporary file, and the history has a commit with no cause."""
    with FaultCase(workspace, job) as case:
        killed_run = PausableRun(case, pause_point=len(case.reference_run.point_log) + point_offset)
        assert killed_run.wait_for_pause()
        killed_run.process.kill()
        outcome = killed_run.wait_for_outcome()
        assert outcome.output_content != case.reference_run.outcome.output_content
        case.assert_invariants(killed_run, outcome)
        case.assert_rerun_succeeds()
