"""A translation unit parsed by libclang."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from ctypes import POINTER, Structure, c_int, c_uint, c_ulong, c_void_p
from functools import cached_property

from clang.cindex import (
    Cursor,
    Diagnostic,
    File,
    Index,
    SourceLocation,
    TranslationUnit,
    TranslationUnitLoadError,
    conf,
)

from sizetool.languages.cxx.syntax.cursors import Kind, get_extent_offsets, get_kind, load_libclang_function
from sizetool.languages.cxx.syntax.libclang_arguments import Toolchain, build_libclang_arguments
from sizetool.languages.cxx.syntax.tokens import read_file_or_empty
from sizetool.languages.cxx.syntax.units import CxxUnit

# An "incomplete" unit has every body as written, but no function template is instantiated. That takes a
# third of the time of the whole front end, and hardly more than skipping the bodies.
_PARSE_OPTIONS = TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD | TranslationUnit.PARSE_INCOMPLETE
_INCLUDE_DIRECTIVE = re.compile(rb"(#)[ \t]*include")


class _CXTUResourceUsageEntry(Structure):
    _fields_ = (("kind", c_int), ("bytes", c_ulong))


class _CXTUResourceUsage(Structure):
    _fields_ = (("data", c_void_p), ("count", c_uint), ("amounts", POINTER(_CXTUResourceUsageEntry)))


class UnitParseError(Exception):
    """libclang cannot parse the unit. The message has the reason."""


class ParsedUnit:
    def __init__(self, unit: CxxUnit, toolchain: Toolchain, user_files: Sequence[str]) -> None:
        """Runs mostly without the GIL. Raises `UnitParseError`."""
        self.unit = unit
        self.toolchain = toolchain
        self.user_files = user_files  # the unit's input files, except system headers
        self.translation_unit = _parse_unit(unit, toolchain)
        self._files: dict[str, File | None] = {}
        self._real_paths: dict[str, str] = {}

    def get_location(self, path: str, offset: int) -> SourceLocation | None:
        if path not in self._files:
            self._files[path] = (
                self.translation_unit.get_file(os.fsencode(path)) if self.has_input_file(path) else None
            )
        file = self._files[path]
        return None if file is None else SourceLocation.from_offset(self.translation_unit, file, offset)

    def has_input_file(self, path: str) -> bool:
        return (path == self.unit.source or path in self.unit.inputs) and os.path.exists(path)

    def get_cursor(self, path: str, offset: int) -> Cursor | None:
        """The innermost cursor at `offset` in `path`. At a macro name, that is the macro expansion."""
        location = self.get_location(path, offset)
        return None if location is None else Cursor.from_location(self.translation_unit, location)

    def get_real_path(self, file: File | None) -> str:
        name = "" if file is None else file.name
        if name not in self._real_paths:
            self._real_paths[name] = name and os.path.realpath(name)
        return self._real_paths[name]

    def get_included_path(self, path: str, offset: int) -> str:
        cursor = self.get_cursor(path, offset)
        if cursor is None or get_kind(cursor) is not Kind.INCLUSION_DIRECTIVE:
            return ""
        file = conf.lib.clang_getIncludedFile(cursor)
        return self.get_real_path(File(file)) if file else ""

    @cached_property
    def includers(self) -> dict[str, set[str]]:
        """The user files that include each header, even where an include guard made that a no-op."""
        includers = defaultdict(set)
        for path in self.user_files:
            for match in _INCLUDE_DIRECTIVE.finditer(read_file_or_empty(path)):
                includers[self.get_included_path(path, match.start(1))].add(path)
        return dict(includers)

    @cached_property
    def errors(self) -> dict[str, list[tuple[int, str]]]:
        """The offset and message of each error, by file. Errors about ignored flags have no file."""
        errors = defaultdict(list)
        for diagnostic in self.translation_unit.diagnostics:
            if diagnostic.severity >= Diagnostic.Error and diagnostic.location.file is not None:
                errors[self.get_real_path(diagnostic.location.file)].append(
                    (diagnostic.location.offset, diagnostic.spelling)
                )
        return dict(errors)

    def find_error(self, cursor: Cursor) -> str:
        start, end = get_extent_offsets(cursor)
        errors = self.errors.get(self.get_real_path(cursor.location.file), ())
        first_error = next((message for offset, message in errors if start <= offset <= end), "")
        is_invalid = load_libclang_function("clang_isInvalidDeclaration", c_uint, Cursor)(cursor)
        return first_error or ("its declaration is invalid" if is_invalid else "")

    @cached_property
    def memory_bytes(self) -> int:
        usage = load_libclang_function("clang_getCXTUResourceUsage", _CXTUResourceUsage, TranslationUnit)(
            self.translation_unit
        )
        total_bytes: int = sum(usage.amounts[index].bytes for index in range(usage.count))
        load_libclang_function("clang_disposeCXTUResourceUsage", None, _CXTUResourceUsage)(usage)
        return total_bytes


def _parse_unit(unit: CxxUnit, toolchain: Toolchain) -> TranslationUnit:
    argument_lists, fallback_arguments = build_libclang_arguments(unit, toolchain)
    for arguments in argument_lists:
        try:
            translation_unit = Index.create().parse(unit.source, arguments, options=_PARSE_OPTIONS)
        except TranslationUnitLoadError:
            continue
        except UnicodeError:
            raise UnitParseError(
                f"libclang needs UTF-8 paths and flags, unlike those of {unit.source!r}"
            ) from None
        if fallback_arguments and "file not found" in _find_fatal_error(translation_unit):
            translation_unit = Index.create().parse(
                unit.source, [*arguments, *fallback_arguments], options=_PARSE_OPTIONS
            )
        if fatal_error := _find_fatal_error(translation_unit):
            raise UnitParseError(f"libclang cannot parse {unit.source}: {fatal_error}")
        return translation_unit
    raise UnitParseError(f"libclang rejects the command of {unit.source}")


def _find_fatal_error(translation_unit: TranslationUnit) -> str:
    return next(
        (
            diagnostic.spelling
            for diagnostic in translation_unit.diagnostics
            if diagnostic.severity == Diagnostic.Fatal
        ),
        "",
    )
