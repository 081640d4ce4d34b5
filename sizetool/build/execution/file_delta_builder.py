"""The Builder for the whole files of a BuildDelta, which may add, delete and newly include files."""

import os
import re
from collections.abc import Iterator, Sequence

from sizetool.build.discovery.commands import resolve_path
from sizetool.build.discovery.includes import INCLUDE_PATTERN
from sizetool.build.discovery.steps import CompileStep
from sizetool.build.execution.builder import Builder, PatchedFiles, iter_search_directories
from sizetool.build.execution.cache import compute_digest
from sizetool.patch.diff_parser import FileContents, read_file

_DIRECTIVE = re.compile(rb"^[ \t]*#.*", re.M)
_SYSTEM_DIRECTORIES = ("/usr/include/", "/usr/lib/gcc/")


class FileDeltaBuilder(Builder):
    """Builds one set of `contents`, which it turns into the `files` to pass to its methods."""

    def __init__(self, base: Builder, contents: FileContents) -> None:
        vars(self).update(vars(base))  # shares the linker, and the input names that `base` has read
        self._base = base
        unit_paths = {step.path for step in base.graph.compile_steps}
        on_disk = {path: read_file(path) for path in contents}
        self.files: dict[str, bytes] = {}
        for path, text in contents.items():
            if text == on_disk[path]:
                continue
            if text is None:  # an overlay cannot hide a file, so a unit becomes empty and a header fails
                text = b"" if path in unit_paths else b'#error "the patch deletes this file"\n'
            self.files[path] = text
        self._has_new_includes = any(
            _DIRECTIVE.findall(text) != _DIRECTIVE.findall(on_disk[path] or b"") or on_disk[path] is None
            for path, text in self.files.items()
        )
        self._extended_input_names: dict[str, list[str]] = {}

    def list_input_names(self, step: CompileStep) -> list[str]:
        """Also lists every file that `files` could include, ignoring preprocessor conditionals."""
        if not self._has_new_includes:
            return self._base.list_input_names(step)
        if step.output not in self._extended_input_names:
            names = list(self._base.list_input_names(step))
            seen = {resolve_path(step.directory, name) for name in names}
            for name in names:
                for included_name in self._iter_included_names(step, name):
                    if (path := resolve_path(step.directory, included_name)) not in seen:
                        seen.add(path)
                        names.append(included_name)
            self._extended_input_names[step.output] = names
        return self._extended_input_names[step.output]

    def select_input_files(self, step: CompileStep, files: PatchedFiles) -> PatchedFiles:
        """If `new/` exists only in the overlay, clang resolves `new/../x.h` only if x.h is in it too."""
        selected = super().select_input_files(step, files)
        names = self.list_input_names(step) if selected and self._has_new_includes else ()
        overlay_only_paths = (
            resolve_path(step.directory, name)
            for name in names
            if not os.path.exists(os.path.join(step.directory, name))
        )
        return {**{path: read_file(path) or b"" for path in overlay_only_paths}, **selected}

    def _iter_included_names(self, step: CompileStep, name: str) -> Iterator[str]:
        path = resolve_path(step.directory, name)
        if path.startswith(_SYSTEM_DIRECTORIES):
            return
        directories = [os.path.dirname(name), *iter_search_directories(step)]
        text = self.files[path] if path in self.files else read_file(path)
        for header_name in INCLUDE_PATTERN.findall(text or b""):
            for directory in directories:
                included_name = os.path.join(directory, os.fsdecode(header_name))
                included_path = resolve_path(step.directory, included_name)
                if included_path in self.files or os.path.isfile(included_path):
                    yield included_name

    def _hash_inputs(self, step: CompileStep, names: Sequence[str], files: PatchedFiles) -> str:
        if not (files and self._has_new_includes):
            return super()._hash_inputs(step, names, files)
        return compute_digest(super()._hash_inputs(step, self.list_input_names(step), files))
