"""The table of `sizetool doctor`."""

from collections.abc import Sequence

from sizetool.report.tables.table import Column, ColumnStyle, Table
from sizetool.results.doctor import DependencyFinding


def create_findings_table(findings: Sequence[DependencyFinding]) -> Table:
    """Remedies are notes below the table, so that no column width truncates a command."""
    missing = [finding for finding in findings if not finding.ok]
    notes = [f"{finding.name}: {finding.remedy}" for finding in missing] or ["Nothing is missing."]
    if missing and not any(finding.required for finding in missing):
        notes.insert(0, "scan, diff, check and report are ready. For the rest:")
    return Table(
        "",
        [
            Column("part"),
            Column("status"),
            Column("found", ColumnStyle.SENTENCE),
            Column("needed for", ColumnStyle.SENTENCE),
        ],
        [(each.name, "ok" if each.ok else "missing", each.found, each.needed_for) for each in findings],
        notes=notes,
    )
