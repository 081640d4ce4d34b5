"""Inputs that change during a run, or between runs in one process, never produce a stale cached result."""

import json
import os
from dataclasses import replace

import pytest

import sizetool
from sizetool.languages.cxx.program import open_cxx_program
from sizetool.patch.delta import NO_DELTA, BuildDelta
from sizetool.process.runner import INITIAL_TIMEOUT
from tests.support.candidates import list_candidates
from tests.support.commands import read_binutils_size, run_command, write_files
from tests.support.search_projects import REPORT_H, generate_checks_source

MAIN_SOURCE = (
    "__attribute__((weak)) void note(const char *text, int value) {}\nint failures;\nint main(void) {}\n"
)
COMMANDS = ["cc -O2 -Iinclude -c main.c -o main.o", "cc main.o prebuilt.o -o app"]


def rebuild_app(root, compiler="clang-19", header_directory="one"):
    """Switch the compiler and the headers through a script and a symlink, so no input's path changes."""
    write_files(root, {"real": compiler})
    (root / "include").unlink(missing_ok=True)
    (root / "include").symlink_to(header_directory)
    for command in COMMANDS:
        run_command(*f"./{command}".split(), cwd=root)


@pytest.fixture
def root(tmp_path):
    database = [{"directory": str(tmp_path / "app"), "command": f"./{line}"} for line in COMMANDS]
    files = {
        "cc": '#!/bin/sh\nread real < "${0%/*}/real"\n$real "$@" || exit\n'
        'case "$*" in *-MD*) [ ! -e ../after ] || . ../after; esac\n',
        "one/report.h": REPORT_H,
        "two/report.h": REPORT_H.replace("* 3)", "/ 77777)"),
        "main.c": generate_checks_source(4) + MAIN_SOURCE,
        "compile_commands.json": json.dumps(database),
    }
    root = write_files(tmp_path / "app", files)
    (root / "cc").chmod(0o755)
    run_command("gcc", "-c", "-xc", os.devnull, "-o", root / "prebuilt.o")
    rebuild_app(root)
    return root


@pytest.fixture
def options(tmp_path):
    return sizetool.BuildOptions(cache_dir=tmp_path / "cache")


def test_one_process_detects_a_changed_symlink_header_and_compiler(root, options):
    def find_top_candidate():
        result = sizetool.candidates(root / "app", root, options=options)
        assert result.size == read_binutils_size(root / "app")
        return result.size, result.candidates[0].path

    observations = [find_top_candidate()]
    rebuild_app(root, header_directory="two")
    observations.append(find_top_candidate())
    write_files(root, {"two/report.h": REPORT_H + "int table[100] = {1};\n"})
    rebuild_app(root, header_directory="two")
    observations.append(find_top_candidate())
    rebuild_app(root, "gcc", "two")
    observations.append(find_top_candidate())
    write_files(root, {"report.h": REPORT_H})  # shadows two/report.h without changing any previous input
    rebuild_app(root, "gcc", "two")
    observations.append(find_top_candidate())
    assert [path for _, path in observations] == ["one/report.h", *["two/report.h"] * 3, "report.h"]
    assert len(set(observations)) == 5


@pytest.mark.parametrize("change", ["ln -sfn two include", "mv one gone; mv two one", "touch prebuilt.o cc"])
def test_a_change_outside_the_source_files_is_detected(root, options, change):
    with (
        pytest.raises(sizetool.InputError, match="changed during the run"),
        open_cxx_program(root / "app", root, options) as program,
    ):
        program.build_baseline("O2")
        run_command("sh", "-c", change, cwd=root)


def test_a_header_that_is_deleted_just_after_a_compile_stays_among_the_inputs(root, options):
    write_files(root.parent, {"after": "rm one/report.h ../after"})
    with pytest.raises(sizetool.InputError, match=r"report\.h changed during the run"):
        sizetool.candidates(root / "app", root, options=options)
    write_files(root, {"one/report.h": REPORT_H + "int table[100] = {1};\n"})
    rebuild_app(root)
    assert sizetool.candidates(root / "app", root, options=options).size == read_binutils_size(root / "app")


@pytest.mark.parametrize("output", ["output", "app"])
def test_a_silently_truncated_output_is_not_cached(root, options, output):
    script = (root / "cc").read_text()
    truncate_command = f"find ../cache/runs -name {output} -type f -exec truncate -s -50 {{}} +"
    write_files(
        root, {"cc": f'{script}case "$*" in *" -o "*) [ ! -e ../full ] || {truncate_command}; esac\n'}
    )
    rebuild_app(root, "gcc")
    (root.parent / "full").touch()
    with pytest.raises(sizetool.InputError, match="disk of the cache directory is full"):
        sizetool.candidates(root / "app", root, options=options)
    (root.parent / "full").unlink()
    assert sizetool.candidates(root / "app", root, options=options).size == read_binutils_size(root / "app")


def test_a_partly_cached_baseline_does_not_set_the_timeout(root, options):
    with open_cxx_program(root / "app", root, options) as program:
        program.get_evaluator("O2").scan_inlines(NO_DELTA)
    with open_cxx_program(root / "app", root, options) as program:
        program.build_baseline("O2")
        assert program.build_context.runner.max_timeout == INITIAL_TIMEOUT


def test_a_long_chain_of_deltas_does_not_overflow_the_stack(root, options):
    with open_cxx_program(root / "app", root, options) as program:
        baseline_size, evaluator = program.build_baseline("O2"), program.get_evaluator("O2")
        delta = list_candidates(program, min_saving=1, try_all=False)[0].changes[0].delta
        (rewrite,) = delta.rewrites
        rewrites = tuple(
            replace(rewrite, symbols=(*rewrite.symbols, f"absent{index}")) for index in range(400)
        )
        deltas = [BuildDelta(rewrites=rewrites[:count]) for count in range(len(rewrites) + 1)]
        evaluator._bases.update(zip(deltas[1:-1], deltas, strict=False))  # the state after cached trials
        size = evaluator.measure_trial_size(deltas[-1], deltas[-2])
        assert size == evaluator.measure_size(delta) < baseline_size
