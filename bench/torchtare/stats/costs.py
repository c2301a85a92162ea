"""Reduces a process's slices to its mean time per step, without the machine's own stalls."""

import statistics

from torchtare.model.plan import Metric
from torchtare.model.samples import Process, Slice, cost

_LONGEST_REFILL_NANOSECONDS = 500_000


def elapsed(piece: Slice) -> int:
    """The nanoseconds to allow for such a slice, which include any set-up before each step."""
    return cost(piece) + piece.aside


def refill(process: Process) -> float:
    """The nanoseconds that a turn loses to cold caches: how much slower it starts than it ends.

    A rare stall of the workload's own is as likely at either end, so the median leaves it in the step's time. A cost
    in every second step is not rare: it adds to the difference in turns that start on an even step as much as it takes
    from those that start on an odd one, or the reverse. So each kind has its own median, and the two are averaged.
    """
    losses: tuple[list[int], list[int]] = ([], [])
    before = 0
    for piece in process.slices:
        if piece.lead_steps and cost(piece) > 0.9 * piece.wall:
            losses[before % 2].append(piece.lead - piece.tail)
        before += piece.steps
    if not all(losses):
        return 0
    # It may come out below zero by chance. Raising those cases to zero would take real cost out on average.
    found = statistics.fmean(map(statistics.median, losses))
    return max(-_LONGEST_REFILL_NANOSECONDS, min(found, _LONGEST_REFILL_NANOSECONDS))


def seconds_per_step(process: Process) -> float:
    """From summed times: a median would lose a flush or a collection that comes once in many steps."""
    total = sum(map(cost, process.slices))
    return max(total - refill(process) * len(process.slices), total / 2) / process.steps / 1e9


def instructions_per_step(process: Process) -> float:
    return sum(piece.instructions or 0 for piece in process.slices) / process.steps


def per_step(process: Process, metric: Metric) -> float:
    return {"time": seconds_per_step, "instructions": instructions_per_step}[metric](process)
