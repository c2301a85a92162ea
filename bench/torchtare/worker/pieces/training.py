"""Sums up what training has come to, so that two runs can be compared."""

import contextlib
import gc
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from torchtare.feature import Step
from torchtare.model.pieces import TrainingState
from torchtare.worker.probes import outputs


@contextlib.contextmanager
def on_one_thread() -> Iterator[None]:
    torch.set_num_threads(1)
    yield


def after(step: Step, steps: int) -> TrainingState:
    """It finds the models and optimizers among all objects, so it needs no help from the program."""
    results: list[str] = []
    for _ in range(steps):
        if not isinstance(output := step(), outputs.Updated):
            results += _checksums(value for _, value in outputs.leaves(output, ""))
    gc.collect()
    everything = gc.get_objects()
    modules, optimizers, tensors = (
        [each for each in everything if issubclass(type(each), kind)]
        for kind in (torch.nn.Module, torch.optim.Optimizer, torch.Tensor)
    )
    groups = [group for each in optimizers for group in getattr(each, "param_groups", ())]
    trained = [each for group in groups for each in group["params"]]
    weights = [*trained, *(each for module in modules for each in vars(module).get("_parameters", {}).values())]
    kept = [each for module in modules for each in vars(module).get("_buffers", {}).values()]
    kept += [each for own in optimizers for state in getattr(own, "state", {}).values() for each in _values(state)]
    kept += [each for group in groups for each in group.values()]
    known = {id(each) for each in (*weights, *kept, *(each.grad for each in trained))}
    copies = _copies(trained, [each for each in tensors if id(each) not in known])
    return TrainingState(tuple(sorted(set(_checksums(weights)))), (*sorted(set(_checksums(kept + copies))), *results))


def _values(state: Any) -> Iterable[object]:
    return state.values() if isinstance(state, dict) else [state]


def _copies(weights: list[torch.Tensor], others: list[torch.Tensor]) -> list[torch.Tensor]:
    """A moving average has a tensor of each weight's shape. A kept activation may have one of them by chance."""
    shapes = {each.shape for each in weights}
    alike = [each for each in others if _is_readable(each) and each.shape in shapes]
    return alike if {each.shape for each in alike} == shapes else []


def _is_readable(tensor: torch.Tensor) -> bool:
    """FSDP keeps tensors whose storage it has freed."""
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    return is_plain and not (tensor.is_meta or tensor.is_nested) and tensor.untyped_storage().nbytes() > 0


def _checksums(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        if isinstance(value, int | float):
            yield repr(value)
        elif isinstance(value, torch.Tensor) and _is_readable(local := getattr(value, "_local_tensor", value)):
            exact = local.detach().dequantize() if local.is_quantized else local.detach()
            exact = exact.to(torch.promote_types(exact.dtype, torch.float64) if exact.is_complex() else torch.float64)
            yield f"{exact.sum().item()} {exact.abs().sum().item()}"
