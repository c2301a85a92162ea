"""Runs one rank of each worker that spans a torchrun job, on the orders of rank 0."""

import contextlib
import functools
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol

from torchtare.errors import SetupError
from torchtare.model import messages
from torchtare.model.jobs import Library
from torchtare.model.protocol import Reply
from torchtare.process.launcher import Failed, Hung, Skipped
from torchtare.process.link import Link
from torchtare.process.parents import POLL_SECONDS
from torchtare.process.pool import WorkerPool
from torchtare.process.workers import ForkedWorker


class Vetting(Protocol):
    def vetted(self, order: object) -> Any:
        """Returns the order as it may be carried out. Raises SetupError."""

    def learn(self, request: object, answer: Any, libraries: dict[Library, float]) -> None:
        """Takes in what a worker on this machine has answered and imported, which later orders may refer to."""


@dataclass
class _Open:
    process: ForkedWorker
    closing: contextlib.ExitStack


class Agent:
    def __init__(self, link: Link, pool: WorkerPool, cores: list[int], vetting: Vetting) -> None:
        self._vetting = vetting
        self._request: object = None
        self._link = link
        self._pool = pool
        self._cores = cores
        self._workers: dict[int, _Open] = {}
        self._awake: int | None = None
        """It stays awake after it has answered, since it may still have to send for the other ranks."""
        self._asked: tuple[int, float] | None = None
        """The worker whose answer is due, and when it was asked."""

    def serve(self) -> NoReturn:
        """It ends only by an interruption, which the link causes when the job is over."""
        try:
            while True:
                if self._asked:
                    self._answering(self._asked[0], self._collect)
                if received := self._link.receive(0, 0 if self._asked else POLL_SECONDS):
                    order = self._vetting.vetted(received)
                    self._answering(order.worker, functools.partial(self._carry_out, order))
        finally:
            for each in self._workers.values():
                each.closing.close()

    def _answering(self, number: int, task: Callable[[], Reply | None]) -> None:
        is_hung = False
        try:
            if (reply := task()) is None:
                return
        except Skipped as skip:
            reply = Reply("skip", str(skip))
        except (Failed, SetupError) as error:
            reply, is_hung = Reply("error", str(error)), isinstance(error, Hung)
        process = self._workers[number].process if number in self._workers else None
        begun, self._asked = self._asked[1] if self._asked else 0, None
        has_died = bool(process and reply.kind == "error" and process.has_died())
        libraries = process.libraries if process else None
        self._link.send(0, messages.Answer(number, reply, begun, libraries, has_died, is_hung))

    def _collect(self) -> Reply | None:
        assert self._asked
        process = self._workers[self._asked[0]].process
        if (reply := process.collect(POLL_SECONDS)) is None:
            return None
        value = process.value_of(reply)
        self._vetting.learn(self._request, value, process.libraries)
        return Reply("value", value)

    def _carry_out(self, order: Any) -> Reply | None:
        self._asked = None  # Rank 0 gives no other order until it has the answer, or has given up on it.
        if self._awake != order.worker and self._awake in self._workers:
            self._workers[self._awake].process.freeze()
        self._awake = order.worker
        match order:
            case messages.ReadClock():
                return Reply("value", time.monotonic())
            case messages.Open():
                self._open(order)
                return Reply("value", None)
            case messages.Ask(number, request):
                self._workers[number].process.post(request)
                self._asked, self._request = (number, time.monotonic()), request
            case messages.ReadStack(number):
                return Reply("value", self._workers[number].process.stack())
            case messages.LetExit(number, timeout):
                return Reply("value", self._workers[number].process.exit(timeout))
            case messages.Close(number) if number in self._workers:
                self._workers.pop(number).closing.close()
        return None

    def _open(self, order: messages.Open) -> None:
        self._pool.wait_for_ended_workers()
        self._pool.parents.advance(order.launch, order.generation)
        closing = contextlib.ExitStack()
        starting = self._pool.processes(order.launch, order.timeout, [self._cores[: order.cores]], order.preload)
        self._workers[order.worker] = _Open(closing.enter_context(starting)[0], closing)
