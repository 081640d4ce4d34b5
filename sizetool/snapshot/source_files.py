"""The source file of each symbol, and the stored names of the files that are not from debug info."""

from collections.abc import Iterable

import numpy as np

from sizetool.snapshot.tables import LineSteps, OriginColumns, RowIndices, SymbolColumns, find_step_indices

NO_DEBUG_INFO = "[no debug info]"
# A string whose only user is code that LTO inlined from another file. Either file may define it.
AMBIGUOUS_FILE = "[ambiguous file]"
_UNKNOWN_DIRECTORY = f"{NO_DEBUG_INFO}/"


def format_symbol_table_file(base_name: str) -> str:
    """Return the entry for a file that only an `STT_FILE` symbol names, so that its directory is unknown."""
    return _UNKNOWN_DIRECTORY + base_name


def parse_symbol_table_file(file: str) -> str | None:
    """Return the base name in `file` if it is a result of `format_symbol_table_file`, and otherwise None."""
    return file.removeprefix(_UNKNOWN_DIRECTORY) if file.startswith(_UNKNOWN_DIRECTORY) else None


def is_debug_info_path(file: str) -> bool:
    return file != AMBIGUOUS_FILE and parse_symbol_table_file(file) is None


def has_debug_info_paths(files: Iterable[str]) -> bool:
    return any(map(is_debug_info_path, files))


def locate_definitions(
    symbols: SymbolColumns, origins: OriginColumns, lines: LineSteps
) -> tuple[RowIndices, RowIndices]:
    """By symbol: the file and line of its declaration, or else of its first byte."""
    first_step, is_declared = (
        find_step_indices(lines.start, np.maximum(symbols.position, 0)),
        origins.file >= 0,
    )
    return np.where(is_declared, origins.file, lines.file[first_step]), np.where(
        is_declared, origins.line, lines.line[first_step]
    )
