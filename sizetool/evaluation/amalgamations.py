"""Maps source locations into amalgamations: concatenations of files that `#line` directives still name.

Debug info attributes that code to the named file. If no such file exists, the amalgamation is the source.
The `#line` of a generated parser names a grammar that does exist, and is not remapped.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from sizetool.build.discovery.commands import resolve_path
from sizetool.snapshot.inline_tree import InlineTree
from sizetool.snapshot.tables import RowIndices

_DIRECTIVE = re.compile(rb'^[ \t]*#line[ \t]+(\d{1,9})(?:[ \t]+"([^"\n]*)")?', re.MULTILINE)


class Amalgamations:
    def __init__(self, inputs: Iterable[tuple[str, str]]) -> None:
        """`inputs` pairs a compiler's working directory with each file that it reads."""
        directories = defaultdict(set)
        for directory, path in inputs:
            directories[path].add(directory)
        # By the path of a missing file: the amalgamation that contains it, and its name in `#line`.
        self._containers: dict[str, tuple[str, bytes]] = {}
        for path in sorted(directories):
            for name in {name for name, *_ in _iter_line_regions(Path(path).read_bytes())}:
                named_paths = (resolve_path(directory, os.fsdecode(name)) for directory in directories[path])
                self._containers.update(
                    (missing, (path, name)) for missing in named_paths if not os.path.exists(missing)
                )

    def get_source_path(self, path: str) -> str:
        """The file on disk that contains the code that debug info attributes to `path`."""
        return self._containers[path][0] if path in self._containers else path

    def remap_locations(self, tree: InlineTree, patched: Mapping[str, bytes]) -> InlineTree:
        """Remap locations in missing files to their amalgamations. `tree` was built with `patched`."""
        missing = {
            row: self._containers[name] for row, name in enumerate(tree.files) if name in self._containers
        }
        if not missing:
            return tree
        containers = sorted({container for container, _ in missing.values()})
        files = [*tree.files, *sorted(set(containers) - set(tree.files))]
        regions = {
            container: list(_iter_line_regions(patched.get(container) or Path(container).read_bytes()))
            for container in containers
        }

        def remap_columns(file: RowIndices, line: RowIndices) -> tuple[RowIndices, RowIndices]:
            new_file, new_line = file.copy(), line.copy()
            for row, (container, expected_name) in missing.items():
                for name, first_line, line_count, physical_line in regions[container]:
                    if name == expected_name:
                        in_region = (file == row) & (line >= first_line) & (line < first_line + line_count)
                        new_file[in_region], new_line[in_region] = (
                            files.index(container),
                            line[in_region] - first_line + physical_line,
                        )
            return new_file, new_line

        file, line = remap_columns(tree.file, tree.line)
        call_file, call_line = remap_columns(tree.call_file, tree.call_line)
        return replace(tree, files=files, file=file, line=line, call_file=call_file, call_line=call_line)


def _iter_line_regions(text: bytes) -> Iterator[tuple[bytes, int, int, int]]:
    """Yield (file name, first logical line, line count, first physical line) for each `#line` directive."""
    directives = list(_DIRECTIVE.finditer(text)) if b"#line" in text else []
    name, physical_line = b"", 1 + text.count(b"\n", 0, directives[0].start()) if directives else 0
    for directive, following in zip(directives, [*directives[1:], None], strict=False):
        name = directive[2] or name
        line_count = text.count(b"\n", directive.start(), following.start() if following else None)
        if name:
            yield name, int(directive[1]), line_count, physical_line + 1
        physical_line += line_count
