"""The options of the commands that take an .mlir file, and the MLIR variant of `explain`."""

from pathlib import Path
from typing import Annotated

from sizetool.build.options import BuildOptions, MlirOptions
from sizetool.cli import patches
from sizetool.cli.output import OutputFormat, print_result, resolve_row_limit
from sizetool.cli.parameters import Option, OptionGroup
from sizetool.support.atomic_write import write_atomically
lazy from sizetool.api.explain import explain_mlir
lazy from sizetool.report.tables.mlir import create_calls_table


def _create_mlir_options(
    pipeline: Annotated[
        str | None,
        Option(
            metavar="PASSES",
            help="For .mlir: mlir-opt's flags or 'builtin.module(...)', from inlining to the LLVM dialect.",
        ),
    ] = None,
    mlir_opt: Annotated[
        str | None, Option(metavar="TOOL", help="For .mlir: your own mlir-opt.  [default: on PATH]")
    ] = None,
    mlir_translate: Annotated[
        str | None, Option(metavar="TOOL", help="For .mlir.  [default: in mlir-opt's directory, or on PATH]")
    ] = None,
    clang: Annotated[
        str | None,
        Option(metavar="TOOL", help="For .mlir: compiles the LLVM IR; may hold target flags."),
    ] = None,
) -> MlirOptions:
    return MlirOptions(pipeline, mlir_opt, mlir_translate, clang)


MlirToolOptions = Annotated[MlirOptions, OptionGroup(_create_mlir_options)]


def run_explain(
    path: Path,
    function: str,
    options: BuildOptions,
    output: Path | None,
    format: OutputFormat,
    rows: int | None,
) -> None:
    patches.check_patch_path(output)
    result = explain_mlir(path, function, options=options)
    if output:
        write_atomically(output, result.patch)
    print_result(format, [create_calls_table(result, resolve_row_limit(rows, format))], result)
    patches.print_apply_hint(result.patch, result.root, output)
