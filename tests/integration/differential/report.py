"""Formats the results of a campaign."""

import textwrap
from collections import Counter
from collections.abc import Sequence

from tests.integration.differential.runner import ProgramResult


def format_failures(result: ProgramResult) -> str:
    """One paragraph for each kind of failure, with the detail of its first configuration."""
    lines = [f"FAILED seed {result.program.seed}: {', '.join(result.program.construct_names)}"]
    for kind in dict.fromkeys(failure.kind for failure in result.failures):
        failures = [failure for failure in result.failures if failure.kind == kind]
        lines.append(f"  {kind}: {'; '.join(failure.configuration for failure in failures)}")
        lines.append(textwrap.indent(failures[0].detail, "    "))
    return "\n".join(lines)


def format_summary(results: Sequence[ProgramResult]) -> str:
    if not results:
        return "programs run: 0"
    patched_count = sum(bool(result.patch) for result in results)
    edit_kinds = Counter(kind for result in results for kind in result.edit_kinds)
    failure_kinds = Counter(result.failures[0].kind for result in results if result.failures)
    cpu_seconds = sum((result.cpu_seconds for result in results), Counter())
    phases = ", ".join(f"{phase} {seconds / len(results):.2f}" for phase, seconds in cpu_seconds.items())
    return "\n".join(
        [
            f"programs run: {len(results)}",
            f"got a patch: {patched_count} ({patched_count / len(results):.1%})",
            f"changes: {_format_counts(edit_kinds)}",
            f"CPU seconds a program: {cpu_seconds.total() / len(results):.2f} ({phases})",
            f"failures: {_format_counts(failure_kinds)}",
        ]
    )


def _format_counts(counts: Counter[str]) -> str:
    details = ", ".join(f"{name} {count}" for name, count in counts.most_common())
    return f"{counts.total()} ({details})" if counts else "0"
