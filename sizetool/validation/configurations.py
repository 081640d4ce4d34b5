"""Compiles the files of a patch in the configurations that the search did not measure."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sizetool.binary.demangling.names import demangle_symbol
from sizetool.binary.elf.image import parse_elf
from sizetool.binary.elf.interface import read_undefined_symbols
from sizetool.build.configurations import Variation, list_variations
from sizetool.build.discovery.steps import CompileStep, is_c_unit
from sizetool.build.execution.builder import Builder
from sizetool.build.execution.file_delta_builder import FileDeltaBuilder
from sizetool.build.other_targets import OtherTargets, get_configuration, remove_precompiled_header
from sizetool.errors import BuildError
from sizetool.patch.diff_parser import FileContents
from sizetool.process.parallel import map_in_threads
from sizetool.results.suggestion import COMPILES, LINKS, SKIPPED, VerifiedConfiguration

# The compiler's runtime support, which the driver links implicitly.
_RUNTIME_SYMBOL = re.compile(r"__\w+|_Unwind_\w+|_GLOBAL_OFFSET_TABLE_|_ZSt9terminatev|mem(cpy|move|set|cmp)")
# A mangled name outside std, the ABI library and the allocation operators.
_CXX_PROJECT_SYMBOL = re.compile(
    r"_Z(?!(T[A-Z])?N?K?(S[abdiost]|10__cxxabiv1|9__gnu_cxx)|(n[wa]|d[la])|TI[a-zP])"
)


class ConfigurationError(BuildError):
    """A patch breaks a configuration that builds without it."""

    @property
    def summary(self) -> str:
        return self.message


@dataclass(frozen=True)
class _VerificationJob:
    step: CompileStep
    variation: Variation
    is_other_target: bool

    @property
    def label(self) -> str:
        return self.variation.format_label(self.step) + (
            ", in another target" if self.is_other_target else ""
        )

    @property
    def mode(self) -> tuple[str, ...]:
        return ("-c",) if self.variation.is_unoptimised else ("-fsyntax-only",)


class ConfigurationVerifier:
    def __init__(self, builder: Builder, targets: OtherTargets, root: Path) -> None:
        """`builder` builds the measured binary, and lists the inputs of its units."""
        self._builder = builder
        self._targets = targets
        self._root = root
        self._unpatched: dict[_VerificationJob, bytes | BuildError] = {}
        self.read_paths: set[str] = set()

    def verify_files(
        self, files: FileContents, users: Sequence[tuple[str, Collection[str]]]
    ) -> list[VerifiedConfiguration]:
        """Raise ConfigurationError if `files` break a configuration.

        `users` pairs each edited path with the sources that instantiate the edited code.
        """
        jobs, sources = list(self._iter_jobs(files, users)), defaultdict(set)
        for results in map_in_threads(
            lambda job: self._verify_job(job, files), jobs, self._builder.context.thread_count
        ):
            for job, result in results:
                sources[job.label, result].add(os.path.relpath(job.step.path, self._root))
        return [
            VerifiedConfiguration(label, tuple(sorted(paths)), result)
            for (label, result), paths in sources.items()
        ]

    def _iter_jobs(
        self, files: FileContents, users: Sequence[tuple[str, Collection[str]]]
    ) -> Iterator[_VerificationJob]:
        """The verification build has already compiled the binary's units without a variation."""
        for step in self._select_binary_units(users):
            yield from (_VerificationJob(step, variation, False) for variation in list_variations(step))
        varied: set[tuple[str, bool, str]] = set()
        for step, paths in self._select_other_units(files).items():
            yield _VerificationJob(step, Variation(), True)
            if uncovered := {(step.program, is_c_unit(step), path) for path in paths} - varied:
                varied |= uncovered
                yield from (_VerificationJob(step, variation, True) for variation in list_variations(step))

    def _select_binary_units(self, users: Sequence[tuple[str, Collection[str]]]) -> Iterator[CompileStep]:
        """A greedy cover of small units, so that a unit that uses each edit compiles it in each language."""
        steps = self._builder.list_steps_largest_first()[::-1]
        inputs = [self._builder.list_input_paths(step) for step in steps]
        uncovered: list[list[CompileStep]] = []
        for path, sources in users:
            readers = defaultdict(list)
            for step, paths in zip(steps, inputs, strict=True):
                if path in paths:
                    readers[step.program, is_c_unit(step)].append(step)
            uncovered += (
                [step for step in group if step.path in sources] or group for group in readers.values()
            )
        while uncovered:
            best = max(steps, key=lambda step: sum(step in candidates for candidates in uncovered))
            uncovered = [candidates for candidates in uncovered if best not in candidates]
            yield remove_precompiled_header(best)

    def _select_other_units(self, files: FileContents) -> Mapping[CompileStep, list[str]]:
        """One reader of each path in each configuration. One that is already selected is preferred."""
        selected: dict[CompileStep, list[str]] = {}
        for path in files:
            covering = [step for step in selected if path in self._builder.list_input_paths(step)]
            readers = self._targets.find_readers(path, set(map(get_configuration, covering)))
            for step in (*covering, *readers):
                selected.setdefault(step, []).append(path)
        return selected

    def _verify_job(self, job: _VerificationJob, files: FileContents) -> list[tuple[_VerificationJob, str]]:
        """The result of `job`, or those of its fallbacks. Unpatched source is compiled only if needed."""
        is_compared = job.variation.is_unoptimised
        is_whole_program = len(self._builder.graph.compile_steps) == 1 and not job.is_other_target
        versions = (files, {}) if is_compared and not is_whole_program else (files,)
        patched, *_ = map_in_threads(lambda version: self._compile_job(job, version), versions, len(versions))
        if not isinstance(patched, BuildError):
            if not is_compared:
                return [(job, COMPILES)]
            # Such a unit needs only the standard library, and C functions that it calls itself.
            is_cxx_program = is_whole_program and not is_c_unit(job.step)
            if is_cxx_program and not any(map(_CXX_PROJECT_SYMBOL.match, _read_references(patched))):
                return [(job, LINKS)]
        unpatched = self._compile_job(job, {})
        if isinstance(unpatched, BuildError):
            fallbacks = job.variation.list_fallbacks(job.step, unpatched.summary)
            results = [
                each
                for variation in fallbacks
                for each in self._verify_job(replace(job, variation=variation), files)
            ]
            is_replaced = len(fallbacks) > 1 or any(
                each.ignores_warnings != job.variation.ignores_warnings for each in fallbacks
            )
            return results if is_replaced else [(job, SKIPPED), *results]
        location = f"{os.path.relpath(job.step.path, self._root)} under {job.label}"
        if isinstance(patched, BuildError):
            raise ConfigurationError(f"{location}: {patched.summary}")
        if added := sorted(_read_references(patched) - _read_references(unpatched)):
            raise ConfigurationError(f"{location}: a new undefined reference to {demangle_symbol(added[0])}")
        return [(job, LINKS)]

    def _compile_job(self, job: _VerificationJob, files: FileContents) -> bytes | BuildError:
        if not files and job in self._unpatched:
            return self._unpatched[job]
        step, builder = job.variation.apply_to(job.step), self._builder
        contents = {path: text for path, text in files.items() if text is not None and os.path.exists(path)}
        if len(contents) < len(files):  # the patch adds or deletes a file
            builder = FileDeltaBuilder(builder, files)
            contents = builder.files
        try:
            output: bytes | BuildError = builder.run_compiler(step, contents, job.mode)
            self.read_paths |= self._builder.list_input_paths(step)
        except BuildError as error:
            output = error
        if not files:
            self._unpatched[job] = output
        return output


def _read_references(object_file: bytes) -> set[str]:
    """The undefined symbols of `object_file`, except those of the compiler's runtime."""
    names = read_undefined_symbols(parse_elf("an object file", object_file, 0, len(object_file)))
    return {name for name in names if not _RUNTIME_SYMBOL.fullmatch(name)}
