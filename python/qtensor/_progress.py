"""One line on standard error that says how far a long call has come."""

import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext

from rich import progress
from rich.console import Console


class Stages:
    """Shows the stage that a call is in, and the time since the call began."""

    def __init__(self, bar: progress.Progress, is_shown: bool) -> None:
        self._bar, self._is_shown = bar, is_shown
        self._task = bar.add_task("", total=None)

    def begin(self, name: str, total: int | None = None) -> None:
        """Starts a stage of `total` steps. If their number is not known, the bar pulses."""
        # `update` takes None to mean that the total stays.
        self._bar.tasks[0].total = total
        self._bar.tasks[0].finished_time = None
        self._bar.update(self._task, description=name, completed=0, refresh=True)

    def advance(self) -> None:
        self._bar.advance(self._task)

    def leave(self, text: str) -> None:
        """Prints lines that stay, wherever the progress was shown."""
        if self._is_shown:
            self._bar.console.print(text, markup=False, highlight=False)

    def track[T](self, name: str, items: Collection[T]) -> Iterator[T]:
        """Yields `items` as the steps of a stage."""
        self.begin(name, len(items))
        for item in items:
            yield item
            self.advance()


@contextmanager
def show_progress(is_wanted: bool = True) -> Iterator[Stages]:
    """Shows the line in a terminal or a notebook, and erases it however the call ends."""
    # This stays the stream to draw on, even while some stage redirects standard error.
    console = Console(file=sys.stderr, stderr=True)
    is_watched = console.is_jupyter or (console.is_interactive and console.file.isatty())
    # The lines of several threads would overwrite each other.
    is_shown = is_wanted and is_watched and threading.current_thread() is threading.main_thread()
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
    )
    with bar if is_shown else nullcontext():
        yield Stages(bar, is_shown)
