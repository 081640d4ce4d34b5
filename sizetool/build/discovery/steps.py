"""Parses commands into compile, archive and link steps, without the options that name output files."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sizetool.build.discovery.commands import ToolCommand, ToolKind, resolve_path
from sizetool.build.toolchain import flags
from sizetool.build.toolchain.flags import Option

_SOURCE = re.compile(r".*\.(c|cc|cp|cxx|cpp|c\+\+|C|CPP)")
_HEADER = re.compile(r".*\.(h|hh|hpp|hxx|H)")


@dataclass(frozen=True)
class CompileStep:
    directory: str
    program: str
    options: tuple[Option, ...]
    source: str  # as written in the command, which is the value of `__FILE__`
    output: str

    @property
    def path(self) -> str:
        return resolve_path(self.directory, self.source)


@dataclass(frozen=True)
class ArchiveStep:
    directory: str
    program: str
    members: tuple[str, ...]
    output: str


@dataclass(frozen=True)
class LinkStep:
    directory: str
    program: str
    is_direct: bool  # the linker itself, not a compiler driver
    words: tuple[tuple[str, bool], ...]  # (argument, whether it is for the linker rather than the driver)
    output: str


BuildStep = CompileStep | ArchiveStep | LinkStep


def parse_steps(command: ToolCommand) -> Iterator[BuildStep]:
    if command.tool is ToolKind.ARCHIVER:
        return _parse_archive_command(command)
    if command.tool is ToolKind.LINKER:
        return _parse_linker_command(command)
    return _parse_driver_command(command)


def _parse_archive_command(command: ToolCommand) -> Iterator[BuildStep]:
    words = list(command.arguments)
    if "--plugin" in words:
        del words[words.index("--plugin") : words.index("--plugin") + 2]
    operations = "".join(word for word in words[:1] + [w for w in words if w[:1] == "-"] if word[:2] != "--")
    files = [resolve_path(command.directory, word) for word in words[1:] if not word.startswith("-")]
    if files and re.search("[qr]", operations):
        yield ArchiveStep(command.directory, command.program, tuple(files[1:]), files[0])


def _find_output(options: Sequence[Option]) -> str | None:
    outputs = [option[-1] if option[0] == "-o" else option[0][2:] for option in options if _is_output(option)]
    return outputs[-1] if outputs else None


def _is_output(option: Option) -> bool:
    return option[0].startswith("-o") and not option[0].startswith(("-obj", "-oformat", "-opt"))


def _parse_linker_command(command: ToolCommand) -> Iterator[BuildStep]:
    options = list(flags.group_options(command.arguments))
    words = flags.flatten_options(option for option in options if not _is_output(option))
    link_words = tuple(flags.remove_linker_outputs((word, True) for word in words))
    output = resolve_path(command.directory, _find_output(options) or "a.out")
    yield LinkStep(command.directory, command.program, True, link_words, output)


def _parse_driver_command(command: ToolCommand) -> Iterator[BuildStep]:
    options = list(flags.group_options(command.arguments))
    modes = {option[0] for option in options}
    if modes & {"-E", "-S", "-M", "-MM", "-fsyntax-only", "-###", "--version", "-cc1", "-cc1as"}:
        return
    output = _find_output(options)
    options = [o for o in options if not (_is_output(o) or flags.has_side_effect(o) or o == ("-c",))]
    inputs = [option[0] for option in options if not option[0].startswith("-")]
    language = next((option[-1] for option in options if option[0] == "-x"), "")
    shared_options = tuple(option for option in options if option[0].startswith("-"))

    def create_compile_step(source: str, step_options: tuple[Option, ...], target: str) -> CompileStep:
        return CompileStep(
            command.directory, command.program, step_options, source, resolve_path(command.directory, target)
        )

    if "-c" in modes or language.endswith("-header") or (inputs and all(map(_HEADER.fullmatch, inputs))):
        for source in inputs:
            if re.fullmatch(r"c(\+\+)?(-header)?", language) or _is_c_family(source):
                yield create_compile_step(
                    source, shared_options, output or os.path.splitext(os.path.basename(source))[0] + ".o"
                )
        return
    if not inputs and output is None:
        return
    # `cc a.c b.c -o app` is split into the compilations and the link that the driver would run.
    output = output or "a.out"
    compile_options = tuple(option for option in shared_options if not _is_link_only(option))
    words: list[tuple[str, bool]] = []
    for option in options:
        if _SOURCE.fullmatch(option[0]) and not option[0].startswith("-"):
            step = create_compile_step(
                option[0], compile_options, f"{output}-{len(words)}-{os.path.basename(option[0])}.o"
            )
            yield step
            words.append((step.output, False))
        elif option[0].startswith("-Wl,"):
            words += [(word, True) for word in option[0].split(",")[1:]]
        elif option[0] == "-Xlinker":
            words.append((option[1], True))
        elif option[0] != "-x":
            words += [(word, False) for word in option]
    link_words = tuple(flags.remove_linker_outputs(words))
    yield LinkStep(
        command.directory, command.program, False, link_words, resolve_path(command.directory, output)
    )


def is_source_file(path: str) -> bool:
    """Whether `path` has the suffix of a C or C++ source, as opposed to a header."""
    return bool(_SOURCE.fullmatch(path))


def _is_c_family(source: str) -> bool:
    return bool(_SOURCE.fullmatch(source) or _HEADER.fullmatch(source))


def _is_link_only(option: Option) -> bool:
    pattern = r"-(Wl,.*|Xlinker|[lLT].*|[uzes]|shared|static(-.*)?|(no-)?pie|rdynamic|fuse-ld=.*|-ld-path=.*"
    return bool(re.fullmatch(pattern + r"|nostdlib|nostartfiles|nodefaultlibs|rtlib=.*)", option[0]))


def is_c_unit(step: CompileStep) -> bool:
    languages = [option[-1] for option in step.options if option[0] == "-x"]
    return (
        languages[-1] == "c"
        if languages
        else step.source.endswith(".c") and "++" not in os.path.basename(step.program)
    )
