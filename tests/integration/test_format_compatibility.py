"""Files that an earlier version wrote still open and print the same JSON. See fixtures/format1/README.md."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import sizetool as package
from sizetool.snapshot.file_format import MAGIC
from tests.fuzz.snapshots import unpack_snapshot
from tests.support.commands import FIXTURES, run_command, run_sizetool

FORMAT_1 = FIXTURES / "format1"
COMMANDS = {
    name: rest for name, *rest in map(str.split, (FORMAT_1 / "commands.txt").read_text().splitlines())
}


def read_snapshot_layout(path):
    """A snapshot's version, required header keys, build keys, and column names and types in memory."""
    data = path.read_bytes()
    header, _ = unpack_snapshot(data)
    columns = [(name, dtype) for name, (dtype, _, _) in header["columns"].items()]
    required_keys = [key for key in header if key not in ("commit", "producer_units")]
    return data[: len(MAGIC) + 4], required_keys, list(header["builds"][0]), columns


def read_database_schema(path):
    queries = ("SELECT sql FROM sqlite_master", "PRAGMA application_id", "PRAGMA user_version")
    with closing(sqlite3.connect(path)) as database:
        return [database.execute(query).fetchall() for query in queries]


@pytest.mark.parametrize("name", COMMANDS)
def test_json_is_unchanged(name):
    result = run_sizetool(*COMMANDS[name], "--format", "json", cwd=FORMAT_1)
    assert result.stdout == (FORMAT_1 / "expected" / f"{name}.json").read_text()


def test_stored_snapshot_keeps_every_value_when_saved_again(tmp_path):
    package.scan(FORMAT_1 / "new.size").save(tmp_path / "copy.size")
    contents = []
    for path in (FORMAT_1 / "new.size", tmp_path / "copy.size"):
        header, columns = unpack_snapshot(path.read_bytes())
        types = {name: entry[:2] for name, entry in header["columns"].items()}  # frame lengths depend on zstd
        contents.append((header | {"columns": types}, columns))
    assert contents[0] == contents[1]


def test_new_snapshot_has_the_stored_layout(tmp_path):
    (tmp_path / "main.c").write_text("int main(void) { return 0; }\n")
    run_command("gcc", "-g", "main.c", "-o", "app", cwd=tmp_path)
    package.scan(tmp_path / "app").save(tmp_path / "app.size")
    assert read_snapshot_layout(tmp_path / "app.size") == read_snapshot_layout(FORMAT_1 / "new.size")


@pytest.fixture
def repository(tmp_path):
    run_command("git", "init", "-q", cwd=tmp_path)
    identity = ("-c", "user.name=a", "-c", "user.email=a@example.com")
    run_command("git", *identity, "commit", "-q", "--allow-empty", "-m", "First", cwd=tmp_path)
    return tmp_path


def test_new_history_has_the_stored_schema(repository):
    database = repository / "new.sqlite"
    package.record_history(FORMAT_1 / "new.size", database=database, repository=repository)
    assert read_database_schema(database) == read_database_schema(FORMAT_1 / "history.sqlite")


def test_stored_history_accepts_a_record_and_compares_its_snapshots(repository):
    path = shutil.copy(FORMAT_1 / "history.sqlite", repository)
    expected = package.history(path).points
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE sizes SET compared_with = NULL, cause = NULL")
    (added,) = package.record_history(FORMAT_1 / "new.size", database=path, repository=repository)
    assert tuple(point for point in package.history(path).points if point != added) == expected


def test_data_frames_keep_their_columns():
    diff_columns = "name old new delta percent why detail path line was matched"
    history_columns = "commit time subject binary size file_size vm_size ram base old cause delta percent"
    scan_columns = "name size file_size vm_size ram count mean identical similar path line"
    assert list(package.diff(FORMAT_1 / "old.size", FORMAT_1 / "new.size").frame()) == diff_columns.split()
    assert list(package.history(FORMAT_1 / "history.sqlite").frame()) == history_columns.split()
    assert list(package.scan(FORMAT_1 / "new.size").templates) == scan_columns.split()
