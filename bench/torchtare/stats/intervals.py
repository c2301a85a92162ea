"""Intervals that stay valid when they are looked at repeatedly, however many rows a run has."""

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scipy.special import stdtrit

from torchtare.model.results import Interval

FIRST_LOOK = 6
_WIDEST = math.log(1e6)
"""A millionfold already says nothing, and an infinity would hang asv."""


def looks() -> Iterator[int]:
    """The numbers of replicates at which a row may stop: 6, 8, 12, 16, 24, 34 and so on. Even, for two lanes."""
    return (2 * round(FIRST_LOOK / 2 * 2 ** (index / 2)) for index in itertools.count())


class Risk(NamedTuple):
    """The chance that the truth lies below an interval, and above it, at any look at all."""

    below: float
    above: float

    @staticmethod
    def of(confidence: float, gated_rows: int) -> "Risk":
        """One false alarm fails a whole run, so its rows share the risk below. A miss hides only its own row."""
        return Risk((1 - confidence) / 2 / max(1, gated_rows), (1 - confidence) / 2)

    @property
    def alone(self) -> "Risk":
        """For a figure that cannot fail the run."""
        return Risk(self.above, self.above)


def interval(values: Sequence[float], risk: Risk) -> Interval:
    """Student's interval on the geometric mean of two or more positive values.

    The first five looks each spend a sixth of the risk, and later ones 1/12, 1/36 and so on, which sum to the
    last sixth. A row that time cuts short between two looks takes the share of the look that it never reached.
    """
    count = len(values)
    look = next(index for index, size in enumerate(looks()) if size >= count)
    share = 1 / 6 if look < 5 else 1 / (6 * (look - 4) * (look - 3))
    logs = [math.log(value) for value in values]
    centre = statistics.fmean(logs)
    error = math.sqrt(math.fsum((each - centre) ** 2 for each in logs) / (count - 1) / count)
    down, up = (min(-float(stdtrit(count - 1, tail * share)) * error, _WIDEST) for tail in risk)
    return Interval(math.exp(centre), math.exp(centre - down), math.exp(centre + up))
