"""Limits a long list of rows: each parent keeps its first children, and the others form a remainder."""

import numpy as np

from sizetool.snapshot.tables import Int64Array, Mask

MAX_PAGE_ROWS = 120_000  # per kind of row


def mark_leading_rows(parent: Int64Array, max_rows: int) -> Mask:
    """Mark the first N rows of each parent, for the largest N >= 1 that fits `max_rows` in total.

    `parent` is sorted, and each parent's rows are in order of importance.
    """
    rank = np.arange(len(parent)) - parent.searchsorted(parent)
    rows_per_parent = max(1, int(np.cumsum(np.bincount(rank)).searchsorted(max_rows, "right")))
    return rank < rows_per_parent


def format_remainder_name(row_count: int) -> str:
    suffix = "" if row_count == 1 else "s"
    return f"[{row_count:,} other{suffix}]"
