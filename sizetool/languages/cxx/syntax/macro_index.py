"""Every definition of every macro, in whichever configuration it applies.

A parse covers one configuration. An edit must also be correct under each other definition of a macro.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from sizetool.languages.cxx.syntax.includes import find_include_guard, is_default_definition, iter_conditions
from sizetool.languages.cxx.syntax.tokens import SourceTextCache, is_identifier, split_tokens

ATTRIBUTE_KEYWORDS = frozenset({"__attribute__", "__attribute", "__declspec"})
DEFINE_DIRECTIVE = re.compile(r"#[ \t]*define[ \t]+(\w+)((?:\\\r?\n|[^\n])*)")
_FEATURE_TEST = re.compile(r"\b(?!defined\b)\w+ \([^()]*\)")  # such as __has_attribute(noreturn)
_TOOLCHAIN_IDENTIFIER = re.compile(r"defined|__(?!OPTIMIZE)\w+|_MSC_VER|_WIN\d+")
_MAX_EXPANSION_TOKENS = 20_000


class ExpansionLimitError(Exception):
    """The alternative expansions of a token sequence exceed `_MAX_EXPANSION_TOKENS`."""


@dataclass(frozen=True)
class MacroDefinition:
    parameters: tuple[str, ...] | None  # None for an object-like macro
    body: tuple[str, ...]
    path: str  # empty for the command line
    offset: int


class MacroIndex:
    def __init__(self, texts: SourceTextCache, paths: Iterable[str], macro_options: Iterable[str]) -> None:
        """`macro_options` are the values of -D options."""
        self._texts = texts
        self._sources: dict[str, list[tuple[str, str, int]]] = defaultdict(list)  # text, path and offset
        self._definitions: dict[str, list[MacroDefinition]] = {}
        self._closures: dict[str, frozenset[str]] = {}
        for path in paths:
            for match in DEFINE_DIRECTIVE.finditer(texts[path].code):
                self._sources[match[1]].append((match[2], path, match.start()))
        for option in macro_options:
            head, equals, value = option.partition("=")
            name, parenthesis, parameters = head.partition("(")
            self._sources[name].append((f"{parenthesis}{parameters} {value if equals else 1}", "", 0))
        for name in ATTRIBUTE_KEYWORDS:  # glibc and others define them as empty for compilers that lack them
            self._sources.pop(name, None)

    def __contains__(self, name: str) -> bool:
        return name in self._sources

    def get_definitions(self, name: str) -> list[MacroDefinition]:
        if name not in self._definitions:
            self._definitions[name] = [_parse_definition(*source) for source in self._sources.get(name, ())]
        return self._definitions[name]

    def collect_reachable_tokens(self, spellings: Iterable[str]) -> set[str]:
        """`spellings` and the tokens reachable through any definition of their macros, except parameters."""
        collected = set(spellings)
        return collected.union(
            *(self._get_closure(spelling) for spelling in collected if spelling in self._sources)
        )

    def _get_closure(self, name: str) -> frozenset[str]:
        if name not in self._closures:
            seen: set[str] = set()
            pending = [name]
            while pending:
                for definition in self.get_definitions(pending.pop()):
                    new_spellings = set(definition.body).difference(definition.parameters or (), seen)
                    seen |= new_spellings
                    pending += filter(self.__contains__, new_spellings)
            self._closures[name] = frozenset(seen)
        return self._closures[name]

    def iter_definitions(self, spellings: Iterable[str]) -> Iterator[tuple[str, MacroDefinition]]:
        """Yield (name, definition) for each definition of each macro reachable from `spellings`."""
        for name in sorted(filter(self.__contains__, self.collect_reachable_tokens(spellings))):
            yield from ((name, definition) for definition in self.get_definitions(name))

    def find_macros_matching(self, pattern: re.Pattern[str]) -> set[str]:
        """The macros that may expand, directly or transitively, to text that matches `pattern`."""
        names: set[str] = set()
        sources = self._sources
        while new_names := {
            name
            for name in sources.keys() - names
            if any(pattern.search(source[0]) for source in sources[name])
        }:
            names |= new_names
            pattern = compile_name_pattern(new_names)
        return names

    def is_configurable(self, name: str) -> bool:
        """Whether `name`, or a macro reachable from it, has a conditional definition or differing ones."""
        return any(
            self._is_conditional(definition) or definition.body != self.get_definitions(macro)[0].body
            for macro, definition in self.iter_definitions([name])
        )

    def is_option_dependent(self, name: str) -> bool:
        """Whether the expansion of `name` depends on more than the compiler, language and platform."""
        for macro, definition in self.iter_definitions([name]):
            conditions = iter_conditions(self._texts[definition.path], definition.offset)
            condition_text = " ".join(
                spelling for condition in conditions for spelling in condition.spellings[1:]
            )
            names = set(filter(is_identifier, _FEATURE_TEST.sub("", condition_text).split())) - {macro}
            if not definition.path or not all(map(_TOOLCHAIN_IDENTIFIER.fullmatch, names)):
                return True
        return False

    def _is_conditional(self, definition: MacroDefinition) -> bool:
        text = self._texts[definition.path]
        return not definition.path or text.get_branches_at(definition.offset) not in (
            (),
            find_include_guard(text),
        )

    def is_default(self, name: str, definition: MacroDefinition) -> bool:
        """Whether `definition` is inside `#ifndef name`, so that a build may override it."""
        return is_default_definition(self._texts[definition.path], name, definition.offset)

    def expand_alternatives(self, spellings: Sequence[str], active_macros: Collection[str] = ()) -> list[str]:
        """Replace each macro in `spellings` by all its expansions in turn. Raises `ExpansionLimitError`."""
        expansion: list[str] = []
        index = 0
        while index < len(spellings):
            spelling, end = spellings[index], index + 1
            index += 1
            if spelling not in self._sources or spelling in active_macros:
                expansion.append(spelling)
                continue
            for parameters, body in dict.fromkeys(
                (macro.parameters, macro.body) for macro in self.get_definitions(spelling)
            ):
                if parameters is None:
                    expansion += self.expand_alternatives(body, {*active_macros, spelling})
                elif spellings[index : index + 1] in (["("], ("(",)):
                    arguments, end = split_arguments(spellings, index, len(parameters))
                    values = (
                        self.expand_alternatives([spellings[i] for i in each], active_macros)
                        for each in arguments
                    )
                    bindings = dict(zip(parameters, values, strict=True))
                    substituted = [token for each in body for token in bindings.get(each, [each])]
                    expansion += self.expand_alternatives(
                        _apply_token_pasting(substituted), {*active_macros, spelling}
                    )
                else:
                    expansion.append(spelling)
                if len(expansion) > _MAX_EXPANSION_TOKENS or len(active_macros) > 64:
                    raise ExpansionLimitError(spelling)
            index = end
        return expansion


def compile_name_pattern(names: Iterable[str]) -> re.Pattern[str]:
    """A pattern for any of `names` as a whole word."""
    return re.compile(rf"\b(?:{'|'.join(sorted(names)) or '(?!)'})\b")


def split_arguments(
    spellings: Sequence[str], open_index: int, argument_count: int
) -> tuple[list[list[int]], int]:
    """The token indices of each argument in the parentheses at `open_index`, and the index after the `)`.

    The last of the `argument_count` arguments includes any further ones.
    """
    arguments: list[list[int]] = [[] for _ in range(argument_count)]
    depth = argument_index = 0
    for index in range(open_index + 1, len(spellings)):
        depth += (spellings[index] == "(") - (spellings[index] == ")")
        if depth < 0:
            return arguments, index + 1
        if spellings[index] == "," and depth == 0 and argument_index + 1 < argument_count:
            argument_index += 1
        else:
            arguments[argument_index].append(index)
    return arguments, len(spellings)


def has_token_pasting(definition: MacroDefinition) -> bool:
    """Whether `##` may form an identifier that is not in the source. `, ##__VA_ARGS__` forms none."""
    body = definition.body
    return any(pair == ("#", "#") and body[index - 1] != "," for index, pair in enumerate(pairwise(body)))


def _apply_token_pasting(spellings: Sequence[str]) -> list[str]:
    pasted: list[str] = []
    for spelling in spellings:
        if len(pasted) > 2 and pasted[-2:] == ["#", "#"] and is_identifier(pasted[-3] + spelling):
            pasted[-3:] = [pasted[-3] + spelling]
        else:
            pasted.append(spelling)
    return pasted


def _parse_definition(source: str, path: str, offset: int) -> MacroDefinition:
    if not source.startswith("("):
        return MacroDefinition(None, tuple(split_tokens(source)), path, offset)
    head, _, body = source[1:].partition(")")
    names = (name.removesuffix("...") for name in "".join(split_tokens(head)).split(","))
    return MacroDefinition(
        tuple(name or "__VA_ARGS__" for name in names), tuple(split_tokens(body)), path, offset
    )
