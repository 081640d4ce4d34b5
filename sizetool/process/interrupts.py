"""Handles Ctrl-C and SIGTERM during builds."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sizetool.process import process_group


class InterruptHandler:
    """A signal kills the running tools and ends the run, unless `on_first_interrupt` handles a SIGINT."""

    def __init__(self, cancel: Callable[[], None] = lambda: None) -> None:
        """`cancel` prevents other threads from starting more tools."""
        self._cancel = cancel
        self.on_first_interrupt: Callable[[], None] | None = None

    def _handle_signal(self, signal_number: int, _frame: object) -> None:
        callback, self.on_first_interrupt = self.on_first_interrupt, None
        if callback and signal_number == signal.SIGINT:
            callback()
        else:
            self._cancel()
            process_group.kill_groups()
            raise KeyboardInterrupt

    @contextmanager
    def handle_signals(self) -> Iterator[InterruptHandler]:
        with process_group.handle_termination_signals(self._handle_signal):
            yield self
