"""Training steps under FSDP1 and FSDP2, with explicit prefetching on."""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import BackwardPrefetch, FullyShardedDataParallel, fully_shard
from torch.distributed.fsdp.wrap import ModuleWrapPolicy

LAYERS = 4
Step = Callable[[], torch.Tensor]


def fsdp1(device: torch.device, model: str) -> Step:
    network, x = _network(device, model)
    sharded = FullyShardedDataParallel(
        network,
        auto_wrap_policy=ModuleWrapPolicy({type(network[0])}),
        forward_prefetch=True,
        backward_prefetch=BackwardPrefetch.BACKWARD_PRE,
        device_id=x.device,
    )
    return _training_step(sharded, x)


def fsdp2(device: torch.device, model: str) -> Step:
    network, x = _network(device, model)
    mesh = init_device_mesh(device.type, (torch.distributed.get_world_size(),))
    layers: list[Any] = [fully_shard(layer, mesh=mesh) for layer in network]
    fully_shard(network, mesh=mesh)
    for layer, following in itertools.pairwise(layers):
        layer.set_modules_to_forward_prefetch([following])
    return _training_step(network, x)


def _network(device: torch.device, model: str) -> tuple[nn.Sequential, torch.Tensor]:
    layers: list[nn.Module]
    if model == "linear":
        layers, x = [nn.Linear(8, 8) for _ in range(LAYERS)], torch.randn(2, 8)
    elif model == "transformer":
        layers = [nn.TransformerEncoderLayer(64, 4, 256, dropout=0.0, batch_first=True) for _ in range(LAYERS)]
        x = torch.randn(2, 32, 64)
    else:
        raise ValueError(f"model is 'linear' or 'transformer', not {model!r}")
    return nn.Sequential(*layers).to(device), x.to(device)


def _training_step(model: nn.Module, x: torch.Tensor) -> Step:
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        loss: torch.Tensor = model(x).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    return step
