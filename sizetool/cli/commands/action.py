"""`sizetool action`: the main step of the GitHub Action."""

import os

from sizetool.cli import comparison
from sizetool.cli.output import DEFAULT_ROWS, write_stdout
from sizetool.errors import SizetoolError
lazy from sizetool.ci.action import GitHubAction
lazy from sizetool.ci.summaries import format_annotations, format_workflow_command


def run_action() -> None:
    """Run the GitHub Action: fetch the baseline, check, and report.

    action.yml calls this, with its inputs in SIZETOOL_* variables. Elsewhere, use `sizetool check`.

    \b
    Example:
      SIZETOOL_BINARIES=build/app SIZETOOL_MAX_GROWTH=2% SIZETOOL_TOKEN=$TOKEN sizetool action
    """
    action, workspace, resume_token = GitHubAction(), comparison.find_workspace_root(), os.urandom(16).hex()
    # Names and source lines come from the pull request, and must not be parsed as workflow commands.
    write_stdout(f"::stop-commands::{resume_token}\n")
    try:
        result = action.run_check(f"{workspace}/")
        comparison.print_check_result(result, DEFAULT_ROWS, with_patches=True)
        lines, status = format_annotations(result, workspace), int(not result.passed)
    except SizetoolError as error:
        lines, status = [format_workflow_command("error", str(error), title="sizetool")], error.status
    finally:
        write_stdout(f"::{resume_token}::\n")
    lines += [format_workflow_command("notice", text, title="sizetool") for text in action.warnings]
    write_stdout("".join(f"{line}\n" for line in lines))
    raise SystemExit(status)
