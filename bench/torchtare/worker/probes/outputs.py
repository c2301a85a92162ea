"""Saves and compares the tensors and numbers that a step returns."""

import dataclasses
import numbers
import os
import sys
from collections.abc import Iterator, Mapping

import torch


@dataclasses.dataclass(frozen=True, slots=True)
class Updated:
    """The output of a program's step. The norms of the optimizer's parameters stand for it, which are small to save."""

    optimizer: torch.optim.Optimizer

    def norms(self) -> dict[str, list[torch.Tensor]]:
        tensors = (each.detach() for group in self.optimizer.param_groups for each in group["params"])
        return {"norms of the parameters": [each.abs().float().norm() for each in tensors]}


def save(output: object, folder: str, rank: int) -> None:
    output = output.norms() if isinstance(output, Updated) else output
    os.makedirs(folder, exist_ok=True)
    torch.save(dict(leaves(output, f"rank {rank}'s output" if rank else "output")), os.path.join(folder, str(rank)))


def difference(expected_folder: str, actual_folder: str) -> str | None:
    expected, actual = _load(expected_folder), _load(actual_folder)
    if unmatched := sorted(expected.keys() ^ actual.keys()):
        return f"only one of them has {unmatched[0]}"
    for name in expected:
        if _identical(actual[name], expected[name]):
            continue  # assert_close takes a second to import what it needs.
        try:
            torch.testing.assert_close(actual[name], expected[name], equal_nan=True)
        except (AssertionError, TypeError) as error:
            return f"{name}: {' '.join(str(error).split())}"
    return None


def _load(folder: str) -> dict[str, object]:
    ranks = (torch.load(os.path.join(folder, name), weights_only=False) for name in sorted(os.listdir(folder)))
    return {name: value for saved in ranks for name, value in saved.items()}


def _identical(one: object, other: object) -> bool:
    if type(one) is torch.Tensor and type(other) is torch.Tensor:
        dense = one.layout == other.layout == torch.strided and not (one.is_nested or other.is_nested)
        return dense and one.dtype == other.dtype and torch.equal(one, other)
    return isinstance(one, int | float) and type(one) is type(other) and one == other


def leaves(value: object, name: str) -> Iterator[tuple[str, object]]:
    numpy = sys.modules.get("numpy")
    if isinstance(value, torch.Tensor):
        local = value.to_local() if hasattr(value, "to_local") else value
        if not local.is_meta:
            yield name, local.detach().to("cpu", copy=True)
    elif isinstance(value, numbers.Number) or (
        numpy and isinstance(value, numpy.ndarray) and value.dtype.kind in "biufc"
    ):
        yield name, value
    elif isinstance(value, Mapping):
        for key, item in value.items():
            yield from leaves(item, f"{name}[{key!r}]")
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from leaves(item, f"{name}[{index}]")
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            yield from leaves(getattr(value, field.name, None), f"{name}.{field.name}")
