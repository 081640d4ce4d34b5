"""Applies the compiler, flags and symbol attributes of a BuildDelta to a build graph."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from dataclasses import replace

from sizetool.build.discovery.commands import ToolKind, classify_tool
from sizetool.build.discovery.steps import CompileStep, LinkStep, is_c_unit
from sizetool.build.graph.build_graph import BuildGraph
from sizetool.build.toolchain import flags
from sizetool.build.toolchain.compilers import identify_compiler
from sizetool.errors import BuildError, InputError
from sizetool.patch.delta import BuildDelta

_CXX_DRIVER_NAMES = {"clang": "clang++", "gcc": "g++", "cc": "c++"}
_DRIVER_NAME = re.compile(r"(clang\+\+|clang|g\+\+|gcc|c\+\+|cc)(?=(-[\d.]+)?$)")


def apply_delta(graph: BuildGraph, delta: BuildDelta) -> BuildGraph:
    if delta.compiler:
        graph = _replace_compiler(graph, delta.compiler)
    if delta.level:
        graph = graph.replace_level(delta.level)
    removed_flags = set(delta.removed_flags)

    def rewrite_compile_step(step: CompileStep) -> CompileStep:
        if delta.attributes and not identify_compiler(step.program).is_clang:
            raise BuildError(f"error: {step.program} cannot set a function's attribute by its symbol")
        options = (option for option in step.options if option[0] not in removed_flags)
        return replace(step, options=(*options, *flags.group_options(list_compile_flags(delta))))

    def rewrite_link_step(step: LinkStep) -> LinkStep:
        words = [
            (word, for_linker) for word, for_linker in step.words if for_linker or word not in removed_flags
        ]
        for flag in delta.link_flags:
            if flag.startswith("-Wl,"):
                words += ((word, True) for word in flag.split(",")[1:])
            elif not step.is_direct:
                words.append((flag, False))
        return replace(step, words=tuple(words))

    return graph.map_steps(rewrite_compile_step, rewrite_link_step)


def list_compile_flags(delta: BuildDelta) -> list[str]:
    """The words that `delta` appends to each compile command."""
    words = list(delta.compile_flags)
    for each in delta.attributes:
        words += ["-mllvm", f"-force-attribute={each.symbol}:{each.attribute}"]
    return words


def split_compiler_command(compiler: str) -> Sequence[str]:
    """The driver and its flags. Raises InputError unless the driver is gcc or clang."""
    try:
        words = shlex.split(compiler)
    except ValueError:
        words = []
    if not words or classify_tool(words[0]) is not ToolKind.DRIVER:
        raise InputError(f"{compiler!r} is not gcc or clang; write it like --compiler g++-12")
    return words


def _replace_compiler(graph: BuildGraph, compiler: str) -> BuildGraph:
    """Precompiled headers are dropped, so `compiler` reads their source."""
    program, *words = split_compiler_command(compiler)

    def rewrite_compile_step(step: CompileStep) -> CompileStep:
        options = (
            option[1::2] if option[:2] == ("-Xclang", "-include") else option
            for option in step.options
            if "-include-pch" not in option
        )
        driver = _find_driver(program, is_cxx=not is_c_unit(step))
        return replace(step, program=driver, options=(*options, *flags.group_options(words)))

    def rewrite_link_step(step: LinkStep) -> LinkStep:
        if step.is_direct:
            return step
        driver = _find_driver(program, is_cxx="++" in os.path.basename(step.program))
        return replace(step, program=driver, words=(*step.words, *((word, False) for word in words)))

    return replace(graph.map_steps(rewrite_compile_step, rewrite_link_step), precompiled_headers={})


def _find_driver(program: str, *, is_cxx: bool) -> str:
    """The C or C++ driver of the toolchain that `program` belongs to."""
    names = (
        _CXX_DRIVER_NAMES if is_cxx else {cxx_name: c_name for c_name, cxx_name in _CXX_DRIVER_NAMES.items()}
    )
    name = _DRIVER_NAME.sub(lambda match: names.get(match[0], match[0]), program)
    return os.path.abspath(path) if (path := shutil.which(name)) else name
