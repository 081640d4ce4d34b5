"""The JSON of `scan`. A field that is UNSET has no meaning for the query, and is omitted."""

from collections.abc import Iterable

from msgspec import UNSET, Struct, UnsetType

from sizetool.results.scan import ScanRow, ScanView
from sizetool.snapshot.schema import BuildDocument, build_build_document

_KEYS_WITH_LOCATION = ("template", "symbol", "inline", "line")


class ScanTotalDocument(Struct, frozen=True, kw_only=True):
    size: int
    file_size: int
    vm_size: int
    ram: int
    identical: int | UnsetType = UNSET
    similar: int | UnsetType = UNSET


class ScanRowDocument(Struct, frozen=True, kw_only=True, gc=False):
    name: str
    size: int
    file_size: int
    vm_size: int
    ram: int
    count: int
    sites: int | UnsetType = UNSET
    inclusive: int | UnsetType = UNSET
    mean: int | UnsetType | None = UNSET
    identical: int | UnsetType = UNSET
    similar: int | UnsetType = UNSET
    path: str | UnsetType | None = UNSET
    line: int | UnsetType | None = UNSET
    aliases: tuple[str, ...] | UnsetType = UNSET
    children: list[ScanRowDocument] | UnsetType = UNSET


class ScanDocument(Struct, frozen=True, kw_only=True):
    by: tuple[str, ...]
    total: ScanTotalDocument
    whole: ScanTotalDocument | UnsetType = UNSET
    builds: list[BuildDocument]
    producers: tuple[str, ...]
    rows: list[ScanRowDocument]


def build_scan_document(view: ScanView) -> ScanDocument:
    return ScanDocument(
        by=view.keys,
        total=_build_total_document(view.total, view.waste),
        whole=UNSET if view.filter is None else _build_total_document(view.whole, waste=False),
        builds=[build_build_document(build) for build in view.builds],
        producers=view.producers,
        rows=build_row_documents(view, view.rows, 0),
    )


def build_row_documents(view: ScanView, rows: Iterable[ScanRow], depth: int) -> list[ScanRowDocument]:
    """`depth` is the index in `view.keys` of the key that `rows` are grouped by."""
    key, waste = view.keys[depth], view.waste
    is_inlined = "inline" in view.keys[: depth + 1]
    has_mean = key == "template" and not is_inlined
    has_location = key in _KEYS_WITH_LOCATION
    has_children = depth + 1 < len(view.keys)
    return [
        ScanRowDocument(
            name=row.name,
            size=row.size,
            file_size=row.file_size,
            vm_size=row.vm_size,
            ram=row.ram,
            count=row.count,
            sites=row.sites if is_inlined else UNSET,
            inclusive=row.inclusive if is_inlined else UNSET,
            mean=row.mean if has_mean else UNSET,
            identical=row.identical if waste else UNSET,
            similar=row.similar if waste else UNSET,
            path=row.path if has_location else UNSET,
            line=row.line if has_location else UNSET,
            aliases=row.aliases if key == "symbol" else UNSET,
            children=build_row_documents(view, row.children, depth + 1) if has_children else UNSET,
        )
        for row in rows
    ]


def list_leaf_keys(view: ScanView) -> list[str]:
    """The JSON keys that the innermost rows have."""
    (sample,) = build_row_documents(view, [view.total], len(view.keys) - 1)
    return [key for key in sample.__struct_fields__ if getattr(sample, key) is not UNSET]


def _build_total_document(row: ScanRow, waste: bool) -> ScanTotalDocument:
    return ScanTotalDocument(
        size=row.size,
        file_size=row.file_size,
        vm_size=row.vm_size,
        ram=row.ram,
        identical=row.identical if waste else UNSET,
        similar=row.similar if waste else UNSET,
    )
