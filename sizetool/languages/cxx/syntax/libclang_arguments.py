"""Translates a unit's compile command into libclang arguments with the same semantics."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from clang.cindex import Config as Bindings

from sizetool.build.configurations import parse_search_list
from sizetool.build.toolchain.flags import SEMANTIC_FLAG
from sizetool.languages.cxx.syntax.units import CxxUnit
from sizetool.process.process_group import run_command
from sizetool.support.run_cache import cache_per_run

# Only flags known to affect semantics are forwarded. The others include gcc-specific flags, and those that
# would make libclang write a file or load a plugin.
_PATH_FLAGS = ("-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros")
_TOOLCHAIN_FLAGS = ("--sysroot", "-isysroot", "-target", "--target", "--gcc-toolchain", "--gcc-install-dir")
_VALUE_FLAGS = (*_PATH_FLAGS, *_TOOLCHAIN_FLAGS, "-D", "-U", "-x", "-B", "-specs", "--specs", "-mllvm")
_HEADER_SEARCH_FLAG = re.compile(r"-nostd(lib)?inc(\+\+)?|-stdlib=.*")
_INTEGER_TYPE_MACRO = re.compile(r"__U?INT(_LEAST|_FAST)?(8|16|32|64)_TYPE__")
_C_SUFFIXES = (".c", ".i")


@dataclass(frozen=True)
class Toolchain:
    """A compiler's predefined macros, target triple and include directories under a unit's flags."""

    macros: Mapping[str, str]
    target: str
    include_directories: tuple[str, ...]  # for system headers, in search order

    def get_macro_value(self, macro: str) -> int:
        return int(self.macros.get(macro, "0").rstrip("L"))

    @cached_property
    def cxx_standard(self) -> int:
        """The year of the C++ standard, or 0 in C. A draft's year is lower than the final one."""
        year = self.get_macro_value("__cplusplus") // 100
        return {2015: 2017, 2018: 2020}.get(
            year, 2020 if self.get_macro_value("__cplusplus") == 201709 else year
        )

    @property
    def is_c23(self) -> bool:
        return self.get_macro_value("__STDC_VERSION__") >= 202000

    @property
    def clang_version(self) -> int:
        """The major version, or 0 for another compiler."""
        return self.get_macro_value("__clang_major__")


@dataclass(frozen=True)
class HeaderSearchPaths:
    """A unit's include directories, each ending in a separator."""

    system: tuple[str, ...]
    user: tuple[str, ...]

    def is_system_header(self, path: str) -> bool:
        """By the longest matching directory. clang also counts files first included by a system header."""
        system_length, user_length = (
            max((len(directory) for directory in directories if path.startswith(directory)), default=0)
            for directories in (self.system, self.user)
        )
        return system_length > 0 and system_length >= user_length


class ToolchainCache:
    """Probes each compiler once for each set of flags."""

    def __init__(self) -> None:
        self._toolchains_by_command: dict[tuple[str, ...], Toolchain] = {}
        self._toolchains_by_unit: dict[CxxUnit, Toolchain] = {}
        self._search_paths: dict[CxxUnit, HeaderSearchPaths] = {}

    def get_search_paths(self, unit: CxxUnit) -> HeaderSearchPaths:
        if unit not in self._search_paths:
            default_directories = (f"{each}/" for each in self[unit].include_directories)
            system_directories = (
                *_list_flag_directories(unit, "-isystem", "-idirafter"),
                *default_directories,
            )
            self._search_paths[unit] = HeaderSearchPaths(
                system_directories, _list_flag_directories(unit, "-I", "-iquote")
            )
        return self._search_paths[unit]

    def __getitem__(self, unit: CxxUnit) -> Toolchain:
        if unit not in self._toolchains_by_unit:
            command = _build_probe_command(unit)
            if command not in self._toolchains_by_command:
                self._toolchains_by_command[command] = _probe_toolchain(command, unit.directory)
            self._toolchains_by_unit[unit] = self._toolchains_by_command[command]
        return self._toolchains_by_unit[unit]


def _iter_flags(unit: CxxUnit) -> Iterator[tuple[str, str]]:
    """Yield (flag, value) for each flag of `unit`. The value is empty for a flag that takes none."""
    arguments: list[str] = []
    for previous, argument in pairwise(unit.arguments):
        # The driver would reject a frontend flag.
        is_frontend_flag = previous == "-Xclang" and argument.startswith(("-m", "-f"))
        if argument not in ("-Xclang", "-Xpreprocessor") and not is_frontend_flag:
            arguments += argument.split(",")[1:] if argument.startswith("-Wp,") else [argument]
    remaining = iter(arguments)
    for argument in remaining:
        flag = next((flag for flag in _VALUE_FLAGS if argument.startswith(flag)), None)
        if flag is None or argument.startswith(("-include-pch", "-isystem-after")):
            yield argument, ""
        else:
            yield flag, next(remaining, "") if argument == flag else argument[len(flag) :].removeprefix("=")


def list_macro_options(unit: CxxUnit) -> list[str]:
    """The values of the -D options of `unit`."""
    return [value for flag, value in _iter_flags(unit) if flag == "-D"]


def _list_flag_directories(unit: CxxUnit, *flags: str) -> tuple[str, ...]:
    return tuple(
        _resolve_directory(unit.directory, value) for flag, value in _iter_flags(unit) if flag in flags
    )


@cache_per_run
def _resolve_directory(working_directory: str, path: str) -> str:
    return os.path.join(os.path.realpath(os.path.join(working_directory, path)), "")


def _detect_language(unit: CxxUnit) -> str:
    explicit_languages = [
        value for flag, value in _iter_flags(unit) if flag == "-x" and value in ("c", "c++")
    ]
    is_c_source = unit.source.endswith(_C_SUFFIXES) and "++" not in os.path.basename(unit.arguments[0])
    return explicit_languages[-1] if explicit_languages else "c" if is_c_source else "c++"


def _build_probe_command(unit: CxxUnit) -> tuple[str, ...]:
    arguments = [unit.arguments[0]]
    for flag, value in _iter_flags(unit):
        if flag in (*_TOOLCHAIN_FLAGS, "-B", "-specs", "--specs"):
            arguments += [f"{flag}={value}"] if flag.startswith(("--", "-specs")) else [flag, value]
        elif not value and (
            SEMANTIC_FLAG.fullmatch(flag) or _HEADER_SEARCH_FLAG.fullmatch(flag) or flag.startswith("-m")
        ):
            arguments.append(flag)
    return (*arguments, "-x", _detect_language(unit), "-E", "-dM", "-v", os.devnull)


def _probe_toolchain(command: Sequence[str], directory: str) -> Toolchain:
    """If `command` cannot run, return an empty toolchain; the parse then reports the missing header."""
    try:
        result = run_command(command, directory, os.environ | {"LC_ALL": "C"})
    except OSError:
        return Toolchain({}, "", ())
    log = os.fsdecode(result.stderr)
    target = re.search(r"^Target: (\S+)", log, re.M)
    return Toolchain(
        dict(re.findall(r"^#define (\w+) (.*)", os.fsdecode(result.stdout), re.M)),
        target[1] if target else "",
        tuple(os.path.realpath(os.path.join(directory, path)) for path in parse_search_list(log)),
    )


def build_libclang_arguments(unit: CxxUnit, toolchain: Toolchain) -> tuple[list[list[str]], list[str]]:
    """Argument lists to try until libclang accepts one, and arguments to add if a header is missing."""
    # The builtin headers must be libclang's. The compiler's are a fallback, for headers such as omp.h.
    builtin_directories = [
        directory for directory in toolchain.include_directories if _is_builtin_directory(directory)
    ]
    libclang_directory = os.path.join(Bindings.resource_dir, "include")
    directories = [
        libclang_directory if directory in builtin_directories else directory
        for directory in toolchain.include_directories
    ]
    common_arguments = [
        *("-x", _detect_language(unit), "-nostdinc", "-w", "-Wno-everything", "-ferror-limit=0"),
        "-fno-spell-checking",
        *_iter_default_flags(toolchain),
        *_iter_semantic_flags(unit),
        *(
            argument
            for directory in [*directories, libclang_directory]
            for argument in ("-isystem", directory)
        ),
    ]
    machine_flags = [flag for flag, value in _iter_flags(unit) if flag.startswith("-m") and not value]
    fallback_arguments = [
        argument for directory in builtin_directories for argument in ("-idirafter", directory)
    ]
    target_flags = [f"--target={toolchain.target}"] if toolchain.target else []
    return [
        [*prefix, *common_arguments] for prefix in ([*target_flags, *machine_flags], target_flags, [])
    ], fallback_arguments


def _is_builtin_directory(directory: str) -> bool:
    return bool(re.search(r"/(gcc(-cross)?/[^/]+|clang)/[^/]+/include$", directory))


def _iter_default_flags(toolchain: Toolchain) -> Iterator[str]:
    """Yield flags for the defaults of `toolchain` that differ from libclang's."""
    if toolchain.cxx_standard:
        standards = (
            year for year in (2026, 2023, 2020, 2017, 2014, 2011) if toolchain.cxx_standard > year - 3
        )
        yield f"-std=gnu++{next(standards, 1998) % 100}"
    elif toolchain.is_c23:
        yield "-std=gnu23"
    if not toolchain.clang_version:
        # On bare-metal ARM, gcc's int32_t is long and its enums are short.
        yield from (
            f"-D{name}={type_name}"
            for name, type_name in toolchain.macros.items()
            if _INTEGER_TYPE_MACRO.match(name)
        )
        if toolchain.get_macro_value("__ARM_SIZEOF_MINIMAL_ENUM") == 1:
            yield "-fshort-enums"


def _iter_semantic_flags(unit: CxxUnit) -> Iterator[str]:
    """Paths are made absolute, because libclang resolves them against the process's working directory."""
    for flag, value in _iter_flags(unit):
        path = os.path.join(unit.directory, value)
        if flag in ("-include", "-imacros"):
            # Bypass the driver, which would substitute a precompiled header from the same directory.
            yield from ("-Xclang", flag, "-Xclang", path if os.path.exists(path) else value)
        elif flag in _PATH_FLAGS:
            yield from (flag, path)
        elif flag in ("-D", "-U"):
            yield flag + value
        elif SEMANTIC_FLAG.fullmatch(flag):
            yield flag
