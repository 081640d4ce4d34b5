"""The one bisection over the prefixes of a patch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise

from sizetool.process.parallel import map_in_threads


@dataclass(frozen=True)
class PrefixRange[Value]:
    """The changes `patch[start:end]`, with the values of the prefixes before and after them."""

    start: int
    end: int
    before: Value
    after: Value


def bisect_prefixes[Value](
    bounds: Mapping[int, Value],
    evaluate: Callable[[int], Value],
    should_split: Callable[[PrefixRange[Value]], bool] = lambda each: each.before != each.after,
    thread_count: int = 1,
) -> list[PrefixRange[Value]]:
    """Halve each range that `should_split`, down to single changes, and return all the ranges in order.

    `bounds` has the known values by prefix length. `evaluate` gives the value for another length.
    """
    values = dict(bounds)
    while True:
        ranges = [
            PrefixRange(start, end, values[start], values[end]) for start, end in pairwise(sorted(values))
        ]
        midpoints = [
            (each.start + each.end) // 2
            for each in ranges
            if each.end - each.start > 1 and should_split(each)
        ]
        if not midpoints:
            return ranges
        results = (
            map_in_threads(evaluate, midpoints, thread_count)
            if thread_count > 1
            else map(evaluate, midpoints)
        )
        values.update(zip(midpoints, results, strict=True))
