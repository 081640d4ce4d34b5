"""Backfill of commits whose submodules are updated, nested, moved, removed or unavailable."""

import os
import shutil
import subprocess
import sys

import pytest

from sizetool import BuildError, InputError
from sizetool.api.history import backfill, history
from tests.support.commands import run_sizetool, write_files
from tests.support.fault_runner import RUN_ID_VARIABLE, find_run_processes, wait_until
from tests.support.git_history import commit_all, init_repository, run_git

pytestmark = pytest.mark.usefixtures("temporary_working_directory")

TABLE_TEMPLATE = "char %s[%d] = {1};\n"
LINK_COMMAND = "gcc -nostdlib -r -o app"


@pytest.fixture(scope="module", autouse=True)
def allow_local_submodules():
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file:ssh")
        yield


@pytest.fixture(scope="module")
def repositories_directory(tmp_path_factory):
    """A repository whose last two commits have a submodule with a table of 64, then 6,400 bytes."""
    directory = tmp_path_factory.mktemp("submodules")
    library, top = directory / "library", directory / "top"
    init_repository(library, {"a.c": TABLE_TEMPLATE % ("table", 64)})
    init_repository(top, {"main.c": TABLE_TEMPLATE % ("own", 64)})
    run_git(top, "submodule", "add", "../library")
    commit_all(top, "add")
    write_files(library, {"a.c": TABLE_TEMPLATE % ("table", 6400)})
    commit_all(library, "grow")
    run_git(top, "submodule", "update", "--remote")
    commit_all(top, "update")
    return directory


@pytest.fixture
def superproject(repositories_directory, tmp_path):
    return shutil.copytree(repositories_directory, tmp_path, dirs_exist_ok=True) / "top"


def remove_local_clones(superproject):
    shutil.rmtree(superproject / "library")
    (superproject / "library").mkdir()
    shutil.rmtree(superproject / ".git/modules")


def make_unavailable(superproject):
    remove_local_clones(superproject)
    shutil.rmtree(superproject.parent / "library")


def backfill_deltas(superproject, revisions, command, **options):
    backfill(revisions, ["app"], command, database="h.db", repository=superproject, **options)
    return [point.delta for point in history("h.db").points]


@pytest.mark.parametrize("source", ["remote", "local clone"])
def test_each_commit_is_built_with_its_own_submodule_commit(superproject, source):
    if source == "remote":
        remove_local_clones(superproject)
    else:
        shutil.rmtree(superproject.parent / "library")
    # The object of the first commit must not be reused.
    command = f"test -e library/a.o || gcc -c library/a.c -o library/a.o; {LINK_COMMAND} library/a.o"
    assert backfill_deltas(superproject, "HEAD~..HEAD", command) == [None, 6336]


def test_unavailable_submodule_that_is_not_read_is_not_needed(superproject, caplog):
    make_unavailable(superproject)
    command = f'status=$(git status --porcelain) && test -z "$status" && git submodule && {LINK_COMMAND} *.c'
    assert backfill_deltas(superproject, "HEAD~..HEAD", command) == [None, 0]
    assert "the submodule library is unavailable" in caplog.text
    with pytest.raises(BuildError):
        backfill("HEAD~2..HEAD~", ["app"], "false", database="other.db", repository=superproject)


@pytest.mark.parametrize(
    "sources",
    [
        "library/a.c",
        "$(find library -name '*.c')",
        """$(printf '#if __has_include("library/a.c")\\n#endif\\n' > optional.c; echo optional.c)""",
    ],
)
def test_build_that_reads_an_unavailable_submodule_is_not_recorded(superproject, sources):
    make_unavailable(superproject)
    with pytest.raises(InputError, match=r"unavailable: library; .*--skip-submodule"):
        backfill_deltas(superproject, "HEAD~..HEAD", f"{LINK_COMMAND} main.c {sources}")
    assert not os.path.exists("h.db")


def test_skipped_submodule_is_left_empty(superproject):
    command = f'test -z "$(ls -A library)" && {LINK_COMMAND} main.c'
    options = ("--build", command, "--skip-submodule", "library/")
    process = run_sizetool("history", "backfill", "HEAD~..HEAD", "app", *options, cwd=superproject)
    assert process.stdout.startswith("2 recorded")


def test_missing_commit_is_not_built_from_the_previous_contents(superproject):
    run_git(superproject, "update-index", "--cacheinfo", f"160000,{'2' * 40},library")
    run_git(superproject, "commit", "-qm", "unpushed")
    command = f"test ! -e library/a.c || gcc -c library/a.c; {LINK_COMMAND} a.o"
    assert backfill_deltas(superproject, "HEAD~2..HEAD", command, incremental=True) == [None, 6336]


def test_nested_moved_removed_and_replaced_submodules(tmp_path, superproject):
    init_repository(tmp_path / "inner", {"b.c": TABLE_TEMPLATE % ("inner", 640)})
    run_git(tmp_path / "library", "submodule", "add", "../inner")
    commit_all(tmp_path / "library", "nest")
    run_git(superproject / "library", "pull", "-q", tmp_path / "library", "main")
    commit_all(superproject, "nest")
    run_git(superproject, "mv", "library", "third [party]")
    commit_all(superproject, "move")
    run_git(superproject, "rm", "-q", ":(literal)third [party]")
    commit_all(superproject, "remove")
    # Another repository under the same submodule name, which git by default does not update.
    (superproject / ".git/modules/library").rename(superproject / ".git/modules/removed")
    run_git(superproject, "submodule", "add", "../inner", "library")
    run_git(superproject, "config", "-f", ".gitmodules", "submodule.library.update", "none")
    commit_all(superproject, "replace")
    remove_local_clones(superproject)
    command = f"find . -name '*.c' -exec {LINK_COMMAND} {{}} +"
    deltas = backfill_deltas(superproject, "HEAD~4..HEAD", command, incremental=True)
    assert deltas == [None, 640, 0, -7040, 640]


def test_interrupted_submodule_fetch_leaves_no_process_running(tmp_path, superproject):
    remove_local_clones(superproject)
    run_git(superproject, "config", "-f", ".gitmodules", "submodule.library.url", "host.invalid:library")
    commit_all(superproject, "move")
    commit_all(superproject, "later")
    # A stub for ssh, so that no connection is made.
    fake_ssh_command = f"trap '' TERM; touch {tmp_path}/ready; sleep 600; :"
    environment = {**os.environ, "GIT_SSH_COMMAND": fake_ssh_command, RUN_ID_VARIABLE: str(tmp_path)}
    arguments = ["history", "backfill", "HEAD~..HEAD", "app", "--build", "true"]
    with subprocess.Popen(
        [sys.executable, "-m", "sizetool", *arguments], cwd=superproject, env=environment
    ) as process:
        wait_until((tmp_path / "ready").exists, "the fetch")
        process.terminate()
    assert (process.returncode, find_run_processes(tmp_path)) == (130, {})
