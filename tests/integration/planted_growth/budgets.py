"""The budgets of a scenario, as the text of sizetool.toml."""

import json
import re
from dataclasses import dataclass

from tests.integration.planted_growth.constructs import CONSTRUCTS


@dataclass(frozen=True)
class Budget:
    scope: str  # total, path, component, section or RAM
    toml: str
    is_measurable: bool  # if false, `check` may refuse it


def format_budget(keys):
    return "[[budget]]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())


def create_budgets(scenario, growth_limit, baseline_size, has_debug_info):
    """Return budgets that each cover the planted definition and allow `growth_limit` bytes of growth.

    `has_debug_info` says whether the path and component budgets have the debug info that they need.
    """
    has_code = not scenario.configuration.contains_ir
    has_files = has_code and has_debug_info
    limit, quantity = {"max-growth": growth_limit}, _select_quantity(scenario)
    file_pattern = f"(^|/){re.escape(str(scenario.planted_unit.path.parent))}/"
    components = f"[components]\nplanted = {{ file = {json.dumps(file_pattern)} }}\n"
    total_limit = _create_total_limit(scenario, growth_limit, baseline_size) if has_code else limit
    budgets = [
        Budget("total", format_budget(total_limit | quantity), has_code),
        Budget("path", format_budget({"path": scenario.path_pattern} | limit | quantity), has_files),
        Budget(
            "component", components + format_budget({"component": "planted"} | limit | quantity), has_files
        ),
        Budget("section", format_budget({"section": scenario.section} | limit), has_code),
    ]
    if CONSTRUCTS[scenario.kind].is_ram:
        budgets.append(Budget("RAM", format_budget({"quantity": "ram"} | limit), has_code))
    return budgets


def create_unrelated_budget(scenario, growth_limit):
    """Return a path budget for another directory, or None unless it and the planted unit have debug info."""
    planted_unit = scenario.planted_unit
    if scenario.configuration.contains_ir or not planted_unit.has_debug_info:
        return None
    for unit in scenario.grown_units:
        if unit.has_debug_info and unit.path.name == planted_unit.path.name and unit != planted_unit:
            keys = {"path": f"{unit.path.parent}/", "max-growth": growth_limit}
            return Budget("path", format_budget(keys | _select_quantity(scenario)), is_measurable=True)
    return None


def _select_quantity(scenario):
    """The default quantity, `size`, excludes .bss."""
    return {"quantity": "vm_size"} if scenario.kind == ".bss" else {}


def _create_total_limit(scenario, growth_limit, baseline_size):
    # `vm_size` is left out, since binutils does not report it.
    if scenario.total_limit_form == "bytes" or scenario.kind == ".bss":
        return {"max-growth": growth_limit}
    if scenario.total_limit_form == "max":
        return {"max": baseline_size.size + growth_limit}
    return {"max-growth": f"{100 * growth_limit / baseline_size.size:.4f}%"}
