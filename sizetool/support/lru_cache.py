"""A thread-safe LRU cache that computes each value once."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable
from typing import Any


class LruCache:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._values: OrderedDict[Hashable, Any] = OrderedDict()
        self._lock = threading.Lock()
        self._key_locks: dict[Hashable, threading.Lock] = defaultdict(threading.Lock)

    def get_or_compute[Value](self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Other threads that ask for `key` during `compute` wait for its result, which is never None."""
        with self._lock:
            key_lock = self._key_locks[key]
        with key_lock:
            value: Value | None = self.get_value(key)
            if value is None:
                value = compute()
                with self._lock:
                    self._values[key] = value
                    if len(self._values) > self._capacity:
                        self._values.popitem(last=False)
            return value

    def get_value(self, key: Hashable) -> Any:
        """None if `key` is not cached."""
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
            return self._values.get(key)
