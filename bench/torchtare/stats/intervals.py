"""Intervals that stay valid when they are looked at repeatedly, however many rows a run has."""

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from scipy.special import ndtri, stdtrit

from torchtare.model.results import Interval

FIRST_LOOK = 6
_MOST_REPLICATES_TO_ADVISE = 1000
"""An estimate that lies on its limit would need endless replicates."""
_MAX_LOG_HALF_WIDTH = math.log(1e6)
"""An interval is capped at a factor of a million each way, because an infinite bound would hang asv."""


def looks() -> Iterator[int]:
    """Yields the numbers of replicates at which a row may stop: 6, 8, 12, 16, 24, 34 and so on.

    They are even so that two lanes can share the work equally.
    """
    return (2 * round(FIRST_LOOK / 2 * 2 ** (index / 2)) for index in itertools.count())


class Risk(NamedTuple):
    """The accepted chances that the true value lies below an interval and above it, summed over all looks."""

    below: float
    above: float

    @staticmethod
    def of(confidence: float, gated_rows: int) -> "Risk":
        """Returns the risk for each row of a run.

        One false alarm fails the whole run, so the rows divide the risk below among them. A miss hides only its own
        row, so each row keeps the whole risk above.
        """
        return Risk((1 - confidence) / 2 / max(1, gated_rows), (1 - confidence) / 2)

    @property
    def alone(self) -> "Risk":
        """The undivided risk, which suits a figure that cannot fail the run."""
        return Risk(self.above, self.above)


def interval(values: Sequence[float], risk: Risk) -> Interval:
    """Returns Student's interval on the geometric mean of two or more positive values.

    The first five looks each spend a sixth of the risk, and later ones 1/12, 1/36 and so on, which sum to the last
    sixth. If time runs out between two looks, the row spends the share of the next one.
    """
    logs = [math.log(value) for value in values]
    centre = statistics.fmean(logs)
    error = math.sqrt(math.fsum((each - centre) ** 2 for each in logs) / (len(logs) - 1) / len(logs))
    down, up = (min(_quantile(len(logs), tail) * error, _MAX_LOG_HALF_WIDTH) for tail in risk)
    return Interval(math.exp(centre), math.exp(centre - down), math.exp(centre + up))


def interval_of_mean(values: Sequence[float], risk: Risk) -> Interval:
    """Returns Student's interval on the mean of two or more values of any sign, for a figure that is looked at once."""
    centre, error = statistics.fmean(values), statistics.stdev(values) / math.sqrt(len(values))
    down, up = (-float(stdtrit(len(values) - 1, tail)) * error for tail in risk)
    return Interval(centre, centre - down, centre + up)


def interval_with_known_scatter(values: Sequence[float], scatter: float, risk: Risk) -> Interval:
    """Like `interval` before its first look, for values whose logarithms have at most this standard deviation."""
    centre = statistics.geometric_mean(values)
    down, up = (-float(ndtri(tail / 6)) * scatter / math.sqrt(len(values)) for tail in risk)
    return Interval(centre, centre * math.exp(-down), centre * math.exp(up))


def replicates_to_narrow(values: Sequence[float], risk: Risk, half_width: float) -> int:
    """Returns the first look at which values that scatter like these would give so narrow an interval, in logs."""
    scatter = statistics.stdev(map(math.log, values)) if len(values) > 1 else 0
    sizes = itertools.takewhile(lambda size: size < _MOST_REPLICATES_TO_ADVISE, looks())
    narrow = (size for size in sizes if _quantile(size, risk.below) * scatter / math.sqrt(size) <= half_width)
    return next(narrow, _MOST_REPLICATES_TO_ADVISE)


def _quantile(count: int, tail: float) -> float:
    look = next(index for index, size in enumerate(looks()) if size >= count)
    share = 1 / 6 if look < 5 else 1 / (6 * (look - 4) * (look - 3))
    return -float(stdtrit(count - 1, tail * share))
