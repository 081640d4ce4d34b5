"""Commits recorded in the history, as the sides of `diff` and `check`."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from sizetool import InputError, check, diff, scan
from sizetool.api.comparison_inputs import InputResolver
from sizetool.api.history import record_history
from sizetool.snapshot.tables import SnapshotFields
from tests.support.commands import FIXTURES, run_command, run_sizetool, run_sizetool_json
from tests.support.git_history import commit_all, init_repository, run_git

DATABASE = ".git/sizetool-history.sqlite"


def build_object(name, size):
    Path("a.c").write_text(f"char table[{size}] = {{1}};\n")
    run_command("gcc", "-g", "-c", "a.c", "-o", name)


@pytest.fixture(scope="module")
def recorded_repository(tmp_path_factory):
    """`app` has 1,000, 2,000 and 3,000 bytes at three commits, and `lib` a tenth. HEAD is not recorded."""
    directory = tmp_path_factory.mktemp("revisions")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(directory)
        init_repository(directory, {".gitignore": "app\nlib\n"})
        for size in (1000, 2000, 3000):
            build_object("lib", size // 10)
            build_object("app", size)
            commit_all(directory, f"grow to {size}")
            record_history("app", "lib")
        run_git(directory, "tag", "-am", "release", "v1", "HEAD~2")
        run_git(directory, "switch", "-qc", "feature")
        build_object("app", 3500)
        commit_all(directory, "grow to 3500\n\nSize-Accept: a larger table")
    return directory


@pytest.fixture(autouse=True)
def enter_repository_copy(recorded_repository, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(recorded_repository, tmp_path / "repository"))


def execute_statement(statement):
    with closing(sqlite3.connect(DATABASE)) as database, database:
        database.execute(statement)


@pytest.mark.parametrize(
    ("old", "new", "delta"),
    [("main", "app", 500), ("app", "v1", -2500), ("HEAD~2", "lib", 100), (":/grow to 2000", "app", 1500)],
)
def test_diff_infers_the_binary_from_the_other_side(old, new, delta):
    assert diff(old, new).total.delta == delta


def test_versioned_binary_is_compared_with_its_recorded_version():
    shutil.copy("app", "app-2.1")
    assert diff("main", "app-2.1").total.delta == 500
    assert (
        check("main", "app-2.1", max_growth=0, allow_missing_baseline=True).binaries[0].diff.total.delta
        == 500
    )


def test_two_commits_with_several_binaries_need_a_name():
    with pytest.raises(InputError, match="one of app, lib with --binary"):
        diff("v1", "main")
    assert run_sizetool_json("diff", "v1", "main", "--binary", "lib")["total"]["delta"] == 200


def test_file_takes_precedence_over_a_revision_and_a_source_directory_does_not():
    shutil.copy("app", "v1")
    Path("main").mkdir()
    assert (diff("v1", "app").total.delta, diff("main", "app").total.delta) == (0, 500)
    (from_history,) = InputResolver(SnapshotFields.ALL).open_check_inputs(Path("main"), [Path("app")], True)
    assert from_history.old.commit == run_git(".", "rev-parse", "main")


@pytest.mark.parametrize(
    ("old", "message"),
    [
        ("HEAD", r"HEAD \(commit \w+\) is not recorded.*history record"),
        ("v1", "recorded without a snapshot of app"),
        ("main~", "no record of app .* only of lib"),
        ("mian.size", "mian.size does not exist"),
        ("^main", "does not exist"),
        ("v1..main", "does not exist"),
        ("main:a.c", "does not exist"),
        ("--all", "does not exist"),
    ],
)
def test_unusable_revision_is_a_missing_baseline(old, message):
    execute_statement(f"DELETE FROM snapshots WHERE hash = '{run_git('.', 'rev-parse', 'main~2')}'")
    execute_statement("DELETE FROM sizes WHERE binary = 'app' AND size BETWEEN 2000 AND 2999")
    with pytest.raises(InputError, match=message):
        diff(old, "app")
    with pytest.raises(InputError, match=f"{message}.*--allow-missing-baseline"):
        check(old, "app", max_growth=0)
    assert check(old, "app", max_growth=0, allow_missing_baseline=True).binaries[0].diff is None


def test_allow_missing_baseline_covers_neither_the_new_side_nor_a_corrupt_snapshot():
    with pytest.raises(InputError, match="is not recorded"):
        check("main", "HEAD", max_growth=0, allow_missing_baseline=True)
    execute_statement("UPDATE snapshots SET data = substr(data, 1, 300)")
    with pytest.raises(InputError, match=r"app at main .* is a damaged snapshot"):
        check("main", "app", max_growth=0, allow_missing_baseline=True)


def test_check_of_two_commits_covers_every_binary_and_ignores_later_trailers():
    result = check("v1", "main", max_growth=1000)
    assert [(each.name, each.diff.total.delta) for each in result.binaries] == [("app", 2000), ("lib", 200)]
    assert not result.passed
    assert check("main", "app", "lib", max_growth=0).passed
    run_sizetool("check", "v1", "main", "--binary", "lib", "--max-growth", "1000", "--db", DATABASE)


def test_check_of_a_commit_against_baseline_files():
    Path("baselines").mkdir()
    scan("app").save("baselines/app.size")
    assert check("baselines/app.size", "v1", max_growth=0).binaries[0].diff.total.delta == -2500
    with pytest.raises(InputError, match=r"baselines/lib\.size does not exist"):
        check("baselines", "v1", max_growth=0)


def test_format_1_history_is_read_by_hash_outside_a_repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    directory = FIXTURES / "format1"
    database = directory / "history.sqlite"
    expected = diff(directory / "old.size", directory / "new.size")
    assert diff("16cd022", "38B53D739D", database=database) == expected
    old, _ = InputResolver(SnapshotFields.ALL, database).open_diff_inputs("16cd", directory / "new.size")
    assert old.commit == "16cd02259a0a197ca81f4be984969740b551de91"
