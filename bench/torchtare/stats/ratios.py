"""One ratio of a row, such as its change or its overhead, from short replicates and long runs together.

Short replicates are sharp, but miss costs that come late, seldom or by the clock. A long pair sees those, but is one
noisy draw. So the short replicates give the figure for as long as the long pairs agree with them. Once the long pairs
disagree, more of them are run, and they give the figure.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from torchtare.model.results import Interval, Verdict
from torchtare.model.samples import LongRun, cost
from torchtare.stats import verdicts
from torchtare.stats.intervals import Risk, interval, interval_with_known_scatter

FIRST_LONG_LOOK = 4
"""The fewest long pairs whose own scatter is trusted for their interval."""
_WORST_SCATTER = 0.1
"""Fewer pairs are taken to scatter by this much, which is several times what they do. That settles a large cost."""
_NOISE_OF_A_LONG_PAIR = 0.03
"""A pair of identical programs differs by less than this nine times in ten."""
_SHARE_OF_THE_COST = 0.1
_ERROR_OF_A_SIZE = 0.05
"""The standard error that a large cost should have, as a share of itself."""
_FEWEST_PAIRS_FOR_A_SIZE = 3
"""Two pairs often agree by luck."""
_NOISE_OF_A_TEARDOWN = 1 / 3
"""Two interpreters take their modules apart at different moments, so their times differ by up to this share.

The mean of several pairs is less noisy, by the root of their number.
"""


@dataclass(frozen=True)
class Ratio:
    short: Sequence[float]
    """The ratio in each short replicate. There are at least two."""
    long: Sequence[Sequence[LongRun]]
    """Each long pair, with the run above the fraction bar first."""
    risk: Risk
    threshold: float
    limit: float | None = None
    """The ratio past which the run fails, if there is one."""
    horizon_share: float = 1
    """The share of the horizon that the long pairs had time for."""

    @property
    def floor(self) -> float:
        """A difference smaller than this is too far under the threshold to matter."""
        return self.threshold / 2

    @cached_property
    def of_short(self) -> Interval:
        return interval(self.short, self.risk)

    @cached_property
    def contradicted(self) -> bool:
        """Whether the long pairs show another cost in the steps than the short replicates do."""
        if not self.long:
            return False
        found, short = statistics.geometric_mean(self._step_ratios), self.of_short
        tolerance = 1 + max(self._tolerance, _SHARE_OF_THE_COST * (1 - 1 / short.estimate))
        low, high = short.estimate / tolerance, short.estimate * tolerance
        # Replicates that may yet show no cost will be added to, so they are held only to their interval.
        if short.low <= 1 + self.threshold:
            low, high = min(low, short.low), max(high, short.high)
        if not low <= found <= high:
            return True
        if self.limit is None or short.estimate > self.limit:
            return False
        # Few pairs have to be further under the limit, since their noise could hide a cost that is just past it.
        return found > self.limit - (self.limit - max(1, short.estimate)) / (2 * len(self.long))

    @cached_property
    def of_steps(self) -> Interval:
        return self._from_long(self._step_ratios, self.of_short) if self.contradicted else self.of_short

    @cached_property
    def exit_factor(self) -> float:
        """How much the work that was put off until the end changes the ratio."""
        return statistics.geometric_mean(self.long_ratios) / statistics.geometric_mean(self._step_ratios)

    def exit_matters(self, floor: float) -> bool:
        return bool(self.long) and abs(self.exit_factor - 1) > floor

    def of_total(self, floor: float) -> Interval:
        """The ratio from the first step to the end of the process. An exit that adds less than `floor` is noise."""
        return self._from_long(self.long_ratios, self.of_steps) if self.exit_matters(floor) else self.of_steps

    def verdict_on_total(self, *, complete: bool = True) -> Verdict:
        """A horizon that was cut makes a fixed cost at exit look larger, so the total then has further to go."""
        margin = self.threshold * (1 / self.horizon_share - 1) if self.exit_matters(self.floor) else 0
        return verdicts.verdict(self.of_total(self.floor), self.threshold, margin=margin, complete=complete)

    @property
    def size_is_known(self) -> bool:
        """Whether the long pairs agree well enough for their mean to give the size of the whole cost."""
        if len(totals := self.long_ratios) < _FEWEST_PAIRS_FOR_A_SIZE:
            return False
        error = statistics.stdev(totals) / math.sqrt(len(totals))
        return error < max(_ERROR_OF_A_SIZE * abs(statistics.fmean(totals) - 1), self.floor)

    @property
    def _tolerance(self) -> float:
        return max(self.threshold, _NOISE_OF_A_LONG_PAIR)

    @cached_property
    def _step_ratios(self) -> list[float]:
        return [seconds_per_step(over) / seconds_per_step(under) for over, under in self.long]

    @cached_property
    def long_ratios(self) -> list[float]:
        """The ratio of the totals in each long pair."""
        teardowns = [(over.teardown, under.teardown) for over, under in self.long]
        ended = [(over, under) for over, under in teardowns if over is not None and under is not None]
        noise = _NOISE_OF_A_TEARDOWN * sum(map(min, ended)) / math.sqrt(len(ended) or 1)
        differ = abs(sum(over - under for over, under in ended)) > noise
        return [_total_ratio(*pair, teardowns_differ=differ) for pair in self.long]

    def _from_long(self, ratios: Sequence[float], otherwise: Interval) -> Interval:
        """The interval from long pairs, in place of one that they contradict."""
        found = statistics.geometric_mean(ratios)
        # One pair has no interval of its own. It widens the other interval until that holds it.
        low, high = min(otherwise.low, *ratios), max(otherwise.high, max(ratios) * (1 + self._tolerance))
        if len(ratios) == 1:
            return Interval(found, low, high)
        # Short replicates spend half of a run's risk of a false alarm. The steps and the total of the long pairs
        # share the other half.
        risk = Risk(self.risk.below / 2, self.risk.above)
        if len(ratios) >= FIRST_LONG_LOOK:
            own = interval(ratios, risk)
            return own._replace(low=max(own.low, low))
        scatter = max(_WORST_SCATTER, *(statistics.stdev(map(math.log, each)) for each in (ratios, self.short)))
        own = interval_with_known_scatter(ratios, scatter, risk)
        return Interval(found, max(own.low, low), min(own.high, high))


def seconds_per_step(run: LongRun) -> float:
    return seconds_in_steps(run) / run.steps


def seconds_in_steps(run: LongRun) -> float:
    return max(1, sum(map(cost, run.slices))) / 1e9


def _total_ratio(over: LongRun, under: LongRun, *, teardowns_differ: bool) -> float:
    """The interpreter's own teardown is left out of both, and only what `over` adds to it is counted.

    Where neither process ever ended, there is only the ratio of their steps.
    """
    usual = seconds_per_step(under) * over.steps
    if over.teardown is None and under.teardown is None:
        return seconds_in_steps(over) / usual
    added = 0
    if teardowns_differ and over.teardown is not None and under.teardown is not None:
        added = over.teardown - under.teardown
    # Where `under` ran many more steps, all of its wind-down would swamp the few steps that are compared.
    usual += (under.wind_down + max(0, -added)) / 1e9 * over.steps / under.steps
    return (seconds_in_steps(over) + (over.wind_down + max(0, added)) / 1e9) / usual
