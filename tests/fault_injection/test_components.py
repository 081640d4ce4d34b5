"""Fault handling in the process runner, atomic writes and the cache, each in isolation."""

import os
import pty
import sys
import time

import pytest

from sizetool.build.execution.cache import BlobCache
from sizetool.build.execution.scratch import acquire_scratch_directory
from sizetool.errors import BuildError, InputError, UnfinishedError
from sizetool.process.parallel import map_in_threads
from sizetool.process.runner import GRACE_PERIOD, ProcessRunner
from sizetool.support.atomic_write import write_atomically
from tests.support.commands import run_command, write_files
from tests.support.fault_runner import RUN_ID_VARIABLE, find_run_processes


@pytest.fixture
def process_runner(tmp_path, monkeypatch):
    monkeypatch.setenv(RUN_ID_VARIABLE, str(tmp_path))
    yield ProcessRunner(1, tmp_path)
    assert not find_run_processes(tmp_path)


def test_a_hanging_tool_is_stopped_with_its_children(process_runner, tmp_path):
    process_runner.max_timeout = 0.2
    with pytest.raises(UnfinishedError, match="stopped after"):
        process_runner.run_tool(["sh", "-c", "sleep 600 & wait"], tmp_path)


def test_background_children_are_killed_when_the_tool_exits(process_runner, tmp_path):
    assert (
        process_runner.run_tool(["sh", "-c", "sleep 600 > /dev/null 2>&1 & echo done"], tmp_path) == b"done\n"
    )


def test_a_tool_that_reads_the_terminal_is_terminated():
    code = """\
import os, sys
from sizetool.process.process_group import start_process
os.login_tty(int(sys.argv[1]))
with open(int(sys.argv[2]), "wb") as output:
    with start_process(["sh", "-c", "sleep 1; read password < /dev/tty"], output=output) as process:
        process.wait()
"""
    (master_fd, slave_fd), (read_fd, write_fd) = pty.openpty(), os.pipe()
    run_command(sys.executable, "-c", code, slave_fd, write_fd, pass_fds=[slave_fd, write_fd], timeout=240)
    assert b"needs the terminal" in os.read(read_fd, 100)
    for descriptor in (master_fd, slave_fd, read_fd, write_fd):
        os.close(descriptor)


def test_a_budget_shortens_the_tool_timeout_but_reserves_confirmation_time(process_runner):
    process_runner.set_time_budget(100, start=time.monotonic() - 1000)
    assert process_runner.current_timeout == 100  # the build time is not known yet
    process_runner.set_build_time(build_time=2)
    assert process_runner.current_timeout == GRACE_PERIOD + 6
    process_runner.set_time_budget(10_000, start=time.monotonic())
    assert process_runner.current_timeout == 140


@pytest.mark.parametrize(
    ("script", "error"),
    [
        ("kill -9 $$", UnfinishedError),
        ("sh -c 'kill -9 $$'; exit $?", UnfinishedError),
        ("gcc -wrapper ./die -c a.c", UnfinishedError),
        ("gcc -B./ -xc /dev/null", UnfinishedError),
        ("clang-19 --ld-path=./die -xc /dev/null", UnfinishedError),
        ("clang-19 -S -xc /dev/null -o - > /dev/full", InputError),
        ("kill -SEGV $$", BuildError),
        ("gcc -c a.c", BuildError),
        ("clang-14 -c a.c", BuildError),
    ],
)
def test_system_failures_are_distinguished_from_compile_errors(process_runner, tmp_path, script, error):
    source = 'int x = y("Cannot allocate memory", "No space left on device");\n'
    write_files(tmp_path, {"die": "#!/bin/sh\nkill -9 $$\n", "a.c": source})
    (tmp_path / "die").chmod(0o755)
    (tmp_path / "ld").symlink_to("die")
    with pytest.raises(error):
        process_runner.run_tool(["sh", "-c", script], tmp_path)


def test_atomic_write_preserves_the_mode_and_syncs_before_renaming(tmp_path, monkeypatch):
    path, fsync_states = tmp_path / ("n" * 255), []
    path.write_bytes(b"old")
    path.chmod(0o600)
    monkeypatch.setattr(
        os, "fsync", lambda file: fsync_states.append((os.fstat(file).st_size, path.read_bytes()))
    )
    write_atomically(path, b"newer")
    assert (fsync_states, path.read_bytes(), path.stat().st_mode & 0o777) == ([(5, b"old")], b"newer", 0o600)


def test_concurrent_writes_of_one_file_all_succeed(tmp_path):
    versions = [bytes([number]) * 5000 for number in range(60)]
    map_in_threads(lambda data: write_atomically(tmp_path / "file", data), versions, 6)
    assert os.listdir(tmp_path) == ["file"] and (tmp_path / "file").read_bytes() in versions


def test_scratch_directories_are_removed_only_after_their_run_exits(tmp_path):
    with acquire_scratch_directory(tmp_path) as first:
        stale = write_files(first.with_name(first.name[:-8] + "deadbeef"), {"locked/file": ""})
        (stale / "locked").chmod(0o500)
        unrelated = write_files(tmp_path / "sizetool-0.1", {"file": ""})
        with acquire_scratch_directory(tmp_path) as second:
            assert set(tmp_path.iterdir()) == {first, second, unrelated}
    assert list(tmp_path.iterdir()) == [unrelated]


def test_the_cache_evicts_the_lru_blob_at_its_limit(tmp_path):
    cache = BlobCache(tmp_path, max_size=3500)
    for age, name in enumerate("abc"):
        cache.write_blob(name, os.urandom(1000))
        os.utime(tmp_path / "blobs" / name, (age, age))
    assert cache.read_blob("a")
    cache.write_blob("d", os.urandom(1000))
    assert [name for name in "abcd" if cache.read_blob(name)] == ["a", "c", "d"]


def test_concurrent_trimming_skips_a_blob_that_is_being_written(tmp_path, monkeypatch):
    cache, other, replace = BlobCache(tmp_path), BlobCache(tmp_path, max_size=0), os.replace
    monkeypatch.setattr(os, "replace", lambda *paths: (other.evict_blobs(), replace(*paths)))
    cache.write_blob("key", b"data")
    assert cache.read_blob("key") == b"data"
