"""A progress bar on standard error, for jobs that are long and on a terminal."""

import sys
import time
from typing import Any

_QUIET_SECONDS = 1.0


class Progress:
    """Counts finished members. It shows nothing, and imports nothing, for a quick job."""

    def __init__(self, description: str | None, total: int) -> None:
        self._description, self._total = description, total
        self._started = time.monotonic()
        self._bar: Any = None

    def update(self, done: int) -> None:
        """Show that `done` members are finished."""
        if self._bar is None:
            if self._description is None or time.monotonic() - self._started < _QUIET_SECONDS:
                return
            if sys.stderr is None or not sys.stderr.isatty():
                return
            from rich import console, progress

            self._bar = progress.Progress(
                console=console.Console(stderr=True), transient=True, redirect_stdout=False
            )
            self._bar.add_task(self._description, total=self._total)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=done)

    def close(self) -> None:
        """Remove the bar."""
        if self._bar is not None:
            self._bar.stop()
