"""Steps for the dispatch trace."""

from collections.abc import Callable

import torch
from torch import nn


def clone(device: torch.device) -> Callable[[], torch.Tensor]:
    return lambda: torch.ones(2, device=device).clone()


def train_mlp(device: torch.device, batch: int, width: int) -> Callable[[], torch.Tensor]:
    model = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 10)).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-5)
    x = torch.randn(batch, width, device=device)
    target = torch.randn(batch, 10, device=device)

    def step() -> torch.Tensor:
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(x), target)
        loss.backward()
        optimizer.step()
        return loss

    return step
