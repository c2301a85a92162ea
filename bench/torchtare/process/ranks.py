"""A worker that is several processes: each gets every request, and their answers are joined into one."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import TypeVar

from torchtare.errors import SetupError
from torchtare.model.jobs import Library, Refused, Rendezvous
from torchtare.model.protocol import At, Request
from torchtare.process.launcher import Failed, hung
from torchtare.process.parents import POLL_SECONDS
from torchtare.process.remote import Agents, RemoteWorker
from torchtare.process.workers import ForkedWorker, exit_together

T = TypeVar("T")

_SECONDS_FOR_A_RANK_TO_WAKE = 0.0005
"""Ranks begin a timed request at an agreed instant. A feature would count a barrier among its events."""
_MOST_STACKS = 16


class Ranks:
    def __init__(self, local: Sequence[ForkedWorker], rendezvous: Sequence[Rendezvous], timeout: float) -> None:
        self._local = local
        self._workers: Sequence[ForkedWorker | RemoteWorker] = local
        self._rendezvous = rendezvous
        self._timeout = timeout

    @property
    def libraries(self) -> dict[Library, float]:
        first, *others = (worker.libraries for worker in self._workers)
        return {library: seconds for library, seconds in first.items() if all(library in each for each in others)}

    @property
    def refused(self) -> set[Refused]:
        return {each for worker in self._local for each in worker.refused}

    def ask(self, request: Request[T], timeout: float | None = None) -> T:
        requests = [request.for_rank(rank, self._rendezvous[rank]) for rank in self._ranks]
        if request.is_timed:
            instant = time.monotonic() + self._lead()
            requests = [At(instant, each) for each in requests]
        try:
            answers = self._gather(requests, timeout or self._timeout)
        finally:
            # No rank is frozen before all have answered, since it may still have to send for the others.
            for worker in self._workers:
                worker.freeze()
        return request.join(answers) if len(answers) > 1 else answers[0]

    def wait_for_progress(self, most_seconds: float) -> None:
        """Only a program does, and that starts its own ranks."""

    def stay_awake(self) -> None:
        for worker in self._local:
            worker.stay_awake()

    def move_to(self, cores: Sequence[int]) -> None:
        for worker in self._local:
            worker.move_to(cores)

    def exit(self, timeout: float) -> int:
        return exit_together(self._local, timeout)

    def _lead(self) -> float:
        return _SECONDS_FOR_A_RANK_TO_WAKE * (1 + len(self._workers))

    def _name(self, rank: int) -> str:
        return f"rank {rank}"

    @property
    def _ranks(self) -> range:
        return range(len(self._workers))

    def _gather(self, requests: Sequence[Request[T]], timeout: float) -> list[T]:
        """The first rank to break ends the wait, since the others may be waiting for it."""
        values: dict[int, T] = {}
        deadline = time.monotonic() + timeout
        for rank, worker in enumerate(self._workers):
            with self._blaming(rank):
                worker.post(requests[rank])
        while pending := [rank for rank in self._ranks if rank not in values]:
            for rank in pending:
                with self._blaming(rank):
                    if reply := self._workers[rank].collect(POLL_SECONDS if rank == pending[0] else 0):
                        values[rank] = self._workers[rank].value_of(reply)
            if len(values) < len(self._workers) and time.monotonic() > deadline:
                late = [rank for rank in self._ranks if rank not in values][:_MOST_STACKS]
                raise hung(timeout, *(f"{self._name(rank)}:\n{self._workers[rank].stack()}" for rank in late))
        return [values[rank] for rank in self._ranks]

    @contextlib.contextmanager
    def _blaming(self, rank: int) -> Iterator[None]:
        """Name the rank that failed. One that dies makes its peers raise, and their errors may arrive first."""
        try:
            yield
        except Failed as error:
            time.sleep(POLL_SECONDS)
            deaths = ((other, worker.death()) for other, worker in enumerate(self._workers) if worker.has_died())
            rank, cause = next(deaths, (rank, error))
            raise Failed(f"{self._name(rank)}: {cause}") from None


class JobRanks(Ranks):
    """Ranks that span a torchrun job. The first is this process's own, and agents run the others."""

    def __init__(
        self, local: Sequence[ForkedWorker], remote: Sequence[RemoteWorker], agents: Agents, timeout: float
    ) -> None:
        """Waits until every agent has started its worker. Raises SetupError if one could not."""
        super().__init__(local, agents.meeting_places(), timeout)
        self._workers, self._remote, self._agents = [*local, *remote], remote, agents
        for rank, worker in enumerate(remote, 1):
            try:
                worker.result()
            except Failed as error:
                raise SetupError(f"{self._name(rank)}: {error}") from None

    def exit(self, timeout: float) -> int:
        for worker in self._remote:
            worker.let_exit(timeout)
        return max(super().exit(timeout), *(int(worker.result()) for worker in self._remote))

    def _lead(self) -> float:
        return self._agents.lead()

    def _name(self, rank: int) -> str:
        return self._agents.link.names.get(rank, "rank 0")
