"""Selects the manual's commands that are run, and validates command lines with the CLI's parser."""

import re
import shlex
from functools import cache

from sizetool.cli.main import COMMANDS, create_application

# A page that runs any other program fails its test, so that no page installs or downloads by accident.
ALLOWED_PROGRAMS = {
    *("sizetool", "git", "cmake", "ninja", "make", "size", "strip", "objcopy", "valgrind"),
    *("cat", "cp", "echo", "grep", "head", "mkdir", "tail"),
}
# Patterns of the commands that are parsed but not run, each with the reason.
EXEMPTIONS = {
    r"\b(pipx?|uv|apt-get|cibuildwheel)\b|-m (venv|build)\b": "it installs or packages",
    r"^(\S+=\S+ )*(scripts|examples|\.ci)/": "it runs in the checkout, and not in the example project",
    r"^dask |--scheduler\b": "it needs a cluster",
    r"--(install|show)-completion": "it needs the user's own shell",
}


def find_exemption(line):
    return next((reason for pattern, reason in EXEMPTIONS.items() if re.search(pattern, line)), None)


def split_simple_commands(line):
    """Return the words of each command in the shell `line`, without assignments and redirections."""
    lexer = shlex.shlex(line.replace("\\\n", " "), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    commands = [[]]
    for word in lexer:
        if word in ("&&", "||", "|", ";"):
            commands.append([])
        elif word in (">", ">>", "<"):
            next(lexer)
        elif commands[-1] or not re.match(r"\w+=", word):
            commands[-1].append(word)
    return list(filter(None, commands))


@cache
def get_root_command():
    return create_application(list(COMMANDS))


def collect_commands(command=None, path=()):
    """Map each tuple of subcommand names to its command, recursively from `command`."""
    command = command or get_root_command()
    commands_by_path = {path: command}
    for name, child in getattr(command, "commands", {}).items():
        commands_by_path |= collect_commands(child, (*path, name))
    return commands_by_path


def parse_arguments(arguments, *, is_complete=True):
    """Raise if the parser rejects `arguments`. Required arguments may be missing unless `is_complete`."""
    path = max((path for path in collect_commands() if tuple(arguments[: len(path)]) == path), key=len)
    command, remaining_arguments = collect_commands()[path], list(arguments[len(path) :])
    context = command.context_class(command, info_name=" ".join(("sizetool", *path)))
    # parse_args runs no callback, whereas make_context would act on an option such as --install-completion.
    values, extra, _ = command.make_parser(context).parse_args(list(remaining_arguments))
    assert not extra, f"{context.info_name} does not take {extra[0]}"
    if is_complete and path and "help" not in values:
        command.make_context(context.info_name, remaining_arguments)


def parse_line(line, *, is_complete=True):
    """Parse each sizetool invocation in the shell `line`, and return the invocation count."""
    invocations = [
        words[1:] for words in split_simple_commands(line) if words[0].rpartition("/")[2] == "sizetool"
    ]
    for arguments in invocations:
        parse_arguments(arguments, is_complete=is_complete)
    return len(invocations)
