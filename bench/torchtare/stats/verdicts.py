"""What an interval says, and when it has said enough."""

import math
import statistics
from collections.abc import Sequence

from torchtare.model.plan import Budget
from torchtare.model.results import Interval, Standing, Verdict
from torchtare.stats.intervals import FIRST_LOOK, Risk, interval, looks

_HUGE = 2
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


def change_is_decided(ratios: Sequence[float], risk: Risk, threshold: float, early_look: int = 0) -> bool:
    """A `slower` must hold at two looks running, with the processes added in between slower by themselves.

    One look is enough for a slowdown whose whole interval is past twice the time that would pass. `early_look` is
    the size of a look before the usual first, which the caller has paid for out of its risk.
    """
    change = interval(ratios, risk)
    found = verdict(change, threshold)
    if len(ratios) >= FIRST_LOOK and change.low > _HUGE * (1 + threshold):
        return True
    if found != "slower":
        return found != "unsure"
    earlier = early_look if early_look < len(ratios) else 0
    for size in looks():
        if size >= len(ratios):
            break
        earlier = size
    return (
        earlier > 0
        and verdict(interval(ratios[:earlier], risk), threshold) == "slower"
        and statistics.geometric_mean(ratios[earlier:]) > 1
    )


def processes_to_meet_a_slow_one(room: float, risk: Risk) -> int:
    """How many processes would meet a slow one, if slow ones were just common enough to add `room` to the mean."""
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


def overhead_is_sharp(overhead: Interval, threshold: float) -> bool:
    return (overhead.high - overhead.low) / 2 < max(threshold, abs(overhead.estimate - 1) / 10)
