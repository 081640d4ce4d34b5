"""Probes each dependency of sizetool, using the same lookup as the commands."""

import os
import platform
import re
import shutil
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

lazy from clang.cindex import Index, LibclangError

from sizetool.build.discovery.commands import ToolKind, classify_tool
from sizetool.build.discovery.recorder import record_build
from sizetool.build.execution.cache import BlobCache, get_default_cache_directory
from sizetool.build.options import MlirOptions
from sizetool.build.toolchain.compilers import identify_compiler
from sizetool.build.toolchain.llvm_tools import find_program
from sizetool.errors import InputError, SizetoolError
from sizetool.languages.mlir.tools import find_tools
from sizetool.process.runner import ProcessRunner
from sizetool.results.doctor import DependencyFinding
from sizetool.support.extras import format_install_command
lazy from sizetool.api.scan import open_snapshot
lazy from sizetool.snapshot.tables import SnapshotFields

MIN_CLANG_VERSION = 14
_REINSTALL_REMEDY = "install sizetool again, in a new virtual environment"
# The program, the features that need it, and its package in Debian and Ubuntu.
_PROGRAMS = (
    ("git", "history, and git ranges in measure", "git"),
    ("ninja", "reading Ninja and Meson builds", "ninja-build"),
    ("ld.lld", "the --icf rows of flags", "lld"),
    ("clang-format", "patches in the project's style", "clang-format"),
    ("llvm-profdata", "--profile with an LLVM profile", "llvm"),
    ("valgrind", "--bench-mode instructions", "valgrind"),
)


def check_environment() -> list[DependencyFinding]:
    with tempfile.TemporaryDirectory(prefix="sizetool-") as name:
        temporary_directory = Path(name)
        processes = ProcessRunner(1, temporary_directory)
        processes.max_timeout = 20
        return [
            _run_probe("sizetool", "everything", _REINSTALL_REMEDY, _probe_elf_reader, required=True),
            _run_probe("charts", "report", _REINSTALL_REMEDY, _probe_charts, required=True),
            _run_probe(
                "libclang", "suggest and candidates", _REINSTALL_REMEDY, _probe_libclang, required=True
            ),
            _run_probe(
                "cache",
                "commands with -p",
                "set SIZETOOL_CACHE to a directory that you can write",
                _probe_cache,
            ),
            _run_probe(
                "clang",
                "commands with -p, on a clang build",
                _format_apt_command("clang"),
                partial(_probe_compilers, True),
            ),
            _run_probe(
                "gcc",
                "commands with -p, on a gcc build",
                _format_apt_command("g++"),
                partial(_probe_compilers, False),
            ),
            *(
                _run_probe(
                    program,
                    needed_for,
                    _format_apt_command(package),
                    partial(_probe_program, program, processes),
                )
                for program, needed_for, package in _PROGRAMS
            ),
            _run_probe(
                "ptrace",
                "record",
                "allow ptrace, or use --link-command",
                partial(_probe_ptrace, temporary_directory),
            ),
            _run_probe(
                "MLIR tools",
                ".mlir files",
                _format_apt_command("mlir-22-tools clang-22"),
                partial(_probe_mlir_tools, processes),
            ),
            _run_probe(
                "xDSL", ".mlir files", format_install_command("mlir"), partial(_probe_package, "xdsl")
            ),
            _run_probe(
                "Dask", "--scheduler", format_install_command("dask"), partial(_probe_package, "distributed")
            ),
        ]


def _run_probe(
    name: str, needed_for: str, remedy: str, probe: Callable[[], str], required: bool = False
) -> DependencyFinding:
    """`probe` returns a description of the dependency. If that is unusable, it returns "" or raises."""
    try:
        description = probe()
    except (SizetoolError, OSError, ImportError) as error:
        return DependencyFinding(name, False, re.split("[;\n]", str(error))[0], needed_for, remedy, required)
    return DependencyFinding(
        name, bool(description), description, needed_for, "" if description else remedy, required
    )


def _format_apt_command(packages: str) -> str:
    return f"sudo apt-get install {packages}"


def _probe_package(name: str) -> str:
    try:
        return version(name)
    except PackageNotFoundError:
        return ""


def _probe_elf_reader() -> str:
    """Read the compiled DWARF decoder, an ELF file that every installation has."""
    open_snapshot(
        [Path(import_module("sizetool.binary.dwarf.decoder").__file__ or "")], SnapshotFields.SECTIONS
    )
    return f"{version('sizetool')}, on Python {platform.python_version()}"


def _probe_charts() -> str:
    import_module("sizetool.report.charts.registry")
    return f"matplotlib {version('matplotlib')}, plotly {version('plotly')}"


def _probe_libclang() -> str:
    try:
        Index.create()
    except LibclangError as error:
        raise InputError(str(error)) from None
    return version("libclang-ng")


def _probe_cache() -> str:
    with BlobCache(get_default_cache_directory()).open_scratch_directory() as directory:
        free_gib = shutil.disk_usage(directory).free / 2**30
        return f"{get_default_cache_directory()}, {free_gib:.1f} GiB free"


def _probe_compilers(is_clang: bool) -> str:
    """List each major version on PATH once, with its target architectures."""
    directories = filter(os.path.isdir, os.get_exec_path())
    names = {path.name for directory in directories for path in Path(directory).glob("*")}
    drivers = [
        name
        for name in sorted(names)
        if classify_tool(name) is ToolKind.DRIVER and ("clang" in name) == is_clang
    ]
    targets_by_major: dict[int, set[str]] = {}
    for program in filter(None, map(shutil.which, drivers)):
        try:
            compiler = identify_compiler(program)
        except InputError:
            continue
        if compiler.is_clang == is_clang and compiler.major_version >= (MIN_CLANG_VERSION if is_clang else 1):
            targets_by_major.setdefault(compiler.major_version, set()).add(compiler.target.partition("-")[0])
    return "; ".join(
        f"{major} for {', '.join(sorted(architectures))}"
        for major, architectures in sorted(targets_by_major.items())
    )


def _probe_program(name: str, processes: ProcessRunner) -> str:
    # -fuse-ld=lld looks up only the unversioned name.
    if program := shutil.which(name) if name == "ld.lld" else find_program(name):
        subcommand = ["merge"] if name == "llvm-profdata" else []
        processes.run_tool([program, *subcommand, "--version"], ".")
    return program or ""


def _probe_ptrace(temporary_directory: Path) -> str:
    record_build([sys.executable, "-S", "-c", ""], temporary_directory)
    return "allowed"


def _probe_mlir_tools(processes: ProcessRunner) -> str:
    tools = find_tools(MlirOptions(), processes)
    return ", ".join(Path(tool.command[0]).name for tool in (tools.opt, tools.translate, tools.clang))
