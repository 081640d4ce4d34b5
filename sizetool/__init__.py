"""Where the bytes of a C or C++ binary come from, and the patch that removes them."""

# Each name is imported on first use, so that a command pays only for what it runs.
lazy from sizetool.api.check import FixOptions, check
lazy from sizetool.api.diff import diff
lazy from sizetool.api.explain import explain, explain_mlir
lazy from sizetool.api.flags import flags
lazy from sizetool.api.history import backfill, history, record_history
lazy from sizetool.api.measure import measure
lazy from sizetool.api.report import chart, write_report
lazy from sizetool.api.scan import Scan, scan
lazy from sizetool.api.suggest import candidates, suggest
lazy from sizetool.build.options import BuildOptions, MlirOptions
lazy from sizetool.errors import BuildError, InputError, SizetoolError, UnfinishedError
lazy from sizetool.validation.benchmarks import BenchOptions

__all__ = [
    "BenchOptions",
    "BuildError",
    "BuildOptions",
    "FixOptions",
    "InputError",
    "MlirOptions",
    "Scan",
    "SizetoolError",
    "UnfinishedError",
    "backfill",
    "candidates",
    "chart",
    "check",
    "diff",
    "explain",
    "explain_mlir",
    "flags",
    "history",
    "measure",
    "record_history",
    "scan",
    "suggest",
    "write_report",
]
