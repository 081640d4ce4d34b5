"""Text edits, and their application. Bytes that no edit names are never changed."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from sizetool.errors import SizetoolError


@dataclass(frozen=True, order=True)
class Edit:
    """Replaces bytes `start` to `end` of the unpatched file at `path`, which is absolute and resolved.

    Equal edits are made once, so changes may share one. Insertions at one offset are made in `order`.
    """

    path: str
    start: int
    end: int
    text: bytes
    order: int = 0


class EditConflictError(SizetoolError):
    """Two changes rewrite the same bytes differently, so they cannot be in one patch."""


def group_edits_by_path(edits: Iterable[Edit]) -> dict[str, list[Edit]]:
    edits_by_path: dict[str, list[Edit]] = defaultdict(list)
    for edit in edits:
        edits_by_path[edit.path].append(edit)
    return dict(sorted(edits_by_path.items()))


def apply_edits(data: bytes, edits: Iterable[Edit]) -> bytes:
    """One file's contents after its `edits`. Raises EditConflictError if two of them overlap."""
    pieces, last = [], None
    for edit in sorted(set(edits), key=lambda edit: (edit.start, edit.end, edit.order, edit.text)):
        if last and (
            edit.start < last.end or (edit.start, edit.end, edit.order) == (last.start, last.end, last.order)
        ):
            raise EditConflictError(
                f"two changes rewrite {edit.path} at byte {edit.start}", remedy="keep one of them"
            )
        pieces += [data[last.end if last else 0 : edit.start], edit.text]
        last = edit
    return b"".join([*pieces, data[last.end if last else 0 :]])
