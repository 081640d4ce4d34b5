"""Runs git and reads commits."""

import os
from dataclasses import dataclass
from pathlib import Path

from sizetool.errors import InputError
from sizetool.process.foreground import run_with_terminal
from sizetool.process.process_group import run_command

# A hook runs with these set, and they would redirect a scratch checkout's commands to the user's repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
_TIMEOUT = 3600  # seconds; a checkout may have to fetch


@dataclass(frozen=True)
class Commit:
    hash: str
    parents: tuple[str, ...]
    time: int
    message: str

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


def build_detached_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES}


def run_git(directory: Path, *arguments: str | Path, stdin: bytes = b"", may_prompt: bool = False) -> str:
    """With `may_prompt`, git can prompt on the terminal for a password, and its output is not returned."""
    command = ["git", "-C", str(directory), "-c", f"core.hooksPath={os.devnull}", *map(str, arguments)]
    if may_prompt:
        result = run_with_terminal(command, build_detached_environment())
    else:
        result = run_command(command, None, build_detached_environment(), stdin, _TIMEOUT)
    if result.returncode:
        problem = result.stderr.decode(errors="replace").strip().partition("\n")[0].removeprefix("fatal: ")
        raise InputError(f"git {arguments[0]} failed in {directory.resolve()}: {problem}")
    return os.fsdecode(result.stdout)


def query_repository_path(directory: Path, option: str) -> Path:
    """The path that `git rev-parse` prints for `option`, such as `--show-toplevel`."""
    return (directory / run_git(directory, "rev-parse", option).removesuffix("\n")).resolve()


def read_log(directory: Path, revisions: str, *options: str) -> list[Commit]:
    """Newest first. The raw format gives the true parents even in a shallow clone."""
    format_options = (
        "-z",
        "--format=raw",
        "--no-abbrev",
        "--no-color",
        "--no-decorate",
        "--no-notes",
        "--no-show-signature",
    )
    text = run_git(
        directory, "log", *format_options, "--encoding=UTF-8", *options, "--end-of-options", revisions, "--"
    )
    return [_parse_commit(os.fsencode(entry).decode(errors="replace")) for entry in text.split("\0") if entry]


def _parse_commit(raw: str) -> Commit:
    header, _, message = raw.partition("\n\n")
    fields = [line.split(" ") for line in header.split("\n")]
    return Commit(
        fields[0][1],
        tuple(words[1] for words in fields if words[0] == "parent"),
        next(int(words[-2]) for words in fields if words[0] == "committer"),
        "\n".join(line.removeprefix("    ") for line in message.split("\n")),
    )
