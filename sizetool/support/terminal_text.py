"""Escapes text from an input before it is printed."""

import re

# Controls, line and paragraph separators, bidirectional overrides, and the surrogates of undecodable bytes.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_unprintable(text: str) -> str:
    """Escape each character of `text` that would move the cursor, recolour the terminal or break a line."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
