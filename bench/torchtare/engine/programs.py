"""A program is one state of one side. A trial starts a fresh process of each of its programs."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from torchtare.engine.inspection import Inspection
from torchtare.engine.pace import MIN_WARM_UP, Pace
from torchtare.engine.setup import Setup
from torchtare.model import protocol
from torchtare.model.jobs import Launch
from torchtare.model.samples import Key, Process
from torchtare.process.launcher import Failed, Skipped, Worker

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Program:
    state: str
    runs_as: str
    """The state that its processes enter. It differs from `state` where the base's plain step stands in for it."""
    setup: Setup
    inspection: Inspection
    pace: Pace
    """Programs with equal paces take the same steps."""
    scale: float = 1
    """The samples of the step that the row reports, over those of its own step."""

    @property
    def key(self) -> Key:
        return self.setup.side.role, self.state

    @property
    def launch(self) -> Launch:
        return self.setup.launch(self.runs_as)

    @contextlib.contextmanager
    def started(self, cores: Sequence[int]) -> Iterator["Member"]:
        with contextlib.ExitStack() as stack:
            with self.taking_the_blame():
                worker = stack.enter_context(self.setup.opened(self.runs_as, cores=cores))
            yield Member(self, worker, Process(*self.key, [], scale=self.scale))

    @contextlib.contextmanager
    def taking_the_blame(self) -> Iterator[None]:
        try:
            yield
        except Failed as error:
            raise ProgramFailed(self, error) from None
        except Skipped as skip:
            raise ProgramFailed(self, Failed(f"it ran when it was inspected, and later raised Skip: {skip}")) from None


class ProgramFailed(Exception):
    def __init__(self, program: Program, error: Failed) -> None:
        self.program = program
        self.error = error


@dataclass(eq=False)
class Member:
    """A live process of a program, with the samples that it has given. What goes wrong in it raises ProgramFailed."""

    program: Program
    worker: Worker
    samples: Process

    def ask(self, request: protocol.Request[T], timeout: float | None = None) -> T:
        with self.program.taking_the_blame():
            return self.worker.ask(request, timeout)

    def set_up(self, seed: int = 0) -> int:
        """Returns the nanoseconds that it took."""
        setup = self.program.setup
        with self.program.taking_the_blame():
            return setup.set_up(self.worker, replace(setup.job, seed=seed), (self.program.runs_as,))

    def warm_up(self, done: int = 0) -> None:
        """The first steps may compile, so each has a timeout of its own. `done` have been taken already."""
        pace = self.program.pace
        for steps in [1] * (MIN_WARM_UP - done) + pace.runs(pace.whole(pace.warm_up) - MIN_WARM_UP):
            self.ask(protocol.TimeSteps(steps))
