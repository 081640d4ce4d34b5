"""Derives a project, a build configuration, a planted growth and a neutral change from a seed."""

import math
import random
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from tests.integration.planted_growth.build import BuildConfiguration
from tests.integration.planted_growth.constructs import CONSTRUCTS
from tests.integration.planted_growth.project import Definition, MainUnit, Unit

DIRECTORIES = ("src/parser", "lib/parser", "src/codec", "src/parser2")
MIN_PLANTED_SIZE = 600
# The bytes that each neutral change may add. Another order changes the alignment padding.
NEUTRAL_GROWTH_LIMITS = {
    "comments": 0,
    "moved lines": 0,
    "another directory": 0,
    "reordered definitions": 128,
    "link order": 128,
}


@dataclass(frozen=True)
class Scenario:
    seed: int
    configuration: BuildConfiguration
    debug_info: str  # the units with -g: all, some or none
    baseline_format: str  # binary or snapshot
    baseline_units: tuple[Unit | MainUnit, ...]
    grown_units: tuple[Unit | MainUnit, ...]
    neutral_units: tuple[Unit | MainUnit, ...]
    neutral_change: str  # a key of NEUTRAL_GROWTH_LIMITS
    planted_unit: Unit  # after the growth
    planted_definition: Definition  # after the growth
    planted_size: int  # a lower bound, in bytes
    path_pattern: str  # matches `planted_unit`
    total_limit_form: str  # bytes, percentage or max

    @property
    def kind(self):
        return self.planted_definition.kind

    @property
    def section(self):
        section = CONSTRUCTS[self.kind].section
        is_relocated = self.configuration.code_model != "-fno-pic"
        return ".rodata" if section == ".data.rel.ro" and not is_relocated else section

    @property
    def dimensions(self):
        """The values by which a campaign's results are grouped."""
        configuration = self.configuration
        return {
            "growth": self.kind,
            "language": "C++" if self.planted_unit.is_cxx else "C",
            "compiler": configuration.compiler,
            "level": configuration.level,
            "LTO": configuration.lto,
            "output": configuration.output,
            "linker": configuration.linker,
            "section flags": "yes" if configuration.has_section_flags else "no",
            "-g": self.debug_info,
            "baseline": self.baseline_format,
            "neutral change": self.neutral_change,
        }


def generate_scenario(seed):
    rng = random.Random(seed)
    kind = rng.choice(list(CONSTRUCTS))
    debug_info = rng.choice(("all", "all", "some", "some", "none"))
    unit, *other_units = _generate_units(rng, kind, debug_info)
    configuration = _generate_configuration(rng, unit.path)

    construct = CONSTRUCTS[kind]
    min_count = math.ceil(MIN_PLANTED_SIZE / construct.element_size)
    added_count = round(min_count * (construct.max_element_count / min_count) ** rng.random())
    old_definition = next(each for each in unit.definitions if each.kind == kind)
    # The true cause of a new inlined function's bytes is ambiguous: the function, or its edited caller.
    is_new = kind != "inlined code" and configuration.output != "object" and rng.random() < 0.3
    definition = replace(
        old_definition, element_count=added_count + (0 if is_new else old_definition.element_count)
    )
    grown_unit = replace(unit, definitions=_replace_item(unit.definitions, old_definition, definition))
    if is_new:
        unit = replace(unit, definitions=tuple(each for each in unit.definitions if each.kind != kind))

    units = (unit,) if configuration.output == "object" else (unit, *other_units)
    units = tuple(rng.sample(units, len(units)))
    neutral_change = rng.choice(
        [each for each in NEUTRAL_GROWTH_LIMITS if each != "link order" or len(units) > 1]
    )
    directory = unit.path.parent
    return Scenario(
        seed=seed,
        configuration=configuration,
        debug_info=debug_info,
        baseline_format=rng.choice(("binary", "snapshot")),
        baseline_units=units,
        grown_units=_replace_item(units, unit, grown_unit),
        neutral_units=_apply_neutral_change(units, unit, neutral_change),
        neutral_change=neutral_change,
        planted_unit=grown_unit,
        planted_definition=definition,
        planted_size=added_count * construct.element_size,
        path_pattern=rng.choice((f"{directory}/", f"{directory}/**", f"{directory}/*{unit.path.suffix}")),
        total_limit_form=rng.choice(("bytes", "percentage", "max")),
    )


def _generate_units(rng, kind, debug_info):
    """The unit to grow, one more in its directory, two of the same base name elsewhere, and `main`."""
    is_cxx = kind == "instantiations" or rng.random() < 0.4
    suffix = ".cpp" if is_cxx else ".c"
    directories = rng.sample(DIRECTORIES, 3)
    paths = [PurePosixPath(each, f"util{suffix}") for each in directories]
    paths.insert(1, PurePosixPath(directories[0], f"tables{suffix}"))
    debug_flags = [debug_info == "all"] * (len(paths) + 1)
    while debug_info == "some" and len(set(debug_flags)) == 1:
        debug_flags = [rng.random() < 0.6 for _ in debug_flags]
    linkages = ["static", "static", "external", *(["anonymous namespace"] if is_cxx else [])]
    other_kinds = [each for each in CONSTRUCTS if each != kind and (is_cxx or each != "instantiations")]
    units = []
    for path, has_debug_info in zip(paths, debug_flags, strict=False):
        definitions = [
            Definition(
                each, rng.randrange(5, 10), "static" if each == "inlined code" else rng.choice(linkages)
            )
            for each in rng.sample([kind, *rng.sample(other_kinds, 2)], 3)
        ]
        units.append(Unit(path, tuple(definitions), has_debug_info))
    entry_points = tuple(unit.entry_point for unit in units)
    return [*units, MainUnit(PurePosixPath(f"app/main{suffix}"), entry_points, debug_flags[-1])]


def _generate_configuration(rng, planted_path):
    compiler = rng.choice(("gcc", "gcc", "gcc", "clang-14", "clang-19", "clang-22"))
    output = rng.choice(
        ("executable", "PIE", "shared library", "archive") * 2 + ("object", "relocatable link")
    )
    is_linked = output in ("executable", "PIE", "shared library")
    if output == "relocatable link" or rng.random() < (0.5 if is_linked else 0.7):
        lto = "none"
    elif compiler == "gcc":
        lto = "full" if is_linked else rng.choice(("full", "fat"))
    else:
        lto = rng.choice(("full", "thin"))
    if output in ("object", "archive"):
        linker = "none"
    else:
        linker = "bfd" if compiler == "gcc" and lto != "none" else rng.choice(("bfd", "lld"))
    code_models = {"executable": "-fno-pic", "PIE": "-fPIE", "shared library": "-fPIC"}
    return BuildConfiguration(
        compiler=compiler,
        level=rng.choice(("-O2", "-Os")),
        lto=lto,
        only_lto_path=planted_path if lto != "none" and rng.random() < 0.25 else None,
        output=output,
        linker=linker,
        code_model=code_models.get(output) or rng.choice(list(code_models.values())),
        has_section_flags=rng.random() < 0.5,
        source_path_style=rng.choice(("relative", "absolute", "base name")),
    )


def _apply_neutral_change(units, unit, neutral_change):
    match neutral_change:
        case "comments":
            return _replace_item(units, unit, replace(unit, separator=" // A comment.\n/* Another. */ "))
        case "moved lines":
            return _replace_item(units, unit, replace(unit, separator="\n" * 40))
        case "reordered definitions":
            return _replace_item(units, unit, replace(unit, definitions=unit.definitions[::-1]))
        case "link order":
            return units[::-1]
        case _:
            return units


def _replace_item(items, old_item, new_item):
    return tuple(new_item if item == old_item else item for item in items)
