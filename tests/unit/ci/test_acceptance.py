"""Trailers and baselines, as read from a mock GitHub that serves a real git repository."""

import json
import subprocess

import pytest

from sizetool import InputError
from sizetool.ci.acceptance import TrailerReader
from sizetool.ci.events import read_event
from sizetool.ci.github import GitHubRepository
from sizetool.ci.http import GitHubClient
from tests.support.git_history import commit_all, init_repository, run_git
from tests.support.github_server import TOKEN, MockGitHub

ARTIFACT = "sizetool-default"


class HostedProject:
    def __init__(self, directory, github):
        self.directory, self.github = directory / "project", github
        self._event_path = directory / "event.json"
        self.start = init_repository(self.directory, {"a": ""})
        github.git_directory = self.directory
        self.client = GitHubClient(github.api.url, TOKEN)

    def run_git(self, *arguments):
        return run_git(self.directory, *arguments)

    def commit_on(self, parent, message, *other_parents):
        parents = [word for each in (parent, *other_parents) for word in ("-p", each)]
        return self.run_git("commit-tree", "HEAD^{tree}", *parents, "-m", message)

    def create_event(self, name, payload, commit, branch="main"):
        self._event_path.write_text(json.dumps(payload | {"repository": {"default_branch": "main"}}))
        environment = {
            "GITHUB_EVENT_NAME": name,
            "GITHUB_EVENT_PATH": str(self._event_path),
            "GITHUB_REF_NAME": branch,
            "GITHUB_REPOSITORY": "team/app",
            "GITHUB_SHA": commit,
            "GITHUB_WORKFLOW_REF": "team/app/.github/workflows/size.yml@refs/heads/main",
        }
        return read_event(environment, self.directory)

    def create_pull_request_event(self, base, head):
        pull_request = self.github.add_pull_request(7, base, head)
        return self.create_event("pull_request", {"pull_request": pull_request}, head)

    def create_queue_event(self, base, commit):
        merge_group = {
            "base_ref": "refs/heads/main",
            "base_sha": base,
            "head_ref": f"refs/heads/gh-readonly-queue/main/pr-7-{base}",
            "head_commit": {"message": self.run_git("log", "-1", "--format=%B", commit)},
        }
        return self.create_event("merge_group", {"merge_group": merge_group}, commit)

    def create_push_event(self, before, commit, branch="main"):
        commits = [
            {"id": each, "message": self.run_git("log", "-1", "--format=%B", each)}
            for each in self.run_git("rev-list", "--reverse", f"{before}..{commit}").split()
        ]
        return self.create_event("push", {"before": before, "commits": commits}, commit, branch)

    def fetch_reason(self, event, baseline, **options):
        return TrailerReader(self.client, event, baseline).fetch_reason(**options)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    github = MockGitHub()
    yield HostedProject(tmp_path, github)
    github.close()


def test_a_trailer_merged_from_main_counts_for_no_event(project):
    upstream = commit_all(project.directory, "Add fonts\n\nSize-Accept: fonts")
    for message, expected in (("Add icons", None), ("Add icons\n\nSize-Accept: icons", "icons")):
        head = project.commit_on(project.commit_on(project.start, message), "Merge main", upstream)
        for event in (
            project.create_pull_request_event(upstream, head),
            project.create_pull_request_event(project.start, head),  # the event's base is stale
            project.create_push_event(project.start, head, "topic"),
            project.create_event("workflow_dispatch", {}, head, "topic"),
        ):
            assert project.fetch_reason(event, project.start) == expected


@pytest.mark.parametrize("squash_message", ["Fonts (#6)", "Fonts\n\n* Add fonts\n\nSize-Accept: fonts"])
def test_a_stacked_pull_request_does_not_inherit_a_merged_trailer(project, squash_message):
    lower = project.commit_on(project.start, "Add fonts\n\nSize-Accept: fonts")
    head = project.commit_on(lower, "Add icons")
    assert (
        project.fetch_reason(project.create_pull_request_event(project.start, head), project.start) == "fonts"
    )
    squash = commit_all(project.directory, squash_message)
    if "#6" in squash_message:
        project.github.add_pull_request(6, project.start, lower, squash)
    reader = TrailerReader(project.client, project.create_pull_request_event(squash, head), squash)
    assert reader.fetch_reason() is None and lower[:10] in reader.remarks[0]


@pytest.mark.parametrize("method", ["merge", "squash", "rebase"])
@pytest.mark.parametrize("expected", ["icons", None])
def test_a_queue_entry_has_only_its_own_trailers(project, method, expected):
    previous_entry = project.commit_on(project.start, "Add fonts\n\nSize-Accept: fonts")
    message = f"Add icons\n\nSize-Accept: {expected or ''}"
    head = project.commit_on(project.commit_on(project.start, message), "Tidy")
    project.github.add_pull_request(7, project.start, head)
    if method == "rebase":
        entry = project.commit_on(project.commit_on(previous_entry, message), "Tidy")
    else:
        entry = project.commit_on(previous_entry, "Icons (#7)", *[head] * (method == "merge"))
    event = project.create_queue_event(previous_entry, entry)
    assert project.fetch_reason(event, previous_entry) == expected
    assert project.fetch_reason(event, project.start) == expected
    assert "fonts" in project.fetch_reason(event, project.start, includes_earlier_entries=True)


def test_the_push_of_a_squash_commit_has_the_trailers_of_its_pull_request(project):
    head = project.commit_on(project.start, "Add icons\n\nSize-Accept: icons")
    squash = commit_all(project.directory, "Icons (#7)")
    project.github.add_pull_request(7, project.start, head, squash)
    assert project.fetch_reason(project.create_push_event(project.start, squash), project.start) == "icons"
    later = commit_all(project.directory, "Add sounds")
    assert project.fetch_reason(project.create_push_event(squash, later), project.start) is None


def test_a_trailer_counts_after_250_commits(project):
    messages = ["Work"] * 280 + ["Last\n\nSize-Accept: large"]
    stream = f"reset refs/heads/topic\nfrom {project.start}\n" + "".join(
        f"commit refs/heads/topic\ncommitter T <t@example.com> 1 +0000\ndata {len(each)}\n{each}\n"
        for each in messages
    )
    subprocess.run(
        ["git", "fast-import", "--quiet"], cwd=project.directory, input=stream.encode(), check=True
    )
    head = project.run_git("rev-parse", "topic")
    assert (
        project.fetch_reason(project.create_pull_request_event(project.start, head), project.start) == "large"
    )
    event = project.create_queue_event(project.start, project.commit_on(project.start, "Squashed"))
    assert project.fetch_reason(event, project.start) == "large"


def test_the_fallback_baseline_is_the_newest_ancestor(project):
    older, newer, base, later = (commit_all(project.directory, f"Step {index}") for index in range(4))
    ejected = project.commit_on(newer, "Never merged")
    for commit, run_id in ((newer, 11), (later, 13), (older, 14)):
        project.github.add_artifact({}, commit, run_id=run_id)
    project.github.add_artifact({}, ejected, f"gh-readonly-queue/main/pr-3-{newer}", run_id=15)
    event = project.create_pull_request_event(base, project.commit_on(base, "Topic"))
    assert GitHubRepository(project.client, event).find_baseline(ARTIFACT).commit == newer


def test_without_the_history_a_rerun_is_still_not_the_newest_baseline(project):
    project.github.add_artifact({}, "b" * 40, run_id=20)
    project.github.add_artifact({}, "a" * 40, run_id=10)
    event = project.create_pull_request_event("c" * 40, "d" * 40)
    assert GitHubRepository(project.client, event).find_baseline(ARTIFACT).commit == "b" * 40


def test_a_queue_entry_waits_for_the_previous_run(project, monkeypatch):
    previous_entry = project.commit_on(project.start, "First")
    event = project.create_queue_event(previous_entry, project.commit_on(previous_entry, "Second"))
    repository, github = GitHubRepository(project.client, event), project.github
    assert not repository.wait_for_base_run(ARTIFACT)

    github.workflow_runs = [
        {
            "id": run_id,
            "path": f".github/workflows/{name}.yml",
            "head_sha": previous_entry,
            "status": "in_progress",
        }
        for run_id, name in ((39, "lint"), (40, "size"))
    ]
    branch = f"gh-readonly-queue/main/pr-6-{project.start}"
    monkeypatch.setattr("time.sleep", lambda _: github.add_artifact({}, previous_entry, branch, run_id=40))
    assert repository.wait_for_base_run(ARTIFACT)
    assert repository.find_baseline(ARTIFACT).commit == previous_entry

    monkeypatch.setattr("sizetool.ci.github._QUEUE_TIMEOUT", 60)
    with pytest.raises(InputError, match="queue the pull request again"):
        repository.wait_for_base_run("sizetool-other")
    github.workflow_runs[1]["status"] = "completed"
    assert repository.wait_for_base_run("sizetool-other")
