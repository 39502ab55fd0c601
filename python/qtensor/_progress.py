"""One line on standard error that says how far a long call has come."""

from __future__ import annotations

import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress


class Stages:
    """Shows the stage that a call is in, and the time since the call began, if it has a `bar`."""

    def __init__(self, bar: Progress | None = None) -> None:
        self._bar = bar
        if bar:
            self._task = bar.add_task("", total=None)

    def begin(self, name: str, total: int | None = None) -> None:
        """Starts a stage of `total` steps. If their number is not known, the bar pulses."""
        if self._bar:
            # `update` takes None to mean that the total stays.
            self._bar.tasks[0].total = total
            self._bar.tasks[0].finished_time = None
            self._bar.update(self._task, description=name, completed=0, refresh=True)

    def advance(self) -> None:
        if self._bar:
            self._bar.advance(self._task)

    def leave(self, text: str) -> None:
        """Prints lines that stay, wherever the progress was shown."""
        if self._bar:
            self._bar.console.print(text, markup=False, highlight=False)

    def track[T](self, name: str, items: Collection[T]) -> Iterator[T]:
        """Yields `items` as the steps of a stage."""
        self.begin(name, len(items))
        for item in items:
            yield item
            self.advance()


def _make_bar() -> Progress | None:
    """Returns None if nobody would see it."""
    # Rich comes with the extra `torch`, and IR compiles without that.
    from rich import progress
    from rich.console import Console

    # This stays the stream to draw on, even while some stage redirects standard error.
    console = Console(file=sys.stderr, stderr=True)
    is_watched = console.is_jupyter or (console.is_interactive and console.file.isatty())
    # The lines of several threads would overwrite each other.
    if not is_watched or threading.current_thread() is not threading.main_thread():
        return None
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
    )


@contextmanager
def show_progress(is_wanted: bool = True) -> Iterator[Stages]:
    """Shows the line in a terminal or a notebook, and erases it however the call ends."""
    bar = _make_bar() if is_wanted else None
    with bar or nullcontext():
        yield Stages(bar)
