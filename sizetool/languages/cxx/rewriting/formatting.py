"""Runs the project's clang-format over the lines that a patch touches, and no others."""

import logging
from functools import cached_property
from pathlib import Path

from sizetool.build.toolchain.llvm_tools import find_program
from sizetool.patch.unified_diff import find_changed_blocks
from sizetool.process.process_group import run_command

_STYLE_FILES = (".clang-format", "_clang-format")
log = logging.getLogger(__name__)


class ClangFormatter:
    def __init__(self) -> None:
        self._cache: dict[tuple[str, bytes], bytes] = {}
        self._invalid_styles: set[Path] = set()

    @cached_property
    def _executable(self) -> str | None:
        return find_program("clang-format")

    def format_changed_lines(self, path: str, old_content: bytes, new_content: bytes) -> bytes:
        style_files = (directory / name for directory in Path(path).parents for name in _STYLE_FILES)
        style_file = next(filter(Path.is_file, style_files), None)
        if style_file is None or style_file in self._invalid_styles or self._executable is None:
            return new_content
        if (path, new_content) not in self._cache:
            self._cache[path, new_content] = self._run_clang_format(
                self._executable, style_file, path, old_content, new_content
            )
        return self._cache[path, new_content]

    def _run_clang_format(
        self, executable: str, style_file: Path, path: str, old_content: bytes, new_content: bytes
    ) -> bytes:
        line_options = [
            f"--lines={start + 1}:{end}"
            for *_, start, end in find_changed_blocks(old_content, new_content)
            if end > start
        ]
        if not line_options:
            return new_content
        options = [f"--assume-filename={path}", "--style=file", "--sort-includes=false"]
        result = run_command([executable, *options, *line_options], stdin=new_content)
        if result.returncode == 0 and result.stdout:
            return result.stdout
        self._invalid_styles.add(style_file)
        error_line = result.stderr.decode(errors="replace").partition("\n")[0]
        log.warning("%s cannot use %s, so the patch is not formatted: %s", executable, style_file, error_line)
        return new_content
