"""Measures how much of the machine other programs use while a run goes on."""

import contextlib
import os
import time
from typing import NamedTuple

import psutil

_NOT_WORK = ("idle", "iowait", "guest", "guest_nice")
"""The last two are already part of other counters."""
_LEAST_SECONDS = 1
"""The system counts in ticks of 10 ms, so a shorter span tells nothing."""


class Reading(NamedTuple):
    """Seconds so far."""

    wall: float
    """The wall clock, once for each core that the run may use."""
    busy: float
    """All work on those cores, and what a hypervisor took from them."""
    own: float


def read() -> Reading:
    times = psutil.cpu_times(percpu=True)
    allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(len(times))
    cores = [each._asdict() for core, each in enumerate(times) if core in allowed]
    busy = sum(seconds for each in cores for kind, seconds in each.items() if kind not in _NOT_WORK)
    own = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with contextlib.suppress(psutil.Error):
            own += sum(process.cpu_times()[:4])  # These include the children that it has reaped.
    return Reading(time.monotonic() * len(cores), busy, own)


def busy_share(before: Reading, after: Reading) -> float | None:
    """Returns the share of the cores' time that went to others, or None where the system does not count even ours."""
    wall, busy, own = (later - earlier for earlier, later in zip(before, after, strict=True))
    return min(1, max(0, busy - own) / wall) if wall > _LEAST_SECONDS and busy > own / 2 else None
