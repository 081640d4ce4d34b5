"""Aliases of typed memoryviews. mypy cannot parse their syntax, and treats the aliases as `Any`."""

import cython

UInt8View = cython.typedef(cython.uchar[::1])  # type: ignore[misc]
Int32View = cython.typedef(cython.int[::1])  # type: ignore[misc]
Int64View = cython.typedef(cython.longlong[:])  # type: ignore[misc]
UInt64View = cython.typedef(cython.ulonglong[:])  # type: ignore[misc]
IndexView = cython.typedef(cython.Py_ssize_t[::1])  # type: ignore[misc]
Int64MatrixView = cython.typedef(cython.longlong[:, ::1])  # type: ignore[misc]
