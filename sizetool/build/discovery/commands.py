"""Extracts the compiler, archiver and linker invocations from a build's command lines."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from sizetool.errors import InputError
from sizetool.support.bounded_read import read_regular_file
from sizetool.support.run_cache import cache_per_run

MAX_RESPONSE_FILES = 1000  # per command; only a file that includes itself approaches this
MAX_RESPONSE_BYTES = 32 << 20  # total of the response files of one command
_MAX_PATH_LENGTH = 4096


class ToolKind(Enum):
    DRIVER = r"cc|c\+\+|gcc|g\+\+|clang|clang\+\+"
    ARCHIVER = r"ar"
    LINKER = r"ld|ld\.\w+|mold"


_TOOL_NAMES = {tool: re.compile(rf"(\w[\w.-]*-)?({tool.value})(-[\d.]+)?") for tool in ToolKind}
_LAUNCHERS = re.compile(r"s?ccache|distcc|icecc|buildcache|env|time|nice|cmake|\w+=.*")


@dataclass(frozen=True)
class ToolCommand:
    """One invocation of a tool, with launchers removed and response files expanded."""

    directory: str
    tool: ToolKind
    program: str
    arguments: tuple[str, ...]


def classify_tool(program: str) -> ToolKind | None:
    name = os.path.basename(program)
    return next((tool for tool, names in _TOOL_NAMES.items() if names.fullmatch(name)), None)


def resolve_path(directory: str, path: str) -> str:
    """The canonical form of `path` relative to `directory`, by which a build's files are compared."""
    return _cached_realpath(_validate_os_string(os.path.join(directory, path)))


def _validate_os_string(text: str) -> str:
    """Return `text`, or raise InputError if it is not a valid file name or argument, as JSON permits."""
    with suppress(UnicodeEncodeError):
        if b"\0" not in os.fsencode(text):
            return text
    raise InputError(
        f"a build command has a NUL, or a character that this locale lacks: {text[:300]!a}; "
        "correct it, or set LC_ALL=C.UTF-8"
    )


_cached_realpath: Callable[[str], str] = cache_per_run(os.path.realpath)
_cached_which = cache_per_run(shutil.which)


def parse_words(directory: str, words: Sequence[str], search_path: str | None = None) -> ToolCommand | None:
    """The tool that `words` run, directly or behind a launcher such as ccache."""
    for index, word in enumerate(words):
        tool = None if word.startswith("-") or "=" in word else classify_tool(word)
        if tool and (index == 0 or _is_launcher(words[0], tool)):
            _validate_os_string(" ".join([directory, *words]))
            program = (
                os.path.join(directory, word)
                if os.sep in word
                else _cached_which(word, path=search_path) or word
            )
            return ToolCommand(
                directory, tool, program, tuple(_expand_response_files(directory, words[index + 1 :]))
            )
    return None


def _is_launcher(word: str, tool: ToolKind) -> bool:
    # CMAKE_<LANG>_COMPILER_LAUNCHER may name any script. The launcher is never executed.
    name = os.path.basename(word)
    return bool(_LAUNCHERS.fullmatch(name)) or (tool is ToolKind.DRIVER and name not in ("echo", "printf"))


def parse_line(directory: str, line: str) -> Iterator[ToolCommand]:
    """Yield the tool invocations of the shell command `line`. Other commands, such as `rm`, are skipped."""
    for words in _iter_simple_commands(line):
        if words[0] == "cd" and len(words) == 2:
            directory = os.path.normpath(os.path.join(directory, words[1]))
            if len(directory) > _MAX_PATH_LENGTH:
                problem = (
                    f"enters a directory whose path is over the limit of {_MAX_PATH_LENGTH:,} characters"
                )
                raise InputError(f"a build command {problem}; correct it: {line[:300]}")
        elif command := parse_words(directory, words):
            yield command


_QUOTED = r"""\\(.)|'([^']*+)'|"((?:[^"\\]++|\\.)*+)["]"""
_WORD = rf"""(?P<word>(?:[^%s'"\\]++|{_QUOTED})+)|(?P<stray>\S)"""
_SHELL_TOKEN = re.compile(r"(?P<end>[;&|()]+)|(?P<redirect>\d?[<>]+&?)|" + _WORD % r"\s;&|()<>", re.DOTALL)
_RESPONSE_TOKEN = re.compile(_WORD % r" \t\r\n", re.DOTALL)
_QUOTING = re.compile(_QUOTED, re.DOTALL)


def _unescape_word(word: str) -> str:
    """Remove quotes and escapes like `shlex.split`, whose time is quadratic in the length of `word`."""
    return _QUOTING.sub(lambda part: part[1] or part[2] or re.sub(r'\\(["\\])', r"\1", part[3] or ""), word)


def _iter_simple_commands(line: str) -> Iterator[list[str]]:
    # shlex cannot distinguish a quoted ";" from a separator, and is too slow for thousands of commands.
    words: list[str] = []
    is_redirect_target = False
    for token in _SHELL_TOKEN.finditer(line + ";"):
        if token["stray"]:
            raise InputError(f"a build command has an unclosed quote; correct it: {line[:300]}")
        if (word := token["word"]) and not is_redirect_target:
            quoted = re.search(r"""['"\\]""", word)
            words.append(_unescape_word(word).replace("\\$", "$") if quoted else word)
        elif token["end"] and words:
            yield words
            words = []
        is_redirect_target = bool(token["redirect"])


def _expand_response_files(directory: str, words: Sequence[str]) -> Iterator[str]:
    pending = list(reversed(words))
    file_count, remaining_bytes = 0, MAX_RESPONSE_BYTES
    while pending:
        word = pending.pop()
        prefix, separator, name = word.partition("@")
        if not separator or prefix not in ("", "-Wl,"):
            yield word
            continue
        path = Path(directory, name)
        file_count += 1
        if file_count > MAX_RESPONSE_FILES:
            raise InputError(
                f"response file {path} includes itself, or a command has over the limit of "
                f"{MAX_RESPONSE_FILES:,}; remove that line from it"
            )
        data = _read_response_file(path, remaining_bytes)
        remaining_bytes -= len(data)
        tokens = _RESPONSE_TOKEN.finditer(_validate_os_string(data.decode("utf-8-sig", "surrogateescape")))
        file_words = [token["word"] for token in tokens]
        if not all(file_words):
            raise InputError(f"response file {path} has an unclosed quote; run the build again")
        for item in map(_unescape_word, reversed(file_words)):
            pending += (item, "-Xlinker") if prefix else (item,)


def _read_response_file(path: Path, max_size: int) -> bytes:
    try:
        path.stat()
        if (data := read_regular_file(path, max_size)) is not None:
            return data
        problem = f"not a regular file, or over the limit of {MAX_RESPONSE_BYTES >> 20} MiB per command"
    except OSError as error:
        problem = error.strerror or ""
    raise InputError(f"cannot read response file {path}: {problem}; run the build again")
