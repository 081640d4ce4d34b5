"""Identifies a compiler by its version and target."""

import re
from dataclasses import dataclass

from sizetool.build.toolchain.flags import Option
from sizetool.errors import InputError
from sizetool.process.process_group import run_command
from sizetool.support.run_cache import cache_per_run


@dataclass(frozen=True)
class CompilerIdentity:
    version: str  # the first line of --version
    target: str

    @property
    def is_clang(self) -> bool:
        return "clang version" in self.version

    @property
    def major_version(self) -> int:
        """The major version, which may follow a vendor version in parentheses; 0 if there is none."""
        number = re.search(r" (\d+)\.\d+\.\d+\b(?![^(]*\))", self.version)
        return int(number[1]) if number else 0

    @property
    def has_file_prefix_map(self) -> bool:
        """Whether the compiler supports -ffile-prefix-map, which gcc 8 added."""
        return self.is_clang or not 0 < self.major_version < 8


@cache_per_run
def identify_compiler(program: str) -> CompilerIdentity:
    return CompilerIdentity(_query_compiler(program, "--version"), _query_compiler(program, "-dumpmachine"))


def _query_compiler(program: str, flag: str) -> str:
    try:
        result = run_command([program, flag])
    except OSError as error:
        problem = error.strerror
    else:
        if result.returncode == 0:
            return result.stdout.decode(errors="replace").partition("\n")[0]
        problem = f"{flag} exits with status {result.returncode}"
    raise InputError(
        f"cannot run the build's compiler {program} ({problem}); install it, or configure the build again"
    )


def get_inline_info_options(program: str) -> tuple[Option, ...]:
    """The flags for inline trees with linkage names and definition lines. They do not change the code."""
    if identify_compiler(program).is_clang:
        return ("-g",), ("-gcolumn-info",)
    # Plain -g means STABS to some cross compilers, such as avr-gcc.
    return ("-gdwarf",), ("-fno-var-tracking",), ("-fno-var-tracking-assignments",)
