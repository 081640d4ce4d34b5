"""Chooses the spelling of an attribute: the user's, an existing project macro, or a new macro."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

from sizetool.languages.cxx.project import CxxProject
from sizetool.languages.cxx.rewriting.portable_macros import (
    ATTRIBUTE_MACROS,
    MacroRegistry,
    build_static_macro,
)
from sizetool.languages.cxx.syntax.cursors import Kind, get_kind
from sizetool.languages.cxx.syntax.includes import IncludeAnalysis, find_include_guard, is_always_defined
from sizetool.languages.cxx.syntax.macro_index import DEFINE_DIRECTIVE
from sizetool.languages.cxx.syntax.macros import expand_object_like_macro
from sizetool.languages.cxx.syntax.tokens import SourceText, is_identifier
from sizetool.languages.cxx.syntax.translation_unit import ParsedUnit

_ATTRIBUTE_SYNTAX_WORDS = frozenset({"attribute", "gnu", "clang", "declspec"})
_UNDEF_DIRECTIVE = re.compile(r"#[ \t]*undef[ \t]+(\w+)")
_SUPPORTED_ATTRIBUTES = ("noinline", "cold", "noreturn")


@dataclass(frozen=True)
class AttributeSpelling:
    code: str
    # Whether it uses [[ ]], which is valid in fewer positions than __attribute__.
    is_standard_syntax: bool = False


@dataclass(frozen=True)
class _AttributeMacro:
    name: str
    path: str
    offset: int
    attributes: frozenset[str]
    is_standard_syntax: bool


@dataclass(frozen=True)
class _UnitMacros:
    """The attribute macros of a translation unit. It holds no cursor, so that the parse can be freed."""

    macros: list[_AttributeMacro]
    texts: list[SourceText]

    @cached_property
    def undefined_names(self) -> dict[str, set[str]]:
        """The names that each file undefines."""
        return {
            text.path: set(_UNDEF_DIRECTIVE.findall(text.code)) for text in self.texts if "undef" in text.code
        }


class AttributeFormatter:
    def __init__(self, program: CxxProject, attribute: str | None, registry: MacroRegistry) -> None:
        self.registry = registry
        self._program = program
        self._user_attribute = attribute and attribute.strip().encode().decode("latin-1")
        self._unit_macros: WeakKeyDictionary[ParsedUnit, _UnitMacros] = WeakKeyDictionary()
        self._visibility_cache: dict[tuple[_AttributeMacro, str, int], bool] = {}

    def format_attributes(
        self,
        parse: ParsedUnit,
        text: SourceText,
        offset: int,
        attributes: Sequence[str],
        *,
        gnu_only: bool = False,
        maybe_unused: bool = False,
    ) -> AttributeSpelling:
        """`attributes` starts with noinline. Set `gnu_only` where [[ ]] is invalid or appertains to a type.

        `maybe_unused` is for a static C function, without `inline`, that some unit may not call.
        """
        if parse not in self._unit_macros:
            self._unit_macros[parse] = self._find_attribute_macros(parse)
        macros = self._unit_macros[parse].macros
        spellings: dict[str, str] = {}  # keyed by the first attribute that each provides
        remaining, is_standard_syntax = list(attributes), False
        if self._user_attribute and not self._is_undefined_name(parse, self._user_attribute):
            is_standard_syntax = "[[" in self._user_attribute or any(
                macro.is_standard_syntax for macro in macros if macro.name == self._user_attribute
            )
            if is_standard_syntax and (gnu_only or maybe_unused):
                is_standard_syntax = False
            else:
                spellings[remaining.pop(0)] = self._user_attribute
        elif self._user_attribute:
            name = self.registry.register_macro(ATTRIBUTE_MACROS["noinline"], self._user_attribute)
            if not maybe_unused:
                spellings[remaining.pop(0)] = name
            else:
                macros = [macro for macro in macros if "noinline" not in macro.attributes]
        for macro in sorted(macros, key=lambda macro: self._rank_macro(macro, text)):
            is_first = not spellings and "noinline" in macro.attributes
            is_allowed = not macro.is_standard_syntax or (
                is_first and not gnu_only and 0 not in self._program.list_standards(text.path)
            )
            if (
                is_allowed
                and macro.attributes <= set(remaining)
                and self._is_visible(parse, macro, text, offset)
            ):
                spellings[min(macro.attributes, key=attributes.index)] = macro.name
                remaining = [name for name in remaining if name not in macro.attributes]
                is_standard_syntax |= macro.is_standard_syntax
        if maybe_unused:
            noinline_spelling = spellings.get("noinline", "")
            name = (
                f"{self._user_attribute}_MAYBE_UNUSED"
                if self._user_attribute and is_identifier(self._user_attribute)
                else ""
            )
            spellings["noinline"] = self.registry.register_macro(build_static_macro(noinline_spelling), name)
        for name in remaining:
            if name not in spellings:
                spellings[name] = self.registry.register_macro(ATTRIBUTE_MACROS[name])
        return AttributeSpelling(
            " ".join(spellings[name] for name in attributes if name in spellings), is_standard_syntax
        )

    def _is_undefined_name(self, parse: ParsedUnit, word: str) -> bool:
        return is_identifier(word) and word not in self._program.macros and word not in parse.toolchain.macros

    def _rank_macro(self, macro: _AttributeMacro, text: SourceText) -> tuple[object, ...]:
        attribute_index = min(map(_SUPPORTED_ATTRIBUTES.index, macro.attributes))
        is_external = not self._program.contains_path(macro.path)
        return (
            attribute_index,
            -len(macro.attributes),
            is_external,
            macro.name not in text.code,
            len(macro.name),
            macro.name,
        )

    def _find_attribute_macros(self, parse: ParsedUnit) -> _UnitMacros:
        """Search the source text, since visiting every macro cursor would take longer than the parse."""
        texts = [self._program.texts[path] for path in parse.user_files]
        pending = [(text.path, match) for text in texts for match in DEFINE_DIRECTIVE.finditer(text.code)]
        macros, search_terms = [], list(_SUPPORTED_ATTRIBUTES)
        while search_terms:  # a macro may be defined in terms of another
            pattern = re.compile("|".join(search_terms))
            candidates = [(path, match) for path, match in pending if pattern.search(match[2])]
            pending = [(path, match) for path, match in pending if not pattern.search(match[2])]
            new_macros = [
                macro
                for path, match in candidates
                if (macro := _read_attribute_macro(parse, path, match.start(1)))
            ]
            macros += new_macros
            search_terms = [macro.name for macro in new_macros]
        return _UnitMacros(macros, texts)

    def _is_visible(self, parse: ParsedUnit, macro: _AttributeMacro, text: SourceText, offset: int) -> bool:
        key = (macro, text.path, len(text.list_directives(0, offset)))
        if key not in self._visibility_cache:
            self._visibility_cache[key] = self._is_defined(
                parse, macro, text, offset
            ) and not self._is_removed_by_undef(parse, macro, text, offset)
        return self._visibility_cache[key]

    def _is_defined(self, parse: ParsedUnit, macro: _AttributeMacro, text: SourceText, offset: int) -> bool:
        current_branches = text.get_branches_at(offset)
        for index, word in enumerate(text.spellings[: text.get_token_index(offset)]):
            if (
                word == macro.name
                and (use_branches := text.get_branches_at(text.start_offsets[index]))
                == current_branches[: len(use_branches)]
            ):
                return True  # the file already uses the macro
        defining_text = self._program.texts[macro.path]
        if not is_always_defined(defining_text, macro.name, find_include_guard(defining_text)):
            return False
        if defining_text is text:
            return all(
                directive.start < offset
                for directive in defining_text.directives
                if directive.spellings[:2] == ("define", macro.name)
            )
        return IncludeAnalysis(parse, self._program.texts).is_always_included(
            defining_text.path, text, offset
        )

    def _is_removed_by_undef(
        self, parse: ParsedUnit, macro: _AttributeMacro, text: SourceText, offset: int
    ) -> bool:
        """Some libraries `#undef` their macros at the end, so only code that uses one can use another."""
        for path, names in self._unit_macros[parse].undefined_names.items():
            if macro.name not in names:
                continue
            undefining_text = self._program.texts[path]
            start = macro.offset if path == macro.path else 0
            end = offset if undefining_text is text else len(undefining_text.code)
            if any(
                directive.spellings == ("undef", macro.name)
                for directive in undefining_text.list_directives(start, end)
            ):
                may_be_included = IncludeAnalysis(parse, self._program.texts).is_possibly_included(
                    path, text, offset
                )
                if undefining_text is text or names.isdisjoint(
                    text.spellings[text.get_token_index(offset) if may_be_included else 0 :]
                ):
                    return True
        return False


def _read_attribute_macro(parse: ParsedUnit, path: str, offset: int) -> _AttributeMacro | None:
    """Return the macro defined at `offset`, if it is active and expands to supported attributes only."""
    cursor = parse.get_cursor(path, offset)
    if cursor is None or get_kind(cursor) is not Kind.MACRO_DEFINITION:
        return None
    words = expand_object_like_macro(cursor)
    names = frozenset(word.strip("_") for word in words if is_identifier(word)) - _ATTRIBUTE_SYNTAX_WORDS
    if words[:1] not in (("__attribute__",), ("[",)) or not names or not names <= set(_SUPPORTED_ATTRIBUTES):
        return None
    return _AttributeMacro(cursor.spelling, path, offset, names, "[" in words)
