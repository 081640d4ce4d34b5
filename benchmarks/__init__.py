"""The benchmarks. Each module in BENCHMARKS defines `add_arguments` and `run_benchmark`."""

BENCHMARKS = {
    "commands": "time and memory of every command, at three input sizes",
    "diff": "time and memory of `diff` on large snapshots",
    "experiments": "`measure`, `flags` and `suggest --bench` against reference figures",
    "report": "time to write the page and the charts, and to use the page",
    "scan": "speed and accuracy of `scan` on large binaries",
    "search": "time and savings of `suggest`",
    "slowdown": "instructions that default patches add to real programs",
    "symbolizer": "inline stacks and lines against llvm-symbolizer's",
}
