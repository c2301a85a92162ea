"""The interface through which the engine starts processes and places them on cores.

`process.pool.WorkerPool` implements it with forks, signals and affinity. The engine above this folder makes no
call that is particular to an operating system.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol, TypeVar

from torchtare.errors import WithoutSecrets
from torchtare.model.jobs import Launch, Library, Preload, Refused, World
from torchtare.model.protocol import Request

T = TypeVar("T")


class Failed(WithoutSecrets):
    """The worker raised or died. The message is the row's reason."""


class Hung(Failed):
    """The worker gave no answer within its timeout."""


class Ended(Failed):
    """A program ended when it was asked for another step."""


class OnlyInfers(Failed):
    """A program calls its model again and again, and has made no optimizer."""


class TookNoStep(Failed):
    """The first process of a command ended without a step, when that step was to be timed from its start."""


class Skipped(WithoutSecrets):
    """The workload or the feature raised Skip."""


def hung(timeout: float, *stacks: str) -> Hung:
    return Hung("\n".join([f"hung: no answer within the timeout of {timeout:g} s", *stacks]).strip())


class Worker(Protocol):
    """One process, or the ranks of a process group. It is frozen whenever it is not answering a request."""

    @property
    def libraries(self) -> Mapping[Library, float]:
        """What it has imported, if `Imports.watched` asked for that, each with the seconds that it took."""

    @property
    def refused(self) -> Collection[Refused]:
        """What its sandbox has kept it from, if it has one."""

    def ask(self, request: Request[T], timeout: float | None = None) -> T:
        """Raises Failed or Skipped. `timeout` replaces the one that the worker was started with."""

    def wait_for_progress(self, most_seconds: float) -> None:
        """From now on, the timeout of a request starts again whenever any of its processes works, up to this limit."""

    def stay_awake(self) -> None:
        """Let the worker run between requests too."""

    def move_to(self, cores: Sequence[int]) -> None:
        """Move the worker to these cores, with its threads and children."""

    def exit(self, timeout: float) -> int:
        """Let the worker end as a program does, and return the nanoseconds that this took. Raises Hung."""


class Launcher(Protocol):
    @property
    def threads(self) -> int:
        """The number of torch's threads in each worker."""

    def worker(
        self,
        launch: Launch,
        timeout: float,
        cores: Sequence[int] = (),
        ranks: World | None = None,
        preload: Preload | None = None,
    ) -> AbstractContextManager[Worker]:
        """Start a worker that has imported torch and nothing of a side. It is killed when the context ends.

        It is pinned to the cores, if any are given. With `ranks` it is that process group. It has also
        imported those libraries of `preload` that a fork can inherit.
        """

    def wait_until_ready(self, launches: Collection[Launch], preload: Preload | None = None) -> None:
        """Wait until workers of these launches can be started at once. Raises SetupError."""

    def generation(self, launches: Collection[Launch]) -> int | None:
        """How often all of their parents have been renewed. It is None where workers have no parent."""

    def renew(self, launches: Collection[Launch]) -> None:
        """Start new parents, whose workers share no memory layout with earlier ones. This ends any earlier worker."""

    def wait_for_ended_workers(self) -> None:
        """Wait until the workers that were killed have let go of what they held, such as a GPU's memory."""

    def borrow_cores(self, own: Sequence[int], taken: Sequence[int], count: int) -> AbstractContextManager[list[int]]:
        """Up to so many cores that are free just now, besides those that are taken. A run's own come first."""

    def pin_this_thread(self, cores: Sequence[int]) -> None: ...

    def interrupt(self) -> None:
        """Make every request, in whichever thread, raise KeyboardInterrupt."""

    def file(self, suffix: str) -> Path:
        """An unused path in the run's scratch folder."""

    def folder(self) -> AbstractContextManager[str]:
        """An empty folder that is removed when the context ends."""
