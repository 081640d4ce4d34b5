"""Runs the archive and link steps of a build graph on rebuilt objects."""

import os
import shutil
import tempfile
import threading
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from sizetool.build.discovery.steps import ArchiveStep, CompileStep, LinkStep
from sizetool.build.execution.cache import compute_digest
from sizetool.build.execution.output_files import validate_output_file
from sizetool.build.graph.build_graph import BuildGraph, iter_link_inputs, list_step_inputs
from sizetool.process.runner import ProcessRunner

_MAX_COMMAND_LENGTH = 100_000  # characters; a longer command goes through a response file


class Linker:
    """Files keep their full path under the scratch directory, since linker scripts match on names."""

    def __init__(self, graph: BuildGraph, runner: ProcessRunner, scratch_directory: Path) -> None:
        self._graph = graph
        self._runner = runner
        self._directory = Path(tempfile.mkdtemp(dir=scratch_directory))
        self._lock = threading.Lock()
        self._path_locks: dict[Path, threading.Lock] = defaultdict(threading.Lock)
        self._reference_counts: dict[Path, int] = defaultdict(int)
        self._latest_paths: list[Path] = []

    def link_binary(self, objects: Mapping[str, bytes]) -> Path:
        """Return a new binary, which the caller may delete. `objects` is keyed by each step's `output`."""
        outputs: dict[str, Path] = {}
        try:
            for output, step in self._graph.steps.items():
                inputs = [str(outputs.get(path, path)) for path in list_step_inputs(step)]
                key = compute_digest(output, objects[output] if isinstance(step, CompileStep) else inputs)
                path = outputs[output] = Path(f"{self._directory / key}{output}")
                with self._lock:
                    self._reference_counts[path] += 1
                    path_lock = self._path_locks[path]
                with path_lock:
                    if not path.exists():
                        self._run_step(step, path, objects, outputs)
            binary = Path(tempfile.mkdtemp(dir=self._directory), os.path.basename(self._graph.binary))
            os.link(outputs[self._graph.binary], binary)
            return binary
        finally:
            self._evict_older_outputs(list(outputs.values()))

    def _evict_older_outputs(self, paths: list[Path]) -> None:
        """Release the previous link's files, and retain `paths`, most of which the next link reuses."""
        with self._lock:
            previous_paths, self._latest_paths = self._latest_paths, paths
            for path in previous_paths:
                self._reference_counts[path] -= 1
                if not self._reference_counts[path]:
                    del self._reference_counts[path], self._path_locks[path]
                    shutil.rmtree(
                        self._directory / path.relative_to(self._directory).parts[0], ignore_errors=True
                    )

    def _run_step(
        self,
        step: CompileStep | ArchiveStep | LinkStep,
        path: Path,
        objects: Mapping[str, bytes],
        outputs: Mapping[str, Path],
    ) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(step, CompileStep):
            path.write_bytes(objects[step.output])
            return
        display_command = []
        if isinstance(step, ArchiveStep):
            words = ["qcs", str(path), *(str(outputs.get(member, member)) for member in step.members)]
        else:
            words = [*self._build_link_arguments(step, outputs), "-o", str(path)]
            display_command = [step.program, *self._build_link_arguments(step, {}), "-o", os.devnull]
        if sum(map(len, words)) > _MAX_COMMAND_LENGTH:
            quoted = ('"' + word.replace("\\", "\\\\").replace('"', '\\"') + '"' for word in words)
            path.with_name("arguments.rsp").write_bytes(os.fsencode("\n".join(quoted)))
            words = [f"@{path.with_name('arguments.rsp')}"]
        try:
            self._runner.run_tool([step.program, *words], step.directory, display_command=display_command)
            validate_output_file(path)
        except BaseException:
            path.unlink(missing_ok=True)
            raise

    def _build_link_arguments(self, step: LinkStep, outputs: Mapping[str, Path]) -> list[str]:
        words = [
            [word] if step.is_direct or not for_linker else ["-Xlinker", word]
            for word, for_linker in step.words
        ]
        for start, end, path in iter_link_inputs(step):
            if path in outputs and path != step.output and end > start:
                words[start:end] = [[*words[start][:-1], str(outputs[path])], *[[]] * (end - start - 1)]
        if soname := self._find_needed_name(step):
            words.insert(0, [f"-soname={soname}"] if step.is_direct else ["-Xlinker", f"-soname={soname}"])
        return [word for group in words for word in group]

    def _find_needed_name(self, library: LinkStep) -> str | None:
        """The DT_NEEDED name of `library` if it has no soname: its path in the original link command.

        The scratch path is longer, so this name is passed as the first -soname, which a later one overrides.
        """
        if any(word == "-shared" for word, _ in library.words):
            for step in self._graph.steps.values():
                for start, end, path in (
                    iter_link_inputs(step) if isinstance(step, LinkStep) and step is not library else ()
                ):
                    if path == library.output and end > start and isinstance(step, LinkStep):
                        argument = step.words[start][0]
                        return os.path.basename(path) if argument.startswith("-l") else argument
        return None
