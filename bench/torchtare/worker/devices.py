"""Chooses and describes the device on which a worker runs its steps."""

import torch

from torchtare.errors import USES_THE_GPU
from torchtare.feature import Skip, Step, StepWithSetUp
from torchtare.model.jobs import Gpu, Job

_TIMES_THE_L2_CACHE = 4
"""A cache does not always drop its oldest line, so writing just its size would leave some."""


def chosen(job: Job) -> torch.device:
    """Returns the job's device. Real ranks each get their own GPU, and share when there are too few."""
    if job.device != "cuda" or job.rendezvous is None:
        return torch.device(job.device)
    device = torch.device("cuda", job.local_rank % torch.cuda.device_count())
    torch.cuda.set_device(device)
    return device


def check_that_the_row_times(device: str) -> None:
    if device == "cpu" and torch.cuda.is_initialized() and any(map(torch.cuda.memory_reserved, _all())):
        raise Skip(USES_THE_GPU)


def _all() -> range:
    return range(torch.cuda.device_count())


def in_use(device: torch.device) -> str | None:
    """Returns the UUID of the GPU on which the process holds most."""
    if device.type != "cuda" or not torch.cuda.is_initialized():
        return None
    return str(torch.cuda.get_device_properties(max(_all(), key=torch.cuda.memory_reserved)).uuid)


def gpu() -> Gpu | None:
    if not torch.cuda.is_available():
        return None
    first = torch.cuda.get_device_properties(0)
    return Gpu(first.name, str(first.uuid), first.total_memory, torch.cuda.device_count(), torch.version.cuda)


class Gpus:
    """The current GPU, and any other that the workload has used. Touching one that it has not would make a context."""

    def __init__(self, *, only_once_used: bool) -> None:
        """CUDA reads its variables as it starts, so a program has to be the one that starts it."""
        self._only_once_used = only_once_used
        self._flushed: torch.Tensor | None = None

    def synchronize(self) -> None:
        if self._only_once_used and not torch.cuda.is_initialized():
            return
        torch.cuda.synchronize()
        for index in self._others():
            torch.cuda.synchronize(index)

    def peak_memory(self) -> int:
        ours = 0 if self._flushed is None else self._flushed.nbytes
        return sum(torch.cuda.max_memory_allocated(index) for index in (None, *self._others())) - ours

    def after_a_flush(self, step: Step, device: torch.device) -> StepWithSetUp:
        """Returns the step with a set-up that evicts its data from the L2 cache."""
        if self._flushed is None:
            size = _TIMES_THE_L2_CACHE * torch.cuda.get_device_properties(device).L2_cache_size
            self._flushed = torch.empty(size, dtype=torch.int8, device=device)
        return StepWithSetUp(lambda _: step(), self._flushed.zero_)

    def _others(self) -> list[int]:
        """The devices are not counted before the workload is set up, since a script may choose them as it starts."""
        if (count := torch.cuda.device_count()) == 1:
            return []
        current, has_context = torch.cuda.current_device(), vars(torch._C)["_cuda_hasPrimaryContext"]
        return [index for index in range(count) if index != current and has_context(index)]


def least_free(device: torch.device) -> int | None:
    """Returns the bytes of GPU memory that were free when this process was at its peak."""
    if device.type != "cuda":
        return None
    return torch.cuda.mem_get_info()[0] - (torch.cuda.max_memory_reserved() - torch.cuda.memory_reserved())
