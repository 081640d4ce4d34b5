"""String tables: interning, packing and lazy decoding."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import overload

import numpy as np
from numpy.typing import NDArray

_CODEC = ("utf-8", "surrogatepass")


def pack_strings(strings: Iterable[str]) -> bytes:
    """Encode `strings`, each NUL-terminated. They are C strings and file names, so none contains a NUL."""
    return "\0".join([*strings, ""]).encode(*_CODEC)


def intern_strings(names: Iterable[str]) -> tuple[NDArray[np.int32], list[str]]:
    """Return the index of each of `names` among the distinct names, and those in order of first use."""
    index_by_name: dict[str, int] = {}
    return np.array([index_by_name.setdefault(name, len(index_by_name)) for name in names], np.int32), list(
        index_by_name
    )


class PackedStrings(Sequence[str]):
    def __init__(self, packed: bytes) -> None:
        """Raise ValueError unless `packed` is valid UTF-8."""
        if not packed.isascii():
            packed.decode(*_CODEC)
        self._packed = packed
        self._count = len(packed) - int(np.count_nonzero(np.frombuffer(packed, np.uint8)))

    @cached_property
    def _end_offsets(self) -> NDArray[np.intp]:
        return np.flatnonzero(np.frombuffer(self._packed, np.uint8) == 0)

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[str]:
        return iter(self._packed.decode(*_CODEC).split("\0")[:-1])

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[str]: ...
    def __getitem__(self, index: int | slice) -> str | Sequence[str]:
        if isinstance(index, slice):
            return list(self)[index]
        end = self._end_offsets.item(index)
        return self._packed[self._packed.rfind(b"\0", 0, end) + 1 : end].decode(*_CODEC)
