"""Redacts paths and compiler flags, so that a shared report does not identify the user or the machine."""

import os
import posixpath
import re
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator

from sizetool.snapshot.flag_redaction import REDACTED, is_public_flag, redact_flags
from sizetool.snapshot.producers import parse_producer
from sizetool.snapshot.source_files import is_debug_info_path
from sizetool.support.terminal_text import escape_unprintable

_SYSTEM_DIRECTORY = re.compile(r"/(?:usr/(?!src/|home/|local/(?:src|google)/)|nix/store/)")
_MOUNTS = r"/(?:var|export|nfs|usr|usr/local/google|data|mnt|(?:mnt/|cygdrive/)?[a-z])"
_HOME_PARENTS = rf"(?:{_MOUNTS}|[A-Za-z]:|\.\.(?:/\.\.)+)?/(?:home\d*|[Uu]sers)"
_USER = r"""[^/\s:'"()]+(?:(?: [^/\s:'"()]+){1,3}(?=/))?"""
# A path starts a word, or follows a flag such as -I; `src/home/page.c` is not a home directory.
_PATH_START = r"(?:(?<![\w./~+-])|(?<=-[ILBT])|(?<=-isystem)|(?<=-iquote)|(?<=-include))"
_PATH_END = r"(?![\w.+-])"
_SENSITIVE_OPTION = re.compile(r"(?<![\w-])-D|--define-macro|-defsym|-frandom-seed|-f?plugin-arg-")
_MACRO_NAME = re.compile(r"\w+=?")
_SHELL_OPERATORS = ("&&", "||", "|", ";", "<", ">", ">>", "2>&1")


class Redactor:
    """Strips project directories from the paths in a text, and replaces a home directory with `~`."""

    def __init__(self, *path_lists: Iterable[str], root: str = "") -> None:
        """Each of `path_lists` holds the source paths of one binary. `root` is the project root, if known."""
        user_home = os.path.expanduser("~").rstrip("/")
        homes = [
            f"{_HOME_PARENTS}/{_USER}",
            "/root",
            *([re.escape(user_home)] if user_home.startswith("/") else []),
        ]
        self._home_pattern = re.compile(f"{_PATH_START}(?:{'|'.join(homes)}){_PATH_END}")
        root = root.rstrip("/") if root.startswith("/") else ""
        self._replacements: dict[str, str] = {}
        for paths in reversed(path_lists):
            self._replacements |= self._compute_replacements(list(paths), root)
        self._replacements |= {root: ""} if root else {}
        directories = "|".join(map(re.escape, sorted(self._replacements, key=len, reverse=True)))
        alternatives = directories or "(?!)"
        self._directory_pattern = re.compile(f"{_PATH_START}({alternatives})(?:/|{_PATH_END})")

    def __call__(self, text: str) -> str:
        if "/" in text:
            text = self._home_pattern.sub("~", self._directory_pattern.sub(self._replace_directory, text))
        return text if text.isprintable() else escape_unprintable(text)

    def _replace_directory(self, match: re.Match[str]) -> str:
        return (
            self._replacements[match[1]]
            if match[0].endswith("/")
            else self._replacements[match[1]][:-1] or "."
        )

    def _compute_replacements(self, paths: list[str], root: str) -> dict[str, str]:
        """Map each source tree's common directory to its base name, or to "" if there is only one tree."""
        trees = defaultdict(list)
        for path in filter(is_debug_info_path, paths):
            if root and path.startswith(f"{root}/"):
                trees[""].append(path)
            elif home := self._home_pattern.match(path):
                trees[home[0]].append(path)
            elif not _SYSTEM_DIRECTORY.match(path):
                trees[path.split("/")[1] if path.startswith("/") else ""].append(path)
        replacements: dict[str, str] = {}
        for top_directory, tree_paths in trees.items():
            directory = posixpath.commonpath(map(posixpath.dirname, tree_paths)) if top_directory else ""
            if not directory.strip("/"):
                continue
            name = "~" if directory == top_directory else posixpath.basename(directory)
            is_duplicate = f"{name}/" in replacements.values()
            replacements[directory] = (
                ""
                if len(trees) == 1
                else f"{name} ({len(replacements) + 1})/"
                if is_duplicate
                else f"{name}/"
            )
        return replacements


def format_public_producer(producer: str) -> str:
    """The compiler in the redacted `producer`, and its flags other than macros, paths and redacted values."""
    compiler, arguments = parse_producer(producer)
    return " ".join([compiler, *filter(is_public_flag, redact_flags(arguments))])


def redact_command(command: str) -> str:
    """Replace the values of macros, symbol definitions, seeds and plugin arguments in a shell `command`."""
    if not _SENSITIVE_OPTION.search(command):
        return command
    try:
        words = shlex.split(command)
    except ValueError:  # unbalanced quotes
        return REDACTED
    return " ".join(
        word if word in _SHELL_OPERATORS else shlex.quote(word) for word in redact_arguments(words)
    )


def redact_arguments(arguments: Iterable[str]) -> Iterator[str]:
    """Like `redact_command`, for a list of arguments. An argument can itself be a shell command."""
    is_value_next = False
    for argument in arguments:
        option = _SENSITIVE_OPTION.search(argument)
        if is_value_next and argument.startswith("-X"):  # forwards the next argument
            yield argument
        elif is_value_next:
            is_value_next = False
            yield REDACTED
        elif option is None:
            yield argument
        elif " " in argument[: option.start()]:
            prefix = match[0] if (match := re.match(r"--[\w-]+=", argument)) else ""
            yield prefix + redact_command(argument.removeprefix(prefix))
        else:
            is_value_next = option.end() == len(argument) or option[0] == "-plugin-arg-"
            name = _MACRO_NAME.match(argument, option.end()) if option[0] == "-D" else None
            end = name.end() if name else option.end() + argument.startswith(("=", ","), option.end())
            yield argument if is_value_next or end == len(argument) else argument[:end] + REDACTED
