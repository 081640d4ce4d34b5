"""Runs the check step of action.yml against a local mock GitHub."""

import json
import os
import re
import shlex
import shutil
import time
from pathlib import Path

import pytest
import yaml

from sizetool import InputError, scan
from sizetool.ci.events import EventKind, WorkflowEvent, read_event
from sizetool.ci.github import GitHubRepository
from sizetool.ci.http import GitHubClient, GitHubError
from tests.support.commands import REPOSITORY, SIZETOOL, run_command, write_files
from tests.support.git_history import commit_all, init_repository, run_git
from tests.support.github_server import BOT_USER, TOKEN, MockGitHub

pytestmark = pytest.mark.usefixtures("temporary_working_directory")

ACTION = yaml.safe_load((REPOSITORY / "action.yml").read_text())
BASE, HEAD = "b" * 40, "c" * 40
PULL_REQUEST = {"pull_request": {"number": 7, "base": {"ref": "main", "sha": BASE}, "head": {"sha": HEAD}}}


@pytest.fixture
def github(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = MockGitHub()
    yield server
    server.close()


@pytest.fixture
def repository(github):
    return GitHubRepository(
        GitHubClient(github.api.url, TOKEN),
        WorkflowEvent(EventKind.PULL_REQUEST, "team/app", HEAD, ("main",), BASE, 7),
    )


@pytest.fixture
def sleep_durations(monkeypatch):
    seconds = []
    monkeypatch.setattr("sizetool.ci.http.time.sleep", seconds.append)
    return seconds


def list_commits(github):
    return list(GitHubClient(github.api.url, TOKEN).iter_items("repos/team/app/pulls/7/commits"))


class ActionRunner:
    """Emulates GitHub's runner for the check step and the artifact upload after it."""

    def __init__(self, github, directory, workspace):
        self.github, self.runner_temp, self.workspace = github, directory, workspace
        write_files(
            directory, {"sizetool-venv/bin/sizetool": f'#!/bin/sh\nexec {shlex.join(SIZETOOL)} "$@"\n'}
        )
        (directory / "sizetool-venv/bin/sizetool").chmod(0o755)

    def run_check_step(self, event, commit, status, **input_overrides):
        inputs = {name: each.get("default", "") for name, each in ACTION["inputs"].items()}
        inputs |= {"token": TOKEN, "max-growth": "2%"} | {
            name.replace("_", "-"): str(each) for name, each in input_overrides.items()
        }
        (step,) = [step for step in ACTION["runs"]["steps"] if step.get("id") == "check"]
        write_files(self.runner_temp, {"event.json": json.dumps(event), "summary": "", "output": ""})
        environment = {
            name: inputs[re.fullmatch(r"\$\{\{ inputs\.(\S+) }}", text)[1]]
            for name, text in step["env"].items()
        }
        environment |= {
            "GITHUB_API_URL": self.github.api.url,
            "GITHUB_EVENT_NAME": next(iter(event.keys() & {"pull_request", "merge_group"}), "push"),
            "GITHUB_WORKFLOW_REF": "team/app/.github/workflows/size.yml@refs/heads/main",
            "GITHUB_EVENT_PATH": str(self.runner_temp / "event.json"),
            "GITHUB_OUTPUT": str(self.runner_temp / "output"),
            "GITHUB_STEP_SUMMARY": str(self.runner_temp / "summary"),
            "GITHUB_REF_NAME": "main",
            "GITHUB_REPOSITORY": "team/app",
            "GITHUB_SHA": commit,
            "RUNNER_TEMP": str(self.runner_temp),
        }
        process = run_command(
            "bash", "-ec", step["run"], cwd=self.workspace, env=os.environ | environment, status=status
        )
        self.log, self.summary = process.stdout + process.stderr, (self.runner_temp / "summary").read_text()
        self.outputs = dict(
            line.split("=", 1) for line in (self.runner_temp / "output").read_text().splitlines()
        )
        assert TOKEN not in self.log + self.summary and "Traceback" not in self.log
        if "baseline" in self.outputs:
            files = {path.name: path.read_bytes() for path in Path(self.outputs["baseline"]).iterdir()}
            branch = event.get("merge_group", {}).get("head_ref", "main").removeprefix("refs/heads/")
            self.github.add_artifact(files, commit, branch, name=self.outputs["artifact"])


@pytest.fixture
def runner(github, tmp_path, git_history):
    return ActionRunner(github, tmp_path, git_history.repository)


def test_a_pull_request_fails_until_it_has_a_baseline_and_accepted_growth(runner, github, git_history):
    old, new = git_history.get_binary_pair("header")
    runner.run_check_step(PULL_REQUEST, HEAD, 2, binaries=new)
    assert "allow-missing-baseline" in github.comments[0]["body"] and "::error" in runner.log
    runner.run_check_step({"before": "0" * 40}, BASE, 0, binaries=old, allow_missing_baseline=True)

    runner.run_check_step(PULL_REQUEST, HEAD, 1, binaries=new)
    (comment,) = github.comments
    assert (
        "Size check failed" in comment["body"]
        and "| trace |" in comment["body"]
        and "| trace |" in runner.summary
    )
    assert "::warning file=include/trace.h,line=" in runner.log
    assert runner.outputs["passed"] == "false" and "baseline" not in runner.outputs
    assert json.loads(Path(runner.outputs["reports"], "sizetool.json").read_text())["total"]["delta"] == int(
        runner.outputs["delta"]
    )

    github.commits = [{"commit": {"message": "Work"}}] * 300 + [
        {"commit": {"message": "More\n\nSize-Accept: tracing"}}
    ]
    runner.run_check_step(PULL_REQUEST, HEAD, 0, binaries=new)
    (comment,) = github.comments
    assert "Growth accepted: tracing" in comment["body"]
    assert github.storage.requests and not any(token for *_, token in github.storage.requests)


def test_a_queue_entry_is_compared_with_the_previous_entry(runner, github, git_history, tmp_path):
    def create_event(number, base):
        head_ref = f"refs/heads/gh-readonly-queue/main/pr-{number}-{base}"
        merge_group = {"base_ref": "refs/heads/main", "base_sha": base, "head_ref": head_ref}
        return {"merge_group": merge_group | {"head_commit": {"message": "Squashed"}}}

    github.git_directory = runner.workspace = directory = tmp_path / "project"
    base = init_repository(directory, {"a": ""})
    run_git(directory, "switch", "-qc", "queue")
    first = commit_all(directory, "Trace more\n\nSize-Accept: tracing")
    second = commit_all(directory, "Add a table")
    github.add_pull_request(7, base, first)
    github.add_pull_request(8, first, second)
    scan(git_history.get_binary_pair("header")[0]).save("app.size")
    github.add_artifact({"app.size": Path("app.size").read_bytes()}, base)
    old, new = git_history.get_binary_pair("table")

    runner.run_check_step(create_event(7, base), first, 0, binaries=old)
    assert "Growth accepted: tracing" in runner.summary
    runner.run_check_step(create_event(8, first), second, 1, binaries=new)
    assert "| sines |" in runner.summary and "| trace |" not in runner.summary and not github.comments


def test_a_renamed_binary_is_compared_with_its_old_name(runner, github, git_history, tmp_path):
    old, new = git_history.get_binary_pair("table")
    scan(old).save("app.size")
    github.add_artifact({"app.size": Path("app.size").read_bytes()}, BASE)
    renamed = shutil.copy(new, tmp_path / "viewer")
    runner.run_check_step(PULL_REQUEST, HEAD, 1, binaries=renamed, renames="\n app=viewer\n")
    assert "| sines |" in runner.summary


def test_a_fork_gets_its_report_without_a_comment(runner, github, git_history):
    old, new = git_history.get_binary_pair("table")
    scan(old).save("app.size")
    github.add_artifact({"app.size": Path("app.size").read_bytes(), "../escape": b""}, "a" * 40)
    github.is_token_read_only = True
    runner.run_check_step(PULL_REQUEST, HEAD, 1, binaries=f"\n  {new}\r\n")
    assert "| sines |" in runner.summary and "stands in" in runner.summary and not github.comments
    assert "::warning file=src/shapes.cpp" in runner.log and "job summary only" in runner.log
    assert not list(runner.runner_temp.rglob("escape"))


def test_a_denied_download_fails_and_still_uploads_the_new_baseline(runner, github, git_history):
    runner.run_check_step(
        {"before": BASE},
        HEAD,
        2,
        binaries=git_history.get_binary_pair("table")[0],
        allow_missing_baseline=True,
        token="wrong",
    )
    assert "401" in runner.summary and len(github.artifacts) == 1


def test_inputs_are_not_evaluated_by_the_shell(runner, git_history):
    assert not any("${{" in step.get("run", "") for step in ACTION["runs"]["steps"])
    runner.run_check_step(PULL_REQUEST, HEAD, 2, binaries=f"$(touch {runner.runner_temp}/ran)")
    assert not (runner.runner_temp / "ran").exists()


@pytest.mark.skipif(not shutil.which("actionlint") and not os.environ.get("CI"), reason="needs actionlint")
def test_the_example_workflow_passes_actionlint(tmp_path):
    """Also lints it as a local action, which checks the action's metadata and the example's inputs."""
    workflow = (REPOSITORY / "examples/size.yml").read_text()
    local_workflow = workflow.replace("OWNER/sizetool@main", "./")
    init_repository(
        tmp_path,
        {".github/workflows/size.yml": local_workflow, "action.yml": (REPOSITORY / "action.yml").read_text()},
    )
    run_command("actionlint", REPOSITORY / "examples/size.yml")
    run_command("actionlint")
    write_files(tmp_path, {".github/workflows/size.yml": local_workflow.replace("max-growth", "max-grwth")})
    assert "max-grwth" in run_command("actionlint", status=1).stdout


def test_the_baseline_comes_from_the_base_commit_and_never_from_a_fork(github, repository):
    assert repository.find_baseline("sizetool-default") is None
    github.add_artifact({}, BASE)
    for number in range(220):
        github.add_artifact({}, f"{number:040}")
    for options in ({"fork": True}, {"expired": True}, {"branch": "topic"}, {"name": "sizetool-other"}):
        github.add_artifact({}, BASE, **options)
    assert repository.find_baseline("sizetool-default").artifact_id == 1
    github.artifacts.pop()
    assert repository.find_baseline("sizetool-default").artifact_id == 221


def test_the_base_is_what_the_pull_request_was_merged_into(tmp_path):
    init_repository(tmp_path, {"a": ""})
    run_git(tmp_path, "checkout", "-qb", "topic")
    head = commit_all(tmp_path, "topic")
    run_git(tmp_path, "checkout", "-q", "main")
    tip = commit_all(tmp_path, "main moves on")
    run_git(tmp_path, "merge", "-q", "topic", "-m", "Merge")
    run_git(tmp_path, "clone", "-q", "--depth=1", f"file://{tmp_path}", "shallow")
    Path("event").write_text(json.dumps(PULL_REQUEST).replace(HEAD, head))
    environment = {"GITHUB_REPOSITORY": "team/app", "GITHUB_SHA": HEAD, "GITHUB_EVENT_PATH": "event"}
    assert read_event(environment, Path("shallow")).base_commit == tip


def test_only_the_bot_comment_is_updated_on_any_page(github, repository):
    for _ in range(120):
        github.add_mock_comment("Looks good", {"login": "reader", "type": "User"})
    github.add_mock_comment("<!-- m -->\npasted", {"login": "reader", "type": "User"})
    github.add_mock_comment("<!-- other -->\ntext", BOT_USER)
    for text in ("first", "second"):
        repository.publish_comment("<!-- m -->\n", text)
    assert [each["body"].split("\n")[1] for each in github.comments[120:]] == ["pasted", "text", "second"]
    github.injected_responses["PATCH", "/123"] = [(404, {"message": "Not Found"}, {})]
    repository.publish_comment("<!-- m -->\n", "third")
    assert len(github.comments) == 124


def test_rate_limits_and_server_errors_are_retried(github, sleep_durations):
    github.injected_responses["GET", "commits"] = [
        (502, b"<html>", {}),
        (403, {"message": "slow down"}, {"Retry-After": 7}),
    ]
    assert list_commits(github) == [] and sleep_durations == [0.5, 7]
    rate_limit_headers = {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 3000}
    github.injected_responses["GET", "commits"] = [
        (403, {"message": "API rate limit exceeded"}, rate_limit_headers)
    ]
    with pytest.raises(GitHubError, match="rate limit exceeded"):
        list_commits(github)
    github.injected_responses["GET", "commits"] = [(500, {"message": f"echo {TOKEN}"}, {})] * 3
    with pytest.raises(GitHubError, match=r"500 .*echo \*\*\*"):
        list_commits(github)


def test_a_comment_is_not_posted_twice(github, repository, sleep_durations):
    github.injected_responses["POST", "comments"] = [(502, b"", {})]
    with pytest.raises(GitHubError):
        repository.publish_comment("<!-- m -->\n", "text")
    assert [method for method, *_ in github.api.requests].count("POST") == 1


def test_the_token_is_sent_only_to_the_api_host(github):
    github.injected_responses["GET", "commits"] = [
        (200, [], {"Link": f'<{github.storage.url}/1>; rel="next"'})
    ]
    with pytest.raises(GitHubError, match="another host"):
        list_commits(github)
    assert not github.storage.requests
    github.injected_responses["GET", "commits"] = [
        (301, b"", {"Location": "/repos/team/app/pulls/7/commits"})
    ]
    assert list_commits(github) == []  # a renamed repository redirects, and still requires the token
    with pytest.raises(InputError) as error:
        GitHubClient(github.api.url, f"{TOKEN}\nmore")
    assert TOKEN not in str(error.value)


def test_a_damaged_artifact_is_an_error(github, repository, tmp_path):
    github.add_artifact({}, BASE)
    github.injected_responses["GET", "zip"] = [(200, b"not a zip", {})]
    with pytest.raises(InputError, match="corrupt"):
        repository.download_baseline(repository.find_baseline("sizetool-default"), ["app.size"], tmp_path, {})
