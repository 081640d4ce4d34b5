"""Whether a macro is defined at a source location, for every including unit and every include order."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from sizetool.languages.cxx.syntax.tokens import Directive, SourceText, SourceTextCache, is_identifier
from sizetool.languages.cxx.syntax.translation_unit import ParsedUnit


@lru_cache(maxsize=4096)
def find_include_guard(text: SourceText) -> tuple[int, ...]:
    """The include guard: a conditional branch that encloses all of `text` and defines the macro it tests."""
    top_level = [
        directive
        for directive in text.directives
        if not directive.branches and directive.keyword not in ("pragma", "include")
    ]
    if len(top_level) != 2 or not _format_condition(top_level[0]).startswith("!defined"):
        return ()
    if (
        text.spellings
        and not top_level[0].start < text.start_offsets[0] <= text.start_offsets[-1] < top_level[1].start
    ):
        return ()
    defined_names = (
        directive.spellings[1]
        for directive in text.directives
        if directive.keyword == "define" and directive.spellings[1:]
    )
    return (top_level[0].start,) if any(name in top_level[0].spellings for name in defined_names) else ()


def is_always_defined(text: SourceText, name: str, outer_branches: tuple[int, ...]) -> bool:
    """Whether the code in `outer_branches` defines the macro `name` in every nested conditional branch."""
    groups: list[Directive] = []
    for directive in text.directives:
        if directive.branches != outer_branches:
            continue
        if directive.spellings[:2] == ("define", name):
            return True
        if directive.keyword.startswith(("if", "el")):
            groups = [*groups, directive] if directive.keyword.startswith("el") else [directive]
        elif directive.keyword == "endif" and groups:
            is_exhaustive = groups[-1].keyword == "else" or _is_undefined_test(groups[-1], name)
            is_defined_by_group = (
                _is_defined_test(group, name) or is_always_defined(text, name, (*outer_branches, group.start))
                for group in groups
            )
            if is_exhaustive and all(is_defined_by_group):
                return True
    return False


def is_default_definition(text: SourceText, name: str, offset: int) -> bool:
    """Whether the `#define` of `name` at `offset` is conditional on `name` being undefined."""
    conditions = (text.list_directives(start, start + 1)[0] for start in text.get_branches_at(offset))
    return any(
        name in condition.spellings and condition.start not in find_include_guard(text)
        for condition in conditions
    )


def iter_conditions(text: SourceText, offset: int) -> Iterator[Directive]:
    """The `#if` and `#elif` lines that decide whether `offset` is compiled, except the include guard."""
    branches = text.get_branches_at(offset)
    for depth, branch in enumerate(branches):
        for directive in reversed(text.list_directives(0, branch + 1)):
            if directive.branches == branches[:depth] and directive.start not in find_include_guard(text):
                yield directive
            if directive.branches == branches[:depth] and directive.keyword.startswith("if"):
                break


def _format_condition(directive: Directive) -> str:
    prefix = {"ifdef": "defined", "ifndef": "!defined"}.get(directive.keyword, "")
    return prefix + "".join(spelling for spelling in directive.spellings[1:] if spelling not in "()")


def _is_undefined_test(directive: Directive, name: str) -> bool:
    return _format_condition(directive) == f"!defined{name}"


def _is_defined_test(directive: Directive, name: str) -> bool:
    return _format_condition(directive) == f"defined{name}"


@dataclass(frozen=True)
class IncludeAnalysis:
    parse: ParsedUnit
    texts: SourceTextCache

    def is_always_included(self, header_path: str, text: SourceText, offset: int) -> bool:
        """Whether the preprocessor has always finished `header_path` when it reaches `offset` in `text`.

        `text` must include the header unconditionally, directly or transitively. Include cycles do not
        count: a unit that enters a cycle at the other header reaches `text` before that header's end.
        """
        cyclic_paths = self._collect_includers(text.path)
        seen = {text.path}
        pending = list(self._iter_unconditional_includes(text, offset, text.get_branches_at(offset)))
        reaching_paths = self._collect_includers(header_path) | {header_path}
        while pending:
            path = pending.pop()
            if path in seen or path in cyclic_paths or path not in reaching_paths:
                continue
            if path == header_path:
                return True
            seen.add(path)
            header = self.texts[path]
            pending += self._iter_unconditional_includes(header, len(header.code), find_include_guard(header))
        return False

    def is_possibly_included(self, header_path: str, text: SourceText, offset: int) -> bool:
        """Whether an `#include` before `offset` in `text` reaches `header_path`, directly or transitively."""
        reaching_paths = self._collect_includers(header_path) | {header_path}
        includes = (
            directive for directive in text.list_directives(0, offset) if directive.keyword == "include"
        )
        return any(
            self.parse.get_included_path(text.path, directive.start) in reaching_paths
            for directive in includes
        )

    def _iter_unconditional_includes(
        self, text: SourceText, end_offset: int, branches: tuple[int, ...]
    ) -> Iterator[str]:
        for directive in text.list_directives(0, end_offset):
            is_literal_include = directive.keyword == "include" and not is_identifier(
                "".join(directive.spellings[1:2])
            )
            if is_literal_include and directive.branches == branches[: len(directive.branches)]:
                yield self.parse.get_included_path(text.path, directive.start)

    def _collect_includers(self, path: str) -> set[str]:
        """The files that include `path`, directly or transitively."""
        includers: set[str] = set()
        pending = [path]
        while pending:
            new_includers = self.parse.includers.get(pending.pop(), set()) - includers
            includers |= new_includers
            pending += new_includers
        return includers
