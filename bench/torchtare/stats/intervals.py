"""Student's intervals, which stay valid when they are looked at after every trial, however many rows a run has."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from scipy.special import stdtrit

from torchtare.model.results import UNKNOWN, Interval

FEWEST_TRIALS = 3
"""Fewer give an estimate and no bounds."""
_MOST_TRIALS_TO_ADVISE = 1000
"""An estimate that lies on its limit would need endless trials."""


class Risk(NamedTuple):
    """The accepted chances that the true value lies below an interval and above it, wherever the trials stop."""

    below: float
    above: float
    decides: bool = True
    """Whether the trials may stop because of where the interval lies. Otherwise only its width can stop them."""

    @staticmethod
    def of(confidence: float, ways_to_fail: int) -> "Risk":
        """Returns the risk for each row of a run.

        One false alarm fails the whole run, so the rows divide the risk below among them. A miss hides only its own
        row, so each row keeps the whole risk above.
        """
        return Risk((1 - confidence) / 2 / max(1, ways_to_fail), (1 - confidence) / 2)

    @property
    def alone(self) -> "Risk":
        """The undivided risk, which suits a figure that cannot fail the run."""
        return Risk(self.above, self.above, decides=False)


def interval(values: Sequence[float], risk: Risk) -> Interval:
    """Returns the interval on the geometric mean of positive values.

    Its ends are at most those of `UNKNOWN` times the estimate, because an infinite bound would hang asv.
    """
    centre, low, high = interval_of_mean([math.log(value) for value in values], risk)
    widest = math.log(UNKNOWN.high)
    return Interval(*map(math.exp, (centre, max(low, centre - widest), min(high, centre + widest))))


def interval_of_mean(values: Sequence[float], risk: Risk) -> Interval:
    centre, count = statistics.fmean(values), len(values)
    if count < FEWEST_TRIALS:
        return Interval(centre, -math.inf, math.inf)
    error = scatter(values) / math.sqrt(count)
    down, up = (_quantile(count, tail, risk) * error for tail in (risk.below, risk.above))
    return Interval(centre, centre - down, centre + up)


def scatter(values: Sequence[float]) -> float:
    """The standard deviation. `statistics.stdev` works in fractions, which is too slow to do after every trial."""
    centre = statistics.fmean(values)
    return math.sqrt(math.fsum((each - centre) ** 2 for each in values) / max(1, len(values) - 1))


def trials_to_narrow(values: Sequence[float], risk: Risk, half_width: float) -> int:
    """Returns how many more values that scatter like these should give so narrow an interval, in logarithms."""
    spread, count = scatter([math.log(value) for value in values]), max(FEWEST_TRIALS, len(values) + 1)
    while count < _MOST_TRIALS_TO_ADVISE and _quantile(count, risk.below, risk) * spread > half_width * count**0.5:
        count += 1 + count // 8
    return count - len(values)


def _quantile(count: int, tail: float, risk: Risk) -> float:
    """Each look gets a share of the risk. Neighbouring looks mostly err together, so the shares may sum to over 1.

    `tests/unit/test_intervals.py` shows by simulation that all looks together stay within the risk.
    """
    return -float(stdtrit(count - 1, tail / (1.75 * count if risk.decides else 3)))
