"""A workload sets something up and returns one step. Both sides of a gate run this file, each on its own model."""

from unittest import mock

import torch

from overhead import example_model


def forward(device, batch):
    model = example_model.Classifier().to(device).requires_grad_(False)
    x = torch.randn(batch, example_model.WIDTH, device=device)
    return lambda: model(x)


def unlogged():
    return mock.patch.object(example_model, "log_activation", lambda depth, x: None)
