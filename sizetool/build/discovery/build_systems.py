"""Reads the commands of each supported build system, without running any of them."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sizetool.build.discovery.commands import ToolCommand, parse_line, parse_words, resolve_path
from sizetool.build.discovery.steps import ArchiveStep, BuildStep, CompileStep, parse_steps
from sizetool.errors import InputError
from sizetool.process.process_group import run_command
from sizetool.support.bounded_read import parse_json

RECORDING_FILE_NAME = "sizetool_commands.json"


@dataclass
class BuildDatabase:
    """A build's steps by output. A large build has thousands, so lines are parsed only on demand."""

    directory: Path
    source_directory: Path | None = None
    generated_paths: set[str] = field(default_factory=set)
    _steps: dict[str, BuildStep] = field(default_factory=dict)
    _unparsed_lines: dict[str, list[tuple[str, str]]] = field(default_factory=lambda: defaultdict(list))

    def add_command(self, command: ToolCommand) -> None:
        for step in parse_steps(command):
            previous = self._steps.get(step.output)
            # A long member list is split over several `ar` commands.
            if isinstance(step, ArchiveStep) and isinstance(previous, ArchiveStep):
                members = tuple(dict.fromkeys(previous.members + step.members))
                step = ArchiveStep(step.directory, step.program, members, step.output)
            self._steps[step.output] = step

    def add_line(self, directory: str, line: str, output: str | None = None) -> None:
        if output is None:
            for command in parse_line(directory, line):
                self.add_command(command)
        else:
            self._unparsed_lines[output].append((directory, line))

    def add_link_command(self, line: str, binary: Path) -> None:
        """Add the --link-command `line`, relative to the build directory or else to the current one."""
        for directory in (str(self.directory), os.getcwd()):
            commands = list(parse_line(directory, line))
            if any(
                step.output == str(binary.resolve()) for command in commands for step in parse_steps(command)
            ):
                for command in commands:
                    self.add_command(command)
                return
        raise InputError(
            f"--link-command runs no compiler or linker that writes {binary}; "
            f"give the whole command with its -o, as it runs in {self.directory}"
        )

    def find_step(self, output: str) -> BuildStep | None:
        for directory, line in self._unparsed_lines.pop(output, ()):
            self.add_line(directory, line)
        return self._steps.get(output)

    def list_compile_steps(self) -> list[CompileStep]:
        """The compile steps of all targets. Unparsable commands are skipped: the binary needs none."""
        for output in list(self._unparsed_lines):
            with suppress(InputError):
                self.find_step(output)
        return [step for step in self._steps.values() if isinstance(step, CompileStep)]

    def list_commands(self) -> list[object]:
        """Every step and unparsed line, as part of a cache key."""
        return [*self._steps.values(), *self._unparsed_lines.values()]


def read_build(path: Path) -> BuildDatabase:
    """`path` is a build directory, or a compilation database itself."""
    if not path.exists():
        raise InputError(f"{path} does not exist; pass the build directory to -p")
    build = BuildDatabase((path if path.is_dir() else path.parent).resolve())
    directory = build.directory
    build.source_directory = _read_source_directory(directory)
    if path.is_file() and path.suffix.lower() == ".json":
        _load_database(build, path)
    elif (directory / RECORDING_FILE_NAME).is_file():
        _load_database(build, directory / RECORDING_FILE_NAME)
    elif (directory / "build.ninja").is_file():
        _read_ninja(build)
    elif (directory / "CMakeFiles/Makefile.cmake").is_file():
        _read_cmake_makefiles(build)
    elif (directory / "compile_commands.json").is_file():
        _load_database(build, directory / "compile_commands.json")
    else:
        raise InputError(
            f"{path} holds no build.ninja, CMake Makefiles or compile_commands.json; pass the build "
            "directory to -p, or capture any other build with `sizetool record -o BUILD -- make`"
        )
    return build


def read_text(path: Path) -> str:
    if not os.path.isfile(path):
        raise InputError(f"{path} is missing, or is not a regular file; configure the build again")
    return path.read_text("utf-8-sig", "surrogateescape")


def read_json(path: Path) -> object:
    try:
        data = path.read_bytes()  # CMake writes paths as raw bytes
        return parse_json(data.decode(json.detect_encoding(data), "surrogateescape"))
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}; generate it again") from None


def _read_source_directory(directory: Path) -> Path | None:
    if (cmake_cache := directory / "CMakeCache.txt").is_file():
        match = re.search(r"^CMAKE_HOME_DIRECTORY:\w+=(.*)", read_text(cmake_cache), re.MULTILINE)
        return Path(resolve_path("", match[1])) if match else None
    if (meson_info := directory / "meson-info/meson-info.json").is_file():
        match read_json(meson_info):
            case {"directories": {"source": str(source)}}:
                return Path(resolve_path("", source))
        raise InputError(f"{meson_info} names no source directory; configure the build again")
    return None


def _run_ninja_tool(directory: Path, *arguments: str) -> str:
    # These tools only load the manifest. Others, such as `-t deps`, may rewrite Ninja's logs.
    try:
        result = run_command(["ninja", "-t", *arguments], directory, timeout=600)
    except FileNotFoundError:
        raise InputError(f"reading {directory} needs ninja; install it (Debian: ninja-build)") from None
    if result.returncode:
        stderr = os.fsdecode(result.stderr).strip()
        raise InputError(f"ninja cannot read {directory}: {stderr}; configure the build again")
    return os.fsdecode(result.stdout)


def _read_ninja(build: BuildDatabase) -> None:
    directory = str(build.directory)
    for edge in parse_json(_run_ninja_tool(build.directory, "compdb", "-x"), strict=False):
        if edge["command"]:
            build.add_line(directory, edge["command"], resolve_path(directory, edge["output"]))
    for line in _run_ninja_tool(build.directory, "targets", "all").splitlines():
        target, _, rule = line.rpartition(": ")
        if rule != "phony":
            build.generated_paths.add(resolve_path(directory, target))


def _read_cmake_makefiles(build: BuildDatabase) -> None:
    # `make -n` is not safe: it still runs recipes that mention $(MAKE), and regenerates the Makefiles.
    directory = str(build.directory)
    for target in read_text(build.directory / "CMakeFiles/TargetDirectories.txt").splitlines():
        if not os.path.isfile(Path(target, "build.make")):
            continue
        for output, line in _iter_make_commands(Path(target)):
            output = resolve_path(directory, output)
            build.generated_paths.add(output)
            link_script = re.fullmatch(r"(cd .* && )?\S+ -E cmake_link_script .*", line)
            lines = read_text(Path(target, "link.txt")).splitlines() if link_script else [line]
            for command in lines:
                build.add_line(directory, ((link_script and link_script[1]) or "") + command, output)


def _iter_make_commands(target_directory: Path) -> Iterator[tuple[str, str]]:
    flags_text = (
        read_text(target_directory / "flags.make") if (target_directory / "flags.make").is_file() else ""
    )
    variables: dict[str, str] = dict(
        re.findall(r"^(\w+) = (.*)", flags_text.replace("\\#", "#"), re.MULTILINE)
    )
    output = ""
    for line in read_text(target_directory / "build.make").splitlines():
        if rule := re.match(r"((?:[^\s:#\\]|\\.)+):", line):
            output = re.sub(r"\\(.)", r"\1", rule[1])
        elif line.startswith("\t") and not line.startswith("\t@"):
            expanded = re.sub(r"\$\((\w+)\)", lambda name: variables.get(name[1], str(name[1])), line[1:])
            yield output, expanded.replace("$$", "$")


def _load_database(build: BuildDatabase, path: Path) -> None:
    for command in read_database_commands(path):
        build.add_command(command)


def read_database_commands(path: Path) -> Iterator[ToolCommand]:
    """Yield the commands of a compilation database. A recording also contains archive and link commands."""
    remedy = "generate it again"
    entries = read_json(path)
    if not isinstance(entries, list):
        raise InputError(f"{path} must hold a list of commands; {remedy}")
    for number, entry in enumerate(entries, 1):
        match entry:
            case {"directory": str(directory), "arguments": [*words]} if all(
                isinstance(w, str) for w in words
            ):
                if command := parse_words(resolve_path(str(path.parent), directory), words):
                    yield command
            case {"directory": str(directory), "command": str(line)}:
                yield from parse_line(resolve_path(str(path.parent), directory), line)
            case _:
                raise InputError(
                    f'entry {number} of {path} needs "directory", and "command" or "arguments"; {remedy}'
                )
