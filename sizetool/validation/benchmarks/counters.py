"""Counts the instructions that a command executes, which is independent of system load."""

import re
import shutil
from functools import cached_property
from pathlib import Path

from sizetool.build.execution.context import BuildContext
from sizetool.errors import BuildError, InputError

_PERF = ("perf", "stat", "-x,", "-e", "instructions:u")
_PERF_COUNT = re.compile(r"^(\d+),.*instructions", re.M)
_VALGRIND_COUNT = re.compile(r"^summary: (\d+)", re.M)


class InstructionCounter:
    """Uses the hardware counter if perf can read it, which few virtual machines allow; else valgrind."""

    def __init__(self, build_context: BuildContext) -> None:
        self._build_context = build_context
        self._uses_perf = bool(shutil.which("perf")) and self._can_use_perf()
        if not self._uses_perf and not shutil.which("valgrind"):
            raise InputError("counting instructions needs valgrind; install it, or use --bench-mode time")

    def _can_use_perf(self) -> bool:
        with self._build_context.create_temporary_directory() as directory:
            try:
                self._build_context.runner.run_tool([*_PERF, "-o", "count", "true"], directory)
            except BuildError:
                return False
            return bool(_PERF_COUNT.search((directory / "count").read_text()))

    def build_wrapper_command(self, directory: Path) -> list[str]:
        """The command prefix that writes the counts of a command and its children to `directory`."""
        if self._uses_perf:
            return [*_PERF, "-o", str(directory / "count"), "--"]
        output = f"--cachegrind-out-file={str(directory).replace('%', '%%')}/count.%p"
        return [
            "valgrind",
            "-q",
            "--tool=cachegrind",
            "--cache-sim=no",
            "--trace-children=yes",
            "--vgdb=no",
            output,
        ]

    def read_total_count(self, directory: Path) -> int:
        pattern = _PERF_COUNT if self._uses_perf else _VALGRIND_COUNT
        texts = (path.read_text(errors="replace") for path in directory.glob("count*"))
        if total := sum(int(count) for text in texts for count in pattern.findall(text)):
            return total
        raise InputError("--bench gave no instruction count; use --bench-mode time")

    def strip_debug_info(self, binary: Path, directory: Path) -> Path:
        """valgrind before 3.20 fails on clang's DWARF 5, and every version starts faster without it."""
        self._build_context.runner.run_tool(
            [self._objcopy, "--strip-debug", str(binary.resolve()), "binary"], directory
        )
        return directory / "binary"

    @cached_property
    def _objcopy(self) -> str:
        return shutil.which("objcopy") or "llvm-objcopy"
