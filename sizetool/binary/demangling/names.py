"""Converts C, C++ and Rust symbols to source-level names."""

import re
from collections.abc import Sequence

from sizetool.binary.demangling.demanglers import (
    MAX_DEMANGLED_LENGTH,
    demangle_with_limits,
    has_small_expansion,
)
from sizetool.binary.demangling.template_families import (
    estimate_demangled_length,
    get_cpp_family,
    get_rust_family,
)

_BASE_OUTPUT_BUDGET, _MAX_EXPANSION_RATIO = 8 * MAX_DEMANGLED_LENGTH, 64  # for all the names of one scan
_RUST_LEGACY = re.compile(r"_ZN\d.*17h[0-9a-f]{16}E")
_RUST_ESCAPE = re.compile(r"\$(?:([A-Z]{1,2})|u([0-9a-f]{2,4}))\$|\.\.|(?<![\w$])_(?=\$)")
_RUST_ESCAPE_CHARACTERS = {
    "SP": "@",
    "BP": "*",
    "RF": "&",
    "LT": "<",
    "GT": ">",
    "LP": "(",
    "RP": ")",
    "C": ",",
}
_RUST_CLOSURE = re.compile(r"\{\{closure\}\}|\{closure#\d+\}")
# Suffixes that a compiler appends to the partitions and clones of a function or variable.
_CLONE_SUFFIX = re.compile(
    r"cold|part|isra|constprop|lto_priv|llvm|__uniq|__part|localalias|specialized|eh|rel|\d+"
)
# The demanglers' prefixes for the entities that a compiler generates for a class, function or variable.
_SPECIAL_NAME_PREFIX = re.compile(
    r"(?:vtable|VTT|typeinfo(?: name| fn)?|guard variable|reference temporary(?: #\d+)?|transaction clone"
    r"|(?:TLS|thread-local) \w+ \w+|template parameter object) for "
    r"|(?:non-virtual|virtual|covariant return) thunk to |construction vtable for .*-in-"
)


def strip_symbol_suffixes(symbol: str) -> str:
    """Return `symbol` without its version and clone suffixes: `f.part.0.cold` and `f@@V2` both give `f`."""
    if "@" in symbol:
        symbol = symbol.partition("@")[0] or symbol
    if "." not in symbol:
        return symbol
    if legacy_match := _RUST_LEGACY.match(symbol):
        return legacy_match[0]
    if symbol.startswith(("_Z", "_R")):  # these manglings contain no dot
        return symbol.partition(".")[0]
    parts = symbol.split(".")
    while len(parts) > 1 and _CLONE_SUFFIX.fullmatch(parts[-1]):
        parts.pop()
    return ".".join(parts) or symbol


def demangle_symbol(symbol: str) -> str:
    """Demangle `symbol` without its suffixes or Rust hash. It stays mangled if no demangler accepts it."""
    symbol = strip_symbol_suffixes(symbol)
    return _try_demangle(symbol) or symbol


class Demangler:
    """Demangles many symbols within an output budget. Once it is exhausted, only small names are expanded."""

    def __init__(self) -> None:
        self._remaining_budget = _BASE_OUTPUT_BUDGET

    def demangle_symbol(self, symbol: str) -> str:
        symbol = strip_symbol_suffixes(symbol)
        name = _try_demangle(symbol) if self._remaining_budget > 0 or has_small_expansion(symbol) else symbol
        self._remaining_budget += _MAX_EXPANSION_RATIO * len(symbol) - (
            MAX_DEMANGLED_LENGTH if name is None else len(name)
        )
        return name or symbol

    def compute_family(self, symbol: str) -> str:
        return compute_family(symbol, self.demangle_symbol(symbol))


def demangle_all(symbols: Sequence[str]) -> list[str]:
    return list(map(Demangler().demangle_symbol, symbols))


def _try_demangle(symbol: str) -> str | None:
    """Return None if demangling exceeded a limit. Symbols estimated to be too long are returned unchanged."""
    if not symbol.startswith(("_Z", "_R")) or (
        len(symbol) > 128 and estimate_demangled_length(symbol) > MAX_DEMANGLED_LENGTH
    ):
        return symbol
    name = demangle_with_limits(symbol)
    if name and name != symbol and _is_legacy_rust(symbol):
        return _RUST_ESCAPE.sub(_decode_rust_escape, name[:-19])
    return name


def compute_family(symbol: str, demangled: str | None = None) -> str:
    """Return the qualified name of `symbol`'s template or function, without arguments or parameters.

    A vtable or typeinfo gives its class, a thunk its function, and a guard its variable.
    Pass `demangled` if `demangle_symbol(symbol)` has already been computed.
    """
    name = demangle_symbol(symbol) if demangled is None else demangled
    if not symbol.startswith(("_Z", "_R")) or name.startswith("_Z"):
        return name
    if is_rust(symbol):
        return _RUST_CLOSURE.sub("{closure}", get_rust_family(name))
    if symbol.startswith(("_ZT", "_ZG")) and (special_prefix := _SPECIAL_NAME_PREFIX.match(name)):
        name = name[special_prefix.end() :]
    return get_cpp_family(name)


def is_rust(symbol: str) -> bool:
    return symbol.startswith("_R") or ("17h" in symbol and _is_legacy_rust(strip_symbol_suffixes(symbol)))


def _is_legacy_rust(symbol: str) -> bool:
    """Legacy Rust symbols use the C++ mangling, with a hash as the last component."""
    return symbol[-20:-17] == "17h" and bool(_RUST_LEGACY.fullmatch(symbol))


def _decode_rust_escape(match: re.Match[str]) -> str:
    if match[2]:
        character = chr(int(match[2], 16))
        return character if character.isprintable() else match[0]  # snapshot strings end at a NUL
    return _RUST_ESCAPE_CHARACTERS.get(match[1], match[0]) if match[1] else {"..": "::", "_": ""}[match[0]]
