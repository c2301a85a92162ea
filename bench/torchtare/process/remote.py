"""Rank 0's handles on the workers that the agents of a torchrun job run for it."""

import collections
import contextlib
import itertools
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from torchtare.model import messages
from torchtare.model.jobs import JobStore, Library
from torchtare.model.protocol import At, Reply, Request
from torchtare.process.launcher import Failed, Hung, Skipped
from torchtare.process.link import Link
from torchtare.process.parents import POLL_SECONDS

_SECONDS_BETWEEN_CLOCK_READINGS = 20
"""Two machines' clocks drift apart by up to a millisecond in that time."""
READINGS_OF_A_CLOCK = 4
_SECONDS_FOR_A_STACK = 5
_TURNS_REMEMBERED = 16
_MARGIN, _MARGIN_SECONDS = 1.25, 0.001


class Agents:
    """The other processes of the job, once each has said hello."""

    def __init__(self, link: Link, hellos: Mapping[int, messages.Hello], stopping: threading.Event) -> None:
        """`hellos` has rank 0's own too."""
        self.link = link
        self.stopping = stopping
        self.offsets: dict[int, float] = {}
        """How far each agent's monotonic clock is ahead of ours."""
        self._hellos = hellos
        self._clocks_read = -float("inf")
        self._numbers = itertools.count()
        self._sent = 0.0
        self._delays: collections.deque[float] = collections.deque(maxlen=_TURNS_REMEMBERED)

    @contextlib.contextmanager
    def workers(self, order: messages.Open) -> Iterator[list["RemoteWorker"]]:
        """Has each agent start a worker, whose first `result` says that it is ready."""
        self._read_the_clocks()
        number = next(self._numbers)
        try:
            for rank in self.link.peers:
                self.link.send(rank, replace(order, worker=number))
            yield [RemoteWorker(self, rank, number) for rank in self.link.peers]
        finally:
            for rank in self.link.peers:
                self.link.send(rank, messages.Close(number))

    def meeting_places(self) -> list[JobStore]:
        """Returns where each rank finds the others of a new process group."""
        seat = self.link.seat
        prefix = f"torchtare/group-{uuid.uuid4().hex}"
        store = seat.variables["MASTER_ADDR"], seat.number("MASTER_PORT"), prefix
        return [JobStore(*store, each.local_rank, each.local_size) for _, each in sorted(self._hellos.items())]

    def lead(self) -> float:
        """Returns how far ahead to set the start of a turn that is announced now, so that all ranks hear in time.

        It goes by the last turns. One slow delivery among them is passed over.
        """
        delays = sorted(self._delays)[-2:] or [_MARGIN_SECONDS * len(self._hellos)]
        self._sent = time.monotonic()
        self._delays.append(0)
        return _MARGIN * delays[0] + _MARGIN_SECONDS

    def note_delivery(self, rank: int, begun: float) -> None:
        self._delays[-1] = max(self._delays[-1], begun - self.offsets[rank] - self._sent)

    def _read_the_clocks(self) -> None:
        """As in NTP, an agent is taken to have read its clock halfway through the quickest round trip."""
        if time.monotonic() < self._clocks_read + _SECONDS_BETWEEN_CLOCK_READINGS:
            return
        for rank in self.link.peers:
            trips = []
            for _ in range(READINGS_OF_A_CLOCK):
                clock, sent = RemoteWorker(self, rank, next(self._numbers)), time.monotonic()
                self.link.send(rank, messages.ReadClock(clock.number))
                theirs, now = clock.result(), time.monotonic()
                trips.append((now - sent, theirs - (sent + now) / 2))
            self.offsets[rank] = min(trips)[1]
        self._clocks_read = time.monotonic()


class RemoteWorker:
    """It offers what `Ranks` needs of a `ForkedWorker`."""

    def __init__(self, agents: Agents, rank: int, number: int) -> None:
        self.number = number
        self.libraries: dict[Library, float] = {}
        self._agents = agents
        self._rank = rank
        self._last: messages.Answer | None = None
        self._is_timed = False

    def post(self, request: Request[Any]) -> None:
        self._is_timed = isinstance(request, At)
        if isinstance(request, At):
            request = replace(request, instant=request.instant + self._agents.offsets[self._rank])
        self._agents.link.send(self._rank, messages.Ask(self.number, request))

    def collect(self, seconds: float) -> Reply | None:
        if self._agents.stopping.is_set():
            raise KeyboardInterrupt
        answer = self._agents.link.receive(self._rank, seconds)
        if answer is None or answer.worker != self.number:  # A worker that was given up on may answer late.
            return None
        if self._is_timed and answer.begun:
            self._agents.note_delivery(self._rank, answer.begun)
        self._last, self._is_timed, self.libraries = answer, False, answer.libraries or self.libraries
        reply: Reply = answer.reply
        return reply

    def value_of(self, reply: Reply) -> Any:
        if reply.kind == "value":
            return reply.value
        raise (Skipped if reply.kind == "skip" else Hung if self._last and self._last.hung else Failed)(reply.value)

    def result(self) -> Any:
        """Waits for the answer to an order whose time the agent limits. A lost agent interrupts the wait."""
        while (reply := self.collect(POLL_SECONDS)) is None:
            pass
        return self.value_of(reply)

    def let_exit(self, timeout: float) -> None:
        self._agents.link.send(self._rank, messages.LetExit(self.number, timeout))

    def freeze(self) -> None:
        """The agent does this when it gets an order for another worker, which saves a message in every turn."""

    def has_died(self) -> bool:
        self.collect(0)
        return bool(self._last and self._last.died)

    def death(self) -> Failed:
        return Failed(self._last.reply.value if self._last else "the worker died")

    def stack(self) -> str:
        self._agents.link.send(self._rank, messages.ReadStack(self.number))
        reply = self.collect(_SECONDS_FOR_A_STACK)
        return reply.value if reply and isinstance(reply.value, str) else ""
