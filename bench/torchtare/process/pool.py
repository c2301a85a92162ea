"""The launcher. It forks workers from parents that have already imported torch, or else spawns them."""

import contextlib
import itertools
import os
import random
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from torchtare.model import messages
from torchtare.model.jobs import Launch, Library, Preload, World
from torchtare.model.plan import USUAL_START_METHOD, Settings
from torchtare.process import cores as core_locks
from torchtare.process import scratch as scratch_folders
from torchtare.process.branches import Branches
from torchtare.process.launcher import Worker
from torchtare.process.parents import Parent, Parents
from torchtare.process.ranks import JobRanks, Ranks
from torchtare.process.remote import Agents
from torchtare.process.spawned import Spawned
from torchtare.process.workers import ForkedWorker
from torchtare.sides import caches


class WorkerPool:
    """Implements `Launcher`, which says what each method does."""

    def __init__(self, scratch: Path) -> None:
        self.parents = Parents(scratch, caches.folder("bytecode"))
        self._branches = Branches(scratch)
        self.scratch = scratch
        self.opened = time.time()
        self._numbers = itertools.count()
        self._spawns = USUAL_START_METHOD == "spawn"
        self.agents: Agents | None = None
        """The other processes of a torchrun job, if this is its rank 0."""

    def configure(self, settings: Settings, launches: Collection[Launch]) -> None:
        """Ends any parent that was started ahead of the settings, unless it suits them and one of the launches."""
        self._spawns = settings.start_method == "spawn"
        # A build may install packages, which a parent that started before it would not find.
        self.parents.keep(() if settings.build or self._spawns else launches, settings.threads)

    def warm_up(self, launch: Launch) -> None:
        """Begins to import torch for the launch's workers, and returns at once."""
        if not self._spawns:
            self.parents.get(launch)

    @property
    def threads(self) -> int:
        return self.parents.threads

    @contextlib.contextmanager
    def worker(
        self,
        launch: Launch,
        timeout: float,
        cores: Sequence[int] = (),
        ranks: World | None = None,
        preload: Preload | None = None,
    ) -> Iterator[Worker]:
        if ranks and ranks.spans_the_job:
            assert self.agents
            order = messages.Open(0, launch, timeout, len(cores), preload, self.parents.generation(launch))
            with self.agents.workers(order) as remote, self.processes(launch, timeout, [list(cores)], preload) as local:
                yield JobRanks(local, remote, self.agents, timeout)
        else:
            with self.processes(launch, timeout, _shared_out(cores, ranks.size if ranks else 1), preload) as local:
                yield Ranks(local, [str(self.file("rendezvous"))] * len(local), timeout) if ranks else local[0]

    @contextlib.contextmanager
    def processes(
        self, launch: Launch, timeout: float, shares: list[list[int]], preload: Preload | None
    ) -> Iterator[list[ForkedWorker]]:
        """Starts a process on each share of the cores."""
        with contextlib.ExitStack() as stack:
            parents: list[Parent | Spawned]
            if self._spawns:
                unshared = (stack.enter_context(contextlib.closing(self.parents.unshared(launch))) for _ in shares)
                parents, needs, preload = list(map(Spawned, unshared)), None, None
            else:
                trunk, needs = self.parents.get(launch), None if launch.bare else self.parents.needs(launch)
                parents = [self._branches.get(trunk, preload) if preload else trunk] * len(shares)

            def foresee(libraries: tuple[Library, ...]) -> None:
                libraries = tuple(each for each in libraries if not each.is_torch)
                if preload and libraries and not preload.libraries:  # The next worker will want what this one imports.
                    self._branches.foresee(trunk, preload._replace(libraries=libraries))

            started = (
                ForkedWorker(parent, self.file("log"), share, timeout, needs, foresee, launch.sandbox)
                for parent, share in zip(parents, shares, strict=True)
            )
            yield [stack.enter_context(contextlib.closing(each)) for each in started]

    def wait_until_ready(self, launches: Collection[Launch], preload: Preload | None = None) -> None:
        # All are started before any is awaited.
        trunks = [] if self._spawns else [self.parents.get(launch) for launch in launches]
        for trunk in trunks:
            trunk.wait_until_ready()
            if preload and preload.libraries:
                self._branches.start(trunk, preload)
        if preload:
            for trunk in trunks:
                self._branches.get(trunk, preload)

    def start_over(self, obsolete: Path) -> None:
        """Gets ready for other sides. A parent holds no side's code, so it stays unless its torch is in that folder."""
        self._branches.close()
        self.parents.end_those_in(obsolete)

    def generation(self, launches: Collection[Launch]) -> int | None:
        return None if self._spawns else min(map(self.parents.generation, launches))

    def renew(self, launches: Collection[Launch]) -> None:
        for launch in launches:
            self.parents.advance(launch, self.parents.generation(launch) + 1)

    def wait_for_ended_workers(self) -> None:
        self.parents.reap()
        self._branches.reap()

    def borrow_cores(
        self, own: Sequence[int], taken: Sequence[int], count: int
    ) -> contextlib.AbstractContextManager[list[int]]:
        return core_locks.borrow(own, taken, count)

    def pin_this_thread(self, cores: Sequence[int]) -> None:
        if cores:
            os.sched_setaffinity(0, cores)

    def interrupt(self) -> None:
        self.parents.stopping.set()

    def close(self) -> None:
        self.parents.close()
        self._branches.close()

    def file(self, suffix: str) -> Path:
        return self.scratch / f"{next(self._numbers)}.{suffix}"

    def folder(self) -> contextlib.AbstractContextManager[str]:
        return tempfile.TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True)


@contextlib.contextmanager
def open_pool() -> Iterator[WorkerPool]:
    with scratch_folders.opened() as scratch:
        pool = WorkerPool(scratch)
        with contextlib.closing(pool):
            yield pool


def _shared_out(cores: Sequence[int], ranks: int) -> list[list[int]]:
    """Deal the cores at random, so that a slow core is not always the same rank's.

    Where they do not divide evenly, every rank may use all of them.
    """
    if ranks == 1 or len(cores) % ranks:
        return [list(cores)] * ranks
    shuffled = random.sample(cores, len(cores))
    return [shuffled[rank::ranks] for rank in range(ranks)]
