"""Finds where a step waits for its device or for the other ranks, and what the device takes when it need not wait."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torchtare.feature import Step
from torchtare.model.samples import Synchronizing
from torchtare.taps import names
from torchtare.worker.off_clock import LEDGER

_MAX_GPU_CYCLES_PER_SECOND = 3e9
_MARGIN_SECONDS, _SHORT_MARGIN_SECONDS = 0.05, 0.0005

Call = tuple[Any, str]


def for_the_device() -> list[Call]:
    """Lists the calls with which Python waits for the GPU.

    `torch.cuda.synchronize` looks up its C function on each call, so patching that function catches every alias.
    """
    functions = [(torch._C, name) for name in ("_cuda_synchronize", "_accelerator_synchronizeDevice")]
    return [*functions, (torch.cuda.Stream, "synchronize"), (torch.cuda.Event, "synchronize")]


def for_the_ranks() -> list[Call]:
    return [(torch.distributed.Work, "wait")]


class Waits:
    """Counts the calls that wait, and adds up their nanoseconds."""

    def __init__(self) -> None:
        self.count = 0
        self.lasted = 0
        self.is_on = True
        """It is off during a set-up before the step, whose waits are the harness's own."""

    @contextlib.contextmanager
    def clocking(self, calls: list[Call]) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(LEDGER.observed(lambda: self._switch(False), lambda: self._switch(True)))
            for owner, name in calls:
                stack.enter_context(names.assigned(owner, name, self._clocked(getattr(owner, name))))
            yield

    def _switch(self, is_on: bool) -> None:
        self.is_on = is_on

    def _clocked(self, wait: Callable[..., Any]) -> Callable[..., Any]:
        def clocked(*args: Any, **kwargs: Any) -> Any:
            start = time.perf_counter_ns()
            result = wait(*args, **kwargs)
            self.lasted += (time.perf_counter_ns() - start) * self.is_on
            self.count += self.is_on
            return result

        return clocked


def synchronizing(step: Step, steps: int, seconds_per_step: float) -> Synchronizing:
    """Counts how often a step waits for the GPU.

    torch's GPU trace cannot be turned off again, so call this only in a process that is never timed.
    """
    from torch.cuda import _gpu_trace

    # A host that loses its core looks blocked too, so we try twice. The second try runs whatever the first found,
    # because all ranks must run the same steps.
    blocked = [_behind_a_kernel(step, _MARGIN_SECONDS + 3 * seconds_per_step) is None for _ in range(2)]
    heard: list[bool] = []
    waits = Waits()
    torch._C._activate_gpu_trace()
    for kind in ("device", "stream", "event"):
        getattr(_gpu_trace, f"register_callback_for_{kind}_synchronization")(lambda *_: heard.append(waits.is_on))
    with waits.clocking(for_the_device()):
        for _ in range(steps):
            step()
    return Synchronizing(sum(heard) / steps, waits.count / steps, all(blocked))


def on_the_device(step: Step, steps: int, seconds_per_step: float) -> list[int]:
    """Returns the GPU's nanoseconds for each step, without those that the host was too late for."""
    times = (_behind_a_kernel(step, _SHORT_MARGIN_SECONDS + 1.5 * seconds_per_step) for _ in range(steps))
    return [each for each in times if each is not None]


def _behind_a_kernel(step: Step, seconds: float) -> int | None:
    """Enqueues the step between two events, while a kernel keeps the GPU busy for at least so many seconds.

    The GPU then runs the step's kernels one right after another. Returns their nanoseconds, or None if that first
    kernel had ended before the step returned, as it has when the step waits for the GPU.
    """
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)

    def hold_up() -> None:
        torch.cuda._sleep(round(_MAX_GPU_CYCLES_PER_SECOND * seconds))
        start.record()

    torch.cuda.synchronize()
    hold_up()
    with LEDGER.observed(lambda: None, hold_up):  # A set-up before the step ends in a wait, so this comes after it.
        step()
    end.record()
    was_late = start.query()
    torch.cuda.synchronize()
    return None if was_late else round(start.elapsed_time(end) * 1e6)
