"""The precondition of every edit that the code does not depend on its stack frame or its caller."""

import re
from collections.abc import Iterable
from functools import cached_property

from sizetool.analysis.inlining.definitions import SourceFunction
from sizetool.languages.cxx.project import CxxProject
from sizetool.languages.cxx.syntax.declarations import find_definition_tokens, find_function_name
from sizetool.languages.cxx.syntax.macro_index import compile_name_pattern
from sizetool.protocols.transformation import PreconditionError

_MATH_FUNCTIONS = (
    "a?(sin|cos|tan)h?|atan2|sincos|cbrt|sqrt|ceil|floor|trunc|(ll?)?(round|rint)|roundeven|nearbyint|copysign"
    "|erfc?|exp(2|10|m1)?|log(2|10|1p|b)?|ilogb|f(abs|dim|ma|max|min|mod)|frexp|ldexp|modf|hypot|[lt]gamma|powi?"
    "|next(after|toward)|rem(ainder|quo)|scalbl?n|huge_val|inf|nans?|signbit|finite|arg|proj|conj|real|imag"
)
# The builtins whose result is the same in any function. Others, known or not, are refused.
_FRAME_INDEPENDENT_BUILTIN = re.compile(
    rf"c?({_MATH_FUNCTIONS})(f|l|q|f\d+x?)?|(c|ll?)?abs[fl]?|is_?[a-z_]+"
    r"|fpclassify|classify_type|complex|tgmath|flt_rounds"
    r"|(clz|ctz|clrsb|ffs|popcount|parity)(s|ll?|g)?|(bswap|bitreverse|rotate(left|right))\d+|stdc_\w+"
    r"|[su]?(add|sub|mul)(ll?)?_overflow(_p)?|(add|sub)c(b|s|ll?)?|_*w?(mem|str|stp|wcs)\w+|bcmp|bzero|bcopy"
    r"|_*v?(f|s|sn)?(printf|scanf)\w*|f?put(s|c|char)|fwrite|(m|c|re)alloc|free|operator_(new|delete)|abort|exit"
    r"|expect\w*|unpredictable|assume\w*|unreachable|(debug|verbose_)?trap|prefetch|constant_p|choose_expr"
    r"|types_compatible_p|offsetof|addressof|launder|bit_cast|(dynamic_)?object_size|align_(up|down)|va_list"
    r"|va_(arg|copy|end)|FILE|FILE_NAME|LINE|COLUMN|FUNCTION|source_location|char_memchr|shuffle\w*|convertvector"
    r"|(ia32|neon|sve|altivec|vsx|vec|rvv|avr|elementwise|reduce|nontemporal|cpu|coro)_\w+|_*clear_cache"
    r"|arm_(nop|wf[ie]|sev|[di][ms]b|clz|rbit|[su]sat|ldrex|strex|clrex|crc32\w+)"
)
_FRAME_DEPENDENT_LIBRARY_NAME = re.compile(
    r"_*(alloca|strn?dupa|(sig)?setjmp|vfork|(get|swap)context|backtrace|Unwind_Backtrace|unw_getcontext)"
    r"|(basic_)?stacktrace|_(AddressOf)?ReturnAddress"
)
_CALLER_ADDRESS_BUILTIN = re.compile(r"\b__builtin_(return_address|frame_address|dwarf_cfa|stack_address)\b")
_ASM_KEYWORDS = frozenset({"asm", "__asm", "__asm__"})
_FRAME_REGISTER = re.compile(
    r"\b([er]?[sb]p|[mp]sp|__SP_[HL]__|fp|lr|ra|pc|x29|x30|r1[345]|mflr|push\w*|pop[lqf]*|ret[a-z]?)\b", re.I
)


class FrameAnalysis:
    """Uses tokens and all macro definitions, so that the result is valid in other configurations too."""

    def __init__(self, project: CxxProject) -> None:
        self._project = project
        self._frame_dependencies: dict[SourceFunction, str] = {}

    def check_functions(self, function: SourceFunction, callees: Iterable[SourceFunction]) -> None:
        """Raise `PreconditionError` if `function` or one of its inlined `callees` depends on its frame."""
        for checked in (function, *callees):
            if checked not in self._frame_dependencies:
                text = self._project.texts[checked.path]
                tokens = find_definition_tokens(text, checked.line)
                self._frame_dependencies[checked] = self.find_frame_dependency(
                    text.spellings[tokens.start : tokens.stop]
                )
            if dependency := self._frame_dependencies[checked]:
                description = "it" if checked is function else f"{checked.name}, which is inlined into it,"
                raise PreconditionError(
                    f"{description} uses {dependency}, which may depend on the stack frame or the caller"
                )

    def find_frame_dependency(self, spellings: Iterable[str]) -> str:
        """A construct that `spellings` may expand to and that may depend on the frame; empty if none."""
        reachable_tokens = self._project.macros.collect_reachable_tokens(spellings)
        has_assembly = not _ASM_KEYWORDS.isdisjoint(reachable_tokens)
        for spelling in sorted(reachable_tokens):
            if spelling.startswith("__builtin_") and not _FRAME_INDEPENDENT_BUILTIN.fullmatch(spelling, 10):
                return spelling
            if (
                _FRAME_DEPENDENT_LIBRARY_NAME.fullmatch(spelling)
                or spelling in self._caller_dependent_functions
            ):
                return spelling
            if (
                has_assembly
                and spelling[0] == '"'
                and (register := _FRAME_REGISTER.search(spelling.replace("\\", " ")))
            ):
                return f"inline assembly with {register[0]}"
        return ""

    @cached_property
    def _caller_dependent_functions(self) -> set[str]:
        """The names of the project's functions that read their return address or frame address."""
        project = self._project
        macro_pattern = compile_name_pattern(project.macros.find_macros_matching(_CALLER_ADDRESS_BUILTIN))
        names = set()
        for text in map(project.texts.__getitem__, project.user_files):
            for pattern in (_CALLER_ADDRESS_BUILTIN, macro_pattern):
                tokens = (text.find_token(match.start()) for match in pattern.finditer(text.code))
                names |= {
                    find_function_name(text, token, project.macros) for token in tokens if token is not None
                }
        return names - {""}
