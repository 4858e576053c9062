"""Progress with a rate and the time left, for long jobs in a terminal or a notebook."""

import contextvars
import datetime
import html
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.1

_outer: contextvars.ContextVar["Progress | None"]
_outer = contextvars.ContextVar("outer_progress", default=None)


class Progress:
    """Counts finished members. It shows nothing, and imports nothing, for a quick job.

    `done` members were finished before, so they count towards the total and not towards the rate.
    """

    def __init__(
        self, description: str | None, total: int, *, done: int = 0, unit: str = ""
    ) -> None:
        self._description, self._outer = description, _outer.get()
        self._total, self._before, self._done, self._unit = total, done, done, unit
        self._started = self._changed = time.monotonic()
        self._due = self._started + _QUIET_SECONDS
        self._view: Any = None

    def update(self, done: int) -> None:
        """Show that `done` members are finished."""
        if self._outer is not None:
            self._outer.update(self._outer._done)
            return
        now = time.monotonic()
        if done != self._done:
            self._done, self._changed = done, now
        if self._description is None or now < self._due:
            return
        self._due = now + _REDRAW_SECONDS
        if self._view is None:
            if _in_notebook():
                self._view = _NotebookView(self._description, self._total)
            elif sys.stderr is not None and sys.stderr.isatty():
                self._view = _TerminalView(self._description, self._total)
            else:
                return
        self._view.show(done, self._status(now))

    def _status(self, now: float) -> str:
        text = f"{self._done:,}/{self._total:,} {self._unit}".rstrip()
        if self._done == self._before or self._changed == self._started:
            return text
        rate = (self._done - self._before) / (self._changed - self._started)
        left = max((self._total - self._done) / rate - (now - self._changed), 0)
        pace = f"{rate:,.0f}" if rate >= 10 else f"{rate:.2g}"
        return f"{text}, {pace}/s, {datetime.timedelta(seconds=round(left))} left"

    def close(self) -> None:
        """Remove the bar, until the next `update`."""
        if self._view is not None:
            self._view.close()
            self._view = None

    @contextmanager
    def covering(self) -> Iterator[None]:
        """Inside this block, other jobs are parts of this one: they only keep its clock going."""
        token = _outer.set(self)
        try:
            yield
        finally:
            _outer.reset(token)


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class _TerminalView:
    def __init__(self, description: str, total: int) -> None:
        from rich import console, progress

        self._bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TextColumn("{task.fields[status]}", markup=False),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task(description, total=total, status="")
        self._bar.start()

    def show(self, done: int, status: str) -> None:
        self._bar.update(self._task, completed=done, status=status)

    def close(self) -> None:
        self._bar.stop()


class _NotebookView:
    """An output that is rewritten in place, which needs no widgets."""

    def __init__(self, description: str, total: int) -> None:
        self._description, self._total = description, total
        self._output = sys.modules["IPython"].display.display(
            {"text/plain": ""}, raw=True, display_id=True
        )

    def show(self, done: int, status: str) -> None:
        bar = f'<progress value="{done}" max="{self._total}"></progress>'
        page = f"{html.escape(self._description)} {bar} {html.escape(status)}"
        plain = f"{self._description} {status}"
        self._output.update({"text/plain": plain, "text/html": page}, raw=True)

    def close(self) -> None:
        self._output.update({"text/plain": ""}, raw=True)
