"""Times each import, as `python -X importtime` does, but only for a while and without other programs' time."""

import contextlib
import importlib._bootstrap
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from torchtare.model.samples import ModuleImport

OF_TORCH: dict[str, ModuleImport] = {}
"""What `import torch` loaded in the parent, from which a worker inherits this record."""
_SCHEDSTAT = "/proc/thread-self/schedstat"


@contextlib.contextmanager
def timed(found: dict[str, ModuleImport]) -> Iterator[None]:
    """Adds each module that this thread loads to `found`."""
    machinery: Any = importlib._bootstrap
    find_and_load, thread = machinery._find_and_load, threading.get_ident()
    importers: list[str | None] = [None]
    inside = [0]

    def clocked(name: str, *args: Any) -> Any:
        if threading.get_ident() != thread:
            return find_and_load(name, *args)
        importers.append(name)
        inside.append(0)
        start = now()
        try:
            return find_and_load(name, *args)
        finally:
            whole = now() - start
            importers.pop()
            own = whole - inside.pop()
            inside[-1] += whole
            # A module can be asked for again, as a package's own import asks for the submodule that began it.
            earlier = found.get(name, ModuleImport(None, 0))
            found[name] = ModuleImport(importers[-1], earlier.nanoseconds + own)

    with _clock() as now:
        machinery._find_and_load = clocked
        try:
            yield
        finally:
            machinery._find_and_load = find_and_load


@contextlib.contextmanager
def _clock() -> Iterator[Callable[[], int]]:
    """A clock that stands still while this thread waits for a core, where the kernel counts that."""
    if not os.path.exists(_SCHEDSTAT):
        yield time.perf_counter_ns
        return
    with open(_SCHEDSTAT, "rb") as counters:
        yield lambda: time.perf_counter_ns() - int(os.pread(counters.fileno(), 128, 0).split()[1])
