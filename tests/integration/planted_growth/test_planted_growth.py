"""A fixed sample of the campaign, and controls which show that each of its assertions can fail."""

from dataclasses import replace

import pytest

import sizetool
from sizetool.errors import InputError
from sizetool.results.diff import DiffRow
from tests.integration.planted_growth.causes import find_row_mismatch
from tests.integration.planted_growth.report import format_problems, format_summary
from tests.integration.planted_growth.runner import run_scenario
from tests.integration.planted_growth.scenario import generate_scenario

SAMPLE_SEEDS = (0, 10, 13, 41, 1295, 1339)
CONTROL_SEED = 668  # one unit with debug info, which builds quickly


@pytest.mark.parametrize("seed", SAMPLE_SEEDS)
def test_gate_stops_growth_and_passes_neutral_change(seed, tmp_path):
    result = run_scenario(generate_scenario(seed), tmp_path)
    assert not format_problems(result)
    assert {record.change for record in result.checks} >= {"growth", "neutral"}


def test_seed_determines_the_scenario():
    assert generate_scenario(1) == generate_scenario(1) != replace(generate_scenario(2), seed=1)


def check_against_itself(old, new, config):
    return sizetool.check(new, new, config=config)


def check_with_zero_limit(old, new, config):
    config.write_text("[[budget]]\nmax = 0\n")
    return sizetool.check(old, new, config=config)


def refuse_check(old, new, config):
    raise InputError("refused")


@pytest.mark.parametrize(
    ("check", "expected_violations"),
    [
        (check_against_itself, {("growth", "passed")}),
        (check_with_zero_limit, {("neutral", "failed")}),
        (refuse_check, {("growth", "refused"), ("neutral", "refused")}),
    ],
)
def test_faulty_gate_is_detected(check, expected_violations, tmp_path):
    result = run_scenario(generate_scenario(CONTROL_SEED), tmp_path, check)
    assert {(each.change, each.outcome) for each in result.checks if each.is_violation} == expected_violations
    assert "seeds: 1, with a violation: 1" in format_summary([result])


@pytest.mark.parametrize(
    ("changed_fields", "expected_mismatch"),
    [
        ({}, None),
        ({"name": "[section .rodata]"}, "the name is not"),
        ({"name": "NAME (other/util.c)"}, "the file in the name is not"),
        ({"path": "other/util.c"}, "the path is not"),
        ({"path": None}, "the path is not"),
        ({"line": 1}, "the line is not"),
        ({"new": 100}, "the delta is under"),
    ],
)
def test_first_row_must_match_in_every_field(changed_fields, expected_mismatch, tmp_path):
    scenario = generate_scenario(CONTROL_SEED)
    unit, definition = scenario.planted_unit, scenario.planted_definition
    line = unit.find_line(unit.format_definition(definition))
    row = DiffRow("NAME", 0, scenario.planted_size, path=str(unit.path), line=line)._replace(**changed_fields)
    row = row._replace(name=row.name.replace("NAME", unit.get_qualified_name(definition)))
    mismatch = find_row_mismatch(row, scenario, tmp_path / "grown/app.o")
    assert mismatch.startswith(expected_mismatch) if expected_mismatch else mismatch is None
