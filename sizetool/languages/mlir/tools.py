"""Finds compatible versions of mlir-opt, mlir-translate and clang."""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from sizetool.build.options import MlirOptions
from sizetool.build.toolchain.llvm_tools import iter_installed_programs
from sizetool.errors import BuildError, InputError
from sizetool.process.runner import ProcessRunner

MIN_LLVM_VERSION = 21  # the first release in which `no_inline` on a call reaches LLVM
_INSTALL_HINT = "install MLIR 22 (Debian: mlir-22-tools and clang-22)"


@dataclass(frozen=True)
class LlvmTool:
    command: tuple[str, ...]  # as typed in a shell on this machine
    version: str  # the full output of --version

    @property
    def path(self) -> Path:
        return Path(shutil.which(self.command[0]) or self.command[0]).resolve()

    @property
    def release(self) -> int | None:
        """The major LLVM version, or None if a downstream tool does not report it."""
        match = re.search(r"(?:LLVM|clang) version (\d+)", self.version)
        return int(match[1]) if match else None


@dataclass(frozen=True)
class MlirToolchain:
    opt: LlvmTool
    translate: LlvmTool
    clang: LlvmTool


def find_tools(options: MlirOptions, processes: ProcessRunner) -> MlirToolchain:
    opt = _find_tool("mlir-opt", options.mlir_opt, MIN_LLVM_VERSION, None, processes)
    translate = _find_tool(
        "mlir-translate", options.mlir_translate, opt.release or MIN_LLVM_VERSION, opt, processes
    )
    return MlirToolchain(
        opt,
        translate,
        _find_tool("clang", options.clang, translate.release or MIN_LLVM_VERSION, translate, processes),
    )


def split_shell_words(text: str, option: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise InputError(f"cannot read {option} ({error}); quote it as a shell would") from None


def _find_tool(
    name: str,
    user_command: str | None,
    min_version: int,
    previous_tool: LlvmTool | None,
    processes: ProcessRunner,
) -> LlvmTool:
    """Return the first tool of at least `min_version`, since it must read the output of `previous_tool`."""
    commands: Iterable[list[str]] = ([program] for program in _iter_executables(name, previous_tool))
    if user_command and user_command.strip():
        words = [user_command] if shutil.which(user_command) else split_shell_words(user_command, f"--{name}")
        words[0] = os.path.expanduser(words[0])
        if not shutil.which(words[0]):
            raise InputError(f"--{name} {words[0]} is not a program that can be run; check the path")
        commands = [words]
    problems = []
    for command in commands:
        try:
            tool = LlvmTool(
                tuple(command), processes.run_tool([*command, "--version"], ".").decode(errors="replace")
            )
        except BuildError as error:
            problems.append(f"{command[0]} does not run ({error.summary})")
            continue
        if (tool.release or min_version) >= min_version:
            return tool
        problems.append(f"{command[0]} is from LLVM {tool.release}")
    problem = problems[0] if problems else "there is none on PATH"
    raise InputError(
        f"an .mlir file needs {name} {min_version} or later, and {problem}; "
        f"{_INSTALL_HINT}, or name one with --{name}"
    )


def _iter_executables(name: str, previous_tool: LlvmTool | None) -> Iterator[str]:
    """Yield the release of `previous_tool`, then `name`, then Debian's versioned names, newest first."""
    names = []
    if previous_tool:
        sibling_path = previous_tool.path.with_name(name)
        names = [f"{name}-{previous_tool.release}", str(sibling_path)]
        if (unversioned_path := shutil.which(name)) and Path(
            unversioned_path
        ).resolve() == sibling_path.resolve():
            names.insert(0, name)
    return iter_installed_programs(name, *names)
