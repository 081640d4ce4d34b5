"""The part of Cython's pure-Python mode that the compiled modules use, as mypy should see it."""

import builtins
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeAlias, TypeVar, overload

_T = TypeVar("_T")

int: TypeAlias = builtins.int
uint: TypeAlias = builtins.int
uchar: TypeAlias = builtins.int
longlong: TypeAlias = builtins.int
ulonglong: TypeAlias = builtins.int
size_t: TypeAlias = builtins.int
Py_ssize_t: TypeAlias = builtins.int
bint: TypeAlias = builtins.int
Py_UCS4: TypeAlias = str
pymutex: TypeAlias = AbstractContextManager[None]
const: Any

# Cython checks what is done with pointers.
p_char: TypeAlias = Any
p_uchar: TypeAlias = Any
p_longlong: TypeAlias = Any
NULL: Any

class _NoGil:
    def __call__(self, function: _T, /) -> _T: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *details: object) -> None: ...

nogil: _NoGil

def cclass(cls: _T, /) -> _T: ...
def cfunc(function: _T, /) -> _T: ...
def ccall(function: _T, /) -> _T: ...
def final(cls: _T, /) -> _T: ...
def inline(function: _T, /) -> _T: ...
def exceptval(value: builtins.int = ..., /, *, check: bool = ...) -> Callable[[_T], _T]: ...
def address(place: object, /) -> Any: ...
@overload
def cast(kind: type[_T], value: object, /) -> _T: ...
@overload
def cast(kind: object, value: object, /) -> Any: ...
@overload
def declare(kind: type[_T], value: object = ..., /, *, visibility: str = ...) -> _T: ...
@overload
def declare(kind: object, value: object = ..., /, *, visibility: str = ...) -> Any: ...
