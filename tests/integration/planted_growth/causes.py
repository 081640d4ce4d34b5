"""Decides whether a row names the planted cause."""

import re

from tests.integration.planted_growth.build import run_tool
from tests.integration.planted_growth.constructs import CONSTRUCTS

MIN_ROW_SHARE = 0.9  # of the planted size


def find_row_mismatch(row, scenario, binary):
    """Return how `row` differs from the planted cause, or None if its name, location and delta are right."""
    if row is None:
        return "there is no row"
    unit = scenario.planted_unit
    expected_lines = _list_expected_lines(scenario, binary)
    # A static's name may end with the file that distinguishes it, as in `mix (parser/util.c)`.
    name, file_suffix = re.fullmatch(r"(.*?)(?: \((.*)\))?", row.name).groups()
    if name not in expected_lines:
        return f"the name is not {' or '.join(expected_lines)}"
    source_path = binary.parent.parent / unit.path
    if file_suffix and not _matches_unit(file_suffix, scenario, binary):
        return f"the file in the name is not {unit.path}"
    if unit.has_debug_info:
        if row.path not in (str(source_path), str(unit.path)):
            return f"the path is not {unit.path}"
        if row.line != expected_lines[name]:
            return f"the line is not {expected_lines[name]}"
    elif row.path and not _is_path_suffix(row.path, source_path):
        return f"the path is not {unit.path}"
    if row.delta < MIN_ROW_SHARE * scenario.planted_size:
        return f"the delta is under {MIN_ROW_SHARE:.0%} of {scenario.planted_size}"
    return None


def _list_expected_lines(scenario, binary):
    """Map each acceptable name to the line of its definition."""
    unit, definition = scenario.planted_unit, scenario.planted_definition
    name = unit.get_qualified_name(definition)
    lines = {name: unit.find_line(unit.format_definition(definition))}
    if _is_name_absent(scenario, binary):
        lines[unit.entry_point] = unit.find_line(f"unsigned {unit.entry_point}(")
    return lines


def _is_name_absent(scenario, binary):
    """Whether the compiler left no record of the planted name, so that only its user can be named."""
    unit = scenario.planted_unit
    if scenario.kind == "inlined code":
        return not unit.has_debug_info
    if scenario.kind != "string table":
        return False
    # clang may replace a table of pointers with one of 4-byte offsets, whose symbol may be private.
    table_sizes = [size * scenario.planted_definition.element_count for size in (4, 8)]
    symbols = re.findall(r"^\w+ (\w+) \w (.*)$", run_tool(["nm", "--print-size", binary]), re.MULTILINE)
    return not any(
        CONSTRUCTS[scenario.kind].name in name and int(size, 16) in table_sizes for size, name in symbols
    )


def _matches_unit(file_suffix, scenario, binary):
    """Whether `file_suffix` is the planted unit's source file or its archive member."""
    path = scenario.planted_unit.path
    same_named_paths = [unit.path for unit in scenario.grown_units if unit.path.name == path.name]
    ordinal = same_named_paths.index(path) + 1
    member = f"{binary.name}({path.stem}.o{f' #{ordinal}' if ordinal > 1 else ''})"
    # Without debug info, only a number distinguishes source files of one base name.
    source_suffix = re.sub(r" #\d+$", "", file_suffix)
    return file_suffix == member or _is_path_suffix(source_suffix, binary.parent.parent / path)


def _is_path_suffix(suffix, path):
    return f"/{path}".endswith(f"/{suffix}")
