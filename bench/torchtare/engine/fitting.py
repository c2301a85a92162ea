"""Decides what a program's step is, and how steps that hold different numbers of samples are compared."""

import hashlib
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from torchtare.model.jobs import Load
from torchtare.model.plan import Group
from torchtare.model.samples import Key
from torchtare.model.workloads import Command
from torchtare.process.launcher import Ended, OnlyInfers, TookNoStep


def recut(group: Group, problems: Iterable[Exception]) -> Group | None:
    """Returns the group with the step that a program's problems call for, if they call for another."""
    command, kinds = group.workload, set(map(type, problems))
    if not isinstance(command, Command) or command.cut == "whole":
        return None
    if OnlyInfers in kinds and command.cut == "optimizer":
        return replace(group, workload=replace(command, cut="model"))
    if TookNoStep in kinds and not command.needs_an_interpreter:
        return replace(group, workload=replace(command, needs_an_interpreter=True))
    if Ended not in kinds:
        return None
    version = hashlib.sha256(f"{group.version} whole".encode()).hexdigest()
    whole = replace(command, cut="whole", from_start=True)
    return replace(group, workload=whole, first_step=True, horizon=None, version=version)


def samples(loads: Sequence[Load]) -> float | None:
    """The usual number in a step."""
    return (statistics.median(each.samples for each in loads) or None) if loads else None


def scales(loads: Mapping[Key, Sequence[Load]]) -> dict[Key, float]:
    """Returns what each program's step has to be multiplied by in order to hold as many samples as the first one's.

    Where samples could not be counted, backward passes stand in for them.
    """
    for field in Load._fields:
        counts = {key: [getattr(each, field) for each in own] or [0] for key, own in loads.items()}
        if all(map(statistics.median, counts.values())):
            first = next(iter(counts.values()))
            differing = (key for key, own in counts.items() if _differ(first, own))
            return {key: statistics.median(first) / statistics.median(counts[key]) for key in differing}
    return {}


def _differ(one: Sequence[float], other: Sequence[float]) -> bool:
    """The size of batches may vary by chance, so the middle halves of the two must not overlap."""
    (low, high), (other_low, other_high) = (
        (own[len(own) // 4], own[~(len(own) // 4)]) for own in map(sorted, (one, other))
    )
    return high < other_low or other_high < low
