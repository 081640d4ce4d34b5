"""`sizetool doctor`"""

from sizetool.cli.output import FormatOption, OutputFormat, print_result
lazy from sizetool.doctor import check_environment
lazy from sizetool.report.tables.doctor import create_findings_table
lazy from sizetool.results.schemas.doctor import build_doctor_document


def run_doctor(format: FormatOption = OutputFormat.TABLE) -> None:
    """Report which tools were found, what each is for, and how to install the missing ones.

    The status is 2 only if sizetool itself is broken: scan, diff, check and report need no other tool.

    \b
    Example:
      sizetool doctor
    """
    findings = check_environment()
    print_result(format, [create_findings_table(findings)], build_doctor_document(findings))
    if any(finding.required and not finding.ok for finding in findings):
        raise SystemExit(2)
