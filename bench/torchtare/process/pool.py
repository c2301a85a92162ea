"""The launcher for Linux: it forks workers from parents that have already imported torch."""

import contextlib
import itertools
import os
import random
import tempfile
import time
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from torchtare.model.jobs import Launch, Library, Preload
from torchtare.process import cores as core_locks
from torchtare.process import scratch as scratch_folders
from torchtare.process.branches import Branches
from torchtare.process.launcher import Worker
from torchtare.process.parents import Parents
from torchtare.process.ranks import Ranks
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

    @property
    def threads(self) -> int:
        return self.parents.threads

    @contextlib.contextmanager
    def worker(
        self,
        launch: Launch,
        timeout: float,
        cores: Sequence[int] = (),
        ranks: int | None = None,
        preload: Preload | None = None,
    ) -> Iterator[Worker]:
        trunk, needs = self.parents.get(launch), None if launch.bare else self.parents.needs(launch)
        parent = self._branches.get(trunk, preload) if preload else trunk

        def foresee(libraries: tuple[Library, ...]) -> None:
            libraries = tuple(each for each in libraries if not each.is_torch)
            if preload and libraries and not preload.libraries:  # The next worker will want what this one imports.
                self._branches.foresee(trunk, preload._replace(libraries=libraries))

        def forked(share: list[int]) -> ForkedWorker:
            return ForkedWorker(parent, self.file("log"), share, timeout, needs, foresee)

        with contextlib.ExitStack() as stack:
            processes = [
                stack.enter_context(contextlib.closing(forked(each))) for each in _shared_out(cores, ranks or 1)
            ]
            yield Ranks(processes, str(self.file("rendezvous")), timeout) if ranks else processes[0]

    def wait_until_ready(self, launches: Collection[Launch], preload: Preload | None = None) -> None:
        trunks = [self.parents.get(launch) for launch in launches]  # All are started before any is awaited.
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

    def renew(self, launch: Launch, generation: int) -> None:
        self.parents.advance(launch, generation)

    def wait_for_ended_workers(self) -> None:
        self.parents.reap()
        self._branches.reap()

    def borrow_cores(self, own: Sequence[int], count: int) -> contextlib.AbstractContextManager[list[int]]:
        return core_locks.borrow(own, count)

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
