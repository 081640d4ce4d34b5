"""The Action's access to GitHub: the baseline artifact and one comment."""

import io
import re
import shutil
import time
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import quote

from sizetool.analysis.budgets.binary_names import select_baseline_name
from sizetool.api.comparison_inputs import SNAPSHOT_SUFFIX
from sizetool.ci.events import QUEUE_BRANCH, WorkflowEvent
from sizetool.ci.http import GitHubClient, GitHubError
from sizetool.errors import InputError

_MAX_SNAPSHOT_SIZE = 4 << 30
_MAX_ANCESTORS = 500  # beyond this many commits, fallback baselines are ordered by run id
_QUEUE_TIMEOUT = 1800  # seconds
_POLL_INTERVAL = 20  # seconds


@dataclass(frozen=True)
class BaselineArtifact:
    artifact_id: int
    commit: str
    branch: str  # for an entry of a merge queue, the queue's target branch
    run_id: int  # a rerun keeps its run's id, and gets a new `artifact_id`
    is_queue_entry: bool


class GitHubRepository:
    def __init__(self, client: GitHubClient, event: WorkflowEvent) -> None:
        self._client, self._event = client, event
        self._path = event.api_path

    def find_baseline(self, name: str) -> BaselineArtifact | None:
        """Return the base commit's artifact, or else that of the newest commit of the preferred branch."""
        event = self._event
        fallbacks = []
        for baseline in self._iter_artifacts(name, "actions/artifacts"):
            if baseline.commit == event.base_commit:
                return baseline
            # Skip the artifact of an earlier attempt of this run.
            if baseline.commit != event.commit or not event.uploads_baseline:
                fallbacks.append(baseline)
        if len(fallbacks) < 2 and not any(each.is_queue_entry for each in fallbacks):
            return fallbacks[0] if fallbacks else None
        distances = self._fetch_ancestor_distances({each.commit for each in fallbacks})
        return min(
            # An entry that is no ancestor is not merged, and may never be.
            (each for each in fallbacks if each.commit in distances or not each.is_queue_entry),
            key=lambda each: (
                event.branches.index(each.branch),
                distances.get(each.commit, _MAX_ANCESTORS),
                -each.run_id,
                -each.artifact_id,
            ),
            default=None,
        )

    def _iter_artifacts(self, name: str, endpoint: str) -> Iterator[BaselineArtifact]:
        """Yield the artifacts of the event's branches, and of their merge queues."""
        for artifact in self._client.iter_items(f"{self._path}/{endpoint}?name={quote(name)}", "artifacts"):
            run = artifact.get("workflow_run") or {}
            # A fork's pull request can upload any artifact, from a branch that is also named main.
            is_same_repository = run.get("head_repository_id") == run.get("repository_id", -1)
            if artifact["name"] != name or artifact["expired"] or not is_same_repository:
                continue
            queue_entry = QUEUE_BRANCH.fullmatch(run["head_branch"] or "")
            branch = queue_entry["target"] if queue_entry else run["head_branch"]
            if branch in self._event.branches:
                yield BaselineArtifact(
                    artifact["id"], run["head_sha"], branch, run.get("id", 0), bool(queue_entry)
                )

    def _fetch_ancestor_distances(self, commits: Collection[str]) -> dict[str, int]:
        """Map the newest of `commits` in the history of the base commit to its index in that history."""
        start = self._event.base_commit or self._event.commit
        history = self._client.iter_items_if_found(f"{self._path}/commits?sha={quote(start)}")
        hashes = (each.get("sha") for each in islice(history, _MAX_ANCESTORS))
        return next(({commit: index} for index, commit in enumerate(hashes) if commit in commits), {})

    def wait_for_base_run(self, name: str) -> bool:
        """Wait until the runs on the base commit end or upload `name`. False if it has no run at all.

        The entries of a merge queue are built concurrently, and each is the baseline of the next.
        """
        commit = self._event.base_commit or self._event.commit
        path = f"{self._path}/actions/runs?head_sha={quote(commit)}"
        for _ in range(_QUEUE_TIMEOUT // _POLL_INTERVAL):
            runs = list(self._client.iter_items_if_found(path, "workflow_runs"))
            runs = [run for run in runs if run.get("path") == self._event.workflow_path] or runs
            if all(run["status"] == "completed" for run in runs):
                return bool(runs)
            if any(any(self._iter_artifacts(name, f"actions/runs/{run['id']}/artifacts")) for run in runs):
                return True
            time.sleep(_POLL_INTERVAL)
        raise InputError(
            f"the run for {commit[:10]}, which precedes this entry in the merge queue, has uploaded no "
            f"baseline after {_QUEUE_TIMEOUT // 60} minutes; queue the pull request again when it has ended"
        )

    def download_baseline(
        self, baseline: BaselineArtifact, names: Collection[str], directory: Path, renames: Mapping[str, str]
    ) -> None:
        """Extract the baseline of each snapshot in `names` that has one, as `directory / name`."""
        content = self._client.download_bytes(f"{self._path}/actions/artifacts/{baseline.artifact_id}/zip")
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                members = {
                    member.filename.removesuffix(SNAPSHOT_SUFFIX): member
                    for member in archive.infolist()
                    if member.filename.endswith(SNAPSHOT_SUFFIX)
                }
                for name in names:
                    if selected := select_baseline_name(name.removesuffix(SNAPSHOT_SUFFIX), members, renames):
                        _extract_member(archive, members[selected], directory / name)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise InputError(
                f"the baseline artifact is corrupt ({error}); run the workflow on {baseline.branch} again"
            ) from None

    def publish_comment(self, marker: str, text: str) -> None:
        """Update the token owner's comment that starts with `marker`, or else create one."""
        comments_path, body = (
            f"{self._path}/issues/{self._event.pull_request}/comments",
            {"body": marker + text},
        )
        for comment in self._client.iter_items(comments_path):
            if (comment.get("body") or "").startswith(marker.strip()) and self._is_token_owner(
                comment.get("user") or {}
            ):
                try:
                    if comment["body"] != body["body"]:
                        self._client.request_json(
                            "PATCH", f"{self._path}/issues/comments/{comment['id']}", body
                        )
                    return
                except GitHubError as error:
                    if error.status_code != 404:  # the comment was deleted after it was listed
                        raise
        self._client.request_json("POST", comments_path, body)

    def _is_token_owner(self, user: Mapping[str, Any]) -> bool:
        """Any user can post the marker. A workflow's token posts as a bot, and cannot call GET /user."""
        if user.get("type") == "Bot":
            return True
        with suppress(GitHubError):
            return bool(user.get("login") == self._client.request_json("GET", "user")["login"])
        return False


def _extract_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, path: Path) -> None:
    if member.file_size > _MAX_SNAPSHOT_SIZE:
        raise zipfile.BadZipFile(f"{member.filename} is over {_MAX_SNAPSHOT_SIZE >> 30} GiB")
    with archive.open(member) as source, path.open("wb") as target:
        shutil.copyfileobj(source, target)


def validate_name(name: str) -> str:
    """`name` is used in an artifact name, a directory name and an HTML comment."""
    if not re.fullmatch(r"\w[\w.+]*(?:-[\w.+]+)*", name, re.ASCII) or len(name) > 100:
        raise InputError(
            f"the name {name!r} must be letters, digits, dots and single dashes, such as linux-x64"
        )
    return name
