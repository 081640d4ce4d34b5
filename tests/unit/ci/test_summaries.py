"""Markdown, annotations and JUnit XML, with special characters in names and oversized results."""

from dataclasses import replace
from html import unescape
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from sizetool.ci.summaries import (
    format_annotations,
    format_check_markdown,
    format_diff_markdown,
    format_junit,
)
from sizetool.results.check import BudgetStatus, BudgetVerdict, CheckedBinary, CheckResult
from sizetool.results.diff import ChangeReason, Diff, DiffNotice, DiffRow
from sizetool.results.levels import LevelSizes
from sizetool.results.suggestion import SuggestedChange, Suggestion
from tests.support.commands import run_sizetool

pytestmark = pytest.mark.usefixtures("temporary_working_directory")

SPECIAL_NAMES = [
    "operator|",
    "vector<T*, _A_>::operator[]",
    "`x` @team #12",
    "<img src=x>",
    "a\\|b",
    "50%,::\n::error::x",
]


def create_failed_check(names, binary_count=1, patch=b"", path="/work/a|b.h"):
    rows = tuple(DiffRow(name, 10, 20, ChangeReason.GREW, path=path, line=3) for name in names)
    total = DiffRow("total", 10 * len(rows), 20 * len(rows))
    size_diff = Diff("app", "app", "cause", "size", total, rows, (DiffNotice("flags", "added -D<b>"),), ())
    change = SuggestedChange(function="f", path="a.h", line=1, kind="noinline", estimated=5, saved={"O2": 5})
    fix = (
        Suggestion((LevelSizes("O2", 20, 15),), (change,), (), patch, "/work", "finished") if patch else None
    )
    return CheckResult(
        tuple(CheckedBinary(f"app{n}", total.new, size_diff, fix) for n in range(binary_count)),
        tuple(
            BudgetVerdict("size", f"app{n}", total.old, total.new, None, 0, BudgetStatus.FAILED)
            for n in range(binary_count)
        ),
    )


def render_markdown_tree(text):
    """Render `text` to an HTML element tree, with an independent implementation of GitHub's tables."""
    html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)
    return ElementTree.fromstring(f"<page>{html.replace('&nbsp;', unescape('&nbsp;'))}</page>")


def test_names_and_paths_render_literally():
    page = render_markdown_tree(format_check_markdown(create_failed_check(SPECIAL_NAMES), None))
    rows = [["".join(cell.itertext()) for cell in row] for row in page.find("table/tbody")]
    assert [row[0] for row in rows[:-1]] == [name.replace("\n", "\\n") for name in SPECIAL_NAMES]
    assert rows[0][-1] == "/work/a|b.h:3"
    assert not {"img", "b", "em", "code", "a"} & {element.tag for element in page.iter()}


@pytest.mark.parametrize(
    "render",
    [
        lambda result: format_check_markdown(result, None),
        lambda result: format_diff_markdown(result.binaries[0].diff),
    ],
)
@pytest.mark.parametrize("name", ["f", "漢" * 5000, "<&>" * 300])
def test_markdown_fits_the_comment_limit_and_sums_to_the_total(name, render):
    text = render(create_failed_check([f"{name}{n}" for n in range(3000)]))
    assert 30_000 < len(text.encode()) <= 65_536
    *deltas, total = (
        int("".join(row[3].itertext()).replace(",", ""))
        for row in render_markdown_tree(text).find("table/tbody")
    )
    assert sum(deltas) == total == 30_000


def test_markdown_fits_the_comment_limit_with_many_binaries():
    text = format_check_markdown(create_failed_check(["f"], binary_count=2000), 20)
    assert len(text.encode()) <= 65_536 and text.startswith("### Size check failed: 2000 of 2000")


def test_patch_is_included_in_full_or_omitted():
    patch = "--- a/a.h\n+++ b/a.h\n ```\n+</details>\n"
    assert (
        render_markdown_tree(format_check_markdown(create_failed_check(["f"], patch=patch.encode()), 20))
        .find(".//code")
        .text
        == patch
    )
    text = format_check_markdown(create_failed_check(["f"], patch=b"+x\n" * 30_000), 20)
    assert "too long" in text and "+x" not in text


def test_annotations_are_one_line_each(tmp_path):
    (tmp_path / "a,b:c.h").touch()
    lines = format_annotations(
        create_failed_check(SPECIAL_NAMES[-1:], path="/another/checkout/a,b:c.h"), tmp_path
    )
    assert [line.split()[0] for line in lines] == ["::notice", "::error", "::warning"]
    assert lines[2].startswith("::warning file=a%2Cb%3Ac.h,line=3,title=Size grew here::50%25,::\\n::error")
    assert len(format_annotations(create_failed_check(["f"], path="/usr/include/stdio.h"), tmp_path)) == 2


def test_junit_xml_is_valid_for_any_name():
    result = create_failed_check([*SPECIAL_NAMES[:3], "\x01\udc80\uffff]]>"])
    result = replace(
        result, verdicts=(*result.verdicts, replace(result.verdicts[0], status=BudgetStatus.PASSED))
    )
    suite = ElementTree.fromstring(format_junit(result)).find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), len(suite.findall("testcase"))) == ("2", "1", 2)
    assert SPECIAL_NAMES[1] in suite.find("testcase/failure").text


def test_one_run_writes_every_output_format(git_history, tmp_path):
    Path("summary.md").write_text("Earlier step\n")
    output_options = ("--summary", tmp_path / "summary.md", "--junit", tmp_path / "size.xml", "--annotations")
    process = run_sizetool(
        "check",
        *git_history.get_binary_pair("header"),
        "--max-growth=2%",
        *output_options,
        cwd=git_history.repository / "src",
        status=1,
    )
    line_index = (
        (git_history.repository / "include/trace.h")
        .read_text()
        .splitlines()
        .index("inline void trace(unsigned event) {")
    )
    assert (
        f"::warning file=include/trace.h,line={line_index + 1},title=Size grew here::trace: +"
        in process.stderr
    )
    assert Path("summary.md").read_text().startswith("Earlier step\n### Size check failed")
    assert "trace: +" in ElementTree.parse("size.xml").find(".//failure").text


def test_a_report_never_replaces_an_input(git_history):
    old, new = git_history.get_binary_pair("header")
    assert (
        "is an input" in run_sizetool("check", old, new, "--max-growth=2%", "--junit", new, status=2).stderr
    )
