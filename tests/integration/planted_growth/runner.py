"""Runs `check` on one scenario's planted growth and neutral change."""

import contextlib
import os
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

import sizetool
from sizetool.errors import InputError
from tests.integration.planted_growth.budgets import create_budgets, create_unrelated_budget
from tests.integration.planted_growth.build import ProjectBuilder, measure_binary
from tests.integration.planted_growth.causes import find_row_mismatch
from tests.integration.planted_growth.scenario import NEUTRAL_GROWTH_LIMITS, Scenario

GROWTH_LIMIT_SHARE = 0.9  # of the planted size
UNRELATED_GROWTH_LIMIT = 64  # growth in one unit can change the alignment and jump encodings in another


class Outcome(StrEnum):
    PASSED = "passed"  # exit status 0
    FAILED = "failed"  # 1
    REFUSED = "refused"  # 2


@dataclass(frozen=True)
class CheckRecord:
    change: str  # growth, neutral, or unrelated: the growth, under a budget for another directory
    scope: str
    outcome: Outcome
    is_measurable: bool
    detail: str

    @property
    def is_violation(self):
        if self.outcome is Outcome.REFUSED:
            return self.is_measurable
        return self.outcome is (Outcome.PASSED if self.change == "growth" else Outcome.FAILED)


@dataclass
class SeedResult:
    scenario: Scenario
    checks: list[CheckRecord] = field(default_factory=list)
    names_cause: bool | None = None  # None if `check` refused the binary, and so gave no rows
    row_mismatch: str | None = None
    size_mismatch: str | None = None  # between the total's delta and that of binutils
    cpu_seconds: float = 0

    @property
    def has_violation(self):
        return bool(self.size_mismatch) or any(record.is_violation for record in self.checks)


def run_scenario(scenario, directory: Path, check=sizetool.check):
    """Build and check `scenario` in `directory`, where the sources, binaries and budgets remain."""
    start_time = _read_cpu_seconds()
    result = SeedResult(scenario)
    builder = ProjectBuilder(directory / "project", scenario.configuration)
    old_binary = baseline = builder.build(scenario.baseline_units, "old")
    old_size = None if scenario.configuration.contains_ir else measure_binary(old_binary)
    if scenario.baseline_format == "snapshot":
        # If `scan` refuses the binary, so must `check`.
        with contextlib.suppress(InputError):
            snapshot = old_binary.with_name(f"{old_binary.name}.size")
            sizetool.scan(old_binary).save(snapshot)
            baseline = snapshot

    def run_check(change, budget, binary):
        root = binary.parent.parent
        config = root / f"{change}-{budget.scope}.toml"
        config.write_text(budget.toml)
        try:
            with contextlib.chdir(root):  # outside any repository, whose HEAD could accept the growth
                check_result = check(baseline, binary, config=config)
        except InputError as error:
            check_result, outcome, detail = None, Outcome.REFUSED, str(error)
        else:
            outcome = Outcome.PASSED if check_result.passed else Outcome.FAILED
            detail = "; ".join(f"{each.old} to {each.new} bytes" for each in check_result.verdicts)
        result.checks.append(CheckRecord(change, budget.scope, outcome, budget.is_measurable, detail))
        return check_result

    grown_binary = builder.build(scenario.grown_units, "grown")
    measured_growth = _verify_planted_size(scenario, old_size, grown_binary, directory)
    growth_limit = int(GROWTH_LIMIT_SHARE * scenario.planted_size)
    check_results = {
        budget.scope: run_check("growth", budget, grown_binary)
        for budget in create_budgets(scenario, growth_limit, old_size, scenario.planted_unit.has_debug_info)
    }
    if not scenario.configuration.contains_ir:
        _inspect_growth_results(result, check_results, grown_binary, measured_growth)
    if budget := create_unrelated_budget(scenario, UNRELATED_GROWTH_LIMIT):
        run_check("unrelated", budget, grown_binary)

    neutral_builder = builder
    if scenario.neutral_change == "another directory":
        neutral_builder = ProjectBuilder(directory / "another/longer-checkout", scenario.configuration)
    neutral_binary = neutral_builder.build(scenario.neutral_units, "neutral")
    neutral_limit = _compute_neutral_limit(scenario, old_size, neutral_binary)
    has_debug_info = any(
        unit.has_debug_info and unit.path.parent == scenario.planted_unit.path.parent
        for unit in scenario.neutral_units
    )
    for budget in create_budgets(scenario, neutral_limit, old_size, has_debug_info):
        run_check("neutral", budget, neutral_binary)

    (directory / "commands.txt").write_text("\n".join(builder.commands) + "\n")
    result.cpu_seconds = _read_cpu_seconds() - start_time
    return result


def _verify_planted_size(scenario, old_size, grown_binary, directory):
    """Raise unless binutils measures more growth than the budgets allow. Return that of text + data."""
    if scenario.configuration.contains_ir:
        configuration = replace(scenario.configuration, lto="none", output="object")
        builder = ProjectBuilder(directory / "without-lto", configuration)
        old_unit = next(unit for unit in scenario.baseline_units if unit.path == scenario.planted_unit.path)
        old_size = measure_binary(builder.build([old_unit], "old"))
        grown_binary = builder.build([scenario.planted_unit], "grown")
    new_size = measure_binary(grown_binary)
    growth = new_size.bss - old_size.bss if scenario.kind == ".bss" else new_size.size - old_size.size
    if growth <= GROWTH_LIMIT_SHARE * scenario.planted_size:
        raise RuntimeError(
            f"seed {scenario.seed} plants {scenario.planted_size} bytes, but `size` grew by {growth}"
        )
    return new_size.size - old_size.size


def _compute_neutral_limit(scenario, old_size, neutral_binary):
    """Return the growth limit of the neutral change. Raise if binutils measures more growth than that."""
    limit = NEUTRAL_GROWTH_LIMITS[scenario.neutral_change]
    if old_size is not None and (growth := sum(measure_binary(neutral_binary)) - sum(old_size)) > limit:
        raise RuntimeError(f"the neutral change of seed {scenario.seed} adds {growth} bytes")
    return limit


def _inspect_growth_results(result, check_results, binary, measured_growth):
    """Compare the first row with the planted cause, and the total's delta with `measured_growth`."""
    scenario = result.scenario
    if check_results["total"] is None:
        return
    diff = check_results["total"].binaries[0].diff
    if diff.total.delta != measured_growth:
        result.size_mismatch = f"check measures {diff.total.delta:+}, and `size` {measured_growth:+}"
    rows = diff.rows
    if scenario.kind == ".bss":
        rows = check_results["RAM"].verdicts[0].causes if check_results["RAM"] else ()
    row = rows[0] if rows else None
    mismatch = find_row_mismatch(row, scenario, binary)
    result.names_cause = mismatch is None
    if mismatch:
        result.row_mismatch = (
            f"{mismatch}: {row.name}, {row.delta:+}, {row.path}:{row.line}" if row else mismatch
        )


def _read_cpu_seconds():
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system
