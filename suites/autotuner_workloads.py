"""Steps through Inductor's real `CachingAutotuner`. The kernel is a stand-in, so that Triton is not needed."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
from torch import nn
from torch._inductor.runtime.hints import DeviceProperties, HeuristicType
from torch._inductor.runtime.triton_heuristics import CachingAutotuner


def make_launchers(device: torch.device) -> Callable[[], int]:
    autotuner = _autotuner(device)

    def step() -> int:
        autotuner.launchers = []
        autotuner._make_launchers()
        return len(autotuner.launchers)

    return step


def warm_start(device: torch.device, kernels: int) -> Callable[[], torch.Tensor]:
    """Each layer runs after a kernel has been loaded for it, as when a model comes from Inductor's cache."""
    layers = [nn.TransformerEncoderLayer(128, 4, 512, batch_first=True).to(device).eval() for _ in range(kernels)]
    tokens = torch.randn(1, 32, 128, device=device)

    @torch.no_grad()
    def step() -> torch.Tensor:
        x = tokens
        for layer in layers:
            _autotuner(device)._make_launchers()
            x = layer(x)
        return x

    return step


def _kernel() -> None:
    """Stands for a Triton function, and for its launcher."""


def _autotuner(device: torch.device) -> Any:
    # A GPU needs its index. The CPU must have none, as its interface has no device to select.
    indexed = torch.device("cuda", torch.cuda.current_device()) if device.type == "cuda" else device
    properties = DeviceProperties.create(indexed)
    config = SimpleNamespace(kwargs={}, num_warps=1, num_stages=1, pre_hook=None)
    autotuner: Any = CachingAutotuner(
        _kernel,
        triton_meta={"device": properties},
        configs=[config],
        save_cache_hook=None,
        mutated_arg_names=[],
        optimize_mem=False,
        heuristic_type=HeuristicType.POINTWISE,
    )
    autotuner.compile_results = [SimpleNamespace(config=config, make_launcher=lambda: _kernel)]
    return autotuner
