"""Times a run of steps, and reads the scheduler's account of it."""

import itertools
import os
import resource
import time
from collections.abc import Callable

from torchtare.feature import Step
from torchtare.model.samples import Slice, Usage

_SCHEDSTAT = "/proc/thread-self/schedstat"


def time_steps(
    step: Step,
    steps: int,
    synchronize: Callable[[], None],
    account: Callable[[], Usage | None],
    now: Callable[[], int] = time.perf_counter_ns,
) -> Slice:
    """The device is idle when the clock starts and when it stops, and never made to wait in between."""
    repeats = itertools.repeat(None, steps)
    synchronize()
    before = account()
    start = now()
    for _ in repeats:
        step()
    enqueued = now()
    synchronize()
    end = now()
    after = account()
    usage = Usage(*(b - a for a, b in zip(before, after, strict=True))) if before and after else None
    return Slice(steps, end - start, enqueued - start, usage)


def usage_so_far() -> Usage | None:
    """None while there is a child process, whose turns on the core would look like a stranger's."""
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        with open(_SCHEDSTAT, "rb") as file:
            queued = int(file.read().split()[1])
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        process = time.process_time_ns() + round((children.ru_utime + children.ru_stime) * 1e9)
        return Usage(
            time.thread_time_ns(), process, queued, resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
        )
    return None


def usage_is_sound() -> bool:
    """Whether this kernel counts a sleep and has a fine CPU clock. Some sandboxes only pretend to."""
    if not os.path.exists(_SCHEDSTAT):
        return False
    before = usage_so_far()
    time.sleep(0.0002)
    after = usage_so_far()
    if before is None or after is None:
        return False
    return after.waits > before.waits and 0 < after.thread_cpu - before.thread_cpu < 1_000_000
