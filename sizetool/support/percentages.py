"""Percentages that are defined for an empty total."""


def compute_percent(part: float, total: float) -> float:
    return 100 * part / total if total else 0.0
