"""Stands for your own code. Delete it once workloads.py imports that."""

import logging

import torch

WIDTH = 128
log = logging.getLogger(__name__)


def log_activation(depth, x):
    if not log.isEnabledFor(logging.DEBUG):
        return
    log.debug("block %d: deviation %.3f", depth, x.std())


class Classifier(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = torch.nn.ModuleList(torch.nn.Linear(WIDTH, WIDTH) for _ in range(8))

    def forward(self, x):
        for depth, block in enumerate(self.blocks):
            x = torch.relu(block(x))
            log_activation(depth, x)
        return x
