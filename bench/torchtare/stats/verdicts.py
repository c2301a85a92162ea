"""What an interval says, and when it has said enough."""

import itertools
import math

from torchtare.model.plan import Budget
from torchtare.model.results import Interval, Standing, Verdict
from torchtare.stats.intervals import Risk

_SLOW_PROCESS, _RAREST_SLOW_PROCESS = 0.6, 0.15
"""How much slower a slow process is taken to be, and the smallest share of such processes that is looked for."""


def verdict(change: Interval, threshold: float, *, margin: float = 0, complete: bool = True) -> Verdict:
    """The one place where a verdict is decided. It follows asv's rule, and `store.comparison` checks that asv agrees.

    A row is slower when its estimate is past the threshold and its whole interval is past the margin. It cannot be
    the same unless the measuring was complete, which means that it reached the horizon.
    """
    if change.low > 1 + margin and change.estimate > 1 + threshold:
        return "slower"
    if change.high < 1 / (1 + margin) and change.estimate < 1 / (1 + threshold):
        return "faster"
    return "same" if complete and change.high < 1 + threshold else "unsure"


def by_zone() -> dict[str, Verdict]:
    """The verdicts as a table, in which the pages look up those of whichever two commits a reader chooses.

    A ratio's zone is how many of 1 / (1 + threshold), 1 and 1 + threshold lie below it. A key has three zones: those
    of the estimate and of the two ends.
    """
    inside = {"0": 0.25, "1": 0.75, "2": 1.5, "3": 3.0}  # These lie in the zones of a threshold of 100%.
    keys = itertools.product(inside, repeat=3)
    return {"".join(key): verdict(Interval(*(inside[zone] for zone in key)), threshold=1) for key in keys}


def is_suspect(change: Interval, threshold: float) -> bool:
    """Whether the estimate is past the threshold, and the interval does not show that yet."""
    return change.low <= 1 and change.estimate > 1 + threshold


def trials_to_meet_a_slow_one(room: float, risk: Risk) -> int:
    """How many trials would meet a slow process, if slow ones were just common enough to add `room` to the mean."""
    share = max(_RAREST_SLOW_PROCESS, room / _SLOW_PROCESS)
    return math.ceil(math.log(2 * risk.above) / math.log1p(-share)) if share < 1 else 1


def standing(overhead: Interval, baseline_seconds: Interval, budget: Budget) -> Standing:
    """A budget in seconds also carries the doubt about how long the baseline takes."""
    least, most = overhead.low - 1, overhead.high - 1
    if budget.in_seconds:
        least, most = least * baseline_seconds.low, most * baseline_seconds.high
    return "over" if least > budget.limit else "within" if most <= budget.limit else "unsure"


def against_a_limit(value: Interval, limit: float) -> Standing:
    return "over" if value.low > limit else "within" if value.high <= limit else "unsure"
