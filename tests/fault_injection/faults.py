"""Fault injectors. Each takes a FaultCase and a random generator, and returns whether the fault triggered.

An AssertionError means that a recovery invariant was violated.
"""

import os
import random
import re
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from functools import cache, partial

from tests.support.fault_launcher import SHORT_TIMEOUT_SECONDS
from tests.support.fault_runner import FaultCase, PausableRun, wait_until
from tests.support.search_projects import compute_fingerprint

# Runs a command with `directory` on a tmpfs that has `free` pages available, then copies its contents back.
SMALL_DISK_SCRIPT = """\
directory=$1 free=$2; shift 2
copy=$directory.copy
cp -a "$directory" "$copy" && mount -t tmpfs tmpfs "$directory" && cp -a "$copy/." "$directory" &&
head -c 1 /dev/zero > "$directory/padding" &&
mount -o remount,nr_blocks=$(($(stat -f -c '%b - %f' "$directory") + free)) "$directory" || exit 99
"$@"; status=$?
rm -r "$copy" "$directory/padding"; cp -a "$directory" "$copy"; umount "$directory"
rm -r "$directory"; mv "$copy" "$directory"; exit $status
"""
# For each stage of a search: a pattern of the compiler arguments, and the number of the matching invocation.
COMPILER_STAGES = {
    "--version": ("--version", 1),
    "baseline": ("-MD", 2),
    "trial": ("-ffile-prefix-map=", 1),  # gcc only, which compiles each trial in a mirror of the source tree
    "final build": ("-ivfsoverlay", 1),  # clang only, whose trials need no patched source
}


def inject_signal(signal_number, case, rng):
    """Send `signal_number` at a random pause point, or shortly after it."""
    reference = case.reference_run
    run = PausableRun(case, pause_point=rng.randrange(len(reference.point_log)))
    run.wait_for_pause()
    if rng.random() < 0.6:
        run.resume_execution()
        time.sleep(rng.random() ** 2 * reference.seconds / len(reference.point_log))
    is_triggered = run.process.poll() is None
    run.process.send_signal(signal_number)
    run.resume_execution()
    return _assert_signal_recovery(signal_number, case, run) and is_triggered


def inject_signal_during_hang(signal_number, case, rng):
    """Send `signal_number` while a tool hangs: a tool that exits by itself cannot show that it was killed."""
    # For --bench and --test, match the user's command by the path of its staged binary.
    pattern = "^/.*/top/" if case.name.startswith("--") else "."
    match_count = sum(bool(re.search(pattern, line)) for line in case.reference_run.tool_runs)
    case.fault_workspace.set_fault("hang", rng.randint(1, match_count), pattern)
    run = PausableRun(case)
    wait_until(lambda: case.fault_workspace.has_marker_file("hanging") or run.has_exited(), "a tool to hang")
    is_triggered = case.fault_workspace.has_marker_file("hanging")
    run.process.send_signal(signal_number)
    if signal_number == signal.SIGINT:  # after the first SIGINT, a search still confirms its result
        deadline = time.monotonic() + 2 * case.reference_run.seconds
        wait_until(lambda: run.has_exited() or time.monotonic() > deadline, "the first Ctrl-C to work")
        run.process.send_signal(signal_number)
    return _assert_signal_recovery(signal_number, case, run) and is_triggered


def _assert_signal_recovery(signal_number, case, run):
    outcome = run.wait_for_outcome()
    assert outcome.status in (case.reference_run.outcome.status, 130, -signal_number), (
        f"status {outcome.status}"
    )
    case.assert_invariants(run, outcome, allow_partial=signal_number == signal.SIGINT)
    case.assert_rerun_succeeds()
    return True


@cache
def can_mount_tmpfs():
    probe = ["unshare", "-rm", "mount", "-t", "tmpfs", "tmpfs", os.path.dirname(__file__)]
    return bool(shutil.which("unshare")) and subprocess.run(probe, capture_output=True).returncode == 0


def inject_full_disk(target, case, rng, free_pages=None, use_tmpfs=None):
    """Fill the file system of `target`. If no tmpfs can be mounted, simulate that with RLIMIT_FSIZE."""
    reference = case.reference_run
    if free_pages is None:
        free_pages = rng.randrange(
            {"cache": 90, "temporary": 90}.get(target, 1 + 2 * ("history" in case.name))
        )
    if target == "stdout":
        with open("/dev/full", "w") as full_device:
            run = PausableRun(case, stdout=full_device)
    elif can_mount_tmpfs() if use_tmpfs is None else use_tmpfs:
        directory = {
            "cache": case.cache_directory,
            "out": case.output_directory,
            "temporary": case.temporary_directory,
        }[target]
        run = PausableRun(
            case,
            wrapper_command=[
                "unshare",
                "-rm",
                "sh",
                "-c",
                SMALL_DISK_SCRIPT,
                "sh",
                directory,
                str(free_pages),
            ],
        )
    else:
        run = PausableRun(case, max_file_size=1024 + 128 * free_pages)
    outcome = run.wait_for_outcome()
    if is_triggered := outcome != reference.outcome:
        names_cause = any(fragment in run.stderr for fragment in ("space", "full", "too large"))
        assert names_cause and outcome.status == 2, f"status {outcome.status}, or no cause named"
    case.assert_invariants(run, outcome)
    case.assert_rerun_succeeds()
    return is_triggered


def inject_compiler_fault(action, case, rng, stage=None):
    """Make one compiler invocation hang or be killed, or kill its child process."""
    invocations = case.reference_run.tool_runs
    pattern, invocation_number = COMPILER_STAGES[stage] if stage else (".", rng.randint(1, len(invocations)))
    if action == "die" and case.job.project_name == "gcc" and stage != "--version" and rng.random() < 0.7:
        action, pattern, invocation_number = (
            "lose-child",
            pattern if stage else " -o ",
            min(invocation_number, len(invocations) - 8),
        )
    case.fault_workspace.set_fault(action, invocation_number, pattern)
    # Until the baseline build has been timed, only --budget distinguishes a hang from a long build.
    is_early_hang = action == "hang" and (stage == "baseline" or (not stage and invocation_number <= 12))
    run = PausableRun(
        case,
        ["--budget", str(SHORT_TIMEOUT_SECONDS)] if is_early_hang else [],
        has_short_timeouts=action == "hang",
    )
    outcome = run.wait_for_outcome()
    is_triggered = case.fault_workspace.has_marker_file("fired")
    assert outcome.status in (0, 2), f"status {outcome.status}"
    assert "does not build" not in run.stderr + str(outcome.stdout_json), "reported as a compile error"
    if action == "hang" and is_triggered:
        assert "still waiting" in run.stderr, "no progress message during the hang"
    if outcome.status:
        assert ("was stopped after" if action == "hang" else "could not finish") in run.stderr
    elif case.name == "flags" or "no figures for" in run.stderr:  # it reports the missing measurements
        assert outcome == case.reference_run.outcome or "could not finish" in run.stderr + str(
            outcome.stdout_json
        )
        outcome = case.reference_run.outcome
    case.assert_invariants(run, outcome, allow_partial=True)
    case.assert_rerun_succeeds()
    return is_triggered


def run_concurrent_searches(case, rng, cache_size=None, other_job=None):
    """Run two searches concurrently on one cache."""
    options = ["--cache-size", cache_size or rng.choice(["1", "4KiB", "30KiB", "5GiB"])]
    with FaultCase(
        case.fault_workspace, other_job or rng.choice(SEARCH_JOBS), case.cache_directory
    ) as other_case:
        expected_outcomes = {case: case.reference_run.outcome, other_case: other_case.reference_run.outcome}
        first = PausableRun(case, options, pause_point=rng.randrange(len(case.reference_run.point_log) // 2))
        second = PausableRun(other_case, options, pause_point=0)
        is_triggered = first.wait_for_pause() and second.wait_for_pause()
        first.resume_execution()
        second.resume_execution()
        wait_until(lambda: all([first.has_exited(), second.has_exited()]), "both to end")
        for run, (run_case, expected) in zip((first, second), expected_outcomes.items(), strict=True):
            outcome = run.wait_for_outcome()
            assert outcome == expected, f"unexpected outcome {outcome}: {run.stderr}"
            run_case.assert_invariants(run, outcome)
    case.assert_rerun_succeeds()
    return is_triggered


@contextmanager
def apply_temporary_edit(case, path, modification):
    """Each `modification` changes the program's size or breaks its build. Restores `path` on exit."""
    content, original_stat = path.read_bytes(), path.stat()
    extended_content = content + b"static int __attribute__((used)) late[100] = {1};\n"
    if modification == "deleted":
        path.unlink()
    elif modification == "replaced":
        (case.case_directory / "new").write_bytes(extended_content)
        (case.case_directory / "new").replace(path)
    else:
        path.write_bytes(
            content[: len(content) // 2] + b"@" if modification == "half saved" else b"\n" + extended_content
        )
    try:
        yield
    finally:
        (case.case_directory / "old").write_bytes(content)
        os.utime(case.case_directory / "old", ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
        (case.case_directory / "old").replace(path)
        case.expected_fingerprint[path.parent] = (path.parent.stat().st_mtime_ns, False)


def inject_source_edit(modification, case, rng):
    """Modify a source just before a tool starts. "restored" soon reverts the content and the mtime."""
    tool_start_points = [index for index, point in enumerate(case.reference_run.point_log) if point == "T"]
    path = case.root / rng.choice(["include/report.h", "include/report.h", "src/checks.c", "src/more.c"])
    run = PausableRun(case, pause_point=rng.choice(tool_start_points[:-4]))
    is_triggered = run.wait_for_pause()
    with apply_temporary_edit(
        case,
        path,
        rng.choice(["edited", "deleted", "half saved"]) if modification == "restored" else modification,
    ):
        run.resume_execution()
        if modification == "restored":
            time.sleep(rng.random() * case.reference_run.seconds / 5)
        else:
            modified_fingerprint = compute_fingerprint(case.root)
            outcome = run.wait_for_outcome()
            assert outcome.status in (2, 3) or not is_triggered, "it reported a result for stale sources"
            assert PausableRun(case).wait_for_outcome().status in (2, 3), "a stale cache entry was used"
            assert compute_fingerprint(case.root) == modified_fingerprint, "the project was modified"
    if modification == "restored":
        outcome = run.wait_for_outcome()
        assert outcome.status in (0, 2, 3), f"status {outcome.status}"
    case.assert_invariants(run, outcome)
    case.assert_rerun_succeeds()
    return is_triggered


SEARCH_JOBS = ["suggest clang", "suggest gcc"]
STORING_JOBS = [*SEARCH_JOBS, "scan --save", "history record", "history backfill"]
REBUILDING_JOBS = ["candidates", "measure", "flags", "explain -p"]
OTHER_JOBS = [*REBUILDING_JOBS, "check -p", "record", "--bench", "--test", ".mlir", "suggest, two levels"]
SUBPROCESS_JOBS = [*SEARCH_JOBS, "history backfill", *OTHER_JOBS]
KILL, INT, TERM = signal.SIGKILL, signal.SIGINT, signal.SIGTERM


def _bind_to_jobs(fault, job_names, **settings):
    return [(partial(fault, **settings), name) for name in job_names]


# Maps each kind of fault to its (injector, job name) pairs.
FAULTS_BY_KIND = {
    "SIGKILL": _bind_to_jobs(partial(inject_signal, KILL), STORING_JOBS * 4),
    "SIGINT": _bind_to_jobs(partial(inject_signal, INT), STORING_JOBS * 2 + OTHER_JOBS),
    "SIGTERM": _bind_to_jobs(partial(inject_signal, TERM), STORING_JOBS * 2 + OTHER_JOBS),
    "signal while a tool hangs": [
        *_bind_to_jobs(
            partial(inject_signal_during_hang, KILL), [*SEARCH_JOBS, "history backfill", "--test"]
        ),
        *_bind_to_jobs(partial(inject_signal_during_hang, INT), SUBPROCESS_JOBS),
        *_bind_to_jobs(partial(inject_signal_during_hang, TERM), SUBPROCESS_JOBS),
    ],
    "full disk": [
        *_bind_to_jobs(partial(inject_full_disk, "cache"), [*SEARCH_JOBS * 3, "measure", "flags"]),
        *_bind_to_jobs(
            partial(inject_full_disk, "out"), [*STORING_JOBS[1:], "history record", "report", "record"]
        ),
        *_bind_to_jobs(partial(inject_full_disk, "temporary"), ["history backfill"] * 2),
        *_bind_to_jobs(
            partial(inject_full_disk, "stdout"), ["suggest clang", "scan --save", "history record"]
        ),
    ],
    "compiler hangs": [
        *_bind_to_jobs(
            partial(inject_compiler_fault, "hang"), ["suggest clang", "candidates"], stage="--version"
        ),
        *_bind_to_jobs(partial(inject_compiler_fault, "hang"), SEARCH_JOBS, stage="baseline"),
        *_bind_to_jobs(partial(inject_compiler_fault, "hang"), ["suggest gcc"], stage="trial"),
        *_bind_to_jobs(partial(inject_compiler_fault, "hang"), ["suggest clang"], stage="final build"),
        *_bind_to_jobs(partial(inject_compiler_fault, "hang"), SEARCH_JOBS * 2),
    ],
    "compiler is killed": [
        *_bind_to_jobs(partial(inject_compiler_fault, "die"), ["suggest gcc"], stage="trial"),
        *_bind_to_jobs(
            partial(inject_compiler_fault, "die"),
            [*SEARCH_JOBS * 4, *REBUILDING_JOBS, "suggest, two levels", ".mlir"],
        ),
    ],
    "two searches on one cache": _bind_to_jobs(run_concurrent_searches, SEARCH_JOBS * 5),
    "source changes": [
        *(
            job
            for modification in ("edited", "replaced", "deleted")
            for job in _bind_to_jobs(partial(inject_source_edit, modification), SEARCH_JOBS)
        ),
        *_bind_to_jobs(partial(inject_source_edit, "half saved"), [*SEARCH_JOBS, *REBUILDING_JOBS]),
        *_bind_to_jobs(partial(inject_source_edit, "edited"), REBUILDING_JOBS),
        *_bind_to_jobs(partial(inject_source_edit, "restored"), [*SEARCH_JOBS * 3, *REBUILDING_JOBS]),
    ],
}


def inject_fault(workspace, fault, job_name, seed):
    with FaultCase(workspace, job_name) as case:
        return fault(case, random.Random(seed))
