"""Joins a worker to its process group."""

import datetime
import os

import torch
from torch import distributed

from torchtare.model.jobs import BACKENDS, FAKE, Job, JobStore

_COLLECTIVE_TIMEOUT = datetime.timedelta(days=1)
"""This is long because a rank may stay frozen between its turns, and the controller has a timeout of its own."""
_FLIGHT_RECORDER_SIZES = ("TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE")
"""torch records the last 2,000 collectives. That takes so long to fill that it would look like a leak."""
_LOOPBACK_ENV = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}


def backends() -> tuple[str, ...]:
    if not distributed.is_available():
        return ()
    return tuple(name for name in BACKENDS if name == FAKE or getattr(distributed, f"is_{name}_available")())


def rank() -> int:
    return distributed.get_rank() if distributed.is_available() and distributed.is_initialized() else 0


def allow_for_measuring(job: Job) -> None:
    """Sets the variables of any process group that this process, or one that it starts, is yet to make."""
    os.environ["NCCL_RAS_ENABLE"] = "0"  # NCCL's health service would take a frozen rank for a dead one.
    if job.verifying and "0" not in map(os.environ.get, _FLIGHT_RECORDER_SIZES):
        os.environ.update(dict.fromkeys(_FLIGHT_RECORDER_SIZES, "1"))


def join(job: Job, device: torch.device) -> None:
    """Ranks on one machine meet in a file, since the server of torch's TCP store listens on every interface."""
    assert job.world
    backend, size, _ = job.world
    if backend == FAKE:
        from torch.testing._internal.distributed.fake_pg import FakeStore

        distributed.init_process_group(FAKE, store=FakeStore(), rank=0, world_size=size)
        return
    from torch._C._distributed_c10d import FileStore, PrefixStore, Store, TCPStore

    assert job.rendezvous
    store: Store
    if isinstance(place := job.rendezvous, JobStore):
        store, local_size = PrefixStore(place.prefix, TCPStore(place.host, place.port)), place.local_size
    else:
        store, local_size = FileStore(place, size), size
        os.environ.update(_LOOPBACK_ENV)
    places = {"RANK": job.rank, "LOCAL_RANK": job.local_rank, "WORLD_SIZE": size, "LOCAL_WORLD_SIZE": local_size}
    os.environ.update({name: str(number) for name, number in places.items()})
    allow_for_measuring(job)
    distributed.init_process_group(
        backend,
        store=store,
        rank=job.rank,
        world_size=size,
        timeout=_COLLECTIVE_TIMEOUT,
        device_id=device if backend == "nccl" else None,
    )
