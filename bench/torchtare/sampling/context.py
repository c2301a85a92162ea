"""What all the groups of a run share: the launcher, the sides, the cores and the time allowance."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from torchtare.model.jobs import Refused
from torchtare.model.plan import Side
from torchtare.process.gpu import GpuMonitor
from torchtare.process.launcher import Launcher
from torchtare.sampling.shared_imports import SharedImports


class OutOfTime(Exception):
    pass


class Deadline:
    def __init__(self, seconds: float, now: Callable[[], float] = time.monotonic) -> None:
        self.now = now
        self._end = now() + seconds

    def has_time(self) -> bool:
        return self.now() < self._end

    def left(self) -> float:
        return self._end - self.now()

    def check(self) -> None:
        if not self.has_time():
            raise OutOfTime

    def extend(self, seconds: float) -> None:
        self._end += seconds

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        start = self.now()
        try:
            yield
        finally:
            self.extend(self.now() - start)


@dataclass(frozen=True)
class RunContext:
    launcher: Launcher
    sides: list[Side]
    cores: list[int]
    deadline: Deadline
    lanes: int
    """The most replicates to run at once."""
    gpu: GpuMonitor | None = None
    shared_imports: SharedImports | None = None
    """None means that each worker imports its libraries for itself."""
    is_crowded: bool = False
    """Whether so many groups share the time that replicates of the usual length might not reach them all."""
    refused: dict[str, dict[tuple[str, str], set[Refused]]] = field(default_factory=lambda: defaultdict(dict))
    """What sandboxes have refused, by the id of the group, and then by side and state."""
