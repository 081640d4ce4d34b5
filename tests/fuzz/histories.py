"""History files with corrupt pages, and valid databases with invalid values."""

import json
import sqlite3
import warnings
from contextlib import closing, suppress

import sizetool
from sizetool.api.history import history, record_history
from sizetool.report.tables.history import create_history_table
from sizetool.report.tables.table import to_text
from sizetool.results.codec import encode_document
from sizetool.results.schemas.history import build_history_document
from tests.fuzz.engine import FuzzSeed
from tests.fuzz.mutations import BOUNDARY_VALUES, choose_repetitions, mutate_fields
from tests.support.commands import run_command, write_files
from tests.support.git_history import commit_all, init_repository

_PAGE_SIZE = 4096


def _mutate_database(data, rng):
    if rng.random() < 0.3:  # a page's header is at its start, and its rows at its end
        page_ends = [(offset + _PAGE_SIZE - 600, 600) for offset in range(0, len(data), _PAGE_SIZE)]
        return mutate_fields(
            data, rng, [*page_ends, *((offset, 120) for offset in range(0, len(data), _PAGE_SIZE))], "big"
        )
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        database.deserialize(data)
        for _ in choose_repetitions(rng):
            table = rng.choice(("commits", "sizes", "sizes", "snapshots"))
            rows = database.execute(f"SELECT rowid, * FROM {table}")
            names, rows = [each[0] for each in rows.description], rows.fetchall() or [[0] * 9]
            column, row_id = rng.randrange(1, len(names)), rng.choice(rows)[0]
            value = rng.choice((rng.choice(rows)[column], rng.choice([*BOUNDARY_VALUES, b"\xff"])))
            with suppress(sqlite3.Error, OverflowError, UnicodeError):  # SQLite cannot store it
                if rng.random() < 0.15:
                    database.execute(f"DELETE FROM {table} WHERE rowid = ?", (row_id,))
                else:
                    database.execute(
                        f"UPDATE {table} SET {names[column]} = ? WHERE rowid = ?", (value, row_id)
                    )
        return database.serialize()


def iter_history_seeds(directory):
    path, repository, snapshot_path = (
        directory / "sizes.sqlite",
        directory / "repository",
        directory / "app.size",
    )
    init_repository(repository, {"a.c": ""})
    for size in (64, 640, 320, 6400, 1):
        write_files(repository, {"a.c": f"char table[{size}] = {{1}};\nint main(void) {{}}\n"})
        commit_all(repository, f"take {size} bytes")
        run_command("gcc", repository / "a.c", "-o", directory / "app")
        if size > 1:
            record_history(directory / "app", database=path, repository=repository)
    sizetool.scan(directory / "app").save(snapshot_path)

    def check_history(rng):
        if rng.random() < 0.2:
            record_history(snapshot_path, database=path, repository=repository)
        result = history(path)
        json.dumps(encode_document(build_history_document(result.budgets, result.points)), allow_nan=False)
        to_text(create_history_table("", [*result.points, *result.grew_most()]), 100).encode()
        result.frame()
        if rng.random() < 0.1:
            # matplotlib warns about missing glyphs and layout.
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                sizetool.write_report(None, directory / "chart.svg", "history", history=path)

    yield FuzzSeed(path, _mutate_database, check_history)
