"""Formats the results of a campaign."""

from collections import Counter, defaultdict

from tests.integration.planted_growth.runner import Outcome

CHANGE_TITLES = {
    "growth": "checks of planted growth",
    "neutral": "checks of a neutral change",
    "unrelated": "checks of growth outside the budget's path",
}


def format_problems(result):
    """Return the violations and the wrong first row of one seed, or an empty string."""
    lines = [
        f"  VIOLATION: {record.change}, {record.scope} budget, {record.outcome}: {record.detail}"
        for record in result.checks
        if record.is_violation
    ]
    if result.size_mismatch:
        lines.append(f"  VIOLATION: {result.size_mismatch}")
    if result.row_mismatch:
        lines.append(f"  first row: {result.row_mismatch}")
    if not lines:
        return ""
    scenario = result.scenario
    dimensions = ", ".join(f"{name} {value}" for name, value in scenario.dimensions.items())
    debug_info = "with" if scenario.planted_unit.has_debug_info else "without"
    name = scenario.planted_unit.get_qualified_name(scenario.planted_definition)
    growth = f"  {scenario.planted_size} bytes in {name} of {scenario.planted_unit.path}, {debug_info} -g"
    return "\n".join([f"seed {scenario.seed}: {dimensions}", growth, *lines])


def format_summary(results):
    if not results:
        return "seeds: 0"
    records = [record for result in results for record in result.checks]
    lines = [f"seeds: {len(results)}, with a violation: {sum(result.has_violation for result in results)}"]
    for change, title in CHANGE_TITLES.items():
        selected = [record for record in records if record.change == change]
        counts = Counter(record.outcome for record in selected)
        outcomes = ", ".join(f"{outcome} {counts[outcome]}" for outcome in Outcome)
        measurable_count = sum(each.outcome is Outcome.REFUSED and each.is_measurable for each in selected)
        lines.append(f"{title}: {len(selected)} ({outcomes}; refused though measurable {measurable_count})")
    lines.append(f"first row names the planted cause: {_format_cause_rate(results)}")
    lines.append(f"CPU seconds per seed: {sum(result.cpu_seconds for result in results) / len(results):.2f}")
    return "\n".join([*_format_breakdown(results), "", *lines])


def _format_breakdown(results):
    groups = defaultdict(lambda: defaultdict(list))
    for result in results:
        for dimension, value in result.scenario.dimensions.items():
            groups[dimension][value].append(result)
        for scope in {record.scope for record in result.checks}:
            groups["budget"][scope].append(result)
    outcome_titles = "".join(f"{outcome:>8}" for outcome in Outcome)
    yield f"{'':44}{'planted growth':>24}{'neutral or unrelated':>24}"
    yield f"{'':38}{'seeds':>6}{outcome_titles * 2}  first row"
    for dimension, results_by_value in groups.items():
        for value, group in sorted(results_by_value.items()):
            counts = Counter(
                (record.change == "growth", record.outcome)
                for result in group
                for record in result.checks
                if dimension != "budget" or record.scope == value
            )
            cells = "".join(f"{counts[is_growth, each]:8}" for is_growth in (True, False) for each in Outcome)
            cause_rate = "" if dimension == "budget" else _format_cause_rate(group)
            yield f"{dimension:16}{value:22}{len(group):6}{cells}  {cause_rate}".rstrip()


def _format_cause_rate(results):
    matches = [result.names_cause for result in results if result.names_cause is not None]
    return f"{sum(matches)} of {len(matches)} ({sum(matches) / len(matches):.1%})" if matches else "no rows"
