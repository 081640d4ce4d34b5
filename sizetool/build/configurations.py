"""Derives the configurations in which a patch is verified from a compile step of the build."""

import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace

from sizetool.build.discovery.steps import CompileStep, is_c_unit
from sizetool.build.execution.cache import compute_digest
from sizetool.build.toolchain import flags
from sizetool.build.toolchain.compilers import identify_compiler
from sizetool.build.toolchain.flags import Option
from sizetool.build.toolchain.llvm_tools import find_program
from sizetool.process.process_group import run_command
from sizetool.support.run_cache import cache_per_run

# Newest first. Older compilers accept a standard only under its draft name.
_C_STANDARDS, _CXX_STANDARDS = ("23", "2x"), ("26", "23", "2b", "20", "2a")
_FALLBACK_STANDARD = "20"  # for a project that does not compile in a later one
_PORTABLE_OPTION = re.compile(
    r"-[DUx].*|-w|-W(all|extra|pedantic|error|no-.*)|-pedantic|-m(?!llvm).*|--sysroot.*"
)


@dataclass(frozen=True)
class Variation:
    """How a configuration differs from a step of the build."""

    compiler: str = ""
    standard: str = ""  # the year of another -std
    toggles_ndebug: bool = False
    # If true, the unit is compiled to an object at -O0. Any other variation is only checked for errors.
    is_unoptimised: bool = False
    ignores_warnings: bool = False

    def apply_to(self, step: CompileStep) -> CompileStep:
        options = flags.remove_debug_flags(step.options)
        if self.compiler:
            options = (*_translate_options(options), *_build_target_options(step, self.compiler))
        options += (("-x", "c" if is_c_unit(step) else "c++"), ("-Wfatal-errors",))
        if self.standard:
            options += ((_format_standard(step, self.standard),),)
        if self.toggles_ndebug:
            options += (("-UNDEBUG" if _is_ndebug_defined(step) else "-DNDEBUG",),)
        if self.is_unoptimised:
            options += (("-O0",), ("-fno-lto",), ("-U_FORTIFY_SOURCE",))
        if self.ignores_warnings:
            options += (("-w",),)
        # The output must be unique, since a builder caches the list of inputs by output.
        output = f"{step.output}.{compute_digest(self)}"
        return replace(step, program=self.compiler or step.program, options=options, output=output)

    def format_label(self, step: CompileStep) -> str:
        words = [os.path.basename(self.compiler or step.program)]
        if self.standard:
            words.append(_format_standard(step, self.standard))
        else:
            words += [option[0] for option in step.options if option[0].startswith("-std=")][-1:]
        if self.is_unoptimised:
            words.append("-O0")
        if self.toggles_ndebug:
            words.append("-UNDEBUG" if _is_ndebug_defined(step) else "-DNDEBUG")
        return " ".join([*words, "-w"] if self.ignores_warnings else words)

    def list_fallbacks(self, step: CompileStep, error_message: str) -> list[Variation]:
        """The variations to try instead, if the unpatched source fails with `error_message` in this one."""
        if "-Werror" in error_message and not self.ignores_warnings:
            return [replace(self, ignores_warnings=True)]
        if (
            not is_c_unit(step)
            and self.standard in _CXX_STANDARDS[: _CXX_STANDARDS.index(_FALLBACK_STANDARD)]
        ):
            return [replace(self, standard=_FALLBACK_STANDARD)]
        single_variations = [
            Variation(compiler=self.compiler),
            Variation(standard=self.standard),
            Variation(toggles_ndebug=self.toggles_ndebug),
            Variation(is_unoptimised=self.is_unoptimised),
        ]
        single_variations = [part for part in single_variations if part != Variation()]
        return single_variations if len(single_variations) > 1 else []


def list_variations(step: CompileStep) -> list[Variation]:
    """A minimal set of variations that covers NDEBUG, the newest standard, the other compiler and -O0.

    The -O0 variation uses gcc if it is installed, since only gcc emits unused static functions at -O0.
    """
    other_compiler = find_other_compiler(step)
    is_clang = identify_compiler(step.program).is_clang
    unoptimised = Variation(
        other_compiler if is_clang else "", toggles_ndebug=_is_ndebug_defined(step), is_unoptimised=True
    )
    if is_c_unit(step):  # C compiles quickly, and its macro for unused functions differs at -O0
        newest = Variation(standard=_find_newest_standard(step.program, True), toggles_ndebug=True)
        return [unoptimised, newest, *([Variation(other_compiler)] if other_compiler else [])]
    compiler = "" if is_clang else other_compiler
    standard = _find_newest_standard(compiler or step.program, False)
    return [
        unoptimised,
        Variation(compiler, standard, toggles_ndebug=is_clang or not _is_ndebug_defined(step)),
    ]


def find_other_compiler(step: CompileStep) -> str:
    """clang for a step that gcc compiles, or gcc for the same target; empty if it is not installed."""
    if not identify_compiler(step.program).is_clang:
        return find_program("clang" if is_c_unit(step) else "clang++") or ""
    name = "gcc" if is_c_unit(step) else "g++"
    targets = [
        o[-1].removeprefix("--target=") for o in step.options if o[0].startswith(("--target=", "-target"))
    ]
    return shutil.which(f"{targets[-1]}-{name}" if targets else name) or ""


@cache_per_run
def _find_newest_standard(program: str, is_c_language: bool) -> str:
    for year in _C_STANDARDS if is_c_language else _CXX_STANDARDS:
        language = "c" if is_c_language else "c++"
        if run_command([program, f"-std={language}{year}", "-x", language, "-E", os.devnull]).returncode == 0:
            return year
    return ""


def _format_standard(step: CompileStep, year: str) -> str:
    is_strict = any(option[0].startswith(("-std=c", "-ansi")) for option in step.options)
    return f"-std={'c' if is_strict else 'gnu'}{'' if is_c_unit(step) else '++'}{year}"


def _is_ndebug_defined(step: CompileStep) -> bool:
    settings = [
        match[1] for option in step.options if (match := re.match(r"-([DU])NDEBUG\b", "".join(option)))
    ]
    return settings[-1:] == ["D"]


def _translate_options(options: tuple[Option, ...]) -> Iterator[Option]:
    """Yield the `options` that both gcc and clang accept."""
    for option in options:
        if option[:2] == ("-Xclang", "-include"):
            yield "-include", option[-1]
        elif flags.parse_search_path(option)[0] or any(
            pattern.fullmatch(option[0]) for pattern in (flags.SEMANTIC_FLAG, _PORTABLE_OPTION)
        ):
            yield option


def _build_target_options(step: CompileStep, compiler: str) -> Iterator[Option]:
    """Yield the options that give clang the target of gcc, and its system headers if it cross-compiles."""
    if identify_compiler(compiler).is_clang:
        yield ("-Wno-unknown-warning-option",)
        target = identify_compiler(step.program).target
        if os.path.basename(step.program).startswith(target):
            yield (f"--target={target}",)
            yield from (
                ("-idirafter", path) for path in _list_system_directories(step.program, is_c_unit(step))
            )


@cache_per_run
def _list_system_directories(program: str, is_c_language: bool) -> list[str]:
    command = [program, "-x", "c" if is_c_language else "c++", "-E", "-v", os.devnull]
    return parse_search_list(
        os.fsdecode(run_command(command, environment=os.environ | {"LC_ALL": "C"}).stderr)
    )


def parse_search_list(log: str) -> list[str]:
    """The system include directories in the output of `cc -E -v`."""
    search_list = log.partition("<...> search starts here:\n")[2].partition("End of search list")[0]
    return [line.strip() for line in search_list.splitlines()]
