"""The run's time allowance."""

import contextlib
import time
from collections.abc import Callable, Iterator


class OutOfTime(Exception):
    pass


class Deadline:
    def __init__(self, seconds: float, now: Callable[[], float] = time.monotonic) -> None:
        self._now = now
        self._end = now() + seconds

    def has_time(self) -> bool:
        return self._now() < self._end

    def extend(self, seconds: float) -> None:
        self._end += seconds

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        start = self._now()
        try:
            yield
        finally:
            self.extend(self._now() - start)
