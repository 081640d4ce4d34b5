"""Any trial failure, in any phase of the search, drops only the change on trial and not the patch."""

import pytest

from sizetool.errors import BuildError, UnfinishedError
from sizetool.languages.cxx.transformations.cold import ColdTransformation
from sizetool.languages.cxx.transformations.noinline import NoinlineTransformation
from sizetool.patch.edits import EditConflictError
from sizetool.protocols.changes import merge_changes
from sizetool.results.benchmark import BenchmarkResult
from sizetool.search.constraints import SlowdownConstraint
from tests.support.commands import write_files
from tests.support.formula_programs import (
    DISJOINT_TREE,
    FormulaProgram,
    build_tree,
    create_additive_saving,
    get_changed_names,
    search_savings,
)
from tests.support.search_projects import (
    REPORT_H,
    build_cmake_project,
    configure_and_build,
    generate_checks_source,
    get_function_names,
    run_suggest,
)

ERRORS = [
    BuildError("error: no"),
    UnfinishedError("cc was stopped"),
    EditConflictError("two changes rewrite a.h"),
]
SAVINGS = create_additive_saving(a=3000, b=2000, c=1000)
parametrize_errors = pytest.mark.parametrize("error", ERRORS, ids=lambda error: type(error).__name__)


def inject_failure(is_failing, error, saving=SAVINGS):
    def compute_saving(names):
        if is_failing(names):
            raise error
        return saving(names)

    return compute_saving


@parametrize_errors
def test_failure_in_a_first_trial_drops_only_that_change(error):
    assert search_savings(
        FormulaProgram(DISJOINT_TREE, inject_failure(lambda names: "b" in names, error))
    ) == {
        "a": 3000,
        "c": 1000,
    }


@parametrize_errors
def test_failure_in_a_pair_trial_drops_only_that_pair(error):
    tree = build_tree([("f", 9), ("outer", 20), ("inner", 400)], [("g", 9), ("b", 300)])
    saving = inject_failure(
        lambda names: {"outer", "inner"} <= names, error, create_additive_saving(b=2000, outer=-9, inner=-9)
    )
    assert search_savings(FormulaProgram(tree, saving)) == {"b": 2000}


@parametrize_errors
def test_failure_in_a_revisit_keeps_the_patch(error):
    """The patch without its first step fails, and so does one with an alternative to that step."""
    saving = inject_failure(lambda names: names == {"a", "c"} or {"a!", "c"} <= names, error, SAVINGS)
    assert search_savings(
        FormulaProgram(DISJOINT_TREE, saving, kinds=(NoinlineTransformation.kind, ColdTransformation.kind))
    ) == {
        "a": 3000,
        "b": 2000,
        "c": 1000,
    }


@parametrize_errors
def test_failure_at_a_constraint_level_drops_only_that_change(error):
    constraint_program = FormulaProgram(DISJOINT_TREE, inject_failure(lambda names: "b" in names, error))
    assert search_savings(
        FormulaProgram(DISJOINT_TREE, SAVINGS), constraint_programs=[constraint_program]
    ) == {
        "a": 3000,
        "c": 1000,
    }


@parametrize_errors
def test_failure_in_a_rescan_drops_only_that_change(error):
    class FailingRescan(FormulaProgram):
        def scan_inlines(self, delta):
            inject_failure(lambda names: "b" in names, error)(get_changed_names(delta))
            return super().scan_inlines(delta)

    assert search_savings(FailingRescan(DISJOINT_TREE, SAVINGS)) == {"a": 3000, "c": 1000}


@parametrize_errors
def test_failure_in_the_verification_build_drops_only_that_change(error):
    assert search_savings(
        FormulaProgram(DISJOINT_TREE, SAVINGS, inject_failure(lambda names: "b" in names, error))
    ) == {
        "a": 3000,
        "c": 1000,
    }


@parametrize_errors
def test_failure_in_the_benchmark_drops_only_that_change(error):
    def compare_speed(patch):
        inject_failure(lambda names: "b" in names, error)(get_changed_names(merge_changes(patch)))
        return BenchmarkResult("", "instructions", 1, 1, 0, 0, 0, 1, 2, "within")

    assert search_savings(
        FormulaProgram(DISJOINT_TREE, SAVINGS), slowdown_constraint=SlowdownConstraint(compare_speed)
    ) == {"a": 3000, "c": 1000}


def test_real_crash_in_the_benchmark_drops_only_that_change(tmp_path):
    root = build_cmake_project(tmp_path / "app")
    header = REPORT_H.replace("REPORT_H", "SECOND_H").replace("report_error", "log_error")
    extra_source = (
        generate_checks_source(prefix="more")
        .replace("report.h", "second.h")
        .replace("report_error", "log_error")
    )
    cmake_text = (root / "CMakeLists.txt").read_text().replace("src/note.c", "src/note.c src/more.c")
    configure_and_build(
        write_files(
            root, {"include/second.h": header, "src/more.c": extra_source, "CMakeLists.txt": cmake_text}
        )
    )
    benchmark = "if nm {} | grep -q report_error; then kill -ABRT $$; fi"
    result = run_suggest(root, "--opt", "O2", "--bench", benchmark, "--max-slowdown", "900%")
    assert get_function_names(result["changes"]) == ["log_error"]
    (rejection,) = (row for row in result["rejected"] if row["function"] == "report_error")
    assert rejection["reason"].startswith("fails the benchmark")
