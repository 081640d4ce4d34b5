"""Runs the manual in the example project. These tests share a file so that they share a build and a cache."""

import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from msgspec.structs import fields

from sizetool.results.suggestion import LinkFlagSaving
from tests.docs import commands, pages, transcripts
from tests.support.commands import run_command

DOCUMENTED_DIRECTORY = "/tmp/shapes"
FORMATS_PAGE = pages.DOCS / "reference/formats.md"
RUNNABLE_PAGES = [page for page in pages.PAGES if pages.find_code_blocks(page, "console", "python")]


class PageRunner:
    """Executes the code blocks of a page in order."""

    def __init__(self, directory):
        self._project_directory = str(directory)
        self._has_reference_toolchain = transcripts.has_reference_toolchain()
        self._outputs = []

    def run_block(self, block):
        if block.language == "console":
            self._run_console_steps(pages.parse_console_steps(block))
        elif block.language == "python":
            exec(compile(block.text, block.page_location, "exec"), {})
        elif block.language == "toml" and block.text.startswith("# sizetool.toml\n"):
            Path("sizetool.toml").write_text(block.text)
        elif block.language == "json":
            expected = json.loads(block.text)
            actual = json.loads(self._outputs[-1])
            expected_text, actual_text = (
                json.dumps(value, indent=1, sort_keys=True) for value in (expected, actual)
            )
            is_match = transcripts.matches_transcript(
                expected_text, actual_text, exact=self._has_reference_toolchain
            )
            assert is_match, (
                f"{block.page_location}: the preceding command printed other JSON:\n{actual_text}"
            )
        elif block.language == "text output":
            excerpt = f"...\n{block.text}..."
            is_printed = any(
                transcripts.matches_transcript(excerpt, each, exact=self._has_reference_toolchain)
                for each in self._outputs
            )
            assert is_printed, f"{block.page_location}: no command above printed this"

    def _run_console_steps(self, steps):
        """A command may exit with a nonzero status only if the next step is `echo $?`."""
        status = 0
        for index, step in enumerate(steps):
            if commands.find_exemption(step.command):
                continue
            unknown_programs = {
                words[0] for words in commands.split_simple_commands(step.command)
            } - commands.ALLOWED_PROGRAMS
            assert not unknown_programs, (
                f"{step.page_location}: add {unknown_programs} to ALLOWED_PROGRAMS or "
                "EXEMPTIONS in tests/docs/commands.py"
            )
            process = subprocess.run(
                ["bash", "-o", "pipefail", "-c", f"(exit {status}); {step.command}"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
            )
            status = process.returncode
            output = process.stdout + process.stderr if status > 1 else process.stdout
            output = output.replace(self._project_directory, DOCUMENTED_DIRECTORY)
            self._outputs.append(output)
            transcript = f"{step.page_location}: $ {step.command}\n{output}\n"
            transcript += f"status {status}, stderr:\n{process.stderr}"
            is_status_shown = [each.command for each in steps[index + 1 : index + 2]] == ["echo $?"]
            if (status and not is_status_shown) or "Traceback" in process.stderr:
                pytest.fail(transcript, pytrace=False)
            if step.expected_output and not transcripts.matches_transcript(
                step.expected_output, output, exact=self._has_reference_toolchain
            ):
                pytest.fail(f"The page shows other output. {transcript}", pytrace=False)


def test_every_guide_has_an_example_that_runs():
    guides = set((pages.DOCS / "guides").glob("*.md"))
    assert guides
    assert guides <= set(RUNNABLE_PAGES)
    for guide in guides:
        steps = [
            step
            for block in pages.find_code_blocks(guide, "console")
            for step in pages.parse_console_steps(block)
        ]
        assert any(not commands.find_exemption(step.command) for step in steps), pages.get_page_name(guide)


@pytest.mark.parametrize("page", RUNNABLE_PAGES, ids=pages.get_page_name)
def test_page_examples_run_and_match_their_output(page, example_project):
    runner = PageRunner(example_project)
    for block in pages.find_code_blocks(page):
        runner.run_block(block)


@pytest.mark.parametrize(
    ("language", "text", "message"),
    [
        ("console", "$ sizetool scan build/app\nother words\n", "shows other output"),
        ("console", "$ sizetool scan missing | head\n", "status 2"),
        ("console", "$ sizetool scan missing\n$ echo $?\n1\n", "shows other output"),
        ("console", "$ echo a && true\n", "ALLOWED_PROGRAMS or EXEMPTIONS"),
        ("python", "assert not 'run', 'it ran'", "it ran"),
        ("text output", "never printed\n", "no command above"),
    ],
)
def test_a_wrong_example_fails(language, text, message, example_project):
    with pytest.raises((AssertionError, pytest.fail.Exception), match=message):
        PageRunner(example_project).run_block(pages.CodeBlock(language, text, "page.md:1"))


def test_a_json_example_with_another_key_fails(example_project):
    runner = PageRunner(example_project)
    runner.run_block(pages.CodeBlock("console", """$ echo '{"size": 1}'\n""", "page.md:1"))
    runner.run_block(pages.CodeBlock("json", '{"size": 1}', "page.md:4"))
    with pytest.raises(AssertionError, match="printed other JSON"):
        runner.run_block(pages.CodeBlock("json", '{"bytes": 1}', "page.md:7"))


# For each heading of formats.md, shell commands whose combined `--format json` output contains every key.
JSON_COMMANDS = {
    "scan": ["sizetool scan build/app --by template,symbol,inline --waste --filter Op"],
    "candidates": ["sizetool candidates build/app -p build"],
    "suggest": [
        "sizetool suggest build/app -p build",
        "sizetool suggest build/hot -p build --opt O2 --filter hot",
    ],
    "measure": ["sizetool measure build/app -p build main..HEAD --opt O2"],
    "flags": ["sizetool flags build/hot -p build --only build"],
    "explain": ["sizetool explain build/hot stages -p build"],
    "explain on MLIR": ["sizetool explain reasons.mlir @branching"],
    "diff": ["sizetool diff build/libcore.a build/app"],
    "check": [
        """printf '[[budget]]\\npath = "src/"\\nmax-growth = 0' > sizetool.toml
        sizetool check build/libcore.a build/app --rename libcore.a=app --accept 'to list what grew'"""
    ],
    "history": ["sizetool history record build/app", "sizetool history"],
    "doctor": ["sizetool doctor"],
}
# Not traversed: their values are keyed by user-defined names, or are documented under another heading.
OPAQUE_KEYS = {"saved", "alone", "totals", "fix", "benchmark", "bench", "patched_bench"}


def run_json_command(line):
    return json.loads(run_command("bash", "-ec", f"{line} --format json").stdout)


def collect_json_keys(value, record_path=""):
    """Return (record path, key) pairs for `value`. A record path looks like `definitions[].source[]`."""
    if isinstance(value, list):
        return {pair for item in value for pair in collect_json_keys(item, f"{record_path}[]")}
    if not isinstance(value, dict):
        return set()
    pairs = {(record_path, key) for key in value}
    for key in value.keys() - OPAQUE_KEYS:
        pairs |= collect_json_keys(
            value[key], "rows" if key == "children" else f"{record_path}.{key}".lstrip(".")
        )
    return pairs


def read_documented_keys(heading):
    rows = pages.find_table_rows(FORMATS_PAGE, heading)
    return {
        (record_path, key)
        for record_paths, names, _ in rows
        for record_path in record_paths or [""]
        for key in names
    }


def test_every_command_that_prints_json_is_covered():
    json_commands = {
        path[0]
        for path, command in commands.collect_commands().items()
        if any("--format" in parameter.opts for parameter in command.params)
    }
    assert json_commands == {heading.split()[0] for heading in JSON_COMMANDS}


@pytest.mark.parametrize("heading", JSON_COMMANDS)
def test_the_reference_has_exactly_the_keys_that_are_printed(heading, example_project):
    actual_keys = set().union(*(collect_json_keys(run_json_command(line)) for line in JSON_COMMANDS[heading]))
    if heading == "suggest":  # no link flag shrinks the example project
        actual_keys |= {("relink[]", field.name) for field in fields(LinkFlagSaving)}
    assert read_documented_keys(heading) == actual_keys


def test_the_reference_has_the_keys_of_a_benchmark(example_project):
    rows = run_json_command(
        "sizetool flags build/hot -p build --only Os --bench {} --bench-mode instructions"
    )["rows"]
    assert read_documented_keys("A benchmark") == collect_json_keys(rows[-1]["bench"])


def test_the_reference_has_the_keys_of_a_recording(example_project):
    run_command("sizetool", "record", "-o", "recorded", "--", "make", "src/main.o")
    entries = json.loads(Path("recorded/sizetool_commands.json").read_text())
    assert read_documented_keys("Recorded builds") == collect_json_keys(entries)


def test_the_reference_has_the_tables_of_the_history_file(example_project):
    run_command("sizetool", "history", "record", "build/app", "--db", "history.sqlite")
    query = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
    with closing(sqlite3.connect("history.sqlite")) as database:
        assert read_documented_keys("History files") == set(database.execute(query))
