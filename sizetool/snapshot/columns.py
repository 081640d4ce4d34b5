"""Operations on NumPy columns."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def append_values(first: ArrayLike, second: ArrayLike) -> NDArray[Any]:
    """Like `np.append`, but a Python integer is always 64 bits wide. NumPy 2.6 warns that it will narrow."""
    return np.concatenate((np.asarray(first), np.asarray(second)), axis=None)


def expand_ranges(starts: NDArray[Any], counts: NDArray[Any]) -> NDArray[np.int64]:
    """The concatenation of `range(starts[i], starts[i] + counts[i])` for each `i`."""
    indices: NDArray[np.int64] = np.repeat(starts - counts.cumsum() + counts, counts) + np.arange(
        counts.sum()
    )
    return indices
