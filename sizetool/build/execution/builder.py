"""Runs the steps of a build graph with every output in the scratch directory, and caches the results."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sizetool.build.discovery.commands import resolve_path
from sizetool.build.discovery.steps import CompileStep, is_c_unit
from sizetool.build.execution.cache import compute_digest
from sizetool.build.execution.context import BuildContext, get_file_stamps
from sizetool.build.execution.linker import Linker
from sizetool.build.execution.output_files import validate_output_file
from sizetool.build.execution.overlay import create_clang_overlay, create_gcc_mirror
from sizetool.build.graph.build_graph import BuildGraph, find_precompiled_header
from sizetool.build.toolchain import flags
from sizetool.build.toolchain.compilers import identify_compiler
from sizetool.errors import BuildError
from sizetool.process.parallel import map_in_threads

PatchedFiles = Mapping[str, bytes]  # patched contents by resolved path


class Builder:
    def __init__(self, graph: BuildGraph, context: BuildContext) -> None:
        self.graph = graph
        self.context = context
        self.linker = Linker(graph, context.runner, context.scratch_directory)
        self._input_names: dict[str, list[str]] = {}

    def build_binary(self, files: PatchedFiles, allow_remote: bool = False) -> Path:
        """Build the binary from source, with `files` patched. Compiles locally unless `allow_remote`."""
        steps = self.list_steps_largest_first()
        objects = map_in_threads(
            lambda step: self.compile_unit(step, files, allow_remote), steps, self.context.thread_count
        )
        return self.linker.link_binary({step.output: data for step, data in zip(steps, objects, strict=True)})

    def list_steps_largest_first(self) -> list[CompileStep]:
        def read_object_size(step: CompileStep) -> int:
            return os.path.getsize(step.output) if os.path.exists(step.output) else 0

        return sorted(self.graph.compile_steps, key=read_object_size, reverse=True)

    def compile_unit(self, step: CompileStep, files: PatchedFiles, allow_remote: bool = False) -> bytes:
        is_remote = allow_remote and self.context.executor.is_remote
        # gcc before 8 cannot remove the mirror prefix from `__FILE__`, so it is removed from the -E output.
        lacks_prefix_map = not identify_compiler(
            step.program
        ).has_file_prefix_map and self.select_input_files(step, files)
        if not (is_remote or lacks_prefix_map) or find_precompiled_header(step):
            return self.run_compiler(step, files, ("-c",))
        language = "cpp-output" if is_c_unit(step) else "c++-cpp-output"
        arguments = [*flags.remove_preprocessor_flags(step.options), "-c", "-x", language]
        return self.context.run_job(
            step, arguments, self.run_compiler(step, files, ("-E",)), is_local=not is_remote
        )

    def list_input_names(self, step: CompileStep) -> list[str]:
        """The files that the unpatched unit reads, as its dependency file names them."""
        if (names := self.find_cached_input_names(step)) is None:
            self.run_compiler(step, {}, ("-M",))
            return self._input_names[step.output]
        return names

    def find_cached_input_names(self, step: CompileStep) -> list[str] | None:
        """Like `list_input_names`, but return None if that would have to run the compiler."""
        if step.output not in self._input_names:
            entry = self.context.cache.read_blob(self._compute_step_key(step))
            if entry is None:
                return None
            names, contents_hash = json.loads(entry)
            if contents_hash != compute_digest(
                self._hash_inputs(step, names, {}), self._list_shadowing_files(step, names)
            ):
                return None
            self.context.source_tracker.register_paths(_join_paths(step, names))
            self._input_names[step.output] = names
        return self._input_names[step.output]

    def list_input_paths(self, step: CompileStep) -> frozenset[str]:
        return frozenset(resolve_path(step.directory, name) for name in self.list_input_names(step))

    def select_input_files(self, step: CompileStep, files: PatchedFiles) -> PatchedFiles:
        """The subset of `files` that the unit reads."""
        paths = self.list_input_paths(step) if files else ()
        return {path: text for path, text in files.items() if path in paths}

    def compute_build_key(self, compile_if_unknown: bool = True) -> str:
        """Hash all inputs of the binary. Empty if one is not cached and `compile_if_unknown` is false."""
        list_names = self.list_input_names if compile_if_unknown else self.find_cached_input_names
        units = []
        for step in self.graph.compile_steps:
            if (names := list_names(step)) is None:
                return ""
            units.append((self._compute_step_key(step), self._hash_inputs(step, names, {})))
        prebuilt = [
            (path, (stat := os.stat(path)).st_size, stat.st_mtime_ns)
            for path in self.graph.list_prebuilt_inputs()
        ]
        return compute_digest(list(self.graph.steps.values()), units, prebuilt)

    def _compute_step_key(self, step: CompileStep) -> str:
        environment = [os.environ.get(name) for name in ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")]
        header = self.graph.precompiled_headers.get(find_precompiled_header(step) or "")
        return compute_digest(
            "unit", step, header, identify_compiler(step.program), get_file_stamps(step), environment
        )

    def _hash_inputs(self, step: CompileStep, names: Sequence[str], files: PatchedFiles) -> str:
        return self.context.source_tracker.hash_files(
            (resolve_path(step.directory, name) for name in names), files
        )

    def _list_shadowing_files(self, step: CompileStep, names: Sequence[str]) -> list[str]:
        return self.context.source_tracker.list_shadowing_files(
            _join_paths(step, names), _join_paths(step, [*iter_search_directories(step)])
        )

    def run_compiler(self, step: CompileStep, files: PatchedFiles, mode: tuple[str, ...]) -> bytes:
        """Run the compiler of `step` locally, with `mode` instead of -c, and return its output."""
        cache, sources = self.context.cache, self.context.source_tracker
        files = self.select_input_files(step, files)

        def compute_key(names: Sequence[str]) -> str:
            return compute_digest(self._compute_step_key(step), mode, self._hash_inputs(step, names, files))

        names = self.find_cached_input_names(step)
        if names is not None and (output := cache.read_blob(compute_key(names))) is not None:
            return output
        try:
            output, read_names = self._run_uncached(step, files, mode)
        except BuildError:
            sources.check_unchanged(_join_paths(step, names or ()))
            raise
        sources.register_paths(_join_paths(step, read_names))
        contents_hash = self._hash_inputs(step, read_names, {})
        sources.check_unchanged(
            {*_join_paths(step, read_names), *(resolve_path(step.directory, name) for name in read_names)}
        )
        if not files:
            sources.check_unchanged(shadowing_files := self._list_shadowing_files(step, read_names))
            self._input_names[step.output] = read_names
            cache.write_blob(
                self._compute_step_key(step),
                json.dumps([read_names, compute_digest(contents_hash, shadowing_files)]).encode(),
            )
        # If the patch includes an additional header, the key would not cover that input.
        if set(read_names) <= set(self._input_names[step.output]):
            cache.write_blob(compute_key(self._input_names[step.output]), output)
        return output

    def _run_uncached(
        self, step: CompileStep, files: PatchedFiles, mode: tuple[str, ...]
    ) -> tuple[bytes, list[str]]:
        is_clang = identify_compiler(step.program).is_clang
        with self.context.create_temporary_directory() as directory:
            actual = _disable_implicit_pch(step) if is_clang else step
            if files:
                actual = (create_clang_overlay if is_clang else create_gcc_mirror)(
                    actual, self.list_input_names(step), files, directory
                )
            read_names = []
            if header := self.graph.precompiled_headers.get(find_precompiled_header(step) or ""):
                overlay = tuple(option for option in actual.options if option not in step.options)
                read_names = self._invoke_compiler(
                    replace(header, options=header.options + overlay), ("-c",), directory / "pch"
                )
                options = [
                    (*o[:-1], str(directory / "pch")) if "-include-pch" in o else o for o in actual.options
                ]
                actual = replace(actual, options=tuple(options))
            read_names += self._invoke_compiler(
                actual, mode if is_clang else (*mode, "-fpch-deps"), directory / "output"
            )
            names = (
                name.removeprefix(str(directory)) for name in read_names if name != str(directory / "pch")
            )
            output = (
                b""
                if mode in (("-M",), ("-fsyntax-only",))
                else validate_output_file(directory / "output").read_bytes()
            )
            if mode == ("-E",):
                output = output.replace(os.fsencode(directory), b"")
        exists = {name: os.path.isfile(resolve_path(step.directory, name)) for name in names}
        if not files:  # a patch may add files, which exist only in its overlay
            for path in _join_paths(step, [name for name in exists if not exists[name]]):
                self.context.source_tracker.check_not_removed(path)
        return output, [name for name in exists if exists[name]]

    def _invoke_compiler(self, step: CompileStep, mode: tuple[str, ...], output: Path) -> list[str]:
        depfile = output.with_suffix(".d")
        dep_flags = [*([] if "-M" in mode else ["-MD"]), "-MT", "unit", "-MF", str(depfile)]
        command = [
            step.program,
            *flags.flatten_options(step.options),
            *mode,
            *dep_flags,
            "-o",
            str(output),
            step.source,
        ]
        display_command = [
            step.program,
            *flags.flatten_options(step.options),
            *mode,
            "-o",
            os.devnull,
            step.source,
        ]
        self.context.runner.run_tool(command, step.directory, display_command=display_command)
        text = os.fsdecode(depfile.read_bytes()).replace("\\\n", " ")
        words = re.findall(r"(?:\\[ #]|\S)+", text.partition("\n")[0])[1:]
        return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]


def iter_search_directories(step: CompileStep) -> Iterator[str]:
    return (
        path
        for flag, path in map(flags.parse_search_path, step.options)
        if flag in flags.SEARCH_DIRECTORY_FLAGS
    )


def _join_paths(step: CompileStep, names: Sequence[str]) -> list[str]:
    """Join `names` to the directory of `step`, without resolving symlinks."""
    return [os.path.join(step.directory, name) for name in names]


def _disable_implicit_pch(step: CompileStep) -> CompileStep:
    """For `-include x.h`, clang's driver loads an adjacent `x.h.pch`, which contains the unpatched code."""

    def has_precompiled_header(name: str) -> bool:
        return any(os.path.exists(os.path.join(step.directory, name + end)) for end in (".pch", ".gch"))

    options = (
        ("-Xclang", "-include", "-Xclang", option[1])
        if option[0] == "-include" and has_precompiled_header(option[1])
        else option
        for option in step.options
    )
    return replace(step, options=tuple(options))
