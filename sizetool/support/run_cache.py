"""Caches queries about the system for one run, since a process may perform several runs."""

from collections.abc import Callable
from functools import cache
from typing import cast

_clear_callbacks: list[Callable[[], None]] = []


def cache_per_run[**Arguments, Answer](function: Callable[Arguments, Answer]) -> Callable[Arguments, Answer]:
    """Like `functools.cache`, but cleared by `clear_run_caches`."""
    cached = cache(function)
    _clear_callbacks.append(cached.cache_clear)
    return cast(Callable[Arguments, Answer], cached)


def clear_run_caches() -> None:
    """Call this at the start of a run: symlinks, PATH and compilers may have changed since the last."""
    for clear in _clear_callbacks:
        clear()
