"""Checks builds against their baselines and size budgets, and searches for a patch if a check fails."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sizetool.analysis.budgets.definitions import SizeBudget, read_budgets
from sizetool.analysis.budgets.evaluator import BudgetEvaluator, BudgetRules
from sizetool.analysis.budgets.preconditions import validate_baseline, validate_measurable
from sizetool.analysis.comparison.diff import get_diff_fields
from sizetool.analysis.grouping.query import GroupingQuery, read_components
from sizetool.analysis.grouping.views import compute_totals
from sizetool.api.comparison_inputs import CheckInput, InputResolver, get_binary_name
from sizetool.api.diff import create_diff_query
from sizetool.build.options import BuildOptions, PathLike
from sizetool.config import Config, load_config
from sizetool.errors import InputError, SizetoolError
from sizetool.git.acceptance import read_acceptance_reason
from sizetool.git.upstream import resolve_commits
from sizetool.report.tables.check import format_ram_growth
from sizetool.results.check import BudgetStatus, BudgetVerdict, CheckedBinary, CheckResult
from sizetool.results.diff import Diff, DiffNotice
from sizetool.snapshot.file_format import is_snapshot
from sizetool.snapshot.source_files import has_debug_info_paths
from sizetool.support.source_tree import SourceTree
lazy from sizetool.api.suggest import suggest
lazy from sizetool.results.suggestion import Suggestion
lazy from sizetool.search.time_budget import Progress

_MAX_FIX_CANDIDATES = 30  # the search for a fix is limited to this many inlined definitions
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FixOptions:
    """The search for a patch after a failed check. Each field is the `suggest` parameter of that name."""

    build: PathLike
    options: BuildOptions = field(default_factory=BuildOptions)  # its `config` defaults to that of the check
    everything: bool = False
    budget: float | None = None  # seconds
    progress: Callable[[Progress], None] = lambda _: None


def check(
    old: PathLike,
    new: PathLike,
    *more: PathLike,
    max_growth: str | int | None = None,
    noise: str | int | None = None,
    config: PathLike | None = None,
    accept: str | None = None,
    commits: str | None = None,
    allow_missing_baseline: bool = False,
    skip_other_binaries: bool = False,
    renames: Mapping[str, str] | None = None,
    database: PathLike | None = None,
    binary: str | None = None,
    by: str = "cause",
    rows: int | None = None,
    fix: FixOptions | None = None,
) -> CheckResult:
    """Check `new` against `old`, which for several binaries is a directory of `NAME` or `NAME.size` files.

    An exceeded budget is a result, with `passed` false. Raises `InputError` if a budget cannot be evaluated.
    Growth is accepted by a reason in `accept`, or by a Size-Accept trailer in `commits` (by default HEAD;
    none if empty) that neither the baseline nor the target branch has. `renames` maps a binary's old name to
    its new name. Either side may be a commit recorded in `database`, of which `binary` selects one binary.
    """
    settings, renames = load_config(Path(config) if config else None), renames or {}
    if accept is not None and not accept.strip():
        raise InputError("growth is accepted only with a reason, as in --accept 'adds the AV1 decoder'")
    rules, query = _create_rules(settings, max_growth, noise), create_diff_query(by, config)
    resolver = InputResolver(rules.required_fields | get_diff_fields(query), database, binary, renames)
    inputs = resolver.open_check_inputs(Path(old), list(map(Path, (new, *more))), allow_missing_baseline)
    reason = accept.strip() if accept else _read_trailer_reason(inputs, commits)
    rules = replace(rules, is_growth_accepted=reason is not None)
    evaluators = [_create_evaluator(each, rules, renames) for each in inputs]
    if len({evaluator.name for evaluator in evaluators}) < len(evaluators):
        raise InputError("two of the binaries have the same name; check them in separate runs")
    verdicts = [
        each
        for budget in rules.budgets
        for each in _evaluate_budget(budget, evaluators, settings, skip_other_binaries)
    ]
    if not verdicts:
        raise settings.create_error("no budget is for these binaries; add one, or pass --max-growth")
    binaries = []
    for evaluator, path in zip(evaluators, (each.path for each in inputs), strict=True):
        has_failed = any(
            each.binary == evaluator.name and each.status is BudgetStatus.FAILED for each in verdicts
        )
        diff = _build_diff(evaluator, query, rows or None)
        suggestion = _find_fix(evaluator, path, fix, config) if fix and has_failed else None
        binaries.append(CheckedBinary(evaluator.name, compute_totals(evaluator.new).size, diff, suggestion))
    return CheckResult(tuple(binaries), tuple(verdicts), reason)


def _read_trailer_reason(inputs: Sequence[CheckInput], commits: str | None) -> str | None:
    """If the new side is a recorded commit, it replaces HEAD, whose trailers are those of another change."""
    if commits is None and (recorded := [each.new.commit for each in inputs if each.path is None]):
        commits = next(iter(resolve_commits(Path(), set(filter(None, recorded)))), "")
    return read_acceptance_reason(Path(), commits, [each.old.commit for each in inputs if each.old])


def _create_rules(settings: Config, max_growth: str | int | None, noise: str | int | None) -> BudgetRules:
    budgets = read_budgets(settings, max_growth, noise)
    if not budgets:
        raise InputError(
            "there is nothing to check; pass --max-growth 2%, or put a [[budget]] in sizetool.toml"
        )
    components = read_components(settings) if any(each.scope == "component" for each in budgets) else ()
    root = settings.path.resolve().parent if settings.path else Path.cwd()
    return BudgetRules(budgets, SourceTree(str(root).rstrip("/") + "/"), components)


def _create_evaluator(pair: CheckInput, rules: BudgetRules, renames: Mapping[str, str]) -> BudgetEvaluator:
    """Raise `InputError` if a side of `pair` cannot be measured, or the two cannot be compared."""
    name = get_binary_name(pair.new)
    # The size of the whole file is known, whatever it holds.
    if any(
        each.matches_binary(name) and (each.scope or each.quantity != "file_size") for each in rules.budgets
    ):
        validate_measurable(pair.new, name)
        if pair.old:
            validate_measurable(pair.old, f"the baseline of {name}")
    if pair.old:
        validate_baseline(pair.old, pair.new, renames)
    return BudgetEvaluator(name, pair.old, pair.new, rules)


def _build_diff(evaluator: BudgetEvaluator, query: GroupingQuery | None, limit: int | None) -> Diff | None:
    """Growth in RAM is a notice, since no row has it and no budget may limit it."""
    if (comparison := evaluator.get_comparison()) is None:
        return None
    diff, ram = comparison.build_diff(query, limit), comparison.totals["ram"]
    if ram.delta <= 0:
        return diff
    notice = DiffNotice(
        "ram", format_ram_growth(ram, evaluator.find_growth_causes(SizeBudget("ram", quantity="ram")))
    )
    return replace(diff, notices=(*diff.notices, notice))


def _evaluate_budget(
    budget: SizeBudget, evaluators: Sequence[BudgetEvaluator], settings: Config, skip_others: bool
) -> list[BudgetVerdict]:
    """Raise if `budget` or any of its patterns matches nothing, since growth would then go undetected."""
    matching = [evaluator for evaluator in evaluators if budget.matches_binary(evaluator.name)]
    if not matching and skip_others:
        return []
    names = ", ".join(evaluator.name for evaluator in matching or evaluators)
    if not matching:
        raise settings.create_error(
            f"the budget {budget.name!r} is for {budget.binary}, and this run checks {names}; "
            "correct the name, or pass --skip-other-binaries if another run checks it"
        )
    if unmatched_patterns := set.intersection(
        *(evaluator.find_unmatched_patterns(budget) for evaluator in matching)
    ):
        lacks_debug_info = budget.scope == "path" and not any(
            has_debug_info_paths(evaluator.new.files) for evaluator in matching
        )
        key = "file" if budget.scope == "path" else budget.scope
        remedy = (
            "build with -g"
            if lacks_debug_info
            else f"correct or remove it: `sizetool scan --by {key}` lists the names"
            + (
                ", of which only the project's own files with debug info count"
                if budget.scope == "path"
                else ""
            )
        )
        raise settings.create_error(
            f"the {budget.scope} {min(unmatched_patterns)!r} of a budget matches nothing in {names}; {remedy}"
        )
    return [verdict for evaluator in matching if (verdict := evaluator.evaluate_budget(budget))]


def _find_fix(
    evaluator: BudgetEvaluator, binary: Path | None, fix: FixOptions, config: PathLike | None
) -> Suggestion | None:
    """Try the inlined functions that grew, or all if that is unknown. The result changes no verdict."""
    comparison = evaluator.get_comparison()
    grown_functions = comparison.list_grown_inlines(_MAX_FIX_CANDIDATES) if comparison else None
    if grown_functions == []:
        _log.warning(
            "no inlined function of %s grew, so no noinline patch would undo the growth", evaluator.name
        )
        return None
    if binary is None or is_snapshot(binary):
        _log.warning(
            "no patch for %s: the search needs the binary in its build, not a snapshot", evaluator.name
        )
        return None
    try:
        return suggest(
            binary,
            fix.build,
            everything=fix.everything,
            budget=fix.budget,
            only=grown_functions,
            other_levels=False,
            options=replace(fix.options, config=fix.options.config or config),
            progress=fix.progress,
        )
    except SizetoolError as error:
        _log.warning("no patch for %s: %s", evaluator.name, error)
        return None
