"""Searches for the smallest slowdown that gates find reliably."""

import math
from collections.abc import Callable, Sequence

from scipy.special import betaincinv

from torchtare.calibrate.model import Advice, Gate, Level

_LADDER = ((0.5, 0.3), (0.2, 0.1), (0.1, 0.05), (0.05, 0.03), (0.02, 0.01), (0.01, 0.005))
"""Each rung is a slowdown and the threshold that should find it."""
_FIRST_RUNG = 3
_TIME_HEADROOM_FACTOR = 2
"""The advised time has headroom, because a later gate may take longer than any of the few that were tried."""


def search(gate: Callable[[float, float, int], Gate], runs: int, threshold: float | None, levels: list[Level]) -> None:
    """Runs gates at one slowdown after another, and appends each level to `levels`.

    The list is filled in place so that the results survive if `gate` raises. `gate` takes a slowdown, a threshold and
    the number of the run. The search tries smaller slowdowns while gates are reliable, or else larger ones until they
    are. If a threshold is given, it tries only that one.
    """
    ladder, rung = ([(threshold * 5 / 3, threshold)], 0) if threshold else (list(_LADDER), _FIRST_RUNG)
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
    return Advice(best.change, best.threshold, 5 * math.ceil(_TIME_HEADROOM_FACTOR * sum(slowest.values()) / 5))


def false_alarm_limit(levels: Sequence[Level]) -> float:
    """Returns the 95% Clopper-Pearson upper limit on the rate of false alarms."""
    alarms, gates = sum(level.false_alarms for level in levels), sum(len(level.identical) for level in levels)
    return float(betaincinv(alarms + 1, gates - alarms, 0.95)) if gates > alarms else 1
