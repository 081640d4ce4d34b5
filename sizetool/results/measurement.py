"""The JSON schema of `measure`. Field names are public, as keys and as attributes."""

from msgspec import Struct

from sizetool.results.levels import LevelSizes


class EditLocation(Struct, frozen=True):
    path: str  # relative to the root
    line: int  # before the patch
    text: str  # the first changed line, after its sign


class MeasuredChange(Struct, frozen=True):
    """Savings are by level, and None where the change does not build."""

    path: str
    line: int
    text: str
    edits: tuple[EditLocation, ...]  # several where they only build together
    alone: dict[str, int | None]
    saved: dict[str, int | None]  # after the preceding changes
    saves_nothing: tuple[str, ...]  # the levels at which neither saving is positive


class Measurement(Struct, frozen=True):
    configs: tuple[LevelSizes, ...]
    changes: tuple[MeasuredChange, ...]
    notes: tuple[str, ...]
