"""Chooses the cores that all timed workers take turns on."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock
import psutil


def available() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def claim(count: int) -> Iterator[list[int]]:
    """The quietest cores that no other run holds, or else the quietest. Empty where nothing can be pinned."""
    if not hasattr(os, "sched_getaffinity"):
        yield []
        return
    allowed = os.sched_getaffinity(0)
    load = dict(enumerate(psutil.cpu_percent(interval=0.05, percpu=True)))
    ranked = sorted(allowed, key=lambda core: (load.get(core, 0), -core))
    free: list[int] = []
    with contextlib.ExitStack() as locks:
        for core in ranked:
            if len(free) < count:
                lock = filelock.FileLock(Path(tempfile.gettempdir(), f"torchtare-{os.getuid()}-core-{core}.lock"))
                with contextlib.suppress(filelock.Timeout):
                    locks.enter_context(lock.acquire(blocking=False))
                    free.append(core)
        yield [*free, *(core for core in ranked if core not in free)][:count]
