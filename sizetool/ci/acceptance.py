"""Reads the Size-Accept trailers of the change under test from GitHub's API."""

from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote

from sizetool.ci.events import CommitMessage, EventKind, WorkflowEvent
from sizetool.ci.http import GitHubClient, GitHubError
from sizetool.git import trailers

_MAX_LISTED_COMMITS = 250  # GitHub lists no more commits of a pull request, even with pagination
_MAX_MERGE_LOOKUPS = 20  # the newest commits of a push that are looked up as merged pull requests


class TrailerReader:
    """Selects the trailers of `event` that neither `baseline_commit` nor the target branch has."""

    def __init__(self, client: GitHubClient, event: WorkflowEvent, baseline_commit: str) -> None:
        self._client, self._event, self._baseline_commit = client, event, baseline_commit
        self.remarks: list[str] = []

    def fetch_reason(self, includes_earlier_entries: bool = False) -> str | None:
        """`includes_earlier_entries` is for a merge queue whose earlier entries have no baseline."""
        event = self._event
        match event.kind:
            case EventKind.PULL_REQUEST:
                messages = self._fetch_range(event.base_commit, event.head_commit)
                reasons = self._select_reasons(messages, event.branches, event.pull_request)
            case EventKind.MERGE_GROUP:
                reasons = self._fetch_queue_entry_reasons()
                if includes_earlier_entries and self._baseline_commit != event.base_commit:
                    reasons += self._fetch_earlier_entry_reasons()
            case EventKind.PUSH:
                reasons = self._select_reasons(event.messages, event.branches[1:])
                reasons = reasons or self._fetch_squashed_reasons()
            case EventKind.OTHER:
                messages = self._fetch_range(self._baseline_commit, event.commit)
                reasons = self._select_reasons(messages, event.branches[1:])
        return trailers.join_reasons(reasons)

    def _fetch_queue_entry_reasons(self) -> list[str]:
        """Read the pull request's commits, since the queue's squash commit may omit their messages."""
        event = self._event
        if event.pull_request is None:
            return self._select_reasons(self._fetch_range(event.base_commit, event.commit), event.branches)
        messages = self._fetch_pull_request_messages(event.pull_request)
        quoted_reasons = {reason for each in messages for reason in trailers.parse_reasons(each.text)}
        # A squash commit may also have a trailer from the pull request's description.
        return self._select_reasons(messages, event.branches, event.pull_request) + [
            reason
            for message in event.messages
            for reason in trailers.parse_reasons(message.text)
            if reason not in quoted_reasons
        ]

    def _fetch_earlier_entry_reasons(self) -> list[str]:
        messages = self._fetch_range(self._event.branches[0], self._event.base_commit)
        reasons = [reason for each in messages for reason in trailers.parse_reasons(each.text)]
        if reasons:
            self.remarks.append(
                "No workflow ran on the previous entry of the merge queue, so the earlier entries "
                "are checked together with this one, and their trailers count."
            )
        return reasons

    def _fetch_squashed_reasons(self) -> list[str]:
        """The reasons of the pull requests that this push merges, whose messages may have been dropped."""
        event, reasons = self._event, []
        commits = [each.commit for each in event.messages if each.commit]
        for commit in commits[-_MAX_MERGE_LOOKUPS:]:
            for pull_request in self._iter_merged_pull_requests(commit):
                if pull_request["merge_commit_sha"] == commit:
                    messages = self._fetch_pull_request_messages(pull_request["number"])
                    reasons += self._select_reasons(messages, event.branches[1:], pull_request["number"])
        return reasons

    def _select_reasons(
        self,
        messages: Iterable[CommitMessage],
        target_branches: Iterable[str],
        pull_request: int | None = None,
    ) -> list[str]:
        tips = list(
            dict.fromkeys(filter(None, (self._baseline_commit, self._event.base_commit, *target_branches)))
        )
        selected = []
        for message in messages:
            if not (reasons := trailers.parse_reasons(message.text)):
                continue
            if message.commit and (
                cause := self._find_exclusion_cause(message.commit, message.text, tips, pull_request)
            ):
                remark = trailers.format_ignored_trailer(message.commit, cause)
                self.remarks.append(f"{remark[0].upper()}{remark[1:]}.")
            else:
                selected += reasons
        return selected

    def _find_exclusion_cause(
        self, commit: str, text: str, tips: list[str], pull_request: int | None
    ) -> str | None:
        for tip in tips:
            try:
                if next(self._iter_range(tip, commit), None) is None:
                    return trailers.COMMIT_IS_UPSTREAM
                if any(
                    each.commit != commit and trailers.is_message_copied(text, each.text)
                    for each in self._iter_range(commit, tip)
                ):
                    return trailers.COPY_IS_UPSTREAM
            except GitHubError as error:
                if error.status_code != 404:  # `tip` was deleted, or shares no history with `commit`
                    raise
        if pull_request is not None:
            for other in self._iter_merged_pull_requests(commit):
                if other["number"] != pull_request:
                    return f"it was merged with pull request {other['number']}"
        return None

    def _iter_merged_pull_requests(self, commit: str) -> Iterator[Any]:
        """The pull requests that have `commit`, and were merged into the event's branch."""
        for each in self._client.iter_items_if_found(f"{self._event.api_path}/commits/{quote(commit)}/pulls"):
            if each.get("merged_at") and each["base"]["ref"] == self._event.branches[0]:
                yield each

    def _fetch_pull_request_messages(self, number: int) -> list[CommitMessage]:
        path = f"{self._event.api_path}/pulls/{number}"
        messages = list(map(_parse_commit, self._client.iter_items(f"{path}/commits")))
        if len(messages) < _MAX_LISTED_COMMITS:
            return messages
        head = self._client.request_json("GET", path)["head"]["sha"]
        return self._fetch_range(self._event.base_commit or self._baseline_commit, head)

    def _fetch_range(self, base: str | None, head: str | None) -> list[CommitMessage]:
        return list(self._iter_range(base, head)) if base and head else []

    def _iter_range(self, base: str, head: str) -> Iterator[CommitMessage]:
        """The commits of `git log base..head`. With pagination, a comparison has no limit of 250."""
        path = f"{self._event.api_path}/compare/{quote(base)}...{quote(head)}"
        return map(_parse_commit, self._client.iter_items(path, "commits"))


def _parse_commit(item: Any) -> CommitMessage:
    return CommitMessage(item.get("sha"), item["commit"]["message"])
