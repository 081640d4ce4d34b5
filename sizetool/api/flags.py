"""Size under other flags and compilers, with and without a patch."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from sizetool.build.graph.delta_commands import split_compiler_command
from sizetool.build.options import BuildOptions, PathLike
from sizetool.experiments.flag_matrix import FlagMatrixBuilder
from sizetool.experiments.flag_variants import select_variants
from sizetool.experiments.patch_input import read_file_changes, select_input_changes
from sizetool.frontends import select_frontend
from sizetool.results.flag_matrix import FlagMatrix
from sizetool.search.time_budget import Progress
from sizetool.validation.benchmarks import Benchmark, BenchOptions
from sizetool.validation.profiles import check_profile


def flags(
    binary: PathLike,
    build: PathLike | None,
    *,
    patch: PathLike | None = None,
    compilers: Sequence[str] = (),
    profile: PathLike | None = None,
    bench: BenchOptions | None = None,
    only: str | None = None,
    options: BuildOptions | None = None,
    progress: Callable[[Progress], None] = lambda _: None,
) -> FlagMatrix:
    """Build `binary` under each size-reducing flag variant, with the build's compiler and `compilers`.

    `patch` is a diff or a git range. `profile` adds PGO. `only` names rows or groups, such as "Os,link".
    """
    variants = select_variants(only, has_profile=profile is not None)
    profile_path = None if profile is None else Path(profile)
    if profile_path:
        check_profile(profile_path)
    for compiler in compilers:
        split_compiler_command(compiler)  # reject an invalid command before any build starts
    with select_frontend(binary).open_linked_program(binary, build, options or BuildOptions()) as program:
        file_changes = None if patch is None else read_file_changes(patch, program.root)
        benchmark = Benchmark(bench, program.binary, program.build_context) if bench else None
        progress(Progress("checking the build"))
        program.build_baseline(program.level)
        program.build_context.runner.max_timeout *= 10  # LTO moves all the work into one command
        if file_changes:
            file_changes = select_input_changes(
                file_changes, program.find_input_paths(file_changes), program.root
            )
        builder = FlagMatrixBuilder(program, file_changes, profile_path, benchmark)
        rows = tuple(
            row
            for compiler in (None, *dict.fromkeys(compilers))
            for row in builder.iter_rows(compiler, variants, lambda text: progress(Progress(text)))
        )
        return FlagMatrix(
            binary=Path(binary).name,
            baseline=builder.baseline_size,
            patch=None if patch is None else os.fspath(patch),
            rows=rows,
            notes=(*(file_changes.notes if file_changes else ()), *builder.notes),
        )
