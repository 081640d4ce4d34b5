"""Calls the demanglers, which cannot be interrupted, and can expand a 100-character symbol to terabytes.

The few symbols that might expand so go to a worker process with resource limits, which runs this module.
"""

import atexit
import os
import re
import sys
from contextlib import suppress
from functools import cache
from math import log2
from threading import Lock
lazy import resource
lazy import signal
lazy from subprocess import DEVNULL, PIPE, Popen

import pycxxfilt
lazy import cxxfilt

MAX_DEMANGLED_LENGTH = 1 << 25  # characters
_IN_PROCESS_LIMIT_BITS = 22  # log2 of the largest expansion bound that is demangled in this process
_SMALL_LIMIT_BITS = 12
_MAX_IN_PROCESS_LENGTH = 2048  # the demanglers recurse, and a thread's stack may be small
_WORKER_MEMORY_LIMIT, _WORKER_CPU_SECONDS = 4 * MAX_DEMANGLED_LENGTH, 2  # per symbol
_BACKREFERENCE = re.compile(r"[ST][0-9A-Z]*+_|TL\d")
_RUST_BACKREFERENCE = re.compile(r"B(?=[0-9a-zA-Z]{0,3}_)")
_PACK_EXPANSION = re.compile(r"Dp|sp|sZ|f[lrLR]")
_CODEC = ("utf-8", "surrogatepass")
_lock = Lock()


def demangle_with_limits(symbol: str) -> str | None:
    """Return the demangled name, `symbol` if no demangler accepts it, or None if it exceeds the limits."""
    if not _can_exceed_limit(symbol, "J" in symbol):
        if name := _demangle_with_llvm(symbol):
            return name
        # The GNU demangler also accepts an old mangling of parameter packs, without the J.
        if not _can_exceed_limit(symbol, True):
            return demangle_with_gnu(symbol)
    with _lock:
        response = b""
        try:
            response = _send_request(_get_worker(), _encode_line(symbol))
        finally:
            if not response.endswith(b"\n"):  # the worker exited, or an interrupt left a partial response
                _stop_worker()
    return _decode_line(response) if response.endswith(b"\n") else None


def has_small_expansion(symbol: str) -> bool:
    """Return whether `symbol` is certain to expand to at most a few kilobytes, as most symbols do."""
    return not _can_exceed_limit(symbol, True, _SMALL_LIMIT_BITS)


def demangle_with_gnu(symbol: str) -> str:
    """Applies no limits: `symbol` must already have passed `demangle_with_limits`."""
    with suppress(cxxfilt.Error, UnicodeError):
        return str(cxxfilt.demangle(symbol))
    return symbol


def _demangle_with_llvm(symbol: str) -> str | None:
    try:
        return (pycxxfilt.rust_demangle if symbol[1] == "R" else pycxxfilt.itanium_demangle)(symbol)
    except ValueError:
        return None


def _can_exceed_limit(symbol: str, has_packs: bool, limit_bits: int = _IN_PROCESS_LIMIT_BITS) -> bool:
    """Return whether `symbol` might expand to over `2**limit_bits` characters.

    The bound needs no parser, and few real symbols exceed it. In the worst case, every three back-references
    triple the length, and each pack expansion repeats its pattern once per character.
    """
    if len(symbol) > _MAX_IN_PROCESS_LENGTH:
        return True
    pack_count = len(_PACK_EXPANSION.findall(symbol)) if has_packs else 0
    max_backreferences = (limit_bits - (1 + pack_count) * log2(len(symbol))) * 3 / log2(3)
    pattern = _RUST_BACKREFERENCE if symbol[1] == "R" else _BACKREFERENCE
    return symbol.count("_") > max_backreferences and len(pattern.findall(symbol)) > max_backreferences


def _encode_line(name: str) -> bytes:
    """`name` may contain a newline, but not a NUL."""
    return name.replace("\n", "\0").encode(*_CODEC) + b"\n"


def _decode_line(line: bytes) -> str:
    return line[:-1].decode(*_CODEC).replace("\0", "\n")


def _send_request(worker: Popen[bytes], request: bytes) -> bytes:
    assert worker.stdin and worker.stdout
    with suppress(BrokenPipeError):
        worker.stdin.write(request)
        worker.stdin.flush()
    return worker.stdout.readline()


@cache
def _get_worker() -> Popen[bytes]:
    """The worker exits at the end of its stdin, and therefore when this process exits."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    command = [sys.executable, "-P", "-S", __file__]
    return Popen(command, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, env=environment, process_group=0)


@atexit.register
def _stop_worker() -> None:
    if _get_worker.cache_info().currsize:
        with suppress(BrokenPipeError), _get_worker() as worker:
            _get_worker.cache_clear()
            worker.kill()


def _serve_requests() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # the limit is lower already
        resource.setrlimit(resource.RLIMIT_DATA, (_WORKER_MEMORY_LIMIT, _WORKER_MEMORY_LIMIT))
    for line in sys.stdin.buffer:
        signal.setitimer(signal.ITIMER_PROF, _WORKER_CPU_SECONDS)
        name = _demangle_with_llvm(symbol := _decode_line(line)) or demangle_with_gnu(symbol)
        if len(name) > MAX_DEMANGLED_LENGTH:
            return
        sys.stdout.buffer.write(_encode_line(name))
        sys.stdout.buffer.flush()


os.register_at_fork(after_in_child=_get_worker.cache_clear)
if __name__ == "__main__":
    _serve_requests()
