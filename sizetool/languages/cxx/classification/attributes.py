"""The attributes that decide where a function's code is placed, or how it is compiled or instrumented."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from sizetool.analysis.inlining.definitions import SourceFunction
from sizetool.languages.cxx.classification.definitions import strip_qualifiers
from sizetool.languages.cxx.project import CxxProject
from sizetool.languages.cxx.syntax.declarations import find_function_name, find_head_tokens, is_prototype
from sizetool.languages.cxx.syntax.macro_index import (
    ATTRIBUTE_KEYWORDS,
    ExpansionLimitError,
    compile_name_pattern,
)
from sizetool.languages.cxx.syntax.tokens import SourceText, is_identifier

# These have no effect on code that is inlined into the function. Any other attribute is assumed to have one.
_NEUTRAL_ATTRIBUTE = re.compile(
    r"no_?(inline|ipa|clone|return|throw|debug|discard|alias|escape|vtable|merge|icf|plt|unique_address|destroy)"
    r"|(always_|force|gnu_)inline|artificial|cold|hot|minsize|(maybe_un|un)?used|retain|warn_unused(_result)?"
    r"|deprecated|unavailable|availability|warning|error|(type_)?visibility|dll(ex|im)port|weak(ref)?|alias"
    r"|symver|selectany|externally_visible|internal_linkage|exclude_from_explicit_instantiation|abi_tag"
    r"|const|pure|leaf|malloc|allocator|alloc_(size|align)|restrict|(returns_)?nonnull|format(_arg)?|sentinel"
    r"|access|align(ed)?|assume(_aligned)?|packed|may_alias|mode|(ext_)?vector_(size|type)|nonstring|cleanup"
    r"|(con|de)structor|init_priority|tls_model|(un)?likely|fallthrough|lifetimebound|reinitializes|annotate"
    r"|enable_if|diagnose_if|overloadable|not_tail_called|disable_tail_calls|preserve_(most|all)|suppress"
    r"|cdecl|stdcall|fastcall|regparm|(ms|sysv|trivial)_abi|analyzer_noreturn|standalone_debug|preferred_name"
    r"|owner|pointer|empty_bases|\w*(capability|lock|guarded_by|thread_safety)\w*|acquired_(after|before)"
)
# A prototype is found by searching for these, since no debug info points to it.
_PROTOTYPE_ATTRIBUTE = re.compile(
    r"\b_*(section|code_seg|target(_clones|_version)?|no_?sanitize\w*|no_address_safety_analysis|optimize|optnone"
    r"|disable_sanitizer_instrumentation|no_(profile_)?instrument_function|no_stack_protector|no_split_stack"
    r"|interrupt\w*|isr|signal|naked|no_caller_saved_registers|cmse_nonsecure_entry|patchable_function_entry"
    r"|xray_\w+|nocf_check|zero_call_used_regs|flatten|ramfunc)_*\b"
)
_ATTRIBUTE_START = re.compile(r"__attribute|__declspec|\[\[")
_ATTRIBUTE_PRAGMA = re.compile(
    r"(GCC|clang) (target|optimize|section text|attribute|push_options|\w+_options)\b(.*)"
)
_PRAGMA_OPERATOR = re.compile(r"(GCC|clang)\s+(target|optimize|section|attribute\s+push)")
_PRAGMA_END = re.compile(r'pop|reset_options|= ?""|optimize on')
_MAX_LOOKBEHIND = 400  # characters before an attribute name that are searched for the start of its list


class AttributeIndex:
    """Uses tokens and all macro definitions, since most callers are in units that are not parsed."""

    def __init__(self, project: CxxProject) -> None:
        self._project = project
        self._attributes_by_function: dict[SourceFunction, frozenset[str]] = {}
        self._pragmas_by_path: dict[str, list[tuple[int, str]]] = {}

    def get_attributes(self, function: SourceFunction) -> frozenset[str]:
        """The non-neutral attributes, with arguments, of the definition and prototypes of `function`."""
        if function not in self._attributes_by_function:
            text = self._project.texts[function.path]
            attributes = self._read_attributes(text, function.line) | self._find_pragma(text, function.line)
            self._attributes_by_function[function] = frozenset(
                attributes | self._prototype_attributes.get(strip_qualifiers(function.name), set())
            )
        return self._attributes_by_function[function]

    def _read_attributes(self, text: SourceText, line: int) -> set[str]:
        tokens, macros = find_head_tokens(text, line), self._project.macros
        spellings = text.spellings[tokens.start : tokens.stop]
        if macros.collect_reachable_tokens(spellings).isdisjoint({*ATTRIBUTE_KEYWORDS, "["}):
            return set()
        try:
            attributes = iter_attributes(macros.expand_alternatives(spellings))
        except ExpansionLimitError as error:
            return {f"the macro {error}, which is too large to read"}
        return {name + arguments for name, arguments in attributes if not _NEUTRAL_ATTRIBUTE.fullmatch(name)}

    def _find_pragma(self, text: SourceText, line: int) -> set[str]:
        """The pragma that applies attributes to the functions at `line`, if one is active."""
        if text.path not in self._pragmas_by_path:
            directives = text.directives if "pragma" in text.code else ()
            pragmas = [
                (each.start, " ".join(each.spellings[1:])) for each in directives if each.keyword == "pragma"
            ]
            pragmas = [
                (start, code)
                for start, code in pragmas
                if _ATTRIBUTE_PRAGMA.match(code) and "push_" not in code
            ]
            macro_uses = ((match.start(), match[0]) for match in self._pragma_macros.finditer(text.code))
            self._pragmas_by_path[text.path] = sorted(
                [*pragmas, *(use for use in macro_uses if text.find_token(use[0]) is not None)]
            )
        preceding_pragmas = [
            code for start, code in self._pragmas_by_path[text.path] if text.get_line_number(start) < line
        ]
        return {f"#pragma {code}" for code in preceding_pragmas[-1:] if not _PRAGMA_END.search(code)}

    @cached_property
    def _pragma_macros(self) -> re.Pattern[str]:
        return compile_name_pattern(self._project.macros.find_macros_matching(_PRAGMA_OPERATOR))

    @cached_property
    def _prototype_attributes(self) -> dict[str, set[str]]:
        """By unqualified function name."""
        project, macros = self._project, self._project.macros
        attribute_macros = macros.find_macros_matching(_ATTRIBUTE_START)
        macro_pattern = compile_name_pattern(
            attribute_macros & macros.find_macros_matching(_PROTOTYPE_ATTRIBUTE)
        )
        attributes: dict[str, set[str]] = defaultdict(set)
        for text in map(project.texts.__getitem__, project.user_files):
            offsets = [match.start() for match in macro_pattern.finditer(text.code)]
            for match in _PROTOTYPE_ATTRIBUTE.finditer(text.code):
                window_start = max(match.start() - _MAX_LOOKBEHIND, 0)
                prefix = text.code[window_start : match.start()].rpartition(";")[2]
                if _ATTRIBUTE_START.search(prefix) or not attribute_macros.isdisjoint(
                    re.findall(r"(\w+)\s*\(", prefix)
                ):
                    offsets.append(match.start())
            for offset in offsets:
                token = text.find_token(offset)
                if token is not None and is_prototype(text, token):
                    name = find_function_name(text, token, macros)
                    attributes[name] |= self._read_attributes(text, text.get_line_number(offset))
        attributes.pop("", None)
        return attributes


def iter_attributes(spellings: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield (name, arguments) per attribute in the expanded `spellings`, without scope or underscores."""
    for start, end in iter_attribute_lists(spellings):
        item_depth = 1 if spellings[start] == "__declspec" else 2
        depth, name, arguments = 0, "", ""
        first_bracket = start if spellings[start] == "[" else start + 1
        for spelling in spellings[first_bracket:end]:
            depth -= spelling in ")]"
            if depth < item_depth or (depth == item_depth and spelling == ","):
                if name:
                    yield name, arguments
                name = arguments = ""
            elif depth == item_depth and is_identifier(spelling):
                name = spelling.strip("_")
            elif spelling not in ("::", ":"):
                arguments += spelling
            depth += spelling in "(["


def iter_attribute_lists(spellings: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The start and end index of each `__attribute__((…))`, `__declspec(…)` and `[[…]]`."""
    start, depth = -1, 0
    for index, spelling in enumerate(spellings):
        next_spelling = "".join(spellings[index + 1 : index + 2])
        if start < 0 and (
            (spelling in ATTRIBUTE_KEYWORDS and next_spelling == "(") or spelling == next_spelling == "["
        ):
            start = index
        if start >= 0:
            depth += (spelling in "([") - (spelling in ")]")
            if depth == 0 and index > start:
                yield start, index + 1
                start = -1
