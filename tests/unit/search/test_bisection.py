import random
from itertools import accumulate

import pytest

from sizetool.search.bisection import bisect_prefixes


@pytest.mark.parametrize("thread_count", [1, 4])
@pytest.mark.parametrize("seed", range(20))
def test_each_change_that_moves_the_value_is_isolated_in_logarithmic_time(seed, thread_count):
    rng = random.Random(seed)
    change_count = rng.randint(3, 256)
    expected = sorted(rng.sample(range(change_count), rng.randint(0, 3)))
    values = [0, *accumulate(index in expected for index in range(change_count))]
    evaluated_lengths = []

    def evaluate_prefix(length):
        evaluated_lengths.append(length)
        return values[length]

    ranges = bisect_prefixes({0: 0, change_count: values[-1]}, evaluate_prefix, thread_count=thread_count)
    assert [(each.start, each.end) for each in ranges if each.before != each.after] == [
        (i, i + 1) for i in expected
    ]
    assert len(evaluated_lengths) == len(set(evaluated_lengths)) <= 8 * len(expected)
