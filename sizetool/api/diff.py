"""Compares two builds, and attributes the size delta to causes."""

from sizetool.analysis.comparison.diff import CAUSE, SnapshotComparison, get_diff_fields, parse_quantity
from sizetool.analysis.grouping.query import GroupingQuery
from sizetool.api.comparison_inputs import InputResolver, SnapshotSource
from sizetool.api.scan import create_query
from sizetool.build.options import PathLike
from sizetool.errors import InputError
from sizetool.results.diff import Diff


def diff(
    old: SnapshotSource,
    new: SnapshotSource,
    by: str = CAUSE,
    *,
    quantity: str = "size",
    filter: str | None = None,
    rows: int | None = None,
    config: PathLike | None = None,
    database: PathLike | None = None,
    binary: str | None = None,
) -> Diff:
    """Compare two binaries, snapshots, scans or commits. The deltas of the rows sum to the total's.

    `by` is `cause`, or any one key of `scan`. Changes beyond `rows`, and those whose names do not match
    the regular expression `filter`, are summed in a last row.
    A name that is not a file is a git revision, recorded in the history `database`. `binary` selects one of
    its binaries, and defaults to the name of the other side.
    """
    query, quantity = create_diff_query(by, config), parse_quantity(quantity)
    pattern = create_query("template", filter).filter
    snapshots = InputResolver(get_diff_fields(query), database, binary).open_diff_inputs(old, new)
    return SnapshotComparison(*snapshots, quantity).build_diff(query, rows or None, pattern)


def create_diff_query(by: str, config: PathLike | None = None) -> GroupingQuery | None:
    """Return None if `by` is `cause`."""
    if by.strip().lower() == CAUSE:
        return None
    query = create_query(by, config=config)
    if len(query.keys) > 1:
        raise InputError(f"a comparison takes one key, not {by!r}; run it once for each")
    return query
