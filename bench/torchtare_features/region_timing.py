"""The two usual ways to time a region on a GPU. The region is the whole step, and an event is one timing."""

import time
from abc import abstractmethod
from collections import deque
from contextlib import AbstractContextManager

import torch

from torchtare.feature import Step
from torchtare.model.traces import Entry
from torchtare.taps import names
from torchtare_features.logged import Logged


class _RegionTiming(Logged):
    _needs_cuda = True
    _timing = False

    @abstractmethod
    def _timed(self, step: Step) -> object: ...

    def active(self) -> AbstractContextManager[None]:
        return names.assigned(self, "_timing", True)

    def wrap(self, step: Step) -> Step:
        return (lambda: self._timed(step)) if self._timing else step

    def _entry(self, item: float) -> Entry:
        return Entry(f"the step took {item:.3g} ms")


class SynchronizeTiming(_RegionTiming):
    """Times the region with the host's clock, and synchronizes the device at both ends."""

    def _timed(self, step: Step) -> object:
        torch.cuda.synchronize()
        start = time.perf_counter()
        output = step()
        torch.cuda.synchronize()
        self._log.append(1000 * (time.perf_counter() - start))
        return output


class EventTiming(_RegionTiming):
    """Times the region with two CUDA events, which are read after the device passes them, so the host never waits."""

    def __init__(self) -> None:
        super().__init__()
        self._pending: deque[tuple[torch.cuda.Event, torch.cuda.Event]] = deque()

    def _timed(self, step: Step) -> object:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        output = step()
        end.record()
        self._pending.append((start, end))
        self._read_finished()
        return output

    def _collect(self) -> None:
        torch.cuda.synchronize()
        self._read_finished()

    def _read_finished(self) -> None:
        while self._pending and self._pending[0][1].query():
            start, end = self._pending.popleft()
            self._log.append(start.elapsed_time(end))
