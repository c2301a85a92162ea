"""The steps that both torchtare and the plain programs run. This module imports nothing of torchtare."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any

import torch

from fidelity_benchmark.costs import COSTS

Step = Callable[[], object]

_SIZES = {"short": 96, "medium": 224, "long": 416}
"""The sides of the matrices, which give steps of about 0.3, 3 and 20 ms."""


def products(step: str, cost: str = "", count: int = 10) -> Iterator[Step]:
    """Yields a step of equal matrix products, followed by the hook of the planted cost if there is one."""
    x, numbers = torch.randn(_SIZES[step], _SIZES[step]), itertools.count(1)
    out = torch.empty_like(x)
    with COSTS[cost].attach() if cost else nullcontext(bool) as hook:

        def run() -> None:
            for _ in range(count):
                torch.mm(x, x, out=out)
            hook(next(numbers))

        yield run


def training(labelled: bool = True) -> Iterator[Step]:
    """Yields the forward and backward pass of a small MLP, each under a `record_function` label."""
    linear, relu = torch.nn.Linear, torch.nn.ReLU
    model = torch.nn.Sequential(linear(256, 256), relu(), linear(256, 256), relu(), linear(256, 1))
    x, y = torch.randn(128, 256), torch.randn(128, 1)
    label: Any = torch.profiler.record_function if labelled else nullcontext

    def run() -> None:
        model.zero_grad()
        with label("forward"):
            loss = torch.nn.functional.mse_loss(model(x), y)
        with label("backward"):
            loss.backward()

    yield run
