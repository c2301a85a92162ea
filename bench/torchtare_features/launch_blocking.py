"""CUDA_LAUNCH_BLOCKING=1, under which each launch waits for its kernel."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

import torchtare
from torchtare.feature import Step
from torchtare.model.jobs import Launch
from torchtare.model.traces import Entry
from torchtare_features.profiler_cuda import ProfilerCuda

_LONG_KERNEL_CYCLES = 100_000_000
"""A kernel of this many cycles runs for about 50 ms."""


class LaunchBlocking(torchtare.Feature):
    """An event is one kernel or copy, in a process where a long kernel was seen to hold up its launch."""

    _needs_cuda = True
    _fires_on = "a step that launches a kernel"

    def active(self) -> AbstractContextManager[None]:
        return nullcontext()

    def events(self) -> int:
        return self._kernels.events() if self._blocks else 0

    @contextmanager
    def _listener(self) -> Iterator[None]:
        torch.cuda._sleep(_LONG_KERNEL_CYCLES)
        self._blocks = torch.cuda.current_stream().query()
        self._kernels = ProfilerCuda()
        with self._kernels.active():
            yield

    def _entries(self, step: Step) -> list[Entry]:
        return self._kernels._entries(step)

    def _launches(self) -> dict[str, Launch | str]:
        return {"active": Launch((("CUDA_LAUNCH_BLOCKING", "1"),))}
