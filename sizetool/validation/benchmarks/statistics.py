"""A confidence interval for paired timings, which have outliers and no known distribution."""

import math
from collections.abc import Sequence
from statistics import NormalDist, median

from sizetool.results.benchmark import CONFIDENCE

INTERIM_SAMPLE_SIZES = (8, 16, 32, 64, 128)  # the pair counts at which the interval is examined


def estimate_slowdown(baseline: Sequence[float], trial: Sequence[float]) -> tuple[float, float, float]:
    """The slowdown in percent, and its bounds: the Hodges-Lehmann estimate, with Wilcoxon's interval.

    A comparison stops at the first conclusive interim analysis, so the error rate is split among them.
    """
    ratios = [math.log(new / old) for old, new in zip(baseline, trial, strict=True)]
    means = sorted((a + b) / 2 for index, a in enumerate(ratios) for b in ratios[index:])
    n = len(ratios)
    z = NormalDist().inv_cdf(1 - (1 - CONFIDENCE) / len(INTERIM_SAMPLE_SIZES) / 2)
    rank = max(int(len(means) / 2 - z * math.sqrt(n * (n + 1) * (2 * n + 1) / 24) - 0.5), 0)
    estimate, low, high = (100 * math.expm1(each) for each in (median(means), means[rank], means[-1 - rank]))
    return estimate, low, high
