"""The compilations of a build's other targets, which may read the files that a patch edits."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

from sizetool.build.discovery.build_systems import BuildDatabase
from sizetool.build.discovery.commands import resolve_path
from sizetool.build.discovery.includes import IncludeScanner
from sizetool.build.discovery.steps import CompileStep, is_c_unit
from sizetool.build.execution.builder import Builder, iter_search_directories
from sizetool.build.toolchain import flags
from sizetool.errors import BuildError

Dialect = tuple[str, bool, tuple[flags.Option, ...]]  # the compiler, whether the language is C, and -std
Configuration = tuple[Dialect, frozenset[flags.Option]]
_MAX_PROBES = 4  # units preprocessed per configuration to find one that reads a file


def get_dialect(step: CompileStep) -> Dialect:
    return (
        step.program,
        is_c_unit(step),
        tuple(o for o in step.options if o[0].startswith(("-std=", "--std=")))[-1:],
    )


def get_configuration(step: CompileStep) -> Configuration:
    """The options that affect how `step` parses a header. Include directories only affect lookup."""
    options = flags.remove_debug_flags(step.options)
    return get_dialect(step), frozenset(
        o for o in options if flags.parse_search_path(o)[0] not in flags.SEARCH_DIRECTORY_FLAGS
    )


def remove_precompiled_header(step: CompileStep) -> CompileStep:
    """Return `step` reading the source of its precompiled header."""
    return replace(step, options=tuple(option for option in step.options if "-include-pch" not in option))


class OtherTargets:
    """A large build has thousands of units, so a scan of #include lines selects the few to preprocess."""

    def __init__(self, build: BuildDatabase, builder: Builder, scanner: IncludeScanner) -> None:
        """`builder` builds the measured binary, whose units are excluded."""
        self._build = build
        self._builder = builder
        self._scanner = scanner
        self._possible_readers: dict[Configuration, dict[str, list[CompileStep]]] = {}

    def find_readers(
        self, path: str, skipped: Collection[Configuration | Dialect] = ()
    ) -> Iterator[CompileStep]:
        """For each configuration, one small unit that reads `path`. Those in `skipped` are omitted."""
        for configuration, steps in self._configurations.items():
            if configuration not in skipped and configuration[0] not in skipped:
                if configuration not in self._possible_readers:
                    self._possible_readers[configuration] = self._scan_units(steps)
                candidates = self._possible_readers[configuration].get(path, ())
                yield from islice((step for step in candidates if self._is_reading(step, path)), 1)

    @cached_property
    def _configurations(self) -> dict[Configuration, list[CompileStep]]:
        """The units of each configuration, smallest first."""
        configurations = defaultdict(list)
        others = (
            step for step in self._build.list_compile_steps() if step.output not in self._builder.graph.steps
        )
        for step in sorted(
            filter(_has_source, others), key=lambda step: (os.path.getsize(step.path), step.output)
        ):
            step = remove_precompiled_header(step)
            configurations[get_configuration(step)].append(step)
        return configurations

    def _scan_units(self, steps: list[CompileStep]) -> dict[str, list[CompileStep]]:
        """Map each path to the first `_MAX_PROBES` of `steps` that may include it."""
        readers: dict[str, list[CompileStep]] = defaultdict(list)
        saturated: dict[tuple[str, ...], set[str]] = defaultdict(set)
        for step in steps:
            directories = tuple(resolve_path(step.directory, each) for each in iter_search_directories(step))
            forced_includes = (option[-1] for option in step.options if "-include" in option)
            seen = set(saturated[directories])
            for source in (
                step.path,
                *(
                    self._scanner.resolve_include(f"{step.directory}/", name, directories)
                    for name in forced_includes
                ),
            ):
                for path in self._scanner.walk_includes(source, directories, seen):
                    if len(readers[path]) < _MAX_PROBES:
                        readers[path].append(step)
                    else:
                        saturated[directories].add(path)
        return readers

    def _is_reading(self, step: CompileStep, path: str) -> bool:
        try:
            return path in self._builder.list_input_paths(step)
        except BuildError:  # such as a generated header that is missing, since the target was never built
            return False


def _has_source(step: CompileStep) -> bool:
    return os.path.isfile(step.path) and not any(option[-1].endswith("-header") for option in step.options)
