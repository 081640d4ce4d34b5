"""Defines the attribute macros that a patch uses and the project lacks."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count

from sizetool.languages.cxx.project import CxxProject
from sizetool.languages.cxx.rewriting.shared_headers import SharedHeaders
from sizetool.languages.cxx.syntax.includes import find_include_guard
from sizetool.languages.cxx.syntax.macro_index import compile_name_pattern
from sizetool.languages.cxx.syntax.statements import find_comment_start
from sizetool.languages.cxx.syntax.tokens import SourceText
from sizetool.patch.edits import Edit

GNU_CONDITION, MSVC_CONDITION = "defined(__GNUC__)", "defined(_MSC_VER)"
_DEFINITION_ORDER = -1000  # sorts before every other insertion at the same offset


@dataclass(frozen=True)
class PortableMacro:
    """An attribute macro. It uses `__name__` spellings, since a project may define `noinline` or `cold`."""

    suffix: str  # appended to the project prefix to form the macro name
    branches: tuple[tuple[str, str], ...]  # a preprocessor condition, and the expansion under it
    fallback: str = ""
    comment: str = ""

    def format_definition(self, name: str) -> str:
        lines = [f"/* {self.comment} */"] if self.comment else []
        lines.append(f"#ifndef {name}")
        for index, (condition, body) in enumerate(self.branches):
            lines += [f"#{'elif' if index else 'if'} {condition}", f"#define {name} {body}"]
        return "\n".join([*lines, "#else", f"#define {name} {self.fallback}".rstrip(), "#endif", "#endif"])


ATTRIBUTE_MACROS = {
    "noinline": PortableMacro(
        "NOINLINE",
        ((GNU_CONDITION, "__attribute__((__noinline__))"), (MSVC_CONDITION, "__declspec(noinline)")),
    ),
    "cold": PortableMacro("COLD", ((GNU_CONDITION, "__attribute__((__cold__))"),)),
    "noreturn": PortableMacro(
        "NORETURN",
        ((GNU_CONDITION, "__attribute__((__noreturn__))"), (MSVC_CONDITION, "__declspec(noreturn)")),
    ),
}


def build_static_macro(noinline: str = "") -> PortableMacro:
    """Build the macro for a possibly unused static C function. `noinline` is the project's macro, if any."""
    optimized_expansion = (
        f"{noinline} __attribute__((__unused__))" if noinline else "__attribute__((__noinline__, __unused__))"
    )
    branches = (
        (f"{GNU_CONDITION} && defined(__OPTIMIZE__)", optimized_expansion),
        (GNU_CONDITION, "__inline__"),
        (MSVC_CONDITION, f"{noinline or '__declspec(noinline)'} __inline"),
    )
    comment = "Inline at -O0, where gcc would otherwise emit the function even if it is unused."
    return PortableMacro("NOINLINE_MAYBE_UNUSED", branches, "inline", comment)


def build_statement_macro(*, is_cxx: bool) -> PortableMacro:
    standard_condition = (
        "defined(__cplusplus) && __cplusplus >= 201103L"
        if is_cxx
        else "!defined(__cplusplus) && __STDC_VERSION__ >= 202000L"
    )
    condition = f"defined(__clang__) && __clang_major__ >= 15 && \\\n    {standard_condition}"
    return PortableMacro("NOINLINE_CALLS", ((condition, "[[clang::__noinline__]]"),))


def build_lambda_macro(attribute: str) -> PortableMacro:
    """Build the macro for the attribute position before a lambda's parameters, which C++23 added."""
    return PortableMacro(f"LAMBDA_{attribute.upper()}", ((GNU_CONDITION, f"[[gnu::__{attribute}__]]"),))


class MacroRegistry:
    """Assigns macro names. Definitions are added last, since their location depends on all edited files."""

    def __init__(self, program: CxxProject, project_name: str) -> None:
        self._program = program
        words = re.findall(r"[A-Z0-9]+", project_name.upper())
        self._prefix = "_".join(words if words and words[0][0].isalpha() else ["PROJECT", *words])
        self._names_by_macro: dict[PortableMacro, str] = {}
        self._headers = SharedHeaders(program)

    def register_macro(self, macro: PortableMacro, name: str = "") -> str:
        """Return the name of `macro`: `name` if given, else the first free one with the project prefix."""
        if macro not in self._names_by_macro:
            base_name = f"{self._prefix}_ATTRIBUTE_{macro.suffix}"
            variants = chain(
                [f"{self._prefix}_{macro.suffix}", base_name],
                (f"{base_name}_{number}" for number in count(2)),
            )
            self._names_by_macro[macro] = name or next(
                each for each in variants if self._is_name_available(each, macro)
            )
        return self._names_by_macro[macro]

    def _is_name_available(self, name: str, macro: PortableMacro) -> bool:
        """A name that an earlier patch defined identically is available, since both use `#ifndef`."""
        program, pattern = self._program, compile_name_pattern([name])
        if name in self._names_by_macro.values():
            return False
        if definitions := program.macros.get_definitions(name):
            expected_words = macro.format_definition(name).split()
            return all(_contains_words(program.texts[each.path].code, expected_words) for each in definitions)
        file_contents = (program.texts[path].code for path in program.user_files)
        return not any(name in code and pattern.search(code) for code in file_contents)

    def build_definitions(
        self, edits: Mapping[str, Sequence[Edit]], *, use_shared_header: bool
    ) -> list[Edit]:
        """Return the edits that define the macros in `edits`, in a common header or in each edited file."""
        macros_by_name = {name: macro for macro, name in list(self._names_by_macro.items())}
        used_names = {
            path: names
            for path, file_edits in edits.items()
            if (
                names := macros_by_name.keys()
                & {word for edit in file_edits for word in re.findall(r"\w+", edit.text.decode("latin-1"))}
            )
        }
        defining_files = (
            self._headers.assign_headers(sorted(used_names))
            if use_shared_header
            else {path: path for path in used_names}
        )
        names_to_define: dict[str, set[str]] = defaultdict(set)
        for path, names in used_names.items():
            names_to_define[defining_files[path]] |= names
        definitions = []
        for path, names in names_to_define.items():
            text = self._program.texts[path]
            sorted_names = sorted(names, key=lambda name: ("NOINLINE" not in name, name))
            blocks = [macros_by_name[name].format_definition(name) for name in sorted_names]
            if blocks := [block for block in blocks if not _contains_words(text.code, block.split())]:
                definitions.append(_insert_at_top(text, "\n\n".join(blocks)))
        return definitions


def _contains_words(code: str, words: Sequence[str]) -> bool:
    return words[-3] in code and "".join(words) in "".join(code.split())


def _insert_at_top(text: SourceText, block: str) -> Edit:
    """Insert `block` after the include guard and the leading includes, outside any other conditional."""
    guard_branches = find_include_guard(text)
    first_token = text.start_offsets[0] if text.spellings else len(text.code)
    leading_directives = [
        each for each in text.list_directives(0, first_token) if each.branches == guard_branches
    ]
    anchors = [
        each
        for each in leading_directives
        if each.keyword in ("include", "endif")
        or each.spellings == ("pragma", "once")
        or (guard_branches and each is leading_directives[0])
    ]
    if not anchors:
        start = min([first_token, *(each.start for each in leading_directives[:1])])
        return text.create_insertion(find_comment_start(text, start), f"{block}\n\n", _DEFINITION_ORDER)
    end = text.get_line_end(anchors[-1].end - 1)
    next_line = text.code[slice(*text.get_line_span(text.get_line_number(end) + 1))]
    separator = "\n" if next_line.strip() else ""
    return text.create_insertion(end, f"\n\n{block}{separator}", _DEFINITION_ORDER)
