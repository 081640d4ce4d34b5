"""Builds a generated project, and measures the result with binutils."""

import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

LTO_FLAGS = {"none": [], "full": ["-flto"], "thin": ["-flto=thin"], "fat": ["-flto", "-ffat-lto-objects"]}
# For each kind of output, its file name and link flags.
OUTPUTS = {
    "executable": ("app", ["-no-pie"]),
    "PIE": ("app", ["-pie"]),
    "shared library": ("libapp.so", ["-shared"]),
    "relocatable link": ("app.o", ["-r", "-nostdlib", "-no-pie"]),
    "object": ("app.o", []),
    "archive": ("libapp.a", []),
}
COMMAND_TIMEOUT_SECONDS = 120


@dataclass(frozen=True)
class BuildConfiguration:
    compiler: str
    level: str
    lto: str  # a key of LTO_FLAGS
    only_lto_path: PurePosixPath | None  # if set, the other units are compiled without LTO
    output: str  # a key of OUTPUTS
    linker: str
    code_model: str
    has_section_flags: bool
    source_path_style: str  # how a compile command names its source: relative, absolute or base name

    @property
    def contains_ir(self):
        """Whether some of the output is compiler IR, which has no size until it is linked."""
        return self.output in ("object", "archive") and self.lto in ("full", "thin")


class BinarySize(NamedTuple):
    size: int  # text + data
    bss: int


def run_tool(command, directory=None):
    process = subprocess.run(
        command, cwd=directory, capture_output=True, text=True, timeout=COMMAND_TIMEOUT_SECONDS
    )
    if process.returncode:
        raise RuntimeError(f"{shlex.join(map(str, command))} failed:\n{process.stderr}")
    return process.stdout


def measure_binary(path):
    text, data, bss = map(int, run_tool(["size", "--totals", path]).splitlines()[-1].split()[:3])
    return BinarySize(text + data, bss)


class ProjectBuilder:
    """Builds in `root`, and recompiles only the units that changed. `commands` is a shell transcript."""

    def __init__(self, root: Path, configuration: BuildConfiguration):
        self.root, self.configuration = root, configuration
        self.commands = []
        self._compiled_units = {}

    def build(self, units, output_directory):
        """Return the path of the binary, which is in `output_directory` under the root."""
        configuration = self.configuration
        for unit in units:
            if self._compiled_units.get(unit.path) != unit:
                self._compile_unit(unit)
        name, link_flags = OUTPUTS[configuration.output]
        output = f"{output_directory}/{name}"
        (self.root / output_directory).mkdir()
        objects = [str(unit.path.with_suffix(".o")) for unit in units]
        if configuration.output == "object":
            self._run_tool(["cp", *objects, output])
        elif configuration.output == "archive":
            # `q` keeps members that share a name. No index is needed, since nothing links the archive.
            self._run_tool(["ar", "qcS", output, *objects])
        else:
            flags = [*self._list_code_flags(), *LTO_FLAGS[configuration.lto], *link_flags]
            if configuration.has_section_flags and configuration.output != "relocatable link":
                flags.append("-Wl,--gc-sections")
            self._run_tool(
                [configuration.compiler, f"-fuse-ld={configuration.linker}", *flags, *objects, "-o", output]
            )
        return self.root / output

    def _compile_unit(self, unit):
        configuration = self.configuration
        source = self.root / unit.path
        source.parent.mkdir(parents=True, exist_ok=True)
        source.write_text(unit.format_source())
        flags = self._list_code_flags()
        if configuration.only_lto_path in (None, unit.path):
            flags += LTO_FLAGS[configuration.lto]
        if unit.has_debug_info:
            flags.append("-g")
        directory, argument = {
            "relative": (".", unit.path),
            "absolute": (".", source),
            "base name": (unit.path.parent, PurePosixPath(source.name)),
        }[configuration.source_path_style]
        self._run_tool(
            [configuration.compiler, *flags, "-c", str(argument), "-o", str(argument.with_suffix(".o"))],
            directory,
        )
        self._compiled_units[unit.path] = unit

    def _list_code_flags(self):
        configuration = self.configuration
        section_flags = ["-ffunction-sections", "-fdata-sections"] if configuration.has_section_flags else []
        return [configuration.level, configuration.code_model, *section_flags]

    def _run_tool(self, command, directory="."):
        self.commands.append(f"(cd {directory} && {shlex.join(command)})")
        run_tool(command, self.root / directory)
