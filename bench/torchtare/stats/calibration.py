"""Searches for the smallest slowdown that gates find reliably."""

import math
from collections.abc import Callable, Sequence

from scipy.special import betaincinv

from torchtare.model.calibration import Advice, Gate, Level

_LADDER = ((0.5, 0.3), (0.2, 0.1), (0.1, 0.05), (0.05, 0.03), (0.02, 0.01), (0.01, 0.005))
"""Each slowdown, with the threshold that is to find it."""
_FIRST = 3
_HEADROOM = 2
"""The slowest of a few gates is not the slowest of all."""


def search(gate: Callable[[float, float, int], Gate], runs: int, threshold: float | None, levels: list[Level]) -> None:
    """Adds to `levels` as it goes, so that what it has learned outlasts whatever `gate` raises.

    `gate` takes a slowdown, a threshold and the number of the run. The search goes down the ladder while gates are
    reliable, or else up until they are. With a threshold, it tries that one alone.
    """
    ladder, rung = ([(threshold * 5 / 3, threshold)], 0) if threshold else (list(_LADDER), _FIRST)
    while 0 <= rung < len(ladder) and len({level.reliable for level in levels}) < 2:
        level = Level(*ladder[rung], runs)
        levels.append(level)
        while level.reliable is None:
            level.identical.append(gate(0, level.threshold, len(level.identical)))
            level.slowed.append(gate(level.change, level.threshold, len(level.slowed)))
        rung += 1 if level.reliable else -1


def advice(levels: Sequence[Level]) -> Advice | None:
    best = min((level for level in levels if level.reliable), key=lambda level: level.change, default=None)
    if best is None:
        return None
    slowest: dict[str, float] = {}
    for gate in best.identical + best.slowed:
        slowest[gate.group] = max(gate.seconds, slowest.get(gate.group, 0))
    return Advice(best.change, best.threshold, 5 * math.ceil(_HEADROOM * sum(slowest.values()) / 5))


def false_alarm_limit(levels: Sequence[Level]) -> float:
    """Clopper and Pearson's upper limit."""
    alarms, gates = sum(level.false_alarms for level in levels), sum(len(level.identical) for level in levels)
    return float(betaincinv(alarms + 1, gates - alarms, 0.95)) if gates > alarms else 1
