"""Counts the samples that a program puts through each step. It slows the process, which must never be timed."""

import functools
import statistics
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.utils.data.dataloader import _BaseDataLoaderIter

from torchtare.model.jobs import Load
from torchtare.worker.programs.iterations import CALLS_OF_A_MODEL, OutermostCalls

STEPS_TO_COUNT = 16
_SECONDS_TO_WAIT_FOR_AN_OPTIMIZER = 10
"""Programs often evaluate their model before they make one."""


class Samples:
    """A sample counts when a backward pass follows it, so validation adds none.

    A loader says how large a batch is. Without one, that is the first dimension of the model's input.
    """

    def __init__(self, has_an_optimizer: Callable[[], bool], when_it_only_infers: Callable[[], None]) -> None:
        self.of_steps: list[Load] = []
        self._has_an_optimizer, self._when_it_only_infers = has_an_optimizer, when_it_only_infers
        self._calls, self._first_call = Counter[type](), 0.0
        self._batches: list[int] = []
        self._passes: list[int] = []
        self._model: torch.nn.Module | None = None
        """The first module that was called since the last backward pass."""
        self._trained: torch.nn.Module | None = None
        self._inputs: dict[int, torch.Tensor] = {}
        """What the model has got since the last backward pass. To get the same tensor twice adds no sample."""
        self._watch = OutermostCalls(self._on_forward)
        self._after(torch.autograd, "backward", lambda _: self._on_backward())
        self._after(_BaseDataLoaderIter, "__next__", lambda batch: self._batches.append(size_of(batch)))
        for owner in (torch.optim.Optimizer, torch.nn.Module):
            self._after(owner, "zero_grad", lambda _: self._on_clearing())

    @property
    def only_infers(self) -> bool:
        return not self._has_an_optimizer() and max(self._calls.values(), default=0) > CALLS_OF_A_MODEL

    @property
    def has_called_a_module(self) -> bool:
        return bool(self._calls)

    def end_a_step(self) -> None:
        if not self._watch.is_on:
            return
        batches, passes = list(filter(None, self._batches)), self._passes
        by_the_loader = statistics.fmean(batches or [0]) * min(len(batches), len(passes))
        self.of_steps.append(Load(by_the_loader or sum(passes), len(passes)))
        self._batches, self._passes = [], []
        if len(self.of_steps) == STEPS_TO_COUNT:
            self.stop()

    def stop(self) -> None:
        self._watch.stop()
        self._inputs.clear()

    def _on_forward(self, module: torch.nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._calls[type(module)] += 1
        self._first_call = self._first_call or time.perf_counter_ns() / 1e9
        if not self._has_an_optimizer():
            if self.only_infers and time.perf_counter_ns() / 1e9 > self._first_call + _SECONDS_TO_WAIT_FOR_AN_OPTIMIZER:
                self._when_it_only_infers()
        elif torch.is_grad_enabled() and any(each.requires_grad for each in module.parameters()):
            self._model = module if self._model is None else self._model
            if module is self._model and (tensor := _first_tensor((args, kwargs))) is not None:
                self._inputs[id(tensor)] = tensor

    def _on_backward(self) -> None:
        """A pass over another model, such as a GAN's generator, is about the same samples."""
        self._trained = self._model if self._trained is None else self._trained
        if self._model is self._trained:
            self._passes.append(sum(map(size_of, self._inputs.values())))
        self._model, self._inputs = None, {}

    def _on_clearing(self) -> None:
        """Passes whose gradients are thrown away before the step add nothing to it."""
        if self._trained is not None and all(each.grad is None for each in self._trained.parameters()):
            self._passes.clear()

    def _after(self, owner: Any, name: str, then: Callable[[Any], None]) -> None:
        usual = getattr(owner, name)

        @functools.wraps(usual)
        def watched(*args: Any, **kwargs: Any) -> Any:
            output = usual(*args, **kwargs)
            if self._watch.is_on and not torch.compiler.is_compiling():
                then(output)
            return output

        setattr(owner, name, watched)


def size_of(batch: object) -> int:
    tensor = _first_tensor(batch)
    return 0 if tensor is None else tensor.size(0)


def _first_tensor(value: object) -> torch.Tensor | None:
    if isinstance(value, torch.Tensor):
        return value if value.dim() else None
    parts = value.values() if isinstance(value, Mapping) else value if isinstance(value, list | tuple) else ()
    return next((found for each in parts if (found := _first_tensor(each)) is not None), None)
