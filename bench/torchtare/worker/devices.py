"""Chooses and describes the device on which a worker runs its steps."""

import torch

from torchtare.model.jobs import Gpu, Job


def chosen(job: Job) -> torch.device:
    """Returns the job's device. Real ranks each get their own GPU, and share when there are too few."""
    if job.device != "cuda" or job.rendezvous is None:
        return torch.device(job.device)
    device = torch.device("cuda", job.rank % torch.cuda.device_count())
    torch.cuda.set_device(device)
    return device


def gpu() -> Gpu | None:
    if not torch.cuda.is_available():
        return None
    first = torch.cuda.get_device_properties(0)
    return Gpu(first.name, str(first.uuid), first.total_memory, torch.cuda.device_count(), torch.version.cuda)


def least_free(device: torch.device) -> int | None:
    """Returns the bytes of GPU memory that were free when this process was at its peak."""
    if device.type != "cuda":
        return None
    return torch.cuda.mem_get_info()[0] - (torch.cuda.max_memory_reserved() - torch.cuda.memory_reserved())
