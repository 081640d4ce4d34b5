"""Parses Size-Accept trailers."""

import re
from collections.abc import Iterable

TRAILER = "Size-Accept"
COMMIT_IS_UPSTREAM = "the baseline or the target branch already has that commit"
COPY_IS_UPSTREAM = "the baseline or the target branch has a squashed or rebased copy of it"
# Matches on any line, since a squash merge puts the trailers of its commits in the middle of its message.
_ACCEPTANCE = re.compile(rf"^{TRAILER}[ \t]*:[ \t]*(\S.*)$", re.IGNORECASE | re.MULTILINE)


def parse_reasons(message: str) -> list[str]:
    return [reason.strip() for reason in _ACCEPTANCE.findall(message)]


def join_reasons(reasons: Iterable[str]) -> str | None:
    return "; ".join(dict.fromkeys(reasons)) or None


def is_message_copied(message: str, other_message: str) -> bool:
    """Whether `other_message` has the subject and reasons of `message`, as after a squash or a rebase."""
    subject = message.partition("\n")[0].strip()
    has_subject = re.search(rf"^[ \t*]*{re.escape(subject)}( \(#\d+\))?\s*$", other_message, re.MULTILINE)
    # `git merge --squash` indents the messages that it quotes.
    other_reasons = parse_reasons("\n".join(line.lstrip() for line in other_message.splitlines()))
    return bool(has_subject) and set(parse_reasons(message)) <= set(other_reasons)


def format_ignored_trailer(commit: str, cause: str) -> str:
    return (
        f"the {TRAILER} trailer of {commit[:10]} does not count: {cause}. "
        "To accept this change's growth, add a trailer in a new commit"
    )
