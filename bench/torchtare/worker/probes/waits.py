"""Finds where a step waits for its device, or for the other ranks."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torchtare.feature import Step
from torchtare.model.samples import Synchronizing
from torchtare.taps import names

_MAX_GPU_CYCLES_PER_SECOND = 3e9
_MARGIN_SECONDS = 0.05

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

    @contextlib.contextmanager
    def clocking(self, calls: list[Call]) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for owner, name in calls:
                stack.enter_context(names.assigned(owner, name, self._clocked(getattr(owner, name))))
            yield

    def _clocked(self, wait: Callable[..., Any]) -> Callable[..., Any]:
        def clocked(*args: Any, **kwargs: Any) -> Any:
            start = time.perf_counter_ns()
            result = wait(*args, **kwargs)
            self.lasted += time.perf_counter_ns() - start
            self.count += 1
            return result

        return clocked


def synchronizing(step: Step, steps: int, seconds_per_step: float) -> Synchronizing:
    """Counts how often a step waits for the GPU.

    torch's GPU trace cannot be turned off again, so call this only in a process that is never timed.
    """
    from torch.cuda import _gpu_trace

    # A host that loses its core looks blocked too, so we try twice. The second try runs whatever the first found,
    # because all ranks must run the same steps.
    blocked = [_blocks(step, seconds_per_step) for _ in range(2)]
    heard: list[object] = []
    torch._C._activate_gpu_trace()
    for kind in ("device", "stream", "event"):
        getattr(_gpu_trace, f"register_callback_for_{kind}_synchronization")(lambda *handle: heard.append(handle))
    waits = Waits()
    with waits.clocking(for_the_device()):
        for _ in range(steps):
            step()
    return Synchronizing(len(heard) / steps, waits.count / steps, all(blocked))


def _blocks(step: Step, seconds: float) -> bool:
    """Queues a kernel that takes much longer than a step, and returns whether the step waited for it."""
    torch.cuda.synchronize()
    torch.cuda._sleep(round(_MAX_GPU_CYCLES_PER_SECOND * (_MARGIN_SECONDS + 3 * seconds)))
    ahead = torch.cuda.Event()
    ahead.record()
    step()
    done: bool = ahead.query()
    torch.cuda.synchronize()
    return done
