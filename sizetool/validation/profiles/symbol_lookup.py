"""Resolves the function names that valgrind and perf print."""

from functools import cache

from sizetool.binary.demangling.demanglers import demangle_with_gnu
from sizetool.binary.demangling.names import compute_family, demangle_symbol, strip_symbol_suffixes
from sizetool.binary.demangling.template_families import get_cpp_family
from sizetool.binary.elf.functions import FunctionTable


def find_family_rows(functions: FunctionTable, name: str) -> list[int]:
    """The rows of all functions in the template family of `name`, which may be mangled."""
    name = _strip_clone_suffix(name)
    key = (
        compute_family(name) if name.startswith(("_Z", "_R")) else get_cpp_family(strip_symbol_suffixes(name))
    )
    return functions.rows_by_family.get(key) or functions.rows_by_family.get(name, [])


def select_exact_matches(functions: FunctionTable, rows: list[int], name: str) -> list[int]:
    """The `rows` that demangle to `name` with GNU's demangler, which valgrind uses; all if none does."""
    if len(rows) < 2:
        return rows
    name = _strip_clone_suffix(name)
    return [row for row in rows if name in map(_demangle_like_gnu, functions.names[row])] or rows


def _strip_clone_suffix(name: str) -> str:
    return name.partition(" [clone ")[0]


@cache
def _demangle_like_gnu(symbol: str) -> str:
    symbol = strip_symbol_suffixes(symbol)
    return symbol if demangle_symbol(symbol) == symbol else demangle_with_gnu(symbol)
