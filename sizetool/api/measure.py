"""The size delta of the user's patch, in total and for each change."""

from collections.abc import Callable

from sizetool.build.options import BuildOptions, PathLike, parse_levels, select_report_levels
from sizetool.experiments.patch_input import create_patch_deltas, read_file_changes, select_input_changes
from sizetool.experiments.patch_measurement import PatchMeasurer
from sizetool.frontends import select_frontend
from sizetool.results.measurement import Measurement
from sizetool.search.time_budget import Progress


def measure(
    binary: PathLike,
    build: PathLike | None,
    patch: PathLike,
    *,
    opt: str | None = None,
    total_only: bool = False,
    options: BuildOptions | None = None,
    progress: Callable[[Progress], None] = lambda _: None,
) -> Measurement:
    """Build with and without `patch`, a diff or a git range, and with each of its changes.

    `build` is the build directory, or None for an .mlir file. `opt` names levels, such as "O2,Os".
    """
    levels = parse_levels(opt) if opt else ()
    progress(Progress("building the unpatched source"))
    with select_frontend(binary).open_program(binary, build, options or BuildOptions()) as program:
        file_changes = read_file_changes(patch, program.root)
        file_changes = select_input_changes(
            file_changes, program.find_input_paths(file_changes), program.root
        )
        job_count = program.build_context.runner.job_count
        measurer = PatchMeasurer(
            file_changes,
            program.root,
            program.get_evaluator,
            job_count,
            lambda text: progress(Progress(text)),
        )
        if levels:
            totals = measurer.measure_totals(levels)
        else:
            totals = measurer.measure_totals([program.level], select_report_levels(program.level))
        changes = () if total_only else measurer.measure_changes(totals)
        _, patched_delta = create_patch_deltas(file_changes)
        notes = program.describe_measurement(totals[0].name, patched_delta)
        return Measurement(tuple(totals), changes, (*file_changes.notes, *notes))
