"""Static checks of the manual: links, command lines, and the reference tables."""

import json
import re
from urllib.parse import unquote, urlsplit

import click
import pytest
import yaml

from sizetool.analysis.budgets import definitions as budgets
from sizetool.analysis.grouping import query
from sizetool.config import SECTIONS, Config, load_config, read_exclusions
from sizetool.errors import InputError
from sizetool.languages.cxx.patterns import NamePatterns
from tests.docs import commands, pages, transcripts
from tests.support.commands import REPOSITORY

CONFIGURATION_PAGE = pages.DOCS / "reference/configuration.md"
SOURCES = [path for path in (REPOSITORY / "sizetool").rglob("*") if path.suffix in (".py", ".toml")]
parametrize_pages = pytest.mark.parametrize("page", pages.PAGES, ids=pages.get_page_name)


def parametrize_blocks(language):
    blocks = [block for page in pages.PAGES for block in pages.find_code_blocks(page, language)]
    assert blocks, f"no page has a {language} block, and pytest would skip a test without parameters"
    return pytest.mark.parametrize("block", blocks, ids=lambda block: block.page_location)


def find_local_links(page):
    """Return a (path, anchor) pair for each link of `page` that has no URL scheme."""
    parts = [urlsplit(link) for link in pages.find_links(page)]
    return [
        ((page.parent / unquote(part.path)).resolve() if part.path else page, part.fragment)
        for part in parts
        if not part.scheme
    ]


@pytest.mark.parametrize(
    "page",
    [
        *pages.PAGES,
        *(REPOSITORY / name for name in ("CHANGELOG.md", "examples/README.md", "reports/README.md")),
    ],
    ids=pages.get_page_name,
)
def test_links_resolve(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in find_local_links(page)
        if not path.exists() or (anchor and anchor not in pages.collect_anchors(path))
    ]
    assert not broken


def test_the_readme_links_every_page():
    assert not set(pages.PAGES[1:]) - {path for path, _ in find_local_links(pages.README)}


def test_pages_that_the_source_names_exist():
    referenced_pages = {
        name for path in SOURCES for name in re.findall(r"docs/[\w/-]+\.md", path.read_text())
    }
    assert referenced_pages
    assert not referenced_pages - set(map(pages.get_page_name, pages.PAGES))


@parametrize_pages
def test_no_command_is_in_an_unchecked_block(page):
    checked_languages = {"console", "python", "toml", "yaml", "json", "text output"}
    unchecked_locations = [
        block.page_location
        for block in pages.find_code_blocks(page)
        if block.language not in checked_languages and re.search(r"^(\$|sizetool) ", block.text, re.MULTILINE)
    ]
    assert not unchecked_locations, "start these with ```console"


@parametrize_pages
def test_command_lines_parse(page):
    """Includes the commands that are exempt from running, and those in code spans."""
    for block in pages.find_code_blocks(page, "console"):
        for step in pages.parse_console_steps(block):
            commands.parse_line(step.command)
    for span in pages.find_code_spans(page):
        if span.startswith("sizetool ") and not span.split()[1].isupper():
            commands.parse_line(span, is_complete=False)


@pytest.mark.parametrize("path", commands.collect_commands(), ids=" ".join)
def test_help_has_examples_that_parse(path):
    examples = re.search(r"^Examples?:\n((?: +.*\n?)+)", commands.collect_commands()[path].help, re.MULTILINE)
    assert examples, "its --help has no examples"
    for line in examples[1].splitlines():
        assert commands.parse_line(line), f"{line} does not use sizetool"


@pytest.mark.parametrize(
    "line",
    [
        "sizetool sacn app",
        "sizetool scan",
        "sizetool scan app --bye file",
        "sizetool scan app --format xml",
        "sizetool history backfill main app",
        "make && A=1 sizetool diff old new extra > out",
    ],
)
def test_a_wrong_command_line_does_not_parse(line):
    with pytest.raises((AssertionError, click.UsageError)):
        commands.parse_line(line)


@parametrize_blocks("toml")
def test_configuration_examples_load(block, tmp_path):
    (tmp_path / "sizetool.toml").write_text(block.text)
    config = load_config(start=tmp_path)
    assert config.sections
    budgets.read_budgets(config)
    NamePatterns(config)
    if "components" in config.sections:
        query.read_components(config)


@parametrize_blocks("yaml")
def test_ci_job_examples_and_their_commands_parse(block):
    jobs = [job for job in yaml.safe_load(block.text).values() if isinstance(job, dict)]
    script = "\n".join(line for job in jobs for line in job.get("script", ()))
    command_count = sum(map(commands.parse_line, script.replace("\\\n", " ").splitlines()))
    assert command_count == block.text.count("sizetool ") > 0


@parametrize_blocks("json")
def test_json_examples_parse(block):
    assert json.loads(block.text)


def read_first_column(page, heading):
    return {key for row in pages.find_table_rows(page, heading) for key in row[0]}


def find_accepted_keys(section):
    """Extract the valid keys of `section` from the error for an unknown key that has no close match."""
    config = Config(None, {section: {"?": []}})
    with pytest.raises(InputError, match="unknown key") as error:
        budgets.read_budgets(config)
        NamePatterns(config)
        read_exclusions(config)
    return set(str(error.value).partition("; use ")[2].split(", "))


def test_the_reference_has_every_section():
    assert {name.strip("[]") for name in read_first_column(CONFIGURATION_PAGE, "sizetool.toml")} == set(
        SECTIONS
    )


@pytest.mark.parametrize("heading", ["[check]", "[[budget]]", "[patterns]", "[suggest]"])
def test_the_reference_has_exactly_the_keys_of_a_section(heading):
    assert read_first_column(CONFIGURATION_PAGE, heading) == find_accepted_keys(heading.strip("[]"))


def test_the_reference_has_every_environment_variable():
    variable_pattern = re.compile(
        r'environ(?:ment)?(?:\.(?:get|pop|setdefault)\(|\[)"([A-Z_]+)"|"(SIZETOOL_[A-Z_]+)"'
    )
    names = {"".join(groups) for path in SOURCES for groups in variable_pattern.findall(path.read_text())}
    names |= set(re.findall(r"SIZETOOL_[A-Z_]+(?=:)", (REPOSITORY / "action.yml").read_text()))
    assert "SIZETOOL_CACHE" in names
    assert not names - read_first_column(CONFIGURATION_PAGE, "Environment variables")


def test_the_manual_has_exactly_the_keys_of_scan_and_the_inputs_of_the_action():
    assert read_first_column(pages.DOCS / "guides/scan.md", "Keys") == {*query.GROUPING_KEYS, query.COMPONENT}
    action = yaml.safe_load((REPOSITORY / "action.yml").read_text())
    assert read_first_column(pages.DOCS / "guides/ci.md", "GitHub") == set(action["inputs"])


ACTUAL_OUTPUT = "app: file_size 9,100\n size  name\n-----  ----\n1,024  a::f\n   16  g\n"


@pytest.mark.parametrize(
    ("expected_output", "is_exact_match", "is_loose_match"),
    [
        ("app: file_size 9,000\nsize name\n-- -\n1,024 a::f\n16 g", True, True),
        ("...\n1,024 …::f\n...", True, True),
        ("...\n1,025 a::f\n...", False, True),
        ("...\n1,024 a::h\n...", False, False),
        ("...\n1,024 a::f", False, False),
        ("...\n16 g\n...\n1,024 a::f\n...", False, False),
        ("app: … g", False, False),
    ],
)
def test_transcript_matching_in_exact_and_loose_mode(expected_output, is_exact_match, is_loose_match):
    assert transcripts.matches_transcript(expected_output, ACTUAL_OUTPUT, exact=True) == is_exact_match
    assert transcripts.matches_transcript(expected_output, ACTUAL_OUTPUT, exact=False) == is_loose_match
