"""Bounded number types, so that a decoded document cannot overflow the arithmetic of a report."""

from typing import Annotated

from msgspec import Meta

_MAX_MAGNITUDE = 1 << 50

Integer = Annotated[int, Meta(ge=-_MAX_MAGNITUDE, le=_MAX_MAGNITUDE)]
Real = Annotated[float, Meta(ge=-_MAX_MAGNITUDE, le=_MAX_MAGNITUDE)]
