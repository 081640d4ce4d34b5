"""The history database. Each write is one SQLite transaction: safe for concurrent and killed jobs.

docs/reference/formats.md describes the format. A change to it needs a new `VERSION`, and a migration from
the old versions.
"""

import os
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from types import UnionType
from typing import Any

from sizetool.errors import InputError
from sizetool.git.repository import Commit, query_repository_path
from sizetool.results.history import HistoryPoint
from sizetool.results.scan import ScanRow
from sizetool.size_history.redaction import redact_cause, redact_history
from sizetool.snapshot.validation import MAX_INPUT_SIZE

VERSION = 1
APPLICATION_ID = int.from_bytes(b"sizt")
MAX_RETAINED_SNAPSHOTS = 8  # per binary: enough to compare commits that are recorded out of order
_BUSY_TIMEOUT = 120  # seconds to wait for another job's write
_SCHEMA = (
    "CREATE TABLE commits (hash TEXT PRIMARY KEY, parent TEXT, time INTEGER NOT NULL, subject TEXT NOT NULL)",
    "CREATE TABLE sizes (hash TEXT NOT NULL, binary TEXT NOT NULL, size INTEGER NOT NULL,"
    " file_size INTEGER NOT NULL, vm_size INTEGER NOT NULL, ram INTEGER NOT NULL,"
    " compared_with TEXT, cause TEXT, PRIMARY KEY (hash, binary))",
    "CREATE TABLE snapshots (hash TEXT NOT NULL, binary TEXT NOT NULL, data BLOB NOT NULL,"
    " UNIQUE (hash, binary))",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
)
# The commits that have a snapshot, and their ancestors up to the nearest recorded one.
_NEAR_COMMITS_CTE = """WITH RECURSIVE near(hash, binary, is_start) AS (
    SELECT hash, binary, 1 FROM snapshots
    UNION SELECT parent, binary, 0 FROM near JOIN commits USING (hash) WHERE parent NOTNULL
        AND (is_start OR NOT EXISTS (SELECT 1 FROM sizes WHERE hash = near.hash AND binary = near.binary)))"""
_WHERE_COMMIT_IS_MISSING = "WHERE NOT EXISTS (SELECT 1 FROM commits WHERE hash = near.hash)"
# SQLite stores any value in any column.
_COLUMN_TYPES: dict[str, tuple[type | UnionType, ...]] = {
    "commits": (str, str | None, int, str),
    "sizes": (str, str, int, int, int, int, str | None, str | None),
}


def is_history(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        header = file.read(72)
    return header.startswith(b"SQLite format 3\0") and int.from_bytes(header[68:]) == APPLICATION_ID


class HistoryStore:
    def __init__(self, path: Path) -> None:
        self.path = path

    def record_commit(self, lineage: Sequence[Commit], binaries: Mapping[str, tuple[ScanRow, bytes]]) -> None:
        """Record the totals and snapshot of each of `binaries` at `lineage[0]`, whose ancestors follow it."""
        commit = lineage[0].hash
        with self._open_transaction(write=True) as database:
            redact_history(database)
            rows = [(each.hash, next(iter(each.parents), None), each.time, each.subject) for each in lineage]
            database.executemany("INSERT OR IGNORE INTO commits VALUES (?, ?, ?, ?)", rows)
            for binary, (total, snapshot) in binaries.items():
                key = (commit, binary)
                totals = (total.size, total.file_size, total.vm_size, total.ram)
                database.execute("REPLACE INTO sizes VALUES (?, ?, ?, ?, ?, ?, NULL, NULL)", (*key, *totals))
                database.execute(
                    "UPDATE sizes SET compared_with = NULL WHERE compared_with = ? AND binary = ?", key
                )
                database.execute("REPLACE INTO snapshots VALUES (?, ?, ?)", (*key, snapshot))
                database.execute(
                    "DELETE FROM snapshots WHERE rowid IN"
                    " (SELECT rowid FROM snapshots WHERE binary = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                    (binary, MAX_RETAINED_SNAPSHOTS),
                )

    def record_cause(self, point: HistoryPoint, cause: str) -> None:
        with self._open_transaction(write=True) as database:
            database.execute(
                "UPDATE sizes SET compared_with = ?, cause = ? WHERE hash = ? AND binary = ?",
                (point.base, cause, point.commit, point.binary),
            )

    def read_snapshot(self, commit: str, binary: str) -> bytes:
        """Return b"" if the snapshot is no longer retained."""
        with self._open_transaction() as database:
            query = "SELECT CAST(data AS BLOB) FROM snapshots WHERE hash = ? AND binary = ?"
            return next((data for (data,) in database.execute(query, (commit, binary)) if data), b"")

    def list_binaries(self, commit: str | None = None) -> list[str]:
        """The sorted names of the binaries recorded at `commit`, or by default at any commit."""
        query = "SELECT DISTINCT binary FROM sizes WHERE :commit ISNULL OR hash = :commit ORDER BY binary"
        with self._open_transaction() as database:
            return [str(name) for (name,) in database.execute(query, {"commit": commit})]

    def list_commit_hashes(self, prefix: str) -> list[str]:
        """The hashes of the recorded commits, and of their ancestors, that start with `prefix`."""
        query = "SELECT hash FROM commits WHERE instr(hash, ?) = 1"
        with self._open_transaction() as database:
            return [str(commit) for (commit,) in database.execute(query, (prefix,))]

    def list_points(self) -> list[HistoryPoint]:
        """Oldest first. Bases are resolved on read, so the order of recording does not matter."""
        with self._open_transaction() as database:
            return self._read_points(database)

    def list_comparable_points(self) -> list[HistoryPoint]:
        """The points whose snapshot and base snapshot are both retained. Avoids reading the whole history."""
        with self._open_transaction() as database:
            retained = set(database.execute("SELECT hash, binary FROM snapshots"))
            has_missing_ancestor = database.execute(
                f"{_NEAR_COMMITS_CTE} SELECT 1 FROM near {_WHERE_COMMIT_IS_MISSING}"
            ).fetchone()
            points = self._read_points(
                database,
                "" if has_missing_ancestor else f"WHERE hash IN ({_NEAR_COMMITS_CTE} SELECT hash FROM near)",
            )
        return [
            point
            for point in points
            if {(point.commit, point.binary), (point.base, point.binary)} <= retained
        ]

    def _read_points(self, database: sqlite3.Connection, where_clause: str = "") -> list[HistoryPoint]:
        try:
            commits = {row[0]: row[1:] for row in _iter_validated_rows(database, "commits", where_clause)}
            return _build_points(
                commits, {row[:2]: row[2:] for row in _iter_validated_rows(database, "sizes", where_clause)}
            )
        except (ValueError, LookupError, OverflowError, OSError) as error:
            raise InputError(
                f"{self.path} is a damaged history ({error}); restore a copy, or backfill a new one with --db"
            ) from None

    @contextmanager
    def _open_transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        """The default journal, unlike a write-ahead log, leaves a single file for a CI cache to store."""
        if write:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        target = self.path.absolute() if write or self.path.exists() else ":memory:"
        try:
            with closing(sqlite3.connect(target, timeout=_BUSY_TIMEOUT, isolation_level=None)) as database:
                database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
                if self._has_schema(database):
                    yield database
                elif write:
                    yield _create_schema(database)
                else:
                    with closing(sqlite3.connect(":memory:")) as empty_database:
                        yield _create_schema(empty_database)
                database.execute("COMMIT")
        # UnicodeDecodeError comes from an SQLite error message that quotes corrupt data.
        except (sqlite3.Error, UnicodeDecodeError) as error:
            if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR")):
                raise InputError(
                    f"cannot update {self.path} ({error}); it is unchanged, so free some disk space "
                    "and run again"
                ) from None
            raise InputError(
                f"cannot use {self.path} as a history ({error}); check it, or name another with --db"
            ) from None

    def _has_schema(self, database: sqlite3.Connection) -> bool:
        """False for an empty file, which remains if the process is killed during the first write."""
        application_id, version, table_count = (
            database.execute(query).fetchone()[0]
            for query in (
                "PRAGMA application_id",
                "PRAGMA user_version",
                "SELECT count(*) FROM sqlite_master",
            )
        )
        if application_id != APPLICATION_ID and (application_id or table_count):
            raise InputError(f"{self.path} is another program's database; name a new file with --db")
        if version > VERSION:
            raise InputError(
                f"{self.path} is a history of format {version}, from a newer sizetool; upgrade sizetool"
            )
        views = database.execute("SELECT lower(name) FROM sqlite_master WHERE type = 'view'")
        # A view's query may not terminate.
        if any(name in (*_COLUMN_TYPES, "snapshots") for (name,) in views):
            raise sqlite3.DatabaseError("one of its tables is a view")
        return bool(table_count)


def open_store(database: str | os.PathLike[str] | None, repository: Path) -> HistoryStore:
    """The history in `database`, or else the one in the git directory of `repository`."""
    if database is not None:
        return HistoryStore(Path(database))
    try:
        return HistoryStore(query_repository_path(repository, "--git-common-dir") / "sizetool-history.sqlite")
    except InputError as error:
        raise InputError(f"{error}; run this in a repository, or name a history with --db") from None


def _create_schema(database: sqlite3.Connection) -> sqlite3.Connection:
    for statement in _SCHEMA:
        database.execute(statement)
    return database


def _iter_validated_rows(database: sqlite3.Connection, table: str, where_clause: str) -> Iterator[Any]:
    for row in database.execute(f"SELECT * FROM {table} {where_clause}"):
        if len(row) != len(_COLUMN_TYPES[table]) or not all(
            map(isinstance, row, _COLUMN_TYPES[table], strict=False)
        ):
            raise ValueError(f"a value in `{table}` has the wrong type")
        yield row


def _build_points(commits: Mapping[str, Any], sizes: Mapping[tuple[str, str], Any]) -> list[HistoryPoint]:
    parents = {commit: row[0] for commit, row in commits.items()}
    depths = _compute_commit_depths(parents)
    points: list[HistoryPoint] = []
    latest_commits: dict[str, str] = {}
    for commit, binary in sorted(sizes, key=lambda key: (commits[key[0]][1], depths[key[0]], key)):
        (base, time, subject), (*totals, compared_with, cause) = commits[commit], sizes[commit, binary]
        if not 0 <= min(totals) <= max(totals) <= MAX_INPUT_SIZE:
            raise ValueError("a size is negative, or over 1 PiB")
        while base in parents and (base, binary) not in sizes:
            base = parents[base]
        if base is not None and base not in parents:  # a shallow clone omitted the commits between
            base = latest_commits.get(binary)
        latest_commits[binary] = commit
        size, file_size, vm_size, ram = totals
        points.append(
            HistoryPoint(
                commit=commit,
                time=datetime.fromtimestamp(time, UTC),
                subject=subject,
                binary=binary,
                size=size,
                file_size=file_size,
                vm_size=vm_size,
                ram=ram,
                base=base,
                old=None if base is None else sizes[base, binary][0],
                cause=redact_cause(cause or "") if base is not None and compared_with == base else "",
            )
        )
    return points


def _compute_commit_depths(parents: Mapping[str, str | None]) -> dict[str, int]:
    """The number of recorded ancestors of each commit. It orders rebased commits with equal timestamps."""
    depths: dict[str, int] = {}
    for start_commit in parents:
        chain: list[str] = []
        commit: str | None = start_commit
        while commit is not None and commit in parents and commit not in depths:
            if len(chain) == len(parents):
                raise ValueError("a commit is its own ancestor")
            chain.append(commit)
            commit = parents[commit]
        first_depth = depths.get(commit or "", -1) + 1
        depths.update(zip(reversed(chain), range(first_depth, first_depth + len(chain)), strict=True))
    return depths
