"""An asynchronous device with known costs, behind the parts of torch.cuda that torchtare uses. Times are seconds."""

import collections
import os
import statistics
import sys
import time
import types
from pathlib import Path

import ledger
import torch
from torch.cuda import _gpu_trace

QUEUE = 8
"""The launches that can be pending. The next one blocks the host, as a real driver's thousandth or so does."""
CLOCK = 3e9
OPERATIONS_IN_A_SECOND = 4e13
L2_BYTES = 4 << 20
NVML_CHECK = "PYTORCH_NVML_BASED_CUDA_CHECK"

_ends = collections.defaultdict(lambda: collections.deque([0.0], maxlen=QUEUE))
"""When the pending kernels end, for each device that has a context."""
_state = types.SimpleNamespace(driver_started_in=None, is_cold=False, captured=None)


def spin(seconds):
    _until(time.monotonic() + seconds)


def launch(seconds, device=0, when_cold=0):
    """The kernel takes `when_cold` longer if the L2 cache has been flushed since the last such kernel."""
    if _state.captured is not None:
        _state.captured.append(seconds)
        return
    ends = _context(device)
    if len(ends) == QUEUE:
        _until(ends[0])
    start = max(time.monotonic(), ends[-1])
    ends.append(start + seconds + when_cold * _state.is_cold)
    _state.is_cold &= not when_cold
    ledger.note("kernels", start, ends[-1], os.getpid())


def read_back():
    """As .item() waits: inside torch, where Python sees no call."""
    _gpu_trace.StreamSynchronizationCallbacks.fire_callbacks(0)
    wait_unseen()


def wait_unseen(device=0):
    """As a blocking launch waits: inside the driver, where torch sees none either."""
    _until(_context(device)[-1])


def compile_for_the_device():
    """Inductor starts its pool for any CUDA input, unless that has the size 1."""
    from torch._inductor import config

    if config.compile_threads > 1:
        raise RuntimeError("a new interpreter would now import torch on the timed core")


def _until(instant):
    while time.monotonic() < instant:
        pass


def _start_the_driver():
    _state.driver_started_in = _state.driver_started_in or os.getpid()
    return 2


def _is_available():
    """NVML answers without the driver, and slowly, since the count is not kept until CUDA has started."""
    if os.environ.get(NVML_CHECK) == "1":
        spin(0.01 * (not _ends))
        return True
    return torch._C._cuda_getDeviceCount() > 0


def _context(device):
    if _state.driver_started_in not in (None, os.getpid()):
        raise RuntimeError("Cannot re-initialize CUDA in forked subprocess")
    if not _ends:
        _start_the_driver()
        ledger.open_context()
    return _ends[device]


def _synchronize(device=0):
    if _state.captured is not None:
        raise RuntimeError("operation not permitted when stream is capturing")
    _gpu_trace.DeviceSynchronizationCallbacks.fire_callbacks()
    wait_unseen(device)


class Event:
    def __init__(self, enable_timing=False):
        self._at = 0

    def record(self):
        self._at = max(time.monotonic(), _context(0)[-1])

    def query(self):
        return time.monotonic() >= self._at

    def synchronize(self):
        _gpu_trace.EventSynchronizationCallbacks.fire_callbacks(0)
        _until(self._at)

    def elapsed_time(self, end):
        return 1000 * (end._at - self._at)


class Graph:
    def capture_begin(self):
        _state.captured = self._kernels = []

    def capture_end(self):
        _state.captured = None

    def replay(self):
        launch(sum(self._kernels))


class Tensor:
    """It has only the operators that the checks use. Clearing it evicts the L2 cache, if it is large enough."""

    def __init__(self, *sizes):
        self._size = self.nbytes = sizes[0]

    def zero_(self):
        launch(0.002)
        _state.is_cold = self.nbytes > L2_BYTES

    def __matmul__(self, other):
        launch(2 * self._size**3 / OPERATIONS_IN_A_SECOND)
        return self

    def sum(self):
        launch(1e-5)


def _on_the_device_too(make):
    def made(*sizes, **options):
        return Tensor(*sizes) if str(options.get("device")).startswith("cuda") else make(*sizes, **options)

    return made


def _do_bench(step, **options):
    """As Triton's, it flushes the cache before each call and gives the mean milliseconds between two events."""
    pairs = [(Event(), Event()) for _ in range(20)]
    for start, end in pairs:
        Tensor(64 * L2_BYTES).zero_()
        start.record()
        step()
        end.record()
    return statistics.fmean(start.elapsed_time(end) for start, end in pairs)


def install_triton():
    sys.modules["triton"] = types.ModuleType("triton")
    sys.modules["triton.testing"] = types.SimpleNamespace(do_bench=_do_bench)


def install():
    properties = types.SimpleNamespace(
        name="Simulated GPU", uuid="0", total_memory=ledger.TOTAL, L2_cache_size=L2_BYTES
    )
    torch.__path__.append(str(Path(__file__).with_name("parts_of_torch")))
    torch.backends.cuda.is_built = lambda: True
    vars(torch).update(empty=_on_the_device_too(torch.empty), randn=_on_the_device_too(torch.randn))
    vars(torch._C).update(
        _cuda_synchronize=_synchronize,
        _activate_gpu_trace=lambda: None,
        _cuda_getDeviceCount=_start_the_driver,
        _cuda_getCurrentRawStream=None,
        _cuda_hasPrimaryContext=_ends.__contains__,
    )
    vars(torch.cuda).update(
        is_available=_is_available,
        is_initialized=lambda: bool(_ends),
        device_count=lambda: int(os.environ.get("SIMULATED_DEVICES", "1")),
        current_device=lambda: 0,
        get_device_properties=lambda device: properties,
        synchronize=lambda device=0: torch._C._cuda_synchronize(device),
        _sleep=lambda cycles: launch(cycles / CLOCK),
        Event=Event,
        CUDAGraph=Graph,
        is_current_stream_capturing=lambda: _state.captured is not None,
        max_memory_allocated=lambda device=None: 0 if device else ledger.held().get(os.getpid(), 0),
        mem_get_info=lambda: (ledger.free(), ledger.TOTAL),
        **dict.fromkeys(("set_device", "manual_seed_all"), lambda _: None),
        **dict.fromkeys(("memory_reserved", "max_memory_reserved"), lambda device=0: int(device in _ends)),
        memory_allocated=lambda: 0,
    )
