"""Derives the reason and the detail text of a changed row."""

from sizetool.results.diff import ChangeReason
from sizetool.snapshot.tables import SymbolKind

ReasonAndDetail = tuple[ChangeReason, str]
OldNewPair = tuple[int, int]

_NEW_REASON_BY_KIND = {
    SymbolKind.FUNCTION: ChangeReason.NEW_CODE,
    SymbolKind.VARIABLE: ChangeReason.NEW_DATA,
    SymbolKind.IMPORT: ChangeReason.NEW_IMPORT,
}


def explain_size_change(size: OldNewPair, kind: int | None = None) -> ReasonAndDetail:
    old_size, new_size = size
    if not old_size:
        return ChangeReason.NEW if kind is None else _NEW_REASON_BY_KIND[SymbolKind(kind)], ""
    return (
        ChangeReason.REMOVED
        if not new_size
        else ChangeReason.GREW
        if new_size > old_size
        else ChangeReason.SHRANK,
        "",
    )


def explain_template_change(
    size: OldNewPair, copy_counts: OldNewPair, matched_delta: int, kind: int
) -> ReasonAndDetail:
    """`matched_delta` is the delta of the copies in both builds; the rest is from added or removed ones."""
    delta = size[1] - size[0]
    if max(copy_counts) <= 1:
        return explain_size_change(size, kind)
    if not all(size):
        return explain_size_change(size, kind)[0], f"{max(copy_counts):,} instantiations"
    if copy_counts[0] != copy_counts[1] and abs(delta - matched_delta) >= abs(matched_delta):
        reason = (
            ChangeReason.MORE_INSTANTIATIONS
            if copy_counts[1] > copy_counts[0]
            else ChangeReason.FEWER_INSTANTIATIONS
        )
        return reason, f"{copy_counts[0]:,} to {copy_counts[1]:,}"
    reason = ChangeReason.BIGGER_INSTANTIATIONS if delta > 0 else ChangeReason.SMALLER_INSTANTIATIONS
    return reason, format_mean_sizes(size, copy_counts, "copy", "copies")


def explain_inline_change(
    size: OldNewPair,
    site_counts: OldNewPair,
    body_counts: OldNewPair = (0, 0),
    instantiations: OldNewPair = (0, 0),
) -> ReasonAndDetail:
    """Explain a change in a definition's inlined `size`. `body_counts` counts out-of-line copies."""
    old_count, new_count = site_counts
    if not old_count:
        if body_counts[0]:
            return ChangeReason.NOW_INLINED, f"at {_format_count(new_count, 'site', 'sites')}"
        return ChangeReason.NEW_CODE, f"inlined at {_format_count(new_count, 'site', 'sites')}"
    if not new_count:
        return ChangeReason.NO_LONGER_INLINED if body_counts[
            1
        ] else ChangeReason.REMOVED, f"was at {_format_count(old_count, 'site', 'sites')}"
    if (new_count - old_count) * (body_counts[1] - body_counts[0]) < 0:
        reason = ChangeReason.NOW_INLINED if new_count > old_count else ChangeReason.NO_LONGER_INLINED
        return reason, f"{old_count:,} to {_format_count(new_count, 'site', 'sites')}"
    delta_from_sites = (new_count - old_count) * size[0] / old_count
    if abs(delta_from_sites) < abs(size[1] - size[0] - delta_from_sites):
        has_mean_grown = size[1] * old_count > size[0] * new_count
        return ChangeReason.BODY_GREW if has_mean_grown else ChangeReason.BODY_SHRANK, format_mean_sizes(
            size, site_counts, "site", "sites"
        )
    if 2 * (instantiations[1] - instantiations[0]) >= new_count - old_count > 0:
        return ChangeReason.MORE_INSTANTIATIONS, f"{instantiations[0]:,} to {instantiations[1]:,}, inlined"
    return (
        ChangeReason.MORE_SITES if new_count > old_count else ChangeReason.FEWER_SITES,
        f"{old_count:,} to {new_count:,}",
    )


def format_mean_sizes(size: OldNewPair, counts: OldNewPair, singular: str, plural: str) -> str:
    old_mean, new_mean = (round(total / max(count, 1)) for total, count in zip(size, counts, strict=True))
    prefix = f"{counts[0]:,} to " if counts[0] != counts[1] else ""
    return f"{prefix}{_format_count(counts[1], singular, plural)}, {old_mean:,} to {new_mean:,} bytes each"


def _format_count(count: int, singular: str, plural: str) -> str:
    return f"{count:,} {singular if count == 1 else plural}"
