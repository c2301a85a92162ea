"""Chooses the cores that timed workers take turns on."""

import contextlib
import math
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock
import psutil

_LOAD_SAMPLE_SECONDS = 0.05
"""Also the wait for a core's lock, which another run holds for less than this when it only checks the core."""


def available() -> int:
    """The cores that can be busy at once. A container may see many, and be throttled when it uses more than a few."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(min(visible, quota())))


def quota(root: Path = Path("/")) -> float:
    """Returns the cores' worth of time that this process's control group, and each one above it, allows."""
    groups, found = root / "sys/fs/cgroup", math.inf
    with contextlib.suppress(OSError):
        own = [Path(line.split(":", 2)[2].lstrip("/")) for line in (root / "proc/self/cgroup").read_text().splitlines()]
        for folder in {above for each in own for above in (each, *each.parents)}:
            first_version = [groups / "cpu" / folder / f"cpu.cfs_{name}_us" for name in ("quota", "period")]
            for files in ([groups / folder / "cpu.max"], first_version):
                with contextlib.suppress(OSError, ValueError):  # No limit is "max", or -1.
                    allowed, period = (int(word) for file in files for word in file.read_text().split())
                    found = min(found, allowed / period) if allowed > 0 else found
    return found


@contextlib.contextmanager
def claim(count: int) -> Iterator[list[int]]:
    """Hold the quietest cores, preferring those that no other run holds. There are none where nothing can be pinned."""
    if not hasattr(os, "sched_getaffinity"):
        yield []
        return
    allowed, count = os.sched_getaffinity(0), min(count, available())
    load = dict(enumerate(psutil.cpu_percent(interval=_LOAD_SAMPLE_SECONDS, percpu=True)))
    ranked = sorted(allowed, key=lambda core: (load.get(core, 0), -core))
    free: list[int] = []
    with contextlib.ExitStack() as locks:
        for core in ranked:
            if len(free) < count:
                with contextlib.suppress(filelock.Timeout):
                    locks.enter_context(_lock("core", core).acquire(timeout=_LOAD_SAMPLE_SECONDS))
                    free.append(core)
        yield [*free, *(core for core in ranked if core not in free)][:count]


@contextlib.contextmanager
def borrow(own: Sequence[int], taken: Sequence[int], count: int) -> Iterator[list[int]]:
    """Up to so many cores that are no hyperthread of a taken one, or of each other. A run's own come first.

    Another run can still claim a borrowed core, and has it to itself once this loan ends.
    """
    lent: list[int] = []
    count = min(count, available() - len(taken))
    with contextlib.ExitStack() as locks:
        for core in dict.fromkeys([*own, *sorted(os.sched_getaffinity(0))]):
            if len(lent) < count and _physical(core) not in map(_physical, (*taken, *lent)):
                with contextlib.suppress(filelock.Timeout):
                    if core not in own:
                        with _lock("core", core).acquire(blocking=False):
                            locks.enter_context(_lock("loan", core).acquire(blocking=False))
                    lent.append(core)
        yield lent


def _lock(kind: str, core: int) -> filelock.BaseFileLock:
    return filelock.FileLock(Path(tempfile.gettempdir(), f"torchtare-{os.getuid()}-{kind}-{core}.lock"))


def _physical(core: int) -> bytes | None:
    """A key that the hyperthreads of one core share. Where the kernel does not tell, all cores share it."""
    with contextlib.suppress(OSError):
        return Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list").read_bytes()
    return None
