"""Runs replicates at the same time, each on cores of its own."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

import psutil

from torchtare.process import cores
from torchtare.sampling.setup import Setup
from torchtare.verify.dry_run import DryRun

T = TypeVar("T")

_MOST_MEMORY = 1 << 30
"""For the processes of one lane. Free memory alone will not do, since it ignores a container's limit."""


def can_overlap(trials: Sequence[DryRun], timeout: float) -> bool:
    """Whether processes like these can set up at the same time, and step beside another replicate, unharmed.

    Where a replicate is one process, nothing has shown that two copies of the workload can exist at once.
    """
    room = min(_MOST_MEMORY, psutil.virtual_memory().available / 4)
    fits = sum(trial.loaded.memory for trial in trials) < room
    in_time = sum(trial.pace.start_up for trial in trials) < timeout / 4
    return len(trials) > 1 and fits and in_time and all(each.only_computes and not each.reached_out for each in trials)


@contextlib.contextmanager
def opened(setup: Setup, wanted: int) -> Iterator[list[list[int]]]:
    """The cores of each lane that can be had just now."""
    if (more := min(wanted, setup.bench.lanes) - 1) > 0:
        with cores.borrow(setup.bench.cores, more) as borrowed:
            yield [[core] for core in borrowed]
    else:
        yield [setup.cores]


def side_by_side(
    task: Callable[[Sequence[int]], T], lanes: Sequence[Sequence[int]], stopping: threading.Event
) -> list[Future[T]]:
    """The task's outcome on each lane. An interruption sets `stopping`, on which the tasks have to end."""

    def on_lane(lane: Sequence[int]) -> T:
        if lane:  # This thread runs between its own workers' turns, and so never during another lane's.
            os.sched_setaffinity(0, lane)
        return task(lane)

    with ThreadPoolExecutor(len(lanes)) as pool:
        try:
            outcomes = [pool.submit(on_lane, lane) for lane in lanes]
            wait(outcomes)
        except KeyboardInterrupt:
            stopping.set()
            raise
    return outcomes
