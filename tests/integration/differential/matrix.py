"""Builds and runs programs under ASan and UBSan in each configuration.

Starting the compiler and the linker costs as much as compiling one program, so a batch of programs is built
as a unity build. If that fails, the batch is bisected.
"""

import functools
import itertools
import os
import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tests.integration.differential.generator import (
    COMPILERS,
    HEADER_NAME,
    GeneratedProgram,
    GeneratedSource,
    format_compile_command,
    format_link_command,
)

SANITIZER_FLAGS = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all")
SANITIZER_ENVIRONMENT = {
    "ASAN_OPTIONS": "detect_stack_use_after_return=1:detect_leaks=0:symbolize=0",
    "UBSAN_OPTIONS": "symbolize=0",
}
RUN_TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class BuildConfiguration:
    compiler: str
    flags: tuple[str, ...]

    def __str__(self) -> str:
        return " ".join((self.compiler, *self.flags))


CONFIGURATIONS = tuple(
    BuildConfiguration(compiler, flags)
    for compiler, flags in itertools.product(
        COMPILERS, itertools.product(("-O0", "-O2"), ("-UNDEBUG", "-DNDEBUG"))
    )
)


@dataclass(frozen=True)
class ProgramCheckout:
    """A directory with the files of `program`, patched or not."""

    program: GeneratedProgram
    directory: Path


@dataclass(frozen=True)
class ExecutionResult:
    exit_status: int | None  # None if the build failed
    stdout: str
    stderr: str


def execute_batch(
    checkouts: Sequence[ProgramCheckout], configuration: BuildConfiguration
) -> dict[int, ExecutionResult]:
    """The result for each seed. Sources of the same name must have the same language standard."""
    if not checkouts:
        return {}
    with tempfile.TemporaryDirectory(dir=checkouts[0].directory.parent) as name:
        build_directory = Path(name)
        try:
            _build_batch(checkouts, configuration, build_directory)
        except subprocess.CalledProcessError as error:
            if len(checkouts) == 1:
                return {checkouts[0].program.seed: ExecutionResult(None, "", error.stderr)}
            middle = len(checkouts) // 2
            return execute_batch(checkouts[:middle], configuration) | execute_batch(
                checkouts[middle:], configuration
            )
        return {each.program.seed: _run_program(each.program, build_directory) for each in checkouts}


def _build_batch(
    checkouts: Sequence[ProgramCheckout], configuration: BuildConfiguration, build_directory: Path
) -> None:
    run_command = functools.partial(
        subprocess.run, cwd=build_directory, check=True, capture_output=True, text=True, errors="replace"
    )
    checkouts_by_source: dict[GeneratedSource, list[ProgramCheckout]] = {}
    for checkout in checkouts:
        for source in checkout.program.sources:
            checkouts_by_source.setdefault(source, []).append(checkout)
    for source, source_checkouts in checkouts_by_source.items():
        (build_directory / source.name).write_text(_render_unity_source(source, source_checkouts))
        run_command(
            [
                *format_compile_command(configuration.compiler, source),
                *configuration.flags,
                *SANITIZER_FLAGS,
                "-Werror",
                "-DUNCALLED=static __inline__ __attribute__((__unused__))",
                *("-c", source.name, "-o", f"{source.name}.o"),
            ]
        )
    for target in {source.target for source in checkouts_by_source}:
        sources = [source for source in checkouts_by_source if source.target == target]
        run_command(
            [
                *format_link_command(configuration.compiler, sources),
                *SANITIZER_FLAGS,
                *_get_runtime_flags(configuration.compiler),
                *(f"{source.name}.o" for source in sources),
                *("-o", target),
            ]
        )


@functools.cache
def _get_runtime_flags(compiler: str) -> tuple[str, ...]:
    """Flags that link the shared sanitizer runtime, which is faster to link. It is gcc's default."""
    if compiler == "gcc":
        return ()
    library_name = f"libclang_rt.asan-{os.uname().machine}.so"
    library = subprocess.check_output(
        [COMPILERS[compiler]["c"], f"-print-file-name={library_name}"], text=True
    )
    return ("-shared-libsan", f"-Wl,-rpath,{Path(library.strip()).parent}")


def _render_unity_source(source: GeneratedSource, checkouts: Sequence[ProgramCheckout]) -> str:
    """Include `source` from each checkout. The argument of the executable is the seed to run."""
    lines, dispatch_lines = [], []
    for checkout in checkouts:
        seed = checkout.program.seed
        text = "\n".join((checkout.directory / name).read_text() for name in (HEADER_NAME, source.name))
        lines += [
            f"#define main main_{seed}",
            f'#include "{checkout.directory / source.name}"',
            "#undef main",
        ]
        # A macro that one patch defines must not hide a missing definition in the next program.
        macros = set(re.findall(r"^\s*#\s*define\s+(\w+)", text, re.MULTILINE)) - {"UNCALLED"}
        lines += [f"#undef {macro}" for macro in sorted(macros)]
        if "int main(" in text:
            dispatch_lines.append(f'  if (!__builtin_strcmp(argv[1], "{seed}")) return main_{seed}();')
    if dispatch_lines:
        lines += ["int main(int argc, char **argv) {", *dispatch_lines, "  return argc;", "}"]
    return "\n".join(lines) + "\n"


def _run_program(program: GeneratedProgram, build_directory: Path) -> ExecutionResult:
    """Run each executable of `program`, up to the first that fails."""
    environment = os.environ | SANITIZER_ENVIRONMENT
    stdout = ""
    for target in program.targets:
        try:
            process = subprocess.run(
                [build_directory / target, str(program.seed)],
                env=environment,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=RUN_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return ExecutionResult(-1, stdout, f"{target} timed out after {RUN_TIMEOUT_SECONDS} s")
        stdout += process.stdout
        if process.returncode:
            return ExecutionResult(process.returncode, stdout, process.stderr)
    return ExecutionResult(0, stdout, "")
