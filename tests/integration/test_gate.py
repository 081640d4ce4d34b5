"""Injected regressions fail `check` with their cause in the first row, and neutral commits have no rows."""

import pytest

from sizetool import InputError, scan
from sizetool.analysis.grouping.keys import GROUPING_KEYS
from sizetool.api.check import check
from sizetool.api.diff import diff
from tests.support.commands import read_binutils_size, run_command, run_sizetool, run_sizetool_json
from tests.support.git_history import CALLER_COUNT, NEUTRAL_COMMITS, REGRESSION_COMMITS

pytestmark = pytest.mark.usefixtures("temporary_working_directory")

parametrize_compilers = pytest.mark.parametrize("compiler", ["clang++-19", "g++"])


def sum_symbol_sizes(binary, prefix):
    rows = [line.split(maxsplit=3) for line in run_command("nm", "-SC", binary).stdout.splitlines()]
    return sum(int(row[1], 16) for row in rows if len(row) == 4 and row[3].startswith(prefix))


@parametrize_compilers
@pytest.mark.parametrize(
    ("step", "name", "cause", "detail", "file"),
    [
        ("template", "Arena::drain", "more instantiations", "2 to 20", "include/pool.h"),
        ("header", "trace", "inlined body grew", f"{CALLER_COUNT} sites, 10 to", "include/trace.h"),
        ("table", "sines", "new data", "", "src/shapes.cpp"),
    ],
)
def test_the_injected_regression_is_the_first_row(
    git_history_factory, compiler, step, name, cause, detail, file
):
    history = git_history_factory(compiler)
    result = check(*history.get_binary_pair(step), max_growth="2%")
    binary_diff = result.binaries[0].diff
    first_row = binary_diff.rows[0]
    assert not result.passed
    assert [notice.kind for notice in binary_diff.notices] == (["ram"] if step == "table" else [])
    assert (first_row.name, first_row.why) == (name, cause) and first_row.detail.startswith(detail)
    assert first_row.delta > 0.7 * binary_diff.total.delta
    assert first_row.path == str(history.repository / file)
    assert (
        name.rpartition("::")[2] in (history.repository / file).read_text().splitlines()[first_row.line - 1]
    )


@parametrize_compilers
def test_a_changed_flag_is_the_first_notice(git_history_factory, compiler):
    result = check(*git_history_factory(compiler).get_binary_pair("flag"), max_growth="2%")
    assert not result.passed
    assert "-fstack-protector" in result.binaries[0].diff.notices[0].text


@parametrize_compilers
@pytest.mark.parametrize("step", ["elsewhere", *NEUTRAL_COMMITS])
def test_a_neutral_commit_has_no_rows(git_history_factory, compiler, step):
    pair = git_history_factory(compiler).get_binary_pair(step)
    assert check(*pair, max_growth=0).passed
    old, new = map(scan, pair)
    for key in ["cause", *GROUPING_KEYS]:
        result = diff(old, new, key)
        assert (result.rows, result.notices) == ((), ()), key


@pytest.mark.parametrize("step", REGRESSION_COMMITS)
def test_rows_sum_to_the_total_under_every_key(git_history, step):
    pair = git_history.get_binary_pair(step)
    old, new = map(scan, pair)
    sizes = list(map(read_binutils_size, pair))
    for key in ["cause", *GROUPING_KEYS]:
        result = diff(old, new, key)
        deltas = [row.delta for row in result.rows]
        assert [result.total.old, result.total.new] == sizes
        assert sum(deltas) == sizes[1] - sizes[0] and all(deltas), key
        assert list(map(abs, deltas)) == sorted(map(abs, deltas), reverse=True)
        assert min(min(row.old, row.new) for row in result.rows) >= 0
        assert sorted(row.delta for row in diff(new, old, key).rows)[0] < 0
        truncated = diff(old, new, key, rows=1)
        assert truncated == result.top(1)
    for quantity, growth in (
        ("file_size", pair[1].stat().st_size - pair[0].stat().st_size),
        ("ram", new.ram - old.ram),
    ):
        assert sum(row.delta for row in diff(old, new, quantity=quantity).rows) == growth


def test_rows_agree_with_nm(git_history):
    old, new = git_history.get_binary_pair("header")
    (row,) = [row for row in diff(old, new, "symbol").rows if row.name == "step7(int)"]
    assert row.delta == sum_symbol_sizes(new, "step7(") - sum_symbol_sizes(old, "step7(")
    growth = sum_symbol_sizes(new, "step") - sum_symbol_sizes(old, "step")
    assert sum(row.delta for row in diff(old, new).rows if row.name != "[padding]") == growth


def test_without_debug_info_the_pattern_is_named_first(git_history, tmp_path):
    for version, binary in zip(("old", "new"), git_history.get_binary_pair("header"), strict=True):
        run_command("strip", "-g", binary, "-o", tmp_path / version)
    first = run_sizetool("diff", "old", "new").stdout.splitlines()[0]
    assert first.startswith(f"{CALLER_COUNT} functions grew by about") and "-g" in first
    mixed = diff("old", git_history.get_binary_pair("header")[1])
    assert "The old build has no debug info" in mixed.notices[-1].text
    assert sum(row.delta for row in mixed.rows) == mixed.total.delta


def test_snapshots_and_binaries_give_the_same_diff(git_history, tmp_path):
    old, new = git_history.get_binary_pair("header")
    scan(old).save("old.size")
    scan(new).save("new.size")
    document = run_sizetool_json("diff", "old.size", "new.size")
    assert document == run_sizetool_json("diff", old, new)
    sizes = {"old": read_binutils_size(old), "new": read_binutils_size(new)}
    assert document["total"].items() >= (sizes | {"delta": sizes["new"] - sizes["old"]}).items()
    assert all(row["new"] - row["old"] == row["delta"] != 0 for row in document["rows"])
    assert document["rows"][0]["name"] == "trace"


def test_filtered_rows_still_sum_to_the_total(git_history):
    result = diff(*git_history.get_binary_pair("header"), filter=r"^step1\d$")
    assert result.frame()["delta"].sum() == result.total.delta
    assert [row.others > 0 for row in result.rows] == [False] * 10 + [True]
    assert sum(row.delta for row in result.rows) == result.total.delta


def test_csv_output_contains_only_the_table(git_history):
    process = run_sizetool("diff", *git_history.get_binary_pair("flag"), "--format", "csv")
    assert process.stdout.startswith("name,old,new,delta,") and "flags probably differ" in process.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "dir,file"}, "one key"),
        ({"by": "fiel"}, "'file'"),
        ({"quantity": "rom"}, "flash"),
        ({"filter": "("}, "regular"),
    ],
)
def test_bad_options_are_explained(git_history, options, message):
    with pytest.raises(InputError, match=message):
        diff(*git_history.get_binary_pair("table"), **options)
