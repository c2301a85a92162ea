"""The quantity of an audit: the program's time with some pieces over its time without, through its exit."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from torchtare.audit.model import Piece, Recording, clocked
from torchtare.engine.quantity import Quantity
from torchtare.engine.series import Need, Series, Trial
from torchtare.model.plan import HEAD
from torchtare.model.results import Interval
from torchtare.stats.estimates import FIRST_TRIALS
from torchtare.stats.intervals import FEWEST_TRIALS, interval

AS_IT_IS = "as it is"
_SECONDS_OF_A_TRIAL, _LONGEST_SHARED_PERIOD = 0.7, 1.5
_SHARP_MARGIN, _SHARP_SHARE = 1.5, 0.1
"""A cost is sharp once it is known to so many thresholds, or to this share of itself."""
_SMALL = 3
"""One that seems to be under the threshold is left alone if its clock agrees, or its interval is under so many."""
_NOISE_OF_AN_EXIT = 1.5
"""A piece is taken to work at exit only if the exit takes so many times as long with it, in every trial."""


class Question(NamedTuple):
    steps: int
    """The length of its trials."""
    clocked: float


def question(own: Sequence[Piece], dear: Sequence[Piece], recording: Recording, most_steps: int) -> Question:
    """A trial lasts a whole number of the longest period, so that it meets what recurs as often as the program does.

    A piece that comes only once in a long while does not make the trials of the others longer.
    """
    step = recording.seconds_per_step
    period = max([1, *(each.period for each in dear if each in own or each.period * step <= _LONGEST_SHARED_PERIOD)])
    periods = min(most_steps // period, math.ceil(max(2, _SECONDS_OF_A_TRIAL / step) / period))
    return Question(max(2, period, periods * period), clocked(own))


class Pricing(Quantity):
    name = "pricing"

    def __init__(self, questions: Mapping[str, Question], threshold: float, time_left: Callable[[], float]) -> None:
        """There is a question for each state. `time_left` gives the seconds for sharpening the figures."""
        self._questions, self._threshold, self._time_left = questions, threshold, time_left

    def needs(self, series: Series, state: str) -> Iterator[Need]:
        if state == AS_IT_IS or series.baseline is None:
            return
        keys, (trials, brief) = ((HEAD, state), (HEAD, AS_IT_IS)), _trials(series, state)
        has_time = not trials or self._time_left() > trials[-1].seconds
        lacking = (FIRST_TRIALS if has_time else FEWEST_TRIALS) - len(trials)
        if len(trials) >= FEWEST_TRIALS - 1 and _works_at_exit(trials, state) and not brief:
            yield Need(keys, "check", 1, steps=1)
        elif lacking > 0 or (has_time and not self._is_settled(series, state)):
            yield Need(keys, "check", max(1, lacking), steps=self._questions[state].steps)

    def overhead(self, series: Series, state: str) -> Interval | None:
        """It is None until there are enough trials for an interval.

        Of the exit, it counts what grows with the steps. A fixed cost would weigh far more on a trial than on a run.
        """
        trials, brief = _trials(series, state)
        if len(trials) < FEWEST_TRIALS:
            return None
        fixed = _added_at_exit(brief[0], state) if brief and _works_at_exit(trials, state) else math.inf
        ratios = []
        for trial in trials:
            put_off = max(0, _added_at_exit(trial, state) - fixed) / trial.processes[HEAD, state].steps
            ratios.append((trial.per_step[HEAD, AS_IT_IS] + put_off) / trial.per_step[HEAD, state])
        return interval(ratios, series.risk)

    def _is_settled(self, series: Series, state: str) -> bool:
        if (found := self.overhead(series, state)) is None:
            return False
        cost, most = found.estimate - 1, min((found.high - 1) / _SMALL, self._questions[state].clocked)
        is_small = max(cost, most) < self._threshold
        return is_small or found.margin < max(_SHARP_MARGIN * self._threshold, _SHARP_SHARE * cost)


def _trials(series: Series, state: str) -> tuple[list[Trial], list[Trial]]:
    """Returns those of the full length, and those of one step, which show the fixed part of the exit."""
    own = series.trials((HEAD, state), kind="check")
    brief = [each for each in own if each.processes[HEAD, state].steps == 1]
    return [each for each in own if each not in brief], brief


def _exits(trial: Trial, state: str) -> list[float]:
    return [(trial.processes[HEAD, each].wind_down or 0) / 1e9 for each in (AS_IT_IS, state)]


def _added_at_exit(trial: Trial, state: str) -> float:
    kept, out = _exits(trial, state)
    return kept - out


def _works_at_exit(trials: list[Trial], state: str) -> bool:
    return all(kept > _NOISE_OF_AN_EXIT * out for kept, out in (_exits(each, state) for each in trials))
