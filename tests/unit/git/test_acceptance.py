"""Which Size-Accept trailers count, in real git repositories."""

import os

import pytest

from sizetool.git.acceptance import read_acceptance_reason
from tests.support.commands import write_files
from tests.support.git_history import commit_all, init_repository, run_git


class Project:
    def __init__(self, directory):
        self.directory = directory
        self.start = init_repository(directory, {"start": ""})

    def run_git(self, *arguments):
        return run_git(self.directory, *arguments)

    def commit_on(self, branch, name, reason=None, content="1\n"):
        if self.run_git("branch", "--list", branch):
            self.run_git("switch", "-q", branch)
        else:
            self.run_git("switch", "-qc", branch, self.start)
        write_files(self.directory, {name: content})
        return commit_all(self.directory, f"Add {name}" + (f"\n\nSize-Accept: {reason}" if reason else ""))

    def merge_into(self, target, source):
        self.run_git("checkout", "-q", target)
        self.run_git("merge", "-q", "--no-ff", "--no-edit", source)

    def delete_branches(self):
        self.run_git("switch", "-q", "--detach")
        self.run_git("branch", "-D", *self.run_git("for-each-ref", "--format=%(refname:short)").split())

    def read_reason(self, baseline=None, revisions=None):
        return read_acceptance_reason(self.directory, revisions, [baseline])


@pytest.fixture
def project(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("CI_", "GITHUB_")):
            monkeypatch.delenv(name)
    return Project(tmp_path / "project")


@pytest.mark.parametrize("expected", [None, "icons"])
@pytest.mark.parametrize("target", ["topic", "main", "main^0"])
def test_a_merge_in_either_direction_has_only_the_trailers_of_the_change(project, target, expected):
    project.commit_on("topic", "icons", expected)
    upstream = project.commit_on("main", "fonts", "fonts")
    project.merge_into(target, "main" if target == "topic" else "topic")
    for baseline in (upstream, project.start, None, "f" * 40):
        assert project.read_reason(baseline) == expected
    assert project.read_reason(upstream, f"{project.start}..HEAD") == expected

    project.delete_branches()
    assert project.read_reason(upstream) == expected
    for baseline in (project.start, None):  # either parent may be the target branch
        assert project.read_reason(baseline) is None
        assert project.read_reason(baseline, f"{project.start}..HEAD") is None


def test_a_stale_baseline_identifies_the_target_branch(project):
    project.commit_on("topic", "icons", "icons")
    baseline = project.commit_on("stable", "sounds")
    project.commit_on("stable", "fonts", "fonts")
    project.merge_into("topic", "stable")
    project.delete_branches()
    assert project.read_reason(baseline) == "icons"


def test_a_merge_of_main_stays_one_after_a_fast_forward(project):
    project.commit_on("topic", "icons")
    upstream = project.commit_on("main", "fonts", "fonts")
    project.merge_into("topic", "main")
    project.run_git("switch", "-qC", "main")
    assert (project.read_reason(), project.read_reason(upstream)) == (None, None)


def test_the_trailer_of_head_counts_until_the_baseline_has_it(project, caplog):
    head = project.commit_on("main", "fonts", "fonts")
    assert (project.read_reason(), project.read_reason(project.start)) == ("fonts", "fonts")
    assert project.read_reason(revisions="") is None
    assert project.read_reason(head) is None and head[:10] in caplog.text
    project.run_git("switch", "-qc", "topic")
    assert project.read_reason() is None


def test_equal_reasons_of_two_changes_are_independent(project):
    upstream = project.commit_on("main", "fonts", "reviewed")
    project.commit_on("topic", "icons", "reviewed")
    assert project.read_reason(upstream) == "reviewed"


def test_a_merged_subtopic_is_part_of_the_change(project):
    project.commit_on("subtopic", "icons", "icons")
    project.commit_on("topic", "sounds", "sounds")
    project.merge_into("topic", "subtopic")
    assert sorted(project.read_reason(revisions="main..HEAD").split("; ")) == ["icons", "sounds"]


@pytest.mark.parametrize("method", ["rebase", "squash", "squash without messages"])
def test_a_stacked_branch_does_not_inherit_a_merged_trailer(project, method):
    project.commit_on("lower", "fonts", "fonts")
    project.commit_on("lower", "fonts", content="2\n")
    project.run_git("branch", "upper")
    project.commit_on("upper", "icons")
    assert project.read_reason(project.start, "main..upper") == "fonts"
    project.commit_on("main", "sounds")
    if method == "rebase":
        project.run_git("cherry-pick", "main..lower")
    else:
        project.run_git("merge", "-q", "--squash", "lower")
        project.run_git("commit", "-q", "--no-edit" if method == "squash" else "-mFonts (#6)")
    baseline = project.run_git("rev-parse", "HEAD")
    project.merge_into("upper", "main")
    for revisions in (None, "main..HEAD"):
        assert (project.read_reason(baseline, revisions), project.read_reason(None, revisions)) == (
            None,
            None,
        )
    project.commit_on("upper", "more icons", "icons")
    assert project.read_reason(baseline, "main..HEAD") == "icons"


@pytest.mark.parametrize("expected", [None, "icons"])
def test_gitlab_merged_results_and_merge_trains(project, monkeypatch, expected):
    source = project.commit_on("topic", "icons", expected)
    project.commit_on("ahead", "sounds", "sounds")
    target = project.commit_on("stable", "fonts", "fonts")
    project.merge_into("stable^0", "ahead")
    project.merge_into("HEAD", "topic")
    project.delete_branches()
    monkeypatch.setenv("CI_MERGE_REQUEST_DIFF_BASE_SHA", project.start)
    monkeypatch.setenv("CI_MERGE_REQUEST_SOURCE_BRANCH_SHA", source)
    monkeypatch.setenv("CI_MERGE_REQUEST_TARGET_BRANCH_SHA", target)
    assert project.read_reason(None, f"{project.start}..HEAD") == expected
    assert project.read_reason() == expected
    assert project.read_reason(None, f"{project.start[:12]}..") == expected

    project.run_git("reset", "-q", "--soft", target)
    commit_all(project.directory, "Squash the merge request")
    assert project.read_reason(None, f"{project.start}..HEAD") == expected


@pytest.mark.parametrize(("depth", "expected"), [(1, None), (2, "icons"), (3, "icons"), (9, "icons")])
def test_a_shallow_clone_does_not_mistake_main_for_the_change(
    project, tmp_path, monkeypatch, depth, expected
):
    """At depth 3, the fork point is reachable from the branch but not from main."""
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2025-03-03T12:00:00Z")
    project.start = project.commit_on("main", "fonts", "fonts")
    for index in range(3):
        baseline = project.commit_on("main", f"sound{index}")
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2025-03-04T12:00:00Z")
    project.commit_on("topic", "icons", "icons")
    project.merge_into("topic", "main")
    clone = tmp_path / "clone"
    project.run_git("clone", "-q", f"--depth={depth}", f"file://{project.directory}", clone)
    assert read_acceptance_reason(clone, None, [baseline]) == expected
    assert read_acceptance_reason(clone, None, [None]) is None
