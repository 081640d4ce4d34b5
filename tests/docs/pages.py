"""Parses the manual's pages into code blocks, links, headings and tables."""

import re
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from markdown_it import MarkdownIt

from tests.support.commands import REPOSITORY

README = REPOSITORY / "README.md"
DOCS = REPOSITORY / "docs"
PAGES = [README, *sorted(DOCS.rglob("*.md"))]
assert PAGES[1:], f"{DOCS} has no pages, so the tests that iterate over PAGES would check only the README"


@dataclass(frozen=True)
class CodeBlock:
    language: str  # the info string of the opening fence; empty for an indented block
    text: str
    page_location: str


@dataclass(frozen=True)
class ConsoleStep:
    """A command of a console block, and the output that the page shows for it."""

    command: str
    expected_output: str
    page_location: str


def get_page_name(page):
    return str(page.relative_to(REPOSITORY))


@cache
def _parse_tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def _find_inline_tokens(page, *kinds):
    return [child for token in _parse_tokens(page) for child in token.children or () if child.type in kinds]


def find_code_blocks(page, *languages):
    return [
        CodeBlock(token.info, token.content, f"{get_page_name(page)}:{token.map[0] + 1}")
        for token in _parse_tokens(page)
        if token.type in ("fence", "code_block") and (not languages or token.info in languages)
    ]


def parse_console_steps(block):
    preamble, *parts = re.split(r"^\$ ((?:.*\\\n)*.*)\n", block.text, flags=re.MULTILINE)
    assert not preamble, f"{block.page_location}: a console block starts with '$ '"
    return [
        ConsoleStep(command, expected_output, block.page_location)
        for command, expected_output in zip(parts[::2], parts[1::2], strict=True)
    ]


def find_code_spans(page):
    return [token.content for token in _find_inline_tokens(page, "code_inline")]


def find_links(page):
    return [
        token.attrs.get("href") or token.attrs["src"]
        for token in _find_inline_tokens(page, "link_open", "image")
    ]


def _format_anchor(heading):
    """Return the anchor that GitHub generates for `heading`."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def collect_anchors(page):
    return {
        _format_anchor(next_token.content)
        for token, next_token in pairwise(_parse_tokens(page))
        if token.type == "heading_open"
    }


def find_table_rows(page, heading):
    """Return the table rows between `heading` and the next heading. A cell is the list of its code spans."""
    rows, current_heading = [], None
    for token, next_token in pairwise(_parse_tokens(page)):
        if token.type == "heading_open":
            current_heading = next_token.content.replace("`", "")
        elif current_heading == heading and token.type == "tr_open" and next_token.type == "td_open":
            rows.append([])
        elif current_heading == heading and token.type == "td_open":
            rows[-1].append([child.content for child in next_token.children if child.type == "code_inline"])
    assert rows, f"{get_page_name(page)} has no table under the heading {heading!r}"
    return rows
