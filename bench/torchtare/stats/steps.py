"""Finds lasting steps in one quantity that separate runs measured, commit after commit.

An interval knows only the noise within its own run. Two runs also differ by the runner and the hour, and that scatter
is read off the history itself.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

FEWEST_POINTS_FOR_A_SCATTER = 5
_DEVIATIONS_OF_NOISE = 4.5
_DEVIATION_OVER_MAD = 1.4826
_ZERO = 1e-30
"""It stands in for a value of zero, which has no logarithm."""

Points = NDArray[np.float64]
"""One line for each commit, in order: the estimate and the ends of its interval."""
Places = NDArray[np.int_]


class Step(NamedTuple):
    before: int
    """The index of the last point at the old level."""
    low: float
    high: float
    """These two bound the ratio of the next point to that one."""
    confirmed: bool
    """Whether a further point stayed at the new level. Only a step to the last point lacks that."""


def noise(points: Points) -> float | None:
    """Returns how far apart, in logarithms, two runs of the same code may lie. It is None with too few points.

    The median is deaf to a few real steps, and taking the usual difference away first makes it deaf to a steady creep.
    """
    if len(points) < FEWEST_POINTS_FOR_A_SCATTER:
        return None
    differences = np.diff(_logs(points)[:, 0])
    return float(_DEVIATIONS_OF_NOISE * _DEVIATION_OVER_MAD * np.median(abs(differences - np.median(differences))))


def steps(points: Points, threshold: float) -> list[Step]:
    """A step sets the two points before it apart from the two after it, so that one odd run is not one."""
    compared, last = _comparison(points, threshold), len(points) - 1
    before = np.arange(last)
    low, high, direction = compared(before, before + 1)
    from_earlier = compared(np.maximum(before - 1, 0), before + 1)[2]
    to_later = compared(before, np.minimum(before + 2, last))[2]
    found = np.flatnonzero((direction != 0) & (direction == from_earlier) & (direction == to_later))
    return [Step(int(at), float(np.exp(low[at])), float(np.exp(high[at])), bool(at + 1 < last)) for at in found]


def odd(points: Points, threshold: float) -> NDArray[np.bool_]:
    """Marks each point that lies above both of its neighbours, or below both, by more than half of the threshold.

    Half is enough, since two such points that lie on opposite sides differ by the whole threshold.
    """
    marks, inner = np.zeros(len(points), bool), np.arange(1, len(points) - 1)
    logs = _logs(points)[:, 0]
    rise, fall = logs[inner] - logs[inner - 1], logs[inner] - logs[inner + 1]
    least = max(np.log1p(threshold), noise(points) or 0) / 2
    marks[inner] = (rise * fall > 0) & (np.minimum(abs(rise), abs(fall)) > least)
    return marks


def _comparison(points: Points, threshold: float) -> Callable[[Places, Places], tuple[Points, Points, Places]]:
    """The function gives the bounds of each change in logarithms, and its sign, which is 0 if noise can explain it."""
    scatter, logs, limit = noise(points) or 0, _logs(points), np.log1p(threshold)
    estimates = logs[:, 0]
    down, up = estimates - logs[:, 1], logs[:, 2] - estimates

    def compared(old: Places, new: Places) -> tuple[Points, Points, Places]:
        change = estimates[new] - estimates[old]
        low = change - np.maximum(down[new] + up[old], scatter)
        high = change + np.maximum(up[new] + down[old], scatter)
        return low, high, ((low > 0) & (change > limit)).astype(int) - ((high < 0) & (change < -limit))

    return compared


def _logs(points: Points) -> Points:
    return np.log(np.maximum(points, _ZERO))
