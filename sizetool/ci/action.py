"""The GitHub Action. Its inputs are environment variables, which action.yml sets."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import mkdtemp

from sizetool.analysis.budgets.binary_names import parse_renames
from sizetool.api.check import FixOptions, check
from sizetool.api.comparison_inputs import SNAPSHOT_SUFFIX
from sizetool.api.scan import open_snapshot
from sizetool.ci import summaries
from sizetool.ci.acceptance import TrailerReader
from sizetool.ci.events import EventKind, WorkflowEvent, read_event
from sizetool.ci.github import BaselineArtifact, GitHubRepository, validate_name
from sizetool.ci.http import GitHubClient, GitHubError
from sizetool.errors import InputError, SizetoolError
from sizetool.report.tables.table import escape_markdown
from sizetool.results.check import CheckResult
from sizetool.results.codec import encode_json
from sizetool.results.schemas.check import build_check_document
from sizetool.snapshot.file_format import save_snapshot

_MAX_REPORT_ROWS = 20


@dataclass(frozen=True)
class ActionInputs:
    binaries: tuple[Path, ...]
    name: str
    max_growth: str | None
    config: str | None
    accept: str | None
    renames: Mapping[str, str]
    allow_missing_baseline: bool
    skip_other_binaries: bool
    should_comment: bool
    fix: FixOptions | None


def read_inputs(environment: Mapping[str, str]) -> ActionInputs:
    def read_string(name: str) -> str | None:
        return environment.get(f"SIZETOOL_{name.upper().replace('-', '_')}", "").strip() or None

    def read_boolean(name: str, default: str = "false") -> bool:
        value = (read_string(name) or default).lower()
        if value not in ("true", "false"):
            raise InputError(f"the input {name} is {value!r}; write true or false")
        return value == "true"

    def read_lines(name: str) -> list[str]:
        return [line.strip() for line in (read_string(name) or "").splitlines() if line.strip()]

    binaries = tuple(map(Path, read_lines("binaries")))
    if not binaries:
        raise InputError("the input binaries is empty; give one path per line")
    build = read_string("build")
    return ActionInputs(
        binaries,
        validate_name(read_string("name") or "default"),
        read_string("max-growth"),
        read_string("config"),
        read_string("accept"),
        parse_renames(read_lines("renames")),
        read_boolean("allow-missing-baseline"),
        read_boolean("skip-other-binaries"),
        read_boolean("comment", "true"),
        FixOptions(build, everything=read_boolean("all")) if build else None,
    )


class GitHubAction:
    def __init__(self) -> None:
        # Removed from the environment, so that no child process, such as a compiler or git, inherits it.
        token = os.environ.pop("SIZETOOL_TOKEN", "")
        self._inputs = read_inputs(os.environ)
        self._event: WorkflowEvent = read_event(os.environ, Path())
        self._client = GitHubClient(os.environ.get("GITHUB_API_URL", "https://api.github.com"), token)
        self._repository = GitHubRepository(self._client, self._event)
        self._directory = Path(mkdtemp(prefix="sizetool-", dir=os.environ.get("RUNNER_TEMP")))
        self._artifact_name = f"sizetool-{self._inputs.name}"
        self._comment_marker = f"<!-- sizetool: {self._inputs.name} -->\n"
        self._lacks_base_run = False  # true in a merge queue if no workflow ran on the base commit
        self._remarks: list[str] = []
        self.warnings: list[str] = []

    def run_check(self, root: str) -> CheckResult:
        """Publish an error like a result, so that it replaces the comment of an earlier passing run."""
        try:
            result = self._check_binaries()
        except SizetoolError as error:
            self._publish_report(f"### Size check could not run\n\n{escape_markdown(str(error)[:2000])}\n")
            raise
        self._write_reports(result)
        self._publish_report(
            summaries.format_check_markdown(
                result, _MAX_REPORT_ROWS, root, summaries.MAX_COMMENT_SIZE - len(self._comment_marker)
            )
        )
        return result

    def _check_binaries(self) -> CheckResult:
        inputs = self._inputs
        snapshot_paths = self._save_snapshots()
        baseline_directory = self._directory / "old"
        baseline_directory.mkdir()
        baseline = self._fetch_baseline([path.name for path in snapshot_paths], baseline_directory)
        result = check(
            baseline_directory,
            *(inputs.binaries if inputs.fix else snapshot_paths),
            max_growth=inputs.max_growth,
            config=inputs.config,
            accept=inputs.accept or self._fetch_acceptance_reason(baseline),
            commits="",  # the checkout is usually too shallow to tell whose trailers it has
            allow_missing_baseline=inputs.allow_missing_baseline,
            skip_other_binaries=inputs.skip_other_binaries,
            renames=inputs.renames,
            fix=inputs.fix,
        )
        return replace(result, remarks=tuple(self._remarks))

    def _fetch_acceptance_reason(self, baseline: BaselineArtifact | None) -> str | None:
        if baseline is None:
            return None
        reader = TrailerReader(self._client, self._event, baseline.commit)
        try:
            return reader.fetch_reason(includes_earlier_entries=self._lacks_base_run)
        except GitHubError as error:
            self.warnings.append(f"Size-Accept trailers were not read. {error}.")
            return None
        finally:
            self._remarks += reader.remarks

    def _save_snapshots(self) -> list[Path]:
        """Called first, since even a failed run must produce a baseline for the next."""
        directory = self._directory / "new"
        directory.mkdir()
        paths = [
            directory / (path.name.removesuffix(SNAPSHOT_SUFFIX) + SNAPSHOT_SUFFIX)
            for path in self._inputs.binaries
        ]
        if len(set(paths)) < len(paths):
            raise InputError("two of the binaries have the same name; give each its own step and name")
        for binary, path in zip(self._inputs.binaries, paths, strict=True):
            save_snapshot(replace(open_snapshot([binary]), commit=self._event.commit), path)
        if self._event.uploads_baseline:
            _set_outputs({"baseline": str(directory), "artifact": self._artifact_name})
        return paths

    def _find_baseline(self) -> BaselineArtifact | None:
        event, name = self._event, self._artifact_name
        baseline = self._repository.find_baseline(name)
        if event.kind is EventKind.MERGE_GROUP and not (baseline and baseline.commit == event.base_commit):
            if self._repository.wait_for_base_run(name):
                return self._repository.find_baseline(name)
            self._lacks_base_run = True
        return baseline

    def _fetch_baseline(self, names: list[str], directory: Path) -> BaselineArtifact | None:
        event = self._event
        try:
            if baseline := self._find_baseline():
                self._repository.download_baseline(baseline, names, directory, self._inputs.renames)
        except GitHubError as error:
            if error.status_code != 410:  # the artifact expired after it was listed
                hint = (
                    "give the job the permission `actions: read`"
                    if error.status_code
                    else "run the job again"
                )
                raise InputError(f"cannot fetch the baseline. {error}; {hint}") from None
            baseline = None
        missing = [name.removesuffix(SNAPSHOT_SUFFIX) for name in names if not (directory / name).exists()]
        if missing and not self._inputs.allow_missing_baseline:
            raise InputError(
                f"no artifact {self._artifact_name} of the branch {event.branches[0]} has {missing[0]}; "
                "run the workflow on that branch, give a renamed binary in the input renames, "
                "or for a first run set allow-missing-baseline: true"
            )
        if baseline and event.base_commit and baseline.commit != event.base_commit:
            self._remarks.append(
                f"The base commit {event.base_commit[:10]} has no baseline, so {baseline.commit[:10]} of "
                f"{baseline.branch} stands in. Some of the changes may come from other commits."
            )
        return baseline

    def _write_reports(self, result: CheckResult) -> None:
        document = build_check_document(result)
        directory = self._directory / "reports"
        directory.mkdir()
        (directory / "sizetool.json").write_text(encode_json(document))
        (directory / "sizetool.xml").write_bytes(summaries.format_junit(result))
        for each in result.binaries:
            if each.fix and each.fix.patch:
                (directory / f"{each.name}.patch").write_bytes(each.fix.patch)
        delta = document.total.delta
        _set_outputs(
            {
                "passed": encode_json(result.passed),
                "delta": "" if delta is None else str(delta),
                "reports": str(directory),
            }
        )

    def _publish_report(self, text: str) -> None:
        """A fork's token cannot comment, so write the job summary first and only warn on `GitHubError`."""
        _append_to_runner_file("GITHUB_STEP_SUMMARY", text + "\n")
        if self._inputs.should_comment and self._event.kind is EventKind.PULL_REQUEST:
            try:
                self._repository.publish_comment(self._comment_marker, text)
            except GitHubError as error:
                hint = ""
                if error.status_code == 403:
                    hint = " A comment needs `pull-requests: write`, which forks do not get."
                self.warnings.append(f"The report is in the job summary only. {error}.{hint}")


def _set_outputs(outputs: Mapping[str, str]) -> None:
    _append_to_runner_file("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in outputs.items()))


def _append_to_runner_file(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with open(path, "a", encoding="utf-8") as file:
            file.write(text)
