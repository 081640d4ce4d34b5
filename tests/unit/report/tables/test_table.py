"""Names are escaped in every table format."""

import csv
import html
import io
import re

import pytest
from markdown_it import MarkdownIt
from rich.cells import cell_len

from sizetool.report.tables.table import Column, ColumnStyle, Table, to_csv, to_markdown, to_text

NAMES = [
    "std::map<K, V>::operator[](K const&)",
    "operator|(a*, b*) __init__ `x` ~~y~~ $z$",
    "</table><script>alert(1)</script> &amp;",
    "[link](http://example.invalid) ![i](x) back\\slash\\|",
    "@someone #12 :smile: 名前",
]


def create_table(names):
    return Table(
        "title",
        [Column("name"), Column("delta", ColumnStyle.DELTA)],
        [[name, -1234] for name in names],
        ["total", 5],
    )


def test_markdown_renders_each_name_literally():
    page = (
        MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(to_markdown(create_table(NAMES)))
    )
    cells = re.findall("<td>(.*)</td>", page.replace("<!-- -->", ""))[:-1]
    assert not any("<" in cell for cell in cells)
    assert list(map(html.unescape, cells)) == NAMES


def test_csv_keeps_full_names_and_never_starts_a_formula():
    formulas = ["=1+1", "+x", "-x", "@SUM(A1)", " =x"]
    csv_rows = list(csv.reader(io.StringIO(to_csv(create_table([*NAMES[:4], *formulas])))))
    assert csv_rows[1:] == [[name, "-1234"] for name in [*NAMES[:4], *(f"'{each}" for each in formulas)]]


@pytest.mark.parametrize("formatter", [to_text, to_csv, to_markdown])
def test_control_characters_are_escaped(formatter):
    text = formatter(create_table(["a\x1b[31m\nb\r\u202e\udcff"]))
    assert all(line.isprintable() for line in text.split("\n"))
    assert "x1b" in text


@pytest.mark.parametrize("width", [24, 25, 40])
def test_long_names_are_shortened_to_fit(width):
    lines = to_text(create_table([*NAMES, "名" * 500]), width).splitlines()[1:]
    assert {cell_len(line) for line in lines} == {width}
    assert lines[2].startswith("std::map") and lines[2].endswith("const&)  -1,234"[-13:])


def test_a_sentence_is_wrapped_and_loses_no_word():
    sentence = "not shown to be cold or cheap to call; --all tries it"
    columns = [Column("name"), Column("why", ColumnStyle.SENTENCE), Column("size", ColumnStyle.NUMBER)]
    lines = to_text(Table("", columns, [["f", sentence, 12]]), 36).splitlines()
    assert max(map(len, lines)) <= 36
    assert " ".join(line[6:30].strip() for line in lines[2:]) == sentence
