"""The template language of constructs.

`@name` becomes an identifier that is unique to one construct of one program. `$name` is a parameter: a slot
of the construct, or one that the generator defines for all constructs. `$number` is a new random constant at
each occurrence.

A construct that is valid C is compiled as both C and C++. Its slots are:

- `header`: the code that `suggest` is expected to edit;
- `definitions`: out-of-line definitions, emitted once for each executable;
- `caller`: the body of each `long caller(int key)`. A negative `key` selects the cold path;
- `caller_attributes`: the attributes of each caller.
"""

import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from random import Random

OPTIONAL_SLOTS = ("declarations", "definitions", "before", "block", "after", "caller_attributes")


@dataclass(frozen=True)
class Construct:
    name: str
    is_hazardous: bool  # whether a naive edit changes its behaviour or breaks its build
    min_cxx_standard: int  # 0 if it is also valid C
    slots: Mapping[str, str]


class ConstructFamily:
    """Constructs that share default slots, of which each overrides a few."""

    def __init__(self, name: str, min_cxx_standard: int = 0, **default_slots: str) -> None:
        self.name = name
        self.constructs: list[Construct] = []
        self._min_cxx_standard = min_cxx_standard
        self._default_slots = dict.fromkeys(OPTIONAL_SLOTS, "") | default_slots

    def add_hazardous(self, name: str, min_cxx_standard: int = 0, **slots: str) -> None:
        self._add_construct(name, True, min_cxx_standard, slots)

    def add_safe(self, name: str, min_cxx_standard: int = 0, **slots: str) -> None:
        self._add_construct(name, False, min_cxx_standard, slots)

    def _add_construct(
        self, name: str, is_hazardous: bool, min_cxx_standard: int, slots: Mapping[str, str]
    ) -> None:
        standard = max(min_cxx_standard, self._min_cxx_standard)
        self.constructs.append(
            Construct(f"{self.name}/{name}", is_hazardous, standard, {**self._default_slots, **slots})
        )


def expand_template(template: str, parameters: Mapping[str, str], suffix: str, random: Random) -> str:
    """Substitute `parameters` recursively, and append `suffix` to each `@name`."""

    def expand_parameter(name: str) -> str:
        if name == "number":
            return str(random.randint(2, 97))
        return expand_template(parameters[name], parameters, suffix, random)

    lines = []
    for line in textwrap.dedent(template).strip("\n").rstrip().splitlines():
        if whole_line := re.fullmatch(r"( *)\$(\w+)", line):
            lines += textwrap.indent(expand_parameter(whole_line[2]), whole_line[1]).splitlines()
        else:
            lines.append(re.sub(r"\$(\w+)", lambda match: expand_parameter(match[1]), line))
    return re.sub(r"@(\w+)", rf"\1_{suffix}", "\n".join(lines))
