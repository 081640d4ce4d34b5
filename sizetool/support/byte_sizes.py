"""Parses byte sizes with optional units."""

import re
from fractions import Fraction

from sizetool.errors import InputError

_NUMBER = r"\d{1,3}(?:,\d{3})+|\d[\d_]*(?:\.\d+)?|\.\d+"
_SIZE = re.compile(rf"({_NUMBER})\s*(?:([kmgt])(i?))?(?:b|bytes?)?", re.IGNORECASE)


def parse_bytes(text: str) -> int:
    """`4096`, `4,096`, `4KiB` or `4 kB`. A kB is 1000 bytes; a KiB or a bare K is 1024."""
    match = _SIZE.fullmatch(text.strip()) if len(text) < 100 else None
    if not match:
        raise InputError(f"{text!r} is not a size; write it like 4096, 4KiB or 1.5 MB")
    base = 1024 if match[3] or match.end(3) == len(match[0]) else 1000
    power = " kmgt".index(match[2].lower()) if match[2] else 0
    return int(Fraction(re.sub("[,_]", "", match[1])) * base**power)
