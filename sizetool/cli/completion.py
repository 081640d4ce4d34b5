"""Shell completion of option values. Each list is imported only when Tab is pressed."""

from collections.abc import Iterable

lazy from sizetool.analysis.comparison.diff import CAUSE, QUANTITIES
lazy from sizetool.analysis.grouping.keys import GROUPING_KEYS
lazy from sizetool.analysis.grouping.query import COMPONENT, SORT_KEYS


def _complete_list(names: Iterable[str], incomplete: str) -> list[str]:
    """Complete the last item of a comma-separated list, such as `dir,fi`."""
    prefix = incomplete[: incomplete.rfind(",") + 1]
    return [prefix + name for name in names if name not in prefix.split(",")]


def complete_keys(incomplete: str) -> list[str]:
    return _complete_list([*GROUPING_KEYS, COMPONENT], incomplete)


def complete_diff_keys(_incomplete: str) -> list[str]:
    return [CAUSE, *complete_keys("")]


def complete_sort_columns(_incomplete: str) -> list[str]:
    return list(SORT_KEYS)


def complete_quantities(_incomplete: str) -> list[str]:
    return list(QUANTITIES)


def complete_levels(incomplete: str) -> list[str]:
    return _complete_list(["O1", "O2", "O3", "Os", "Oz"], incomplete)
