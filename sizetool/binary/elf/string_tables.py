"""Reads names from ELF string tables, where any number of entries may point into one long string."""

import mmap

import numpy as np
from numpy.typing import NDArray

from sizetool.binary.range_kernels import find_run_ends
from sizetool.errors import InputError

_NON_NUL_BYTES = bytes([0, *[1] * 255])
_BASE_SIZE_LIMIT, _MAX_SIZE_RATIO = 4 << 20, 64  # real files reference a string up to three times


def extract_strings(
    file_name: str,
    file_length: int,
    data: bytes | mmap.mmap,
    starts: NDArray[np.int64],
    limits: NDArray[np.int64],
) -> tuple[list[str], NDArray[np.int64]]:
    """Return the strings of `data` at `starts`, and their end offsets.

    Raises InputError, naming `file_name`, if their total size is excessive for `file_length`.
    """
    max_total_size = _BASE_SIZE_LIMIT + _MAX_SIZE_RATIO * file_length
    ends = find_run_ends(data, starts, limits, _NON_NUL_BYTES, max_total_size)
    if (ends - starts).sum() > max_total_size:
        raise InputError(
            f"{file_name} is damaged: its names add up to over the limit of {_BASE_SIZE_LIMIT >> 20} MiB "
            f"and {_MAX_SIZE_RATIO} times its length; build or copy it again"
        )
    raw_strings = [data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
    return decode_string(b"\0".join([*raw_strings, b""])).split("\0")[:-1], ends


def decode_string(raw_string: bytes) -> str:
    return raw_string.decode(errors="backslashreplace")
