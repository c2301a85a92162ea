"""What all the groups of a run share: the launcher, the sides, the cores and the time allowance."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from torchtare.engine.shared_imports import SharedImports
from torchtare.model.jobs import Refused
from torchtare.model.plan import Side
from torchtare.process.gpu import GpuMonitor
from torchtare.process.launcher import Launcher


class OutOfTime(Exception):
    pass


class Deadline:
    def __init__(
        self, seconds: float, now: Callable[[], float] = time.monotonic, sleep: Callable[[float], None] = time.sleep
    ) -> None:
        self.now, self.sleep, self.allowed = now, sleep, seconds
        self._end = now() + seconds
        self._paused_at: float | None = None
        self._is_stopped = False

    def has_time(self) -> bool:
        return self.left() > 0

    def left(self) -> float:
        return self._end - (self.now() if self._paused_at is None else self._paused_at)

    def check(self) -> None:
        if self._is_stopped or not self.has_time():
            raise OutOfTime

    def extend(self, seconds: float) -> None:
        self._end += seconds

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self._paused_at = start = self.now()
        try:
            yield
        finally:
            self.extend(self.now() - start)
            self._paused_at = None

    @contextlib.contextmanager
    def stopped(self) -> Iterator[None]:
        """Makes the trials that are under way give up at their next round."""
        self._is_stopped = True
        yield
        self._is_stopped = False


@dataclass(frozen=True)
class RunContext:
    launcher: Launcher
    sides: list[Side]
    cores: list[int]
    deadline: Deadline
    lanes: int
    """The most cores to use at once."""
    gpu: GpuMonitor | None = None
    shared_imports: SharedImports | None = None
    """None means that each worker imports its libraries for itself."""
    required: tuple[str, ...] = ()
    """The features whose rows fail where they would be skipped."""
    time_is_set: bool = False
    refused: dict[str, dict[tuple[str, str], set[Refused]]] = field(default_factory=lambda: defaultdict(dict))
    """What sandboxes have refused, by the id of the group, and then by side and state."""
