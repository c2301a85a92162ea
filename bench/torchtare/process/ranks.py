"""A worker that is several processes: each gets every request, and their answers are joined into one."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from multiprocessing import connection
from typing import Any

from torchtare.model.samples import Slice
from torchtare.process import joining
from torchtare.process.parents import POLL
from torchtare.process.workers import Failed, Worker, hung

_TIMED = ("first_step", "time", "time_each", "time_host", "profile_functions", "profile_operators")
_HEAD_START = 0.0005
"""Seconds for each rank to wake. A barrier would do as well, but a feature would count it among its events."""


class Ranks:
    def __init__(self, workers: Sequence[Worker], rendezvous: str, timeout: float) -> None:
        self._workers = workers
        self._rendezvous = rendezvous
        self._timeout = timeout

    def ask(self, method: str, *args: Any, timeout: float | None = None) -> Any:
        if method == "time" and args[2:] and args[2]:
            return self._lasting(args[0], args[2])
        requests = [(method, self._for_rank(rank, *args) if method == "start" else args) for rank in self._ranks]
        if method in _TIMED:
            instant = time.monotonic() + _HEAD_START * (1 + len(requests))
            requests = [("at", (instant, *request)) for request in requests]
        try:
            return joining.joined(method, self._gather(requests, timeout or self._timeout))
        finally:
            # Only now, since a rank that has answered may still have to send for the others.
            for worker in self._workers:
                worker.freeze()

    @property
    def _ranks(self) -> range:
        return range(len(self._workers))

    def _for_rank(self, rank: int, job: Any, states: tuple[str, ...]) -> tuple[Any, ...]:
        prepared = job.prepared and job.prepared[rank]
        return replace(job, rank=rank, rendezvous=self._rendezvous, prepared=prepared), states

    def _lasting(self, steps: int, seconds: float) -> Slice:
        """Ranks that each watched their own clock would stop after different steps, and deadlock."""
        pieces: list[Slice] = []
        while sum(piece.wall for piece in pieces) < seconds * 1e9:
            pieces.append(self.ask("time", max(steps, sum(piece.steps for piece in pieces))))
        steps, wall, enqueue = map(sum, zip(*((each.steps, each.wall, each.enqueue) for each in pieces), strict=True))
        return Slice(steps, wall, enqueue, 0, 0, None)

    def _gather(self, requests: Sequence[tuple[str, Any]], timeout: float) -> list[Any]:
        """The first rank to break ends the wait, since the others may be waiting for it."""
        values: dict[int, Any] = {}
        deadline = time.monotonic() + timeout
        for rank, worker in enumerate(self._workers):
            with self._blaming(rank):
                worker.post(*requests[rank])
        while pending := [rank for rank in self._ranks if rank not in values]:
            connection.wait([self._workers[rank].fileno() for rank in pending], POLL)
            for rank in pending:
                with self._blaming(rank):
                    if reply := self._workers[rank].collect(0):
                        values[rank] = self._workers[rank].value_of(reply)
            if len(values) < len(self._workers) and time.monotonic() > deadline:
                stacks = (f"rank {rank}:\n{self._workers[rank].stack()}" for rank in self._ranks if rank not in values)
                raise hung(timeout, *stacks)
        return [values[rank] for rank in self._ranks]

    @contextlib.contextmanager
    def _blaming(self, rank: int) -> Iterator[None]:
        """A rank that dies makes its peers raise, and they may be heard first."""
        try:
            yield
        except Failed as error:
            time.sleep(POLL)
            deaths = ((other, worker.death()) for other, worker in enumerate(self._workers) if worker.has_died())
            rank, cause = next(deaths, (rank, error))
            raise Failed(f"rank {rank}: {cause}") from None
