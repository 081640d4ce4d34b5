"""Formats the cells of a `SuggestedChange` that several tables share."""

lazy from sizetool.results.suggestion import SuggestedChange


def format_edit(change: SuggestedChange) -> str:
    return f"{change.kind} x{change.places}" if change.places > 1 else change.kind


def format_evidence(change: SuggestedChange) -> str:
    return "not shown cold" if change.evidence == "none" else change.evidence
