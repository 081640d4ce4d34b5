"""Extracts the steps on which one binary depends from its build."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from sizetool.build.discovery.build_systems import BuildDatabase
from sizetool.build.discovery.commands import resolve_path
from sizetool.build.discovery.steps import ArchiveStep, BuildStep, CompileStep, LinkStep
from sizetool.build.toolchain import flags
from sizetool.build.toolchain.flags import Option
from sizetool.errors import InputError

_MAX_CHAIN_DEPTH = 500


@dataclass(frozen=True)
class BuildGraph:
    binary: str
    steps: Mapping[str, BuildStep]  # by output, in topological order
    precompiled_headers: Mapping[str, CompileStep]  # clang's precompiled headers, by output

    @cached_property
    def compile_steps(self) -> tuple[CompileStep, ...]:
        return tuple(step for step in self.steps.values() if isinstance(step, CompileStep))

    @cached_property
    def level(self) -> str:
        """The optimisation level of most units."""
        return Counter(flags.find_level(step.options) for step in self.compile_steps).most_common(1)[0][0]

    @cached_property
    def exports_symbols(self) -> bool:
        """Whether the binary is a shared library, or an executable that exports its symbols like one."""
        link = self.steps[self.binary]
        words = {word for word, _ in link.words} if isinstance(link, LinkStep) else set()
        return not words.isdisjoint(
            {"-shared", "--shared", "-rdynamic", "-E", "-export-dynamic", "--export-dynamic"}
        )

    def list_prebuilt_inputs(self) -> list[str]:
        """The input files of archive and link steps that no step of this graph produces."""
        inputs = (path for step in self.steps.values() for path in list_step_inputs(step))
        return sorted({path for path in inputs if path not in self.steps and os.path.isfile(path)})

    def map_steps(
        self,
        rewrite_compile: Callable[[CompileStep], CompileStep],
        rewrite_link: Callable[[LinkStep], LinkStep],
    ) -> BuildGraph:
        steps = {
            output: rewrite_compile(step)
            if isinstance(step, CompileStep)
            else rewrite_link(step)
            if isinstance(step, LinkStep)
            else step
            for output, step in self.steps.items()
        }
        return BuildGraph(
            self.binary,
            steps,
            {name: rewrite_compile(step) for name, step in self.precompiled_headers.items()},
        )

    def replace_level(self, level: str) -> BuildGraph:
        """The graph with every -O flag replaced by `level`. It is unchanged if `level` is `self.level`."""
        if level == self.level:
            return self

        def rewrite_compile(step: CompileStep) -> CompileStep:
            options = (option for option in step.options if not flags.LEVEL_FLAG.fullmatch(option[0]))
            return replace(step, options=(*options, (f"-{level}",)))

        def rewrite_link(step: LinkStep) -> LinkStep:
            words = (word for word in step.words if word[1] or not flags.LEVEL_FLAG.fullmatch(word[0]))
            return step if step.is_direct else replace(step, words=(*words, (f"-{level}", False)))

        return self.map_steps(rewrite_compile, rewrite_link)

    def add_inline_info(self, debug_options: Callable[[str], tuple[Option, ...]]) -> BuildGraph:
        """The graph with the debug info that a scan needs, overriding the build's debug flags."""

        def rewrite_compile(step: CompileStep) -> CompileStep:
            return replace(step, options=flags.remove_debug_flags(step.options) + debug_options(step.program))

        def rewrite_link(step: LinkStep) -> LinkStep:
            debug_override = re.compile(r"-g0|-f(debug|file)-prefix-map=.*")
            words = (
                w for w in step.words if w[0] not in flags.STRIP_FLAGS and not debug_override.fullmatch(w[0])
            )
            # Before gcc 8, LTO writes the debug info at link time, according to the link flags.
            uses_lto = not step.is_direct and flags.uses_lto((word,) for word, _ in step.words)
            return replace(step, words=(*words, ("-gdwarf", False)) if uses_lto else tuple(words))

        return self.map_steps(rewrite_compile, rewrite_link)


def iter_link_inputs(step: LinkStep) -> Iterator[tuple[int, int, str]]:
    """Yield (start, end, path) for each span of `step.words` that may name a file, by path or by `-l`."""
    words = [word for word, _ in step.words]
    values = [(i, word[:2], word[2:] or "".join(words[i + 1 : i + 2])) for i, word in enumerate(words)]
    directories = [value for _, flag, value in values if flag == "-L"]
    is_static = "-static" in words
    for index, flag, value in values:
        word = words[index]
        is_static = word == "-Bstatic" or (is_static and word != "-Bdynamic")
        if flag == "-l":
            names = [value[1:]] if value[:1] == ":" else [f"lib{value}.so", f"lib{value}.a"][is_static:]
            candidates = (
                resolve_path(step.directory, os.path.join(directory, name))
                for directory in directories
                for name in names
            )
            if library_path := next(filter(os.path.isfile, candidates), None):
                yield index, index + 1 + (word == "-l"), library_path
        elif not word.startswith("-") and words[index - 1 : index] not in (["-soname"], ["-h"], ["-l"]):
            yield index, index + 1, resolve_path(step.directory, word)
        elif script := re.fullmatch(r"(?:-T|--?[\w-]+=)(.+)", word):
            yield index, index, resolve_path(step.directory, script[1])


def list_step_inputs(step: BuildStep) -> list[str]:
    if isinstance(step, LinkStep):
        return [path for _, _, path in iter_link_inputs(step) if path != step.output]
    return list(step.members) if isinstance(step, ArchiveStep) else []


def find_precompiled_header(step: CompileStep) -> str | None:
    names = (option[-1] for option in step.options if "-include-pch" in option)
    return next((resolve_path(step.directory, name) for name in names), None)


def extract_build_graph(build: BuildDatabase, binary: Path) -> BuildGraph:
    target = str(binary.resolve())
    if not isinstance(build.find_step(target), LinkStep):
        raise InputError(
            f"no link command in {build.directory} writes {binary}; name the executable or shared library "
            "where the linker writes it (not a copy), or give its link command with --link-command"
        )
    steps: dict[str, BuildStep] = {}
    seen: set[str] = set()

    def visit_output(path: str, depth: int = 0) -> None:
        if depth > _MAX_CHAIN_DEPTH:
            problem = f"a chain of links and archives over the limit of {_MAX_CHAIN_DEPTH}"
            raise InputError(f"{binary} comes from {problem}; configure the build again")
        if path not in seen and (step := build.find_step(path)):
            seen.add(path)
            for input_path in list_step_inputs(step):
                visit_output(input_path, depth + 1)
            steps[path] = step

    visit_output(target)
    compile_steps = [step for step in steps.values() if isinstance(step, CompileStep)]
    if not compile_steps:
        raise InputError(
            f"{build.directory} has no C or C++ compile command for the inputs of {binary}; "
            "if the commands were recorded, record a clean build"
        )
    headers = ((path, build.find_step(path)) for path in map(find_precompiled_header, compile_steps) if path)
    return BuildGraph(target, steps, {path: step for path, step in headers if isinstance(step, CompileStep)})
