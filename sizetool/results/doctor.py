"""The result of one dependency check of `sizetool doctor`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DependencyFinding:
    name: str
    ok: bool
    found: str  # a description of the installed dependency, or the error
    needed_for: str
    remedy: str  # empty if `ok`
    required: bool = False  # a part of sizetool itself
