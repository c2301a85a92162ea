"""The estimator: one ratio, from the shortest trials that stand for the whole horizon.

Short trials are cheap, but miss costs that come late, seldom, by the clock or at exit. A long trial meets those. While
the long trials agree with the short ones, the short ones give the interval, and otherwise the long ones do.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from torchtare.model.results import Interval
from torchtare.stats import intervals
from torchtare.stats.intervals import FEWEST_TRIALS, Risk

FIRST_TRIALS = 4
"""No ratio is decided on fewer short trials."""
_SHARE_OF_THE_COST = 0.1
_SMALL_COST = 0.1
_SHARE_OF_THE_THRESHOLD, _SHARE_FOR_A_SMALL_COST = 1 / 3, 0.8
"""A ratio that cannot fail the run is sharp once it is known to a share of its cost, or else of the threshold."""
_MOST_LONG_TRIALS_FOR_A_SIZE = 4
_DEVIATIONS_OF_NOISE, _MOST_NOISE = 2.5, 0.05
"""A rare cost that only some short trials meet makes them scatter, and must not pass for noise."""


@dataclass(frozen=True)
class Estimate:
    short: Sequence[float]
    """The ratio in each short trial. There is at least one."""
    long: Sequence[float]
    risk: Risk
    threshold: float
    limit: float | None = None
    """The ratio past which the run fails, if there is one."""
    floor: float = 1
    """To fail the run, the whole interval also has to lie above this."""

    def agrees_with(self, longer: Sequence[float]) -> bool:
        """Whether longer trials show about the same ratio as the short ones, and point to the same verdict."""
        logs = [math.log(each) for each in self.short]
        usual, found = statistics.fmean(logs), statistics.fmean(map(math.log, longer))
        noise = _DEVIATIONS_OF_NOISE * intervals.scatter(logs) * math.sqrt(1 / len(longer) + 1 / len(logs))
        allowed = max(math.log1p(self.threshold / 2), _SHARE_OF_THE_COST * abs(usual), min(noise, _MOST_NOISE))
        if abs(found - usual) > allowed or self.limit is None:
            return abs(found - usual) <= allowed
        if usual > (limit := math.log(self.limit)):
            return found > math.log(self.floor)
        # Few trials have to be further under the limit, since their noise could hide a cost that is just past it.
        return found <= limit - (limit - max(0, usual)) / (2 * len(longer))

    @cached_property
    def is_long(self) -> bool:
        """Whether short trials fail to stand for the horizon."""
        return bool(self.long) and not self.agrees_with(self.long)

    @cached_property
    def interval(self) -> Interval:
        """A failure that both lengths show stands on the short trials, until the long ones are enough to prove it."""
        short = intervals.interval(self.short, self.risk)
        if not self.is_long:
            return short
        long = intervals.interval(self.long, self.risk)
        both_fail = self._fails(short) and long.estimate > (self.limit or 1)
        return short if both_fail and not self._fails(long) else long

    @cached_property
    def more_short(self) -> int:
        """How many more short trials it should take to decide. They go on while they may yet agree with the long."""
        found = intervals.interval(self.short, self.risk)
        if self.is_long and not found.low < statistics.geometric_mean(self.long) < found.high:
            return 0
        return max(FIRST_TRIALS - len(self.short), 0) or self._more(self.short)

    @cached_property
    def more_long(self) -> int:
        if not self.is_long or self.more_short:
            return 0
        most = math.inf if self.limit else _MOST_LONG_TRIALS_FOR_A_SIZE - len(self.long)
        return int(max(FEWEST_TRIALS - len(self.long), 0) or max(0, min(most, self._more(self.long))))

    def _fails(self, found: Interval) -> bool:
        return self.limit is not None and found.low > self.floor and found.estimate > self.limit

    def _more(self, values: Sequence[float]) -> int:
        """It assumes that the estimate and the scatter stay as they are."""
        found = intervals.interval(values, self.risk)
        if self.limit is None:
            cost = abs(found.estimate - 1)
            share = _SHARE_FOR_A_SMALL_COST if cost < _SMALL_COST else _SHARE_OF_THE_THRESHOLD
            wanted = max(share * self.threshold, _SHARE_OF_THE_COST * cost)
            is_decided, distance = found.margin < wanted, math.log1p(wanted / found.estimate)
        else:
            is_decided = self._fails(found) or found.high < self.limit
            distance = abs(math.log(found.estimate / (self.floor if found.estimate > self.limit else self.limit)))
        return 0 if is_decided else intervals.trials_to_narrow(values, self.risk, distance)
