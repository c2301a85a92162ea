"""Keeps the set-up before each step out of every clock, count and profile of this process."""

import contextlib
import time
from collections.abc import Callable, Iterator

Switch = Callable[[], object]


class Ledger:
    """What the set-ups have taken so far, and clocks that stand still during them."""

    def __init__(self) -> None:
        self.wall = self.process = self.thread = 0
        self.counters: tuple[int, ...] = (0, 0, 0)
        """The sums of what `Account.counters` reads."""
        self.observers: list[tuple[Switch, Switch]] = []
        """For whatever watches the steps, how to turn it off and how to turn it on again."""
        self.now: Callable[[], int] = time.perf_counter_ns
        self.process_cpu: Callable[[], int] = time.process_time_ns
        self.thread_cpu: Callable[[], int] = time.thread_time_ns

    def open(self) -> None:
        """Until this is called, the clocks are the system's own, which cost less to read."""
        self.now = lambda: time.perf_counter_ns() - self.wall
        self.process_cpu = lambda: time.process_time_ns() - self.process
        self.thread_cpu = lambda: time.thread_time_ns() - self.thread

    @contextlib.contextmanager
    def observed(self, off: Switch, on: Switch) -> Iterator[None]:
        self.observers.append((off, on))
        try:
            yield
        finally:
            self.observers.pop()


LEDGER = Ledger()
