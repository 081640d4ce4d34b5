"""LLVM's profile files. Their format changes with each release, so the compiler's own tool reads them."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from sizetool.build.execution.context import BuildContext
from sizetool.build.toolchain.compilers import identify_compiler
from sizetool.build.toolchain.llvm_tools import find_program
from sizetool.errors import BuildError, InputError

_INSTRUMENTED = re.compile(rb"\xfflprof[irR]|\x81[rR]forpl\xff|(?:[#:].*\n)*.+\n# Func Hash:")
_SAMPLED = re.compile(rb".[\x80-\xff]\xd0\xb1\xf4\xc9\x94\xa8S|(?:#.*\n)*\S.*:\d+:\d+\r?\n +[\d!]")


@dataclass(frozen=True)
class Profdata:
    path: Path
    is_sampled: bool

    def convert_format(self, compiler: str, build_context: BuildContext, *options: str) -> bytes:
        """Run `llvm-profdata merge` with `options`. The default is the binary format of `compiler`."""
        tool = _find_profdata_tool(compiler, build_context)
        command = [
            tool,
            "merge",
            *(["--sample"] if self.is_sampled else []),
            *options,
            str(self.path.resolve()),
        ]
        with build_context.create_temporary_directory() as directory:
            try:
                build_context.runner.run_tool([*command, "-o", "profile"], directory)
            except BuildError as error:
                raise InputError(
                    f"{tool} cannot read {self.path}: {error.message.splitlines()[0]}; "
                    "make the profile again, with the compiler that the build uses"
                ) from None
            return (directory / "profile").read_bytes()


def detect_profdata(path: Path) -> Profdata | None:
    if path.exists() and not path.is_file():  # it is read more than once
        raise InputError(f"{path} is not a regular file; save the profile in one, and name that")
    with path.open("rb") as file:
        header = file.read(1 << 16)
    is_sampled = bool(_SAMPLED.match(header))
    return Profdata(path, is_sampled) if is_sampled or _INSTRUMENTED.match(header) else None


def _find_profdata_tool(compiler: str, build_context: BuildContext) -> str:
    names = []
    if identify_compiler(compiler).is_clang:
        tool_path = build_context.runner.run_tool(
            [compiler, "-print-prog-name=llvm-profdata"], build_context.scratch_directory
        )
        names = [os.fsdecode(tool_path).strip(), f"llvm-profdata-{identify_compiler(compiler).major_version}"]
    if tool := find_program("llvm-profdata", *names):
        return tool
    raise InputError(f"an LLVM profile needs llvm-profdata; install the LLVM tools that go with {compiler}")
