"""Removes the values of compiler flags that the first release stored in a history."""

import re
import sqlite3

from sizetool.errors import InputError
from sizetool.snapshot.file_format import encode_snapshot, has_unredacted_flags, parse_snapshot
from sizetool.snapshot.flag_redaction import REDACTED, get_redacted_name, redact_flags

# A flag with a value, in a stored notice. The final punctuation belongs to the sentence.
_FLAG_WITH_VALUE = re.compile(r"(?<!\S)(?:-\S+=|-fplugin-arg-)\S*?(?=[,.;]?(?:\s|$))")


def redact_cause(cause: str) -> str:
    """A stored cause is text only, and can be a notice that lists flags."""
    return _FLAG_WITH_VALUE.sub(_redact_match, cause) if "=" in cause else cause


def redact_history(database: sqlite3.Connection) -> None:
    """Rewrite the snapshots and causes in `database` that hold values, and overwrite the old content."""
    database.execute("PRAGMA secure_delete = ON")
    for (row_id,) in database.execute("SELECT rowid FROM snapshots WHERE data NOTNULL").fetchall():
        (data,) = database.execute(
            "SELECT CAST(data AS BLOB) FROM snapshots WHERE rowid = ?", (row_id,)
        ).fetchone()
        try:
            if not has_unredacted_flags(memoryview(data)):
                continue
            redacted_data = encode_snapshot(parse_snapshot(memoryview(data), "a stored snapshot"))
        except InputError:  # corrupt, or from a newer release; reported when it is compared
            continue
        database.execute("UPDATE snapshots SET data = ? WHERE rowid = ?", (redacted_data, row_id))
    query = "SELECT rowid, cause FROM sizes WHERE typeof(cause) = 'text' AND cause LIKE '% -%=%'"
    for row_id, cause in database.execute(query).fetchall():
        if (redacted_cause := redact_cause(cause)) != cause:
            database.execute("UPDATE sizes SET cause = ? WHERE rowid = ?", (redacted_cause, row_id))


def _redact_match(match: re.Match[str]) -> str:
    flag = match[0]
    if not (redacted_flags := redact_flags([flag])):
        return flag  # not a compiler flag that a notice lists, such as the `-=` of an operator
    name = get_redacted_name(redacted_flags[0])
    return f"{name}={REDACTED}" if name else flag
