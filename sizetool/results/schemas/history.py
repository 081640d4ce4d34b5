"""The JSON of `history` and `history record`."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from sizetool.results.history import HistoryPoint


class HistoryRowDocument(Struct, frozen=True):
    commit: str
    time: str  # ISO 8601 with +00:00, where msgspec would write a datetime with Z
    subject: str
    binary: str
    size: int
    file_size: int
    vm_size: int
    ram: int
    base: str | None
    old: int | None
    cause: str
    delta: int | None
    percent: float | None


class HistoryDocument(Struct, frozen=True):
    budgets: dict[str, int]
    rows: list[HistoryRowDocument]


def build_history_document(budgets: Mapping[str, int], points: Iterable[HistoryPoint]) -> HistoryDocument:
    return HistoryDocument(budgets=dict(budgets), rows=[_build_row_document(point) for point in points])


def _build_row_document(point: HistoryPoint) -> HistoryRowDocument:
    return HistoryRowDocument(
        commit=point.commit,
        time=point.time.isoformat(),
        subject=point.subject,
        binary=point.binary,
        size=point.size,
        file_size=point.file_size,
        vm_size=point.vm_size,
        ram=point.ram,
        base=point.base,
        old=point.old,
        cause=point.cause,
        delta=point.delta,
        percent=point.percent,
    )
