"""Clocks a feature's events where they stand in a step, so that the rest of the step adds no noise."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from torchtare.feature import Step

_NOTHING = nullcontext()


class Stopwatch:
    """A kept event and a dropped one pass through the same clocking, so its cost cancels in their difference."""

    def __init__(self, now: Callable[[], int] = time.perf_counter_ns) -> None:
        self.dropping = False
        self._now = now
        self._total = 0

    def run(self, steps: Step, drop: bool) -> int:
        """Runs the steps, and returns the nanoseconds that they spent in `clock`."""
        self.dropping, self._total = drop, 0
        try:
            steps()
        finally:
            self.dropping = False
        return self._total

    def clock(self, function: Callable[..., Any], *args: Any) -> Any:
        start = self._now()
        try:
            return function(*args)
        finally:
            self._total += self._now() - start

    def around(self, make: Callable[[], AbstractContextManager[Any]]) -> AbstractContextManager[Any]:
        """Clocks making, entering and leaving a context manager, but not the code inside it."""
        return _Clocked(self, self.clock(lambda: _NOTHING if self.dropping else make()))


class _Clocked:
    def __init__(self, stopwatch: Stopwatch, manager: AbstractContextManager[Any]) -> None:
        self._clock, self._manager = stopwatch.clock, manager

    def __enter__(self) -> Any:
        return self._clock(self._manager.__enter__)

    def __exit__(self, *error: Any) -> Any:
        return self._clock(self._manager.__exit__, *error)
