"""How long to time each process, so that an interval narrows as quickly as it can."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import replace

from torchtare.model.samples import Process, Replicate, cost

_FEWEST_REPLICATES = 8
"""Most rows are decided by then, and fewer say little about a variance."""
_LEAST_SHARE_BETWEEN_PROCESSES = 0.05
"""A few replicates cannot show that processes do not differ at all."""
_PRECISION_TO_AIM_FOR = 1 / 4
"""Once a replicate's noise is this share of the threshold, the fewest replicates decide a row anyway."""


def seconds_to_time(
    replicates: Sequence[Replicate], over: tuple[str, str], under: tuple[str, str], start_up: float, threshold: float
) -> float:
    """Returns the best length for the processes of one ratio, or 0 while too little is known.

    A longer process averages out the machine's noise, and only a new one averages out the layout in memory. The best
    length is the root of the cost of starting times the ratio of the two variances (Kalibera and Jones, 2013). The
    machine's part is seen in how far the even and the odd turns of one replicate disagree.
    """
    logs, noises, lengths = [], [], []
    for replicate in replicates:
        found = {(each.side, each.state): each for each in replicate if len(each.slices) > 1}
        if over in found and under in found:
            even, odd = (math.log(_mean(found[over], half) / _mean(found[under], half)) for half in (0, 1))
            logs.append((even + odd) / 2)
            noises.append((even - odd) ** 2 / 4)
            lengths.append(sum(map(cost, found[under].slices)) / 1e9)
    if len(logs) < _FEWEST_REPLICATES or not (whole := statistics.variance(logs)):
        return 0
    in_one_second = statistics.fmean(noise * seconds for noise, seconds in zip(noises, lengths, strict=True))
    between = max(whole - statistics.fmean(noises), _LEAST_SHARE_BETWEEN_PROCESSES * whole)
    return min(math.sqrt(start_up * in_one_second / between), in_one_second / (_PRECISION_TO_AIM_FOR * threshold) ** 2)


def _mean(process: Process, half: int) -> float:
    turns = replace(process, slices=process.slices[half::2])
    return max(1, sum(map(cost, turns.slices))) / turns.steps
