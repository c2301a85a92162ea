"""Reads a GPU through NVML, which needs no CUDA context. Nothing here changes a setting."""

import contextlib
import os
import time
from collections.abc import Callable
from typing import TypeVar

import pynvml

from torchtare.model.jobs import Gpu
from torchtare.model.results import GpuRecord

T = TypeVar("T")

_SLOWDOWNS = {
    0x04: "its power cap",
    0x08: "a hardware slowdown",
    0x10: "another GPU of its sync group",
    0x20: "its temperature",
    0x40: "its temperature",
    0x80: "the power brake",
}
"""NVML's reasons for a low clock, without idling and without a clock that someone has set."""
_SECONDS_BETWEEN_READINGS = 0.25
UNWATCHED = "NVML cannot read this GPU, so throttling and other processes on it would go unseen"
SHARED = "another process is using the GPU, so these times include its work"


def is_any_present() -> bool:
    """Unlike asking torch, this takes no time. Where NVML is missing, the driver's device file tells."""
    with contextlib.suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        return True
    return os.path.exists("/dev/nvidiactl")


class GpuMonitor:
    """Whatever NVML cannot say, as in a container or on a slice of a GPU, is None."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._handle = None
        self._clocks: list[int] = []
        self._last_look = -_SECONDS_BETWEEN_READINGS
        self.watch(gpu.uuid)

    def watch(self, uuid: str) -> None:
        """Turns to the card that the next trial uses."""
        with contextlib.suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            self._handle = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}")

    def free(self) -> int:
        """The free bytes. Where NVML does not tell, it is all of them, so what others hold counts against a worker."""
        info = self._read(pynvml.nvmlDeviceGetMemoryInfo)
        return int(info.free) if info else self._gpu.memory

    def is_exclusive(self) -> bool:
        """Whether the card takes only one process at a time."""
        return bool(self._read(pynvml.nvmlDeviceGetComputeMode) == pynvml.NVML_COMPUTEMODE_EXCLUSIVE_PROCESS)

    def troubles(self, ours: int) -> list[str]:
        """Warnings about throttling and about strangers on the GPU, read just after a turn.

        Processes are only counted, since inside a container NVML's process ids are not ours.
        """
        if self._handle is None:
            return [UNWATCHED]
        if time.monotonic() < self._last_look + _SECONDS_BETWEEN_READINGS:
            return []
        self._last_look = time.monotonic()
        self._clocks += filter(None, [self._read(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_SM)])
        reasons = self._read(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons) or 0
        processes = {each.pid for each in self._read(pynvml.nvmlDeviceGetComputeRunningProcesses) or ()}
        throttled = [f"the GPU's clock was held down by {why}" for bit, why in _SLOWDOWNS.items() if reasons & bit]
        return throttled + [SHARED] * (len(processes) > ours)

    def record(self) -> GpuRecord:
        return GpuRecord(
            driver=self._read(lambda _: pynvml.nvmlSystemGetDriverVersion()),
            cuda=self._gpu.cuda,
            memory=self._gpu.memory,
            clocks=(min(self._clocks), max(self._clocks)) if self._clocks else None,
            top_clock=self._read(pynvml.nvmlDeviceGetMaxClockInfo, pynvml.NVML_CLOCK_SM),
            memory_clock=self._read(pynvml.nvmlDeviceGetClockInfo, pynvml.NVML_CLOCK_MEM),
        )

    def _read(self, query: Callable[..., T], *args: object) -> T | None:
        with contextlib.suppress(pynvml.NVMLError):
            return query(self._handle, *args) if self._handle else None
        return None
