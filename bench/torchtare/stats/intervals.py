"""Intervals that stay valid when they are looked at repeatedly, for every row of a run at once."""

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence

from scipy.special import stdtrit

from torchtare.model.results import Interval

FIRST_LOOK = 5


def looks() -> Iterator[int]:
    """The numbers of replicates at which a row may stop: 5, 7, 10, 14, 20, 28 and so on."""
    return (round(FIRST_LOOK * 2 ** (index / 2)) for index in itertools.count())


def risk_per_row(confidence: float, rows: int) -> float:
    return (1 - confidence) / max(1, rows)


def interval(values: Sequence[float], risk: float) -> Interval:
    """Student's interval on the geometric mean of two or more positive values.

    Each look spends a share of `risk`: 1/3, 1/6, 1/10 and so on, which sum to one. A row that time
    cuts short between two looks takes the share of the look that it never reached.
    """
    count = len(values)
    look = next(index for index, size in enumerate(looks()) if size >= count)
    share = 2 / ((look + 2) * (look + 3))
    logs = [math.log(value) for value in values]
    centre = statistics.fmean(logs)
    half = -float(stdtrit(count - 1, risk * share / 2)) * statistics.stdev(logs) / math.sqrt(count)
    # A millionfold either way already says nothing, and an infinity would hang asv.
    half = min(half, math.log(1e6))
    return Interval(math.exp(centre), math.exp(centre - half), math.exp(centre + half))
