"""The failures that a user can act on. Each message names the cause and the next step."""

import re

_MAX_SUMMARY_LENGTH = 300


class SizetoolError(Exception):
    """Printed without a traceback, and ends the command with the exit code `status`."""

    status = 2

    def __init__(self, message: str, *, remedy: str = "", command: str = "") -> None:
        """`remedy` is the next step, if `message` lacks it. `command` is the shell command that failed."""
        super().__init__(message)
        self.message, self.remedy, self.command = message, remedy, command

    def __str__(self) -> str:
        text = f"{self.message}; {self.remedy}" if self.remedy else self.message
        return f"{text}\nThe command was:\n  {self.command}" if self.command else text

    @property
    def summary(self) -> str:
        """The cause, in one line."""
        return self.message


class InputError(SizetoolError):
    """A file, option or setting cannot be used."""


class MissingInputError(InputError):
    """A name refers to no file, and to no snapshot in the history."""


class BuildError(SizetoolError):
    """The user's code does not compile or link. `message` holds the tool's diagnostics."""

    status = 3

    @property
    def summary(self) -> str:
        return self.find_line("error|undefined") or self.find_line("")

    def find_line(self, pattern: str) -> str:
        """The first line of `message` in which the regular expression `pattern` matches; empty if none."""
        matching_lines = (line for line in self.message.splitlines() if re.search(pattern, line))
        return next(matching_lines, "").strip()[:_MAX_SUMMARY_LENGTH]


class UnfinishedError(SizetoolError):
    """A tool timed out or was killed. Unlike a BuildError, this says nothing about the code."""
