"""Measures a program under other flags and compilers, with and without a patch."""

import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from copy import replace
from pathlib import Path

from sizetool.binary.elf.functions import open_elf
from sizetool.binary.elf.image import SHT, measure_size
from sizetool.build.discovery.steps import LinkStep
from sizetool.build.execution.cache import compute_digest
from sizetool.build.graph.build_graph import BuildGraph
from sizetool.build.graph.delta_commands import apply_delta
from sizetool.build.toolchain.compilers import identify_compiler
from sizetool.errors import BuildError, InputError, UnfinishedError
from sizetool.experiments.flag_variants import AS_BUILT, FlagVariant
from sizetool.experiments.patch_input import create_patch_deltas
from sizetool.languages.cxx.program import CxxProgram
from sizetool.patch.delta import NO_DELTA, BuildDelta, merge_deltas
from sizetool.patch.diff_parser import FileChanges
from sizetool.results.benchmark import BenchmarkResult
from sizetool.results.flag_matrix import FlagMatrixRow
from sizetool.search.trial_runner import TrialError, TrialRunner, raise_original_error
from sizetool.validation.benchmarks import Benchmark
from sizetool.validation.profiles.profdata import detect_profdata

_PROFILE_FLAG = re.compile(r"-fprofile-(instr-|sample-)?(use|generate)")
_UNKNOWN_FLAG = re.compile(
    r"(?:unrecognized command.line option|unknown argument:?) '(-[fWXQgs][^']*|-mllvm)'"
)


class _UnsupportedError(Exception):
    """The toolchain cannot build this row."""


class FlagMatrixBuilder:
    def __init__(
        self,
        program: CxxProgram,
        file_changes: FileChanges | None,
        profile: Path | None,
        benchmark: Benchmark | None,
    ) -> None:
        self._graph, self._build_context = program.graph, program.build_context
        self._profile, self._benchmark = profile, benchmark
        self._runner = TrialRunner(program.get_evaluator(program.level))
        self._patched: BuildDelta | None
        self._unpatched, self._patched = (
            create_patch_deltas(file_changes) if file_changes else (NO_DELTA, None)
        )
        self._baseline = program.build_context.scratch_directory / "baseline"
        with raise_original_error(), self._runner.open_binary(self._unpatched) as binary:
            shutil.copy(binary, self._baseline)
        self.baseline_size = measure_size(self._baseline)
        self.notes: list[str] = []
        if benchmark:
            benchmark.check_baseline(self._baseline)

    def iter_rows(
        self, compiler: str | None, variants: Sequence[FlagVariant], report_progress: Callable[[str], None]
    ) -> Iterator[FlagMatrixRow]:
        """The unmodified build, then each variant; with `compiler` instead of the build's, if it is given."""
        report_progress(f"building with {compiler}" if compiler else "building as it is")
        if compiler:
            try:
                base = self._create_compiler_delta(compiler)
            except (_UnsupportedError, TrialError) as error:
                yield FlagMatrixRow(compiler, "compiler", problem=_describe_failure(error))
                return
            yield self._measure_row(
                compiler, replace(AS_BUILT, group="compiler", cost="another compiler to qualify"), base
            )
        else:
            base = NO_DELTA
            yield self._measure_row(f"as built (-{self._graph.level})", AS_BUILT, base)
        prefix = f"{compiler} " if compiler else ""
        for variant in variants:
            name = prefix + (" ".join(variant.flags) or "PGO")
            report_progress(f"building with {name}")
            yield (row := self._measure_row(name, variant, base))
            if row.size is None and "--icf" in name and shutil.which("ld.lld"):
                with_lld = replace(variant, driver_flags=("-fuse-ld=lld",), cost=f"needs lld; {variant.cost}")
                if (
                    row := self._measure_row(prefix + " ".join(with_lld.flags), with_lld, base)
                ).size is not None:
                    yield row

    def _create_compiler_delta(self, compiler: str) -> BuildDelta:
        """The build under `compiler`, without the flags that it rejects."""
        delta = BuildDelta(compiler=compiler)
        for driver in {step.program for step in apply_delta(self._graph, delta).compile_steps}:
            if not shutil.which(driver):
                raise _UnsupportedError(f"{driver} is not installed")
        while True:
            try:
                with self._runner.open_binary(merge_deltas([delta, self._unpatched])) as binary:
                    architecture, expected = (
                        open_elf(path).architecture for path in (binary, self._baseline)
                    )
                break
            except TrialError as failure:
                rejected_flags = set(_UNKNOWN_FLAG.findall(failure.error.message))
                if not rejected_flags and "-Werror" in failure.error.message:
                    rejected_flags = {
                        flag
                        for flag in _list_flags(apply_delta(self._graph, delta))
                        if flag.startswith("-Werror")
                    }
                if rejected_flags.issubset(delta.removed_flags):
                    raise
                delta = replace(delta, removed_flags=tuple(sorted(rejected_flags.union(delta.removed_flags))))
        if architecture != expected:
            raise _UnsupportedError(f"it builds for {architecture}, not {expected}")
        if delta.removed_flags:
            self.notes.append(f"{compiler} builds only without {' '.join(delta.removed_flags)}.")
        return delta

    def _measure_row(self, name: str, variant: FlagVariant, base: BuildDelta) -> FlagMatrixRow:
        graph = apply_delta(self._graph, base)
        row = FlagMatrixRow(
            name,
            variant.group,
            variant.flags,
            identify_compiler(graph.compile_steps[0].program).version,
            variant.cost,
        )
        problem_prefix = ""
        try:
            delta = merge_deltas([base, self._create_variant_delta(variant, graph)])
            with self._runner.open_binary(merge_deltas([delta, self._unpatched])) as binary:
                size = measure_size(binary)
                if variant.key == "pack-relocs" and not open_elf(binary).find_sections_by_type(SHT.RELR):
                    raise _UnsupportedError(
                        "the linker ignores it, or the binary has no relative relocations"
                    )
                row = replace(row, size=size, percent=100 * size / self.baseline_size - 100)
                if variant is not AS_BUILT:
                    row = replace(row, bench=self._compare_speed(binary))
            if self._patched is not None:
                problem_prefix = "with the patch: "
                with self._runner.open_binary(merge_deltas([delta, self._patched])) as binary:
                    patched_size = measure_size(binary)
                    row = replace(row, patched=patched_size, patch_percent=100 * patched_size / size - 100)
                    row = replace(row, patched_bench=self._compare_speed(binary))
        except (_UnsupportedError, TrialError) as error:
            row = replace(row, problem=problem_prefix + _describe_failure(error))
        return row

    def _compare_speed(self, binary: Path) -> BenchmarkResult | None:
        return self._benchmark.compare_binaries(self._baseline, binary) if self._benchmark else None

    def _create_variant_delta(self, variant: FlagVariant, graph: BuildGraph) -> BuildDelta:
        driver = graph.compile_steps[0].program
        if variant.group == "lto" and not identify_compiler(driver).is_clang:
            if variant.key == "thinlto":
                raise _UnsupportedError("gcc has no ThinLTO")
            linker_flags = [flag for flag in _list_link_flags(graph) if flag.startswith("-fuse-ld=")]
            if linker_flags[-1:] == ["-fuse-ld=lld"]:  # it would silently link an empty library
                raise _UnsupportedError("lld cannot read gcc's LTO objects")
        if variant.group == "pgo":
            own_flags = filter(_PROFILE_FLAG.match, {*_list_flags(graph), *_list_link_flags(graph)})
            return BuildDelta(
                removed_flags=tuple(own_flags), compile_flags=self._create_profile_flags(driver)
            )
        return variant.create_delta(graph)

    def _create_profile_flags(self, driver: str) -> tuple[str, ...]:
        profdata = detect_profdata(self._profile) if self._profile else None
        if not profdata or not identify_compiler(driver).is_clang:
            raise _UnsupportedError("PGO needs clang and an LLVM profile")
        try:
            data = profdata.convert_format(driver, self._build_context)
        except (InputError, UnfinishedError) as error:
            raise _UnsupportedError(error.summary) from None
        path = self._build_context.scratch_directory / f"{compute_digest(data)}.profdata"
        path.write_bytes(data)
        if profdata.is_sampled:
            return "-gline-tables-only", f"-fprofile-sample-use={path}", "-w"
        return f"-fprofile-use={path}", "-w"


def _list_flags(graph: BuildGraph) -> list[str]:
    """The compile flags of all units, without their separate values."""
    return [option[0] for step in graph.compile_steps for option in step.options]


def _list_link_flags(graph: BuildGraph) -> list[str]:
    link = graph.steps[graph.binary]
    assert isinstance(link, LinkStep)
    return [word for word, _ in link.words]


def _describe_failure(failure: _UnsupportedError | TrialError) -> str:
    if isinstance(failure, _UnsupportedError):
        return str(failure)
    error = failure.error
    return (
        isinstance(error, BuildError) and error.find_line("unrecognized|unknown|undefined")
    ) or error.summary
