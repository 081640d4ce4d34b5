"""Compares the output that a page shows with the actual output.

Words and line breaks must match; column widths are ignored. Numbers must match exactly under
REFERENCE_TOOLCHAIN, which produced the manual's output, and are ignored under any other toolchain.
"""

import re
from functools import cache

from tests.support.commands import run_command

REFERENCE_TOOLCHAIN = {
    "clang++-19": "Debian clang version 19.1.7 .*Target: x86_64",
    "clang-22": "Debian clang version 22.1.8 ",
    "ld": r"GNU ld \(GNU Binutils for Debian\) 2\.40",
}
_NUMBER = r"[-+]?\d[\d,]*(\.\d+)?"
# Debug info contains the project's path, and a commit's hash changes with any edit to the project.
_UNSTABLE = r"(?<=file_size )[\d,]+|\b[0-9a-f]{10}\b"


@cache
def has_reference_toolchain():
    return all(
        re.match(version, run_command(tool, "--version").stdout, re.S)
        for tool, version in REFERENCE_TOOLCHAIN.items()
    )


def _normalize_lines(text, exact):
    text = re.sub(_UNSTABLE if exact else f"{_UNSTABLE}|{_NUMBER}", "N", text)
    return [re.sub(r"^-+( -+)+$", "-", " ".join(line.split())) for line in text.splitlines()]


def matches_transcript(expected, actual, *, exact):
    """In `expected`, a line of `...` matches any number of lines, and `…` matches any part of a line."""
    pattern = "".join(
        r"(?:.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("…"))) + r"\n"
        for line in _normalize_lines(expected, exact)
    )
    return re.fullmatch(pattern, "".join(f"{line}\n" for line in _normalize_lines(actual, exact))) is not None
