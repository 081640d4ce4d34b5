"""Collects the messages about missing or malformed debug info."""

from threading import Lock


class DebugInfoNotes:
    """Gives one line per kind of note, independent of the number of units and of thread timing."""

    def __init__(self) -> None:
        self._messages_by_kind: dict[str, list[str]] = {}
        self._lock = Lock()

    def add_note(self, kind: str, message: str) -> None:
        with self._lock:
            self._messages_by_kind.setdefault(kind, []).append(message)

    def format_lines(self) -> list[str]:
        return [
            min(messages) + (f" (and {len(messages) - 1:,} more like it)" if len(messages) > 1 else "")
            for _, messages in sorted(self._messages_by_kind.items())
        ]
