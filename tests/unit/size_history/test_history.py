"""The history database: backfill, recording order, concurrent jobs and killed writers."""

import random
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from sizetool import BuildError, InputError, diff, scan
from sizetool.api.history import backfill, history, is_history, record_history
from sizetool.git.repository import Commit
from sizetool.results.scan import ScanRow
from sizetool.size_history.store import MAX_RETAINED_SNAPSHOTS, HistoryStore
from tests.support.commands import read_binutils_size, run_sizetool, run_sizetool_json
from tests.support.git_history import STEPS, commit_all, init_repository, run_git

pytestmark = pytest.mark.usefixtures("temporary_working_directory")

PROGRAM_TEMPLATE = "char table[%s] = {1};\nint main(void) { return 0; }\n"
BUILD_COMMAND = "echo >> $LOG; gcc -g a.c -o app"


def read_all_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def record_steps(git_history, steps):
    for step in steps:
        record_history(
            git_history.binaries_directory / step / "app",
            commit=f"HEAD~{STEPS[::-1].index(step)}",
            database="h.db",
            repository=git_history.repository,
        )


def test_commits_that_grew_most_are_listed_with_their_causes(git_history):
    record_steps(git_history, STEPS)
    rows = run_sizetool_json("history", "--db", "h.db", "--grew")["rows"]
    growth = {
        step: read_binutils_size(git_history.get_binary_pair(step)[1])
        - read_binutils_size(git_history.get_binary_pair(step)[0])
        for step in STEPS[1:]
    }
    assert [(row["subject"], row["delta"]) for row in rows] == sorted(
        ((step, delta) for step, delta in growth.items() if delta > 0), key=lambda each: -each[1]
    )
    causes = {row["subject"]: row["cause"] for row in rows}
    assert causes["header"].startswith("trace (inlined body grew") and "-fstack-protector" in causes["flag"]
    assert is_history(Path("h.db")) and not is_history(git_history.get_binary_pair("flag")[0])
    with closing(sqlite3.connect("h.db")) as database:
        assert database.execute("SELECT count(*) FROM snapshots").fetchone() == (MAX_RETAINED_SNAPSHOTS,)


def test_the_order_of_recording_does_not_matter(git_history):
    record_steps(git_history, ["table", "template", "header", "header"])
    Path("sizetool.toml").write_text("[budget]\nmax = '1MiB'")
    result = history("h.db")
    assert [point.subject for point in result.points] == ["template", "header", "table"]
    assert [point.base for point in result.points] == [None, *(point.commit for point in result.points[:2])]
    assert (result.points[2].delta, result.points[2].cause) == (16384, "sines (new data)")
    assert result.frame()["delta"].sum() == result.points[2].size - result.points[0].size
    assert result.budgets == {"app": 1 << 20}


def test_a_shallow_clone_still_links_its_commits(git_history, tmp_path):
    run_git(tmp_path, "clone", "-q", "--depth=1", f"file://{git_history.repository}", "shallow")
    record_steps(git_history, ["table"])
    (point,) = record_history(git_history.get_binary_pair("flag")[1], database="h.db", repository="shallow")
    assert point.base == run_git(git_history.repository, "rev-parse", "HEAD~")


def test_backfill_skips_failures_resumes_and_does_not_modify_the_repository(tmp_path, monkeypatch):
    directory, log = tmp_path / "my repository", tmp_path / "log"
    monkeypatch.setenv("LOG", str(log))
    init_repository(directory, {"sub/a.c": PROGRAM_TEMPLATE % 64})
    for subject, size in (("broken", "oops"), ("big", 6400), ("small", 6464)):
        (directory / "sub/a.c").write_text(PROGRAM_TEMPLATE % size)
        commit_all(directory, subject)
    (directory / "sub/a.c").write_text("work in progress")
    files_before = read_all_files(directory)
    arguments = (
        "history",
        "backfill",
        "HEAD~3..HEAD",
        "app",
        "--build",
        BUILD_COMMAND,
        "--db",
        tmp_path / "h.db",
        "--incremental",
    )
    process = run_sizetool(*arguments, cwd=directory / "sub")
    assert process.stdout == "3 recorded, 0 known already, 1 did not build.\n" and "oops" in process.stderr
    assert read_all_files(directory) == files_before
    assert [(point.subject, point.delta) for point in history("h.db").grew_most()] == [
        ("big", 6336),
        ("small", 64),
    ]
    commits = [point.commit for point in history("h.db").points]
    assert diff(*commits[:2], by="file", database="h.db").rows[0].name == str(directory / "sub/a.c")
    second_result = backfill(
        "HEAD~3..HEAD", ["app"], BUILD_COMMAND, database="h.db", repository=directory / "sub"
    )
    assert (len(second_result.known), len(log.read_text())) == (3, 5)

    with pytest.raises(BuildError):
        backfill("HEAD~..HEAD", ["app"], "true", database="other.db", repository=directory)
    with pytest.raises(InputError, match="same file for every commit"):
        backfill("HEAD~..HEAD", [log], BUILD_COMMAND, database="other.db", repository=directory)
    with pytest.raises(InputError, match="older end first"):
        backfill("HEAD..HEAD~", ["app"], BUILD_COMMAND, database="other.db", repository=directory)


def test_concurrent_jobs_record_every_commit(git_history, tmp_path):
    scan(git_history.get_binary_pair("table")[0]).save("app.size")

    def record_commit(ancestor_index):
        options = ("--commit", f"HEAD~{ancestor_index}", "--db", tmp_path / "new/h.db")
        run_sizetool("history", "record", tmp_path / "app.size", *options, cwd=git_history.repository)

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(record_commit, range(5)))
    assert [point.subject for point in history("new/h.db").points] == STEPS[-5:]


KILLED_WRITER_SCRIPT = """
import os, signal, sys
from pathlib import Path
from sizetool.git.repository import Commit
from sizetool.results.scan import ScanRow
from sizetool.size_history.store import HistoryStore

class Binaries(dict):
    def items(self):
        data = bytes(20_000_000)  # more than SQLite caches, so the file is written to
        yield "app", (ScanRow("total", 1, 2, 3, 4, 0), data)
        os.kill(os.getpid(), signal.SIGKILL)

HistoryStore(Path("h.db")).record_commit([Commit("f" * 40, (), 0, "killed")], Binaries())
"""


@pytest.mark.parametrize("earlier_steps", [[], ["header"]])
def test_kill_during_a_write_loses_only_that_write(git_history, earlier_steps):
    record_steps(git_history, earlier_steps)
    assert subprocess.run([sys.executable, "-c", KILLED_WRITER_SCRIPT]).returncode == -signal.SIGKILL
    assert Path("h.db-journal").exists()
    record_steps(git_history, ["table"])
    assert [point.subject for point in history("h.db").points] == [*earlier_steps, "table"]


def test_other_files_are_rejected_and_unmodified(git_history):
    record_steps(git_history, ["table"])
    Path("text.db").write_text("not a database, though long enough to be taken for one" * 9)
    for name, statement in (("h.db", "PRAGMA user_version = 99"), ("theirs.db", "CREATE TABLE t (x)")):
        with closing(sqlite3.connect(name)) as database:
            database.execute(statement)
    for name, message in (
        ("h.db", "newer sizetool"),
        ("theirs.db", "another program"),
        ("text.db", "cannot use"),
    ):
        before = Path(name).read_bytes()
        with pytest.raises(InputError, match=message):
            record_history(
                git_history.get_binary_pair("table")[1], database=name, repository=git_history.repository
            )
        assert Path(name).read_bytes() == before
    with pytest.raises(InputError, match="no sizes yet"):
        history("absent.db")
    assert not Path("absent.db").exists()


def test_the_default_file_is_out_of_the_working_tree(git_history, tmp_path):
    init_repository(tmp_path, {"a": ""})
    run_sizetool("history", "record", git_history.get_binary_pair("table")[1])
    assert (
        f"{read_binutils_size(git_history.get_binary_pair('table')[1]):,}" in run_sizetool("history").stdout
    )
    assert run_git(tmp_path, "status", "--porcelain") == ""


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE commits SET parent = hash",
        "DELETE FROM commits",
        "UPDATE commits SET time = 1e300",
        "UPDATE commits SET time = 1 << 60",
        "UPDATE commits SET subject = x'ff'",
        "UPDATE sizes SET size = 'large'",
        "UPDATE sizes SET ram = -1",
    ],
)
def test_inconsistent_history_is_rejected(git_history, tmp_path, statement):
    database = tmp_path / "sizes.sqlite"
    init_repository(tmp_path, {"a": ""})
    run_sizetool("history", "record", git_history.get_binary_pair("table")[1], "--db", database, cwd=tmp_path)
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute(statement)
    assert "damaged history" in run_sizetool("history", "--db", database, status=2).stderr


def test_history_whose_table_is_an_infinite_view_is_rejected(git_history):
    record_steps(git_history, ["table"])
    with closing(sqlite3.connect("h.db")) as database:
        database.executescript(
            "DROP TABLE sizes; CREATE VIEW Sizes AS WITH RECURSIVE n(a) AS"
            " (SELECT 1 UNION ALL SELECT a FROM n) SELECT a FROM n WHERE a = 0"
        )
    assert "tables is a view" in run_sizetool("history", "--db", "h.db", status=2).stderr


@pytest.mark.parametrize("sql_expression", ["7", "substr(data, 1, 300)"])
def test_corrupt_snapshot_loses_only_one_cause(git_history, caplog, sql_expression):
    record_steps(git_history, ["template"])
    with closing(sqlite3.connect("h.db")) as database, database:
        database.execute(f"UPDATE snapshots SET data = {sql_expression}")
    record_steps(git_history, ["header", "table"])
    assert [point.cause for point in history("h.db").points] == ["", "", "sines (new data)"]
    assert "a snapshot is corrupt" in caplog.text


@pytest.mark.parametrize("seed", range(20))
def test_comparable_points_match_a_scan_of_the_full_history(tmp_path, seed):
    """With branches, gaps, any order of recording, and shallow clones."""
    rng, store = random.Random(seed), HistoryStore(tmp_path / "h.db")
    lineages = [[Commit("0", (), 0, "")]]
    for index in range(1, 25):
        parent_lineage = rng.choice(lineages[-2:])
        lineages.append([Commit(str(index), (parent_lineage[0].hash,), index // 2, ""), *parent_lineage])
    for lineage in rng.choices(lineages, k=30):
        store.record_commit(
            lineage[: 2 if seed % 2 else None], {rng.choice("ab"): (ScanRow("total", 1, 1, 1, 1, 0), b"data")}
        )
        assert set(store.list_comparable_points()) == {
            point
            for point in store.list_points()
            if store.read_snapshot(point.commit, point.binary)
            and store.read_snapshot(point.base, point.binary)
        }
    assert store.list_comparable_points()
