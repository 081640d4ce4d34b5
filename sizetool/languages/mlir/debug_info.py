"""Adds debug scopes to lowered IR, so that LLVM emits an accurate inline tree.

MLIR's own --ensure-debug-info-scope-on-llvm-func names every inlined body after its caller, and drops
the middle of a chain of calls. So each location is rewritten here, with a subprogram for every frame.
"""

import os
import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from sizetool.languages.mlir.text import SYMBOL_PATTERN, parse_symbol_name, quote_string

_LOCATION_ALIAS_DEFINITION = re.compile(rb"^(#loc\d*) = loc\((.*)\)$", re.MULTILINE)
_LOCATION_ALIAS = re.compile(rb"#loc\d*")
_FILE_LOCATION = re.compile(rb'"<stdin>":(\d+):(\d+)')
_FUNCTION = re.compile(
    rb"^  llvm\.func [^@\n]*(%s).*\{\n(?:(?!  \}).*\n)*+  \} loc\((#loc\d*)\)$" % SYMBOL_PATTERN, re.MULTILINE
)
_LOCATION_USE = re.compile(rb" loc\((#loc\d*)\)$", re.MULTILINE)


@dataclass(frozen=True)
class SourceFrame:
    """A location in the user's file, and the function that encloses it."""

    line: int
    column: int
    function: str
    function_line: int


FrameChain = tuple[SourceFrame, ...]  # innermost first
_UNKNOWN_CHAIN = (SourceFrame(0, 0, "", 0),)


def add_debug_scopes(lowered: bytes, path: str, locate: Callable[[int, int], SourceFrame | None]) -> bytes:
    """`lowered` is in the LLVM dialect, as printed with --mlir-print-debuginfo."""
    scopes = _DebugScopeBuilder(_parse_location_chains(lowered, locate), path)
    body = _FUNCTION.sub(scopes.rewrite_function, lowered)
    return b"\n".join([*scopes.definitions, body])


def _parse_location_chains(
    lowered: bytes, locate: Callable[[int, int], SourceFrame | None]
) -> dict[bytes, FrameChain]:
    """Map each alias to its frames. Aliases precede their uses. A fused location takes its first part."""
    chains: dict[bytes, FrameChain] = defaultdict(tuple)
    for alias, text in _LOCATION_ALIAS_DEFINITION.findall(lowered):
        if match := _FILE_LOCATION.match(text):
            frame = locate(int(match[1]), int(match[2]))
            chains[alias] = (frame,) if frame else ()
        else:
            parts = [chains[part] for part in _LOCATION_ALIAS.findall(text)]
            chains[alias] = sum(parts, ()) if text.startswith(b"callsite(") else next(filter(None, parts), ())
    return chains


class _DebugScopeBuilder:
    def __init__(self, chains: dict[bytes, FrameChain], path: str) -> None:
        self._chains = chains
        self._subprograms: dict[str, bytes] = {}
        directory, name = map(quote_string, os.path.split(path))
        self.definitions = [
            b"#st_file = #llvm.di_file<%s in %s>" % (name, directory),
            b"#st_unit = #llvm.di_compile_unit<id = distinct[1000000]<>, sourceLanguage = DW_LANG_C, "
            b'file = #st_file, producer = "MLIR", isOptimized = true, emissionKind = Full>',
            b"#st_type = #llvm.di_subroutine_type<callingConvention = DW_CC_normal>",
        ]

    def rewrite_function(self, function: re.Match[bytes]) -> bytes:
        """A pass may have created or renamed `function`, so its subprogram is the outermost frame."""
        function_chain = self._chains[function[2]] or _UNKNOWN_CHAIN
        subprogram = self._intern_subprogram(parse_symbol_name(function[1]), function_chain[-1].line)
        location_cache: dict[bytes, bytes] = {}

        def rewrite_location(use: re.Match[bytes]) -> bytes:
            if use[1] not in location_cache:
                *inlined_frames, outermost_frame = self._chains[use[1]] or _UNKNOWN_CHAIN
                text = self._format_scoped_location(subprogram, outermost_frame)
                for frame in reversed(inlined_frames):
                    callee = self._format_scoped_location(
                        self._intern_subprogram(frame.function, frame.function_line), frame
                    )
                    text = b"callsite(%s at %s)" % (callee, text)
                location_cache[use[1]] = b" loc(%s)" % text
            return location_cache[use[1]]

        body = function[0][: function.start(2) - function.start()]
        return b"%s%s)" % (
            _LOCATION_USE.sub(rewrite_location, body),
            self._format_scoped_location(subprogram, function_chain[-1]),
        )

    def _format_scoped_location(self, subprogram: bytes, frame: SourceFrame) -> bytes:
        return b'fused<%s>["":%d:%d]' % (subprogram, frame.line, frame.column)

    def _intern_subprogram(self, name: str, line: int) -> bytes:
        if name not in self._subprograms:
            index = len(self._subprograms)
            self._subprograms[name] = b"#st_function%d" % index
            self.definitions.append(
                b"#st_function%d = #llvm.di_subprogram<id = distinct[%d]<>, compileUnit = #st_unit, "
                b"scope = #st_file, name = %s, linkageName = %s, file = #st_file, line = %d, scopeLine = %d, "
                b'subprogramFlags = "Definition|Optimized", type = #st_type>'
                % (index, 1000001 + index, quote_string(name), quote_string(name), line, line)
            )
        return self._subprograms[name]
