"""An asynchronous device with known costs, behind the parts of torch.cuda that torchtare uses. Times are seconds."""

import collections
import functools
import os
import time
import types

import ledger
import torch
from torch.cuda import _gpu_trace

QUEUE = 8
"""The launches that can be pending. The next one blocks the host, as a real driver's thousandth or so does."""
CLOCK = 3e9

_ends = collections.deque([0.0], maxlen=QUEUE)


def spin(seconds):
    _until(time.monotonic() + seconds)


def launch(seconds):
    _context()
    if len(_ends) == QUEUE:
        _until(_ends[0])
    _ends.append(max(time.monotonic(), _ends[-1]) + seconds)


def read_back():
    """As .item() waits: inside torch, where Python sees no call."""
    _gpu_trace.StreamSynchronizationCallbacks.fire_callbacks(0)
    wait_unseen()


def wait_unseen():
    """As a blocking launch waits: inside the driver, where torch sees none either."""
    _until(_ends[-1])


def _until(instant):
    while time.monotonic() < instant:
        pass


@functools.cache
def _context():
    ledger.take(ledger.CONTEXT)


def _synchronize():
    _context()
    _gpu_trace.DeviceSynchronizationCallbacks.fire_callbacks()
    wait_unseen()


class Event:
    def __init__(self, enable_timing=False):
        self._at = 0

    def record(self):
        self._at = max(time.monotonic(), _ends[-1])

    def query(self):
        return time.monotonic() >= self._at

    def synchronize(self):
        _gpu_trace.EventSynchronizationCallbacks.fire_callbacks(0)
        _until(self._at)

    def elapsed_time(self, end):
        return 1000 * (end._at - self._at)


def install():
    properties = types.SimpleNamespace(name="Simulated GPU", uuid="0", total_memory=ledger.TOTAL)
    vars(torch._C).update(_cuda_synchronize=_synchronize, _activate_gpu_trace=lambda: None)
    vars(torch.cuda).update(
        is_available=lambda: True,
        device_count=lambda: 1,
        set_device=lambda device: None,
        get_device_properties=lambda device: properties,
        synchronize=lambda: torch._C._cuda_synchronize(),
        _sleep=lambda cycles: launch(cycles / CLOCK),
        Event=Event,
        max_memory_allocated=lambda: ledger.held().get(os.getpid(), 0),
        mem_get_info=lambda: (ledger.free(), ledger.TOTAL),
        **dict.fromkeys(("memory_allocated", "memory_reserved", "max_memory_reserved"), lambda: 0),
    )
