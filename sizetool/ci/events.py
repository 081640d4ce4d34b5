"""Reads the GitHub event that started the workflow."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from typing import Any
from urllib.parse import quote

from sizetool.errors import InputError
from sizetool.git.repository import read_log

QUEUE_BRANCH = re.compile(r"gh-readonly-queue/(?P<target>.+)/pr-(?P<number>\d+)-[0-9a-f]+")


class EventKind(Enum):
    PULL_REQUEST = auto()
    MERGE_GROUP = auto()
    PUSH = auto()
    OTHER = auto()


@dataclass(frozen=True)
class CommitMessage:
    commit: str | None
    text: str


@dataclass(frozen=True)
class WorkflowEvent:
    kind: EventKind
    repository: str  # owner/name
    commit: str  # the commit being built
    branches: tuple[str, ...] = ()  # searched for a baseline, in order of preference
    base_commit: str | None = None  # the commit whose baseline is preferred
    pull_request: int | None = None
    head_commit: str | None = None  # the pull request's last commit
    messages: tuple[CommitMessage, ...] = ()  # those that the payload lists
    uploads_baseline: bool = False  # true only for code on a branch of this repository
    workflow_path: str | None = None  # such as .github/workflows/size.yml

    @property
    def api_path(self) -> str:
        return f"repos/{quote(self.repository)}"


def read_event(environment: Mapping[str, str], checkout: Path) -> WorkflowEvent:
    try:
        workflow = re.search(
            r"/(\.github/workflows/[^/]+?\.ya?ml)@", environment.get("GITHUB_WORKFLOW_REF", "")
        )
        event = WorkflowEvent(
            EventKind.OTHER,
            environment["GITHUB_REPOSITORY"],
            environment["GITHUB_SHA"],
            workflow_path=workflow[1] if workflow else None,
        )
        payload = json.loads(Path(environment["GITHUB_EVENT_PATH"]).read_bytes())
        if pull_request := payload.get("pull_request"):
            return _read_pull_request(event, pull_request, checkout)
        if merge_group := payload.get("merge_group"):
            return _read_merge_group(event, merge_group)
        branches = (environment["GITHUB_REF_NAME"], payload.get("repository", {}).get("default_branch"))
        name, before = environment["GITHUB_EVENT_NAME"], payload.get("before") or ""
        return replace(
            event,
            kind=EventKind.PUSH if name == "push" else EventKind.OTHER,
            branches=tuple(dict.fromkeys(filter(None, branches))),
            base_commit=before if before.strip("0") else None,  # all zeros for a new branch
            messages=tuple(
                CommitMessage(each.get("id"), each["message"]) for each in payload.get("commits", ())
            ),
            uploads_baseline=name in ("push", "schedule", "workflow_dispatch"),
        )
    except (KeyError, ValueError) as error:
        raise InputError(
            f"cannot read the workflow's event ({error}); outside GitHub Actions, use `sizetool check`"
        ) from None


def _read_pull_request(
    event: WorkflowEvent, pull_request: Mapping[str, Any], checkout: Path
) -> WorkflowEvent:
    head = pull_request["head"]["sha"]
    return replace(
        event,
        kind=EventKind.PULL_REQUEST,
        branches=(pull_request["base"]["ref"],),
        base_commit=_find_merge_target(checkout, head) or pull_request["base"]["sha"],
        pull_request=pull_request["number"],
        head_commit=head,
    )


def _read_merge_group(event: WorkflowEvent, merge_group: Mapping[str, Any]) -> WorkflowEvent:
    """`base_sha` is the previous entry of the queue, if any. Only `head_ref` names the pull request."""
    entry = QUEUE_BRANCH.fullmatch(merge_group.get("head_ref", "").removeprefix("refs/heads/"))
    return replace(
        event,
        kind=EventKind.MERGE_GROUP,
        branches=(merge_group["base_ref"].removeprefix("refs/heads/"),),
        base_commit=merge_group["base_sha"],
        pull_request=int(entry["number"]) if entry else None,
        messages=(CommitMessage(None, merge_group["head_commit"]["message"]),),
        uploads_baseline=True,
    )


def _find_merge_target(checkout: Path, head: str) -> str | None:
    """A pull request is built as a merge into its target's tip, which may be newer than the event's base."""
    with suppress(InputError, FileNotFoundError):
        parents = read_log(checkout, "HEAD", "-1")[0].parents
        if parents[1:] == (head,):
            return parents[0]
    return None
