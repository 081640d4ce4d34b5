"""The generated pull request description."""

import shlex
from copy import replace

from markdown_it import MarkdownIt

from sizetool.report.description import format_description
from sizetool.results.levels import LevelSizes
from sizetool.results.suggestion import FilteredSizes, SuggestedChange, Suggestion
from tests.support.commands import read_binutils_size, run_sizetool, run_sizetool_json


def parse_markdown_tokens(text):
    blocks = MarkdownIt("commonmark").enable("table").parse(text)
    return [token for block in blocks for token in (block, *(block.children or ()))]


def test_description_has_the_sizes_and_a_command_that_reproduces_them(hot_build):
    arguments = [
        "suggest",
        str(hot_build / "hot"),
        "-p",
        str(hot_build),
        "--all",
        "--opt",
        "O2",
        "--filter",
        "churn",
    ]
    text = run_sizetool(*arguments, "--format", "markdown").stdout
    result = run_sizetool_json(*arguments)
    before, after, filtered = (
        read_binutils_size(hot_build / "hot"),
        result["configs"][0]["after"],
        result["part"],
    )
    assert f"by {before - after:,} bytes ({100 * (before - after) / before:.1f}%)" in text
    assert (
        f"{filtered['after']:,} bytes: {100 - 100 * filtered['after'] / filtered['before']:.1f}% less" in text
    )
    assert all(f"| {change['function']} | hot.h:{change['line']} |" in text for change in result["changes"])
    assert "clang version 19" in text
    assert "Flags: `-O2" in text
    assert "No benchmark was run." in text
    (command,) = (token.content for token in parse_markdown_tokens(text) if token.type == "fence")
    assert shlex.split(command) == ["sizetool", *arguments, "--format", "markdown"]


def test_markup_in_names_is_escaped():
    name = "``` <b>x</b> | [a](b) *c*\n# d"
    change = SuggestedChange(
        function=name,
        path=name,
        line=1,
        kind="noinline",
        reason=name,
        evidence="none",
        estimated=1,
        saved={"O2": 10},
    )
    result = Suggestion(
        (LevelSizes("O2", 100, 90),), (change,), (), b"", "", "budget", binary=name, test=name
    )
    result = replace(
        result, part=FilteredSizes(name, 50, 40), command=("sizetool", name), compilers=(name,), notes=(name,)
    )
    token_types = [token.type for token in parse_markdown_tokens(format_description(result))]
    assert not {"html_inline", "html_block", "link_open", "em_open"} & set(token_types)
    assert (
        token_types.count("heading_open"),
        token_types.count("fence"),
        token_types.count("table_open"),
    ) == (4, 1, 2)
    assert "No change makes" in format_description(replace(result, changes=()))
