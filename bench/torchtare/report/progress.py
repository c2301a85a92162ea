"""Progress on standard error: a bar on a terminal, plain lines anywhere else."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

import rich.console
import rich.progress
import rich.table

from torchtare.model.samples import Progress
from torchtare.report.text import harmless, say


@contextlib.contextmanager
def display() -> Iterator[Callable[[Progress], None]]:
    if not sys.stderr.isatty():
        yield _Lines()
        return
    with rich.progress.Progress(
        rich.progress.TimeElapsedColumn(),
        rich.progress.BarColumn(bar_width=12),
        rich.progress.TextColumn(
            "{task.description}", markup=False, table_column=rich.table.Column(ratio=1, no_wrap=True)
        ),
        console=rich.console.Console(stderr=True),
        refresh_per_second=1,  # Drawing competes with the timing.
        transient=True,
        expand=True,
    ) as bar:
        task = bar.add_task("starting torch", total=None)
        yield lambda now: bar.update(task, description=_describe(now), completed=now.finished, total=now.total)


class _Lines:
    def __init__(self) -> None:
        self._start = time.monotonic()
        self._said: set[Progress] = set()

    def __call__(self, now: Progress) -> None:
        if now not in self._said:
            say(f"{time.monotonic() - self._start:5.0f} s  {_describe(now)}", sys.stderr)
        self._said.add(now)


def _describe(now: Progress) -> str:
    return harmless(f"{now.finished}/{now.total} done  {now.group}: {now.activity}")
