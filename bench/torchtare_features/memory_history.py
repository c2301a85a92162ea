"""The CUDA allocator's history, from which memory snapshots are made."""

from collections.abc import Iterator
from contextlib import contextmanager

from torch.cuda import memory

from torchtare_features.logged import Logged


class MemoryHistory(Logged):
    """An event is one allocation. Stacks are Python's alone, since naming C++ frames can take minutes."""

    _needs_cuda = True
    _fires_on = "a step that allocates a tensor on the GPU"

    @contextmanager
    def active(self) -> Iterator[None]:
        memory._record_memory_history(stacks="python")
        yield
        memory._record_memory_history(None)

    def _collect(self) -> None:
        """Reads the history, then stops and restarts it, which empties it."""
        traces = memory._snapshot()["device_traces"]
        self._log += [f"alloc {each['size']} bytes" for trace in traces for each in trace if each["action"] == "alloc"]
        memory._record_memory_history(None)
        memory._record_memory_history(stacks="python")
