"""The quantity of an audit: the program's time with some pieces over its time without, through its exit."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence

from torchtare.audit.model import Piece, Recording
from torchtare.engine.quantity import Quantity
from torchtare.engine.series import Need, Series, Trial
from torchtare.model.plan import HEAD
from torchtare.model.results import Interval
from torchtare.stats.estimates import FIRST_TRIALS
from torchtare.stats.intervals import FEWEST_TRIALS, interval

AS_IT_IS = "as it is"
_SECONDS_OF_A_TRIAL, _LONGEST_SHARED_PERIOD = 1.0, 2.5
_SHARP_MARGIN, _SHARP_SHARE = 1.5, 0.1
"""A cost is sharp once it is known to so many thresholds, or to this share of itself."""
_SMALL = 3
"""One that seems to be under the threshold is left alone once it is known to be under so many of them."""


def length(own: Sequence[Piece], everything: Sequence[Piece], recording: Recording, most: int) -> int:
    """A whole number of the longest period, so that a trial meets what recurs as often as the program does.

    A piece that comes only once in a long while does not make the trials of the others longer.
    """
    step = recording.seconds_per_step
    period = max(each.period for each in everything if each in own or each.period * step <= _LONGEST_SHARED_PERIOD)
    return max(1, min(most // period, math.ceil(max(2, _SECONDS_OF_A_TRIAL / step) / period))) * period


class Pricing(Quantity):
    name = "pricing"

    def __init__(self, steps: Mapping[str, int], threshold: float, time_left: Callable[[], float]) -> None:
        """`steps` has the length of each state's trials. `time_left` gives the seconds for sharpening the figures."""
        self._steps, self._threshold, self._time_left = steps, threshold, time_left

    def needs(self, series: Series, state: str) -> Iterator[Need]:
        if state == AS_IT_IS or series.baseline is None:
            return
        trials = series.trials((HEAD, state), kind="check")
        has_time = not trials or self._time_left() > trials[-1].seconds
        lacking = (FIRST_TRIALS if has_time else FEWEST_TRIALS) - len(trials)
        if lacking > 0 or (has_time and not self._is_settled(self.overhead(series, state))):
            yield Need(((HEAD, state), (HEAD, AS_IT_IS)), "check", max(1, lacking), steps=self._steps[state])

    def overhead(self, series: Series, state: str) -> Interval | None:
        """It is None until there are enough trials for an interval."""

        def read(trial: Trial) -> float:
            """What both do at their exit is left out, since it would water down a short trial."""
            kept, out = trial.processes[HEAD, AS_IT_IS], trial.processes[HEAD, state]
            at_the_exit = max(0, (kept.wind_down or 0) - (out.wind_down or 0)) / 1e9 / kept.steps
            return (trial.per_step[HEAD, AS_IT_IS] + at_the_exit) / trial.per_step[HEAD, state]

        values = series.values(read, "check")
        return interval(values, series.risk) if len(values) >= FEWEST_TRIALS else None

    def _is_settled(self, found: Interval | None) -> bool:
        if found is None:
            return False
        cost = found.estimate - 1
        is_small = cost < self._threshold and found.high - 1 < _SMALL * self._threshold
        return is_small or found.margin < max(_SHARP_MARGIN * self._threshold, _SHARP_SHARE * cost)
