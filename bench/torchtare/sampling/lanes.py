"""Runs replicates at the same time, each on cores of its own."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

from torchtare.process.launcher import Launcher
from torchtare.sampling.setup import Setup

T = TypeVar("T")


@contextlib.contextmanager
def opened(setup: Setup, wanted: int) -> Iterator[list[list[int]]]:
    """The cores of each lane that can be had just now. There is always one lane."""
    context = setup.context
    if (more := min(wanted, context.lanes) - 1) > 0:
        with context.launcher.borrow_cores(context.cores, more) as borrowed:
            yield [[core] for core in borrowed] or [[]]
    else:
        yield [setup.cores]


def side_by_side(
    task: Callable[[Sequence[int]], T], lanes: Sequence[Sequence[int]], launcher: Launcher
) -> list[Future[T]]:
    """Run the task on each lane, and return the outcomes. An interruption is passed on to the lanes' requests."""

    def on_lane(lane: Sequence[int]) -> T:
        # This thread then runs between the turns of its own workers, and never during another lane's.
        launcher.pin_this_thread(lane)
        return task(lane)

    with ThreadPoolExecutor(len(lanes)) as pool:
        try:
            outcomes = [pool.submit(on_lane, lane) for lane in lanes]
            wait(outcomes)
        except KeyboardInterrupt:
            launcher.interrupt()
            raise
    return outcomes
