"""Progress on standard error: a bar on a terminal, plain lines anywhere else. Neither stands still for 10 s."""

import contextlib
import datetime
import sys
import threading
import time
from collections.abc import Callable, Iterator

import rich.console
import rich.progress
import rich.table
import rich.text

from torchtare.model.samples import Progress
from torchtare.report import time_spent
from torchtare.report.text import harmless, say

_STARTING = "planning, building and importing torch"
_LONGEST_SILENCE_SECONDS = 9
"""It is under ten seconds, so that a busy machine has time to wake the thread that prints."""


@contextlib.contextmanager
def display(first: str = _STARTING) -> Iterator[Callable[[Progress], None]]:
    """`first` is what the command is said to be doing until it reports any progress."""
    with _bar(first) if sys.stderr.isatty() else _log(first) as tell:
        yield tell


@contextlib.contextmanager
def _bar(first: str) -> Iterator[Callable[[Progress], None]]:
    with rich.progress.Progress(
        _Elapsed(),
        rich.progress.BarColumn(bar_width=12),
        rich.progress.TextColumn(
            "{task.description}", markup=False, table_column=rich.table.Column(ratio=1, no_wrap=True)
        ),
        console=rich.console.Console(stderr=True),
        refresh_per_second=1,  # Drawing competes with the timing.
        transient=True,
        expand=True,
    ) as bar:
        task = bar.add_task(first, total=None)

        def tell(now: Progress) -> None:
            if now.shortfall:
                bar.console.out(time_spent.early(now.shortfall), highlight=False)
            bar.update(task, description=_describe(now), completed=now.finished, total=now.total)

        yield tell


class _Elapsed(rich.progress.ProgressColumn):
    """Rich's own column stops once every group is done, although profiling and storing are still to come."""

    def render(self, task: rich.progress.Task) -> rich.text.Text:
        return rich.text.Text(str(datetime.timedelta(seconds=int(task.elapsed or 0))), style="progress.elapsed")


@contextlib.contextmanager
def _log(first: str) -> Iterator[Callable[[Progress], None]]:
    """A thread keeps the log moving, because the main one can wait minutes for a worker or a build."""
    lines, stop = Lines(first), threading.Event()
    thread = threading.Thread(target=lines.keep_moving, args=(stop.wait,), daemon=True)
    thread.start()
    try:
        yield lines.tell
    finally:
        stop.set()
        thread.join()


class Lines:
    """Prints each new activity once, and the current one again whenever the log has been silent for too long."""

    def __init__(self, first: str, now: Callable[[], float] = time.monotonic) -> None:
        self._now = now
        self._start = self._last_line = now()
        self._current = first
        self._said: set[str] = set()
        self._printing = threading.Lock()

    def tell(self, progress: Progress) -> None:
        if progress.shortfall:
            self._say(time_spent.early(progress.shortfall))
        self._current = _describe(progress)
        if self._current not in self._said:
            self._say(self._current)
        self._said.add(self._current)

    def keep_moving(self, wait: Callable[[float], bool]) -> None:
        """`wait` sleeps for so many seconds, and returns whether to stop."""
        while not wait(max(0, self._last_line + _LONGEST_SILENCE_SECONDS - self._now())):
            if self._now() >= self._last_line + _LONGEST_SILENCE_SECONDS:
                self._say(f"{self._current} (still going)")

    def _say(self, text: str) -> None:
        with self._printing:
            self._last_line = self._now()
            say(f"{self._last_line - self._start:5.0f} s  {text}", sys.stderr)


def _describe(now: Progress) -> str:
    return harmless(f"{now.finished}/{now.total} done  {now.group}: {now.activity}" if now.group else now.activity)
