"""Steps whose costs are known."""

import importlib
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from unittest import mock

import torch

import torchtare

Step = Callable[[], object]
_CYCLES = 8_000_000
"""A kernel of 3 to 6 ms, by the card's clock."""


def product(device: torch.device) -> Step:
    x = torch.randn(4096, 4096, device=device)
    return lambda: x @ x


def gated(device: torch.device) -> Step:
    """Each side says how much work there is."""
    return spin(device, importlib.import_module("amount").WORK)


def spin(device: torch.device, work: float = 1) -> Step:
    cycles = round(_CYCLES * work)

    def step() -> None:
        torch.cuda._sleep(cycles)
        if HostWork.seconds:
            HostWork.count += 1
            end = time.perf_counter() + HostWork.seconds
            while time.perf_counter() < end:
                pass

    return step


class HostWork(torchtare.Feature):
    """Keeps the host busy after each launch."""

    seconds = 0.0
    count = 0

    def __init__(self, milliseconds: float) -> None:
        self._seconds = milliseconds / 1000

    def active(self) -> AbstractContextManager[object]:
        return mock.patch.object(HostWork, "seconds", self._seconds)

    def events(self) -> int:
        return HostWork.count
