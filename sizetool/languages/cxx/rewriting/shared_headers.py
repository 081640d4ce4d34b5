"""Chooses the headers in which a patch defines its macros."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from sizetool.build.discovery.includes import INCLUDE_PATTERN
from sizetool.languages.cxx.project import CxxProject
from sizetool.languages.cxx.syntax.includes import find_include_guard
from sizetool.languages.cxx.syntax.tokens import SourceText

_PORTABILITY_HEADER = re.compile(
    r"(^|[-_.])(compiler|compat|port|platform|attributes?|macros?|preprocessor|defs|defines|config)\.", re.I
)
_VENDORED_DIRECTORY = re.compile(
    r"third[-_]?party|3rd[-_]?party|vendor(ed)?|extern(als?)?|deps|contrib|subprojects", re.I
)


class SharedHeaders:
    def __init__(self, program: CxxProject) -> None:
        self._program = program
        self._leading_headers: dict[str, set[str]] = {}

    def assign_headers(self, paths: Sequence[str]) -> dict[str, str]:
        """Map each of `paths` to itself or a header that it always includes first, by greedy set cover."""
        includers = defaultdict(set)
        for path in paths:
            for header in {path, *self._find_leading_headers(path)}:
                includers[header].add(path)
        assignments: dict[str, str] = {}

        def rank_header(header: str) -> tuple[int, bool, bool, int]:
            covered_paths = includers[header] - assignments.keys()
            is_portability_header = bool(_PORTABILITY_HEADER.search(os.path.basename(header)))
            return (
                len(covered_paths),
                is_portability_header,
                header in covered_paths,
                len(os.path.commonpath([header, *covered_paths])),
            )

        while len(assignments) < len(paths):
            best_header = max(sorted(includers), key=rank_header)
            assignments.update(dict.fromkeys(includers[best_header] - assignments.keys(), best_header))
        return assignments

    def _find_leading_headers(self, path: str) -> set[str]:
        """Return the editable headers that are always fully included before the first token of `path`."""
        if path not in self._leading_headers:
            program, text = self._program, self._program.texts[path]
            directories = program.list_include_directories(program.list_units_reading(path)[0])
            pending = [
                header
                for header in self._iter_includes(text, text.start_offsets[0], directories, path)
                # With an include cycle, a unit that starts at `header` reaches `path` before `header` ends.
                if path not in program.include_scanner.walk_includes(header, directories, set())
            ]
            headers = self._leading_headers[path] = set()
            while pending:
                if (header := pending.pop()) not in headers and self._is_candidate(header, path):
                    headers.add(header)
                    text = program.texts[header]
                    pending += self._iter_includes(text, len(text.code), directories, path)
        return self._leading_headers[path]

    def _iter_includes(
        self, text: SourceText, end: int, directories: Sequence[str], includer: str
    ) -> Iterator[str]:
        """Another configuration may swap an include directory, so only the stable ones are searched."""
        stable_directories = [
            each for each in directories if includer.startswith(each) or Path(each).name == "include"
        ]
        guard_branches, scanner = find_include_guard(text), self._program.include_scanner
        for directive in text.list_directives(0, end):
            match = INCLUDE_PATTERN.match(text.data, directive.start)
            if match and directive.branches == guard_branches:
                name = os.fsdecode(match[1])
                header = scanner.resolve_include(text.path, name, directories)
                if header and header == scanner.resolve_include(text.path, name, stable_directories):
                    yield header

    def _is_candidate(self, header: str, includer: str) -> bool:
        program = self._program
        if program.get_refusal(header):
            return False
        text = program.texts[header]
        is_guarded = find_include_guard(text) or any(
            each.spellings == ("pragma", "once") for each in text.directives
        )
        directories = Path(header).relative_to(os.path.commonpath([header, includer])).parts[:-1]
        return bool(is_guarded) and not any(map(_VENDORED_DIRECTORY.fullmatch, directories))
