"""One side of one row, as it takes part in replicates and probes."""

import contextlib
import functools
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from torchtare.model import protocol
from torchtare.model.samples import Process, Slice
from torchtare.process.launcher import Failed, Skipped, Worker
from torchtare.sampling.pacing import Pace
from torchtare.sampling.setup import Setup

T = TypeVar("T")


@dataclass(eq=False)
class Participant:
    """`started` gives a copy that has a worker. Whatever goes wrong in that worker raises ParticipantFailed."""

    state: str
    runs_as: str
    """The state that its workers enter. It differs from `state` where the base's plain step stands in for it."""
    setup: Setup
    pace: Pace
    worker: Worker | None = None
    events_before: int = 0
    """The events that the worker had recorded by the end of its warm-up."""

    @property
    def side(self) -> str:
        return self.setup.side.role

    @functools.cached_property
    def row(self) -> str:
        return self.setup.group.name.row_id(self.state)

    @contextlib.contextmanager
    def started(self, cores: Sequence[int], *, counted: bool = False) -> Iterator["Participant"]:
        with contextlib.ExitStack() as stack:
            with self._taking_the_blame():
                worker = stack.enter_context(self.setup.opened(self.runs_as, cores=cores, counted=counted))
            yield replace(self, worker=worker)

    def ask(self, request: protocol.Request[T], timeout: float | None = None) -> T:
        assert self.worker
        with self._taking_the_blame():
            return self.worker.ask(request, timeout)

    def run_freely_on(self, cores: Sequence[int]) -> None:
        assert self.worker
        self.worker.run_freely_on(cores)

    def exit(self, timeout: float) -> int:
        assert self.worker
        with self._taking_the_blame():
            return self.worker.exit(timeout)

    def get_ready(self, warm_up: Sequence[int], seed: int = 0) -> None:
        """Set the workload up, and run so many steps in each request of the warm-up."""
        self.ask(protocol.SetUp(replace(self.setup.job, seed=seed), (self.runs_as,)))
        for steps in warm_up:
            self.ask(protocol.TimeSteps(steps))
        self.events_before = self._events() or 0

    def result(self, slices: list[Slice]) -> Process:
        return Process(self.side, self.state, slices, self._events())

    def finish(self, slices: list[Slice]) -> Process:
        process = self.result(slices)
        self.ask(protocol.CleanUp())
        return process

    def _events(self) -> int | None:
        events = self.ask(protocol.CountEvents()) if self.state == "active" else None
        return events if events is None else events - self.events_before

    @contextlib.contextmanager
    def _taking_the_blame(self) -> Iterator[None]:
        try:
            yield
        except Failed as error:
            raise ParticipantFailed(self, error) from None
        except Skipped as skip:
            error_now = Failed(f"it ran when it was verified, and later raised Skip: {skip}")
            raise ParticipantFailed(self, error_now) from None


class ParticipantFailed(Exception):
    def __init__(self, participant: Participant, error: Failed) -> None:
        self.participant = participant
        self.error = error


def shuffled_pairs(participants: Sequence[Participant], draw: random.Random) -> Iterator[list[Participant]]:
    """The participants of each row, with the rows and the sides both in a random order.

    A row's two sides are kept together, since their ratio is what a gate judges.
    """
    pairs = defaultdict(list)
    for participant in participants:
        pairs[participant.row].append(participant)
    for pair in draw.sample(list(pairs.values()), len(pairs)):
        yield draw.sample(pair, len(pair))
