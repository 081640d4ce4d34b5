"""Report totals remain correct when rows are truncated."""

import numpy as np
import pytest

import sizetool
from sizetool.analysis.comparison.diff import SnapshotComparison
from sizetool.analysis.hierarchy import tree
from sizetool.analysis.hierarchy.hierarchy_levels import (
    CHURN,
    DELTA,
    SIZE,
    build_diff_hierarchy_levels,
    build_hierarchy_levels,
)
from sizetool.analysis.inlining import inlined_calls
from tests.support import report_samples
from tests.support.commands import read_binutils_size, run_command


def assert_children_sum_to_parent(size_tree):
    child_sums = np.zeros_like(size_tree.sizes)
    np.add.at(child_sums, size_tree.parent[1:], size_tree.sizes[1:])
    parents = np.unique(size_tree.parent[1:])
    assert (child_sums[parents] == size_tree.sizes[parents]).all()
    assert (size_tree.parent < np.arange(len(size_tree.parent))).all()


@pytest.mark.parametrize("max_rows", [1, 30, 100_000])
@pytest.mark.parametrize("key", ["file", "function-file"])
def test_children_sum_to_their_parent_however_many_are_kept(
    app_binary, grown_binary, monkeypatch, key, max_rows
):
    monkeypatch.setattr(tree, "MAX_PAGE_ROWS", max_rows)
    old, new = sizetool.scan(app_binary).snapshot, sizetool.scan(grown_binary).snapshot
    single_tree = tree.build_tree("app", build_hierarchy_levels(new, key), str)
    comparison_tree = tree.build_tree(
        "app", build_diff_hierarchy_levels(SnapshotComparison(old, new), key), str
    )
    for size_tree in (single_tree, comparison_tree):
        assert_children_sum_to_parent(size_tree)
        assert size_tree.sizes[0, SIZE] == read_binutils_size(grown_binary)
        assert (tree.TreemapNodeKind.REMAINDER in size_tree.kind) == (max_rows < 100)
    assert comparison_tree.sizes[0, DELTA] == read_binutils_size(grown_binary) - read_binutils_size(
        app_binary
    )


def test_renamed_file_and_function_have_no_size_change(app_binary, tmp_path):
    report_samples.build_report_sample(tmp_path)
    main = (tmp_path / "src/main.cpp").read_text()
    (tmp_path / "include/other.h").write_text(
        (tmp_path / "include/shared.h").read_text().replace("scaled", "scalee")
    )
    (tmp_path / "src/main.cpp").write_text(main.replace("shared.h", "other.h").replace("scaled", "scalee"))
    run_command(
        "clang++-19",
        "-O2",
        "-g",
        "-fuse-ld=lld",
        f"-I{tmp_path}/include",
        tmp_path / "src/main.cpp",
        "-o",
        "app",
        cwd=tmp_path,
    )
    comparison = SnapshotComparison(
        sizetool.scan(app_binary).snapshot, sizetool.scan(tmp_path / "app").snapshot
    )
    assert build_diff_hierarchy_levels(comparison)[0].sizes[:, CHURN].sum() == 0


@pytest.mark.parametrize("max_calls", [1, 100_000])
def test_calls_sum_to_their_function(app_binary, monkeypatch, max_calls):
    monkeypatch.setattr(inlined_calls, "MAX_CALL_ROWS", max_calls)
    scan_result = sizetool.scan(app_binary)
    calls, names = (
        inlined_calls.collect_inlined_calls(scan_result.snapshot.inlines),
        scan_result.snapshot.inlines.name,
    )
    assert (-1 in calls.caller) == (max_calls == 1)
    rows = [row for row in scan_result.view("inline").rows if row.sites]
    assert rows
    for row in rows:
        mask = [names[definition] == row.name for definition in calls.definition.tolist()]
        assert (calls.site_count[mask].sum(), calls.inclusive[mask].sum()) == (row.sites, row.inclusive)
