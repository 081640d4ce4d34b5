"""Maps a function over items in threads."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], thread_count: int
) -> list[Result]:
    """Results are in the order of `items`. After a failure, items that have not started are dropped."""
    pool = ThreadPoolExecutor(thread_count)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)
