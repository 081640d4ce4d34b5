"""The input of one parse."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CxxUnit:
    """A translation unit with the command that compiles it."""

    source: str  # absolute and resolved, as are `inputs`
    directory: str
    arguments: tuple[str, ...]  # the compiler and its flags: no source, output or precompiled header
    inputs: frozenset[str]  # every file that it reads
    is_gcc: bool
    exports_symbols: bool = False  # whether the binary exports its symbols
