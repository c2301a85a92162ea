"""One group's replicates, as a series of paired ratios for each question."""

import functools
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TypeVar

from torchtare.model.plan import BASE, HEAD, Group
from torchtare.model.results import Interval, Standing
from torchtare.model.samples import LongRun, Measurement, Process, ProgramRun, Question
from torchtare.stats import verdicts
from torchtare.stats.costs import per_step
from torchtare.stats.intervals import Risk, interval
from torchtare.stats.ratios import Ratio

Key = tuple[str, str]
"""A side and a state."""
P = TypeVar("P", Process, ProgramRun)


class Paired:
    """One quantity of each process, and its ratios within each replicate.

    `measure` gives None for a process that lacks the quantity.
    """

    def __init__(self, replicates: Sequence[Sequence[P]], measure: Callable[[P], float | None]) -> None:
        self._replicates = [_by_participant(replicate, measure) for replicate in replicates]

    def values(self, key: Key) -> list[float]:
        return [found[key] for found in self._replicates if key in found]

    def ratios(self, over: Key, under: Key) -> list[float]:
        return [found[over] / found[under] for found in self._replicates if over in found and under in found]

    def ratios_of_ratios(self, over: tuple[Key, Key], under: tuple[Key, Key]) -> list[float]:
        whole = (found for found in self._replicates if found.keys() >= {*over, *under})
        return [found[over[0]] / found[over[1]] / (found[under[0]] / found[under[1]]) for found in whole]


class Series:
    def __init__(self, group: Group, measurement: Measurement, risk: Risk) -> None:
        self.group = group
        self.measurement = measurement
        self.risk = risk
        self.steps = Paired(measurement.replicates, functools.partial(per_step, metric=measurement.metric))
        alive = measurement.alive(group.selected)
        # A baseline that cannot be had is passed over. One that broke leaves the other states without a baseline.
        failed = [state for state, why in measurement.unmeasured.items() if why.status == "failed"]
        first = next((state for state in group.selected if state in (*alive, *failed)), None)
        self.baseline = first if first in alive else None

    def processes(self, side: str, state: str) -> list[Process]:
        everyone = (process for replicate in self.measurement.replicates for process in replicate)
        return [process for process in everyone if (process.side, process.state) == (side, state)]

    def changes(self, state: str, quantity: Paired | None = None) -> list[float]:
        """The head's cost over the base's in each replicate. The quantity is the step's, unless one is given."""
        if state in self.measurement.uncompared:
            return []
        return (quantity or self.steps).ratios((HEAD, state), (BASE, state))

    def questions(self) -> list[Question]:
        """The long pairs that the group needs: one for each change, and one for each overhead on the head."""
        alive = self.measurement.alive(self.group.selected) if self.group.horizon else ()
        known, uncompared = self.measurement.seconds_per_step, self.measurement.uncompared
        found: list[Question] = [
            ((HEAD, state), (BASE, state)) for state in alive if (BASE, state) in known and state not in uncompared
        ]
        if self.baseline:
            found += [((HEAD, state), (HEAD, self.baseline)) for state in alive if state != self.baseline]
        asked = {key for question in found for key in question}
        return found + [((HEAD, state),) for state in alive if (HEAD, state) not in asked]

    def long_runs(self, state: str) -> list[LongRun]:
        pairs = (pair for each in self.measurement.long_runs.values() for pair in each)
        return [run for pair in pairs for run in pair if run.state == state]

    def reached_horizon(self, state: str) -> bool:
        """Whether every ratio of the row has had a long pair, and at the full length if that was asked for."""
        horizon, measurement = self.group.horizon, self.measurement
        own = (question for question in self.questions() if question[0] == (HEAD, state))
        was_cut = measurement.horizon_share < 1 or measurement.most_steps is not None
        ran = bool(self.long_runs(state)) and all(question in measurement.long_runs for question in own)
        return horizon is None or (ran and not (horizon.asked and was_cut))

    def ratio_for(self, question: Question) -> Ratio | None:
        if len(question) == 1:
            return None
        (side, state), (other_side, _) = question
        return self.overhead_ratio(side, state) if side == other_side else self.change(state)

    def change(self, state: str) -> Ratio | None:
        short, threshold = self.changes(state), self.group.threshold
        long = self.measurement.long_runs.get(((HEAD, state), (BASE, state)), [])
        return (
            Ratio(short, long, self.risk, threshold, 1 + threshold, self.measurement.horizon_share)
            if len(short) > 1
            else None
        )

    def overhead_ratio(self, side: str, state: str) -> Ratio | None:
        if self.baseline is None or self.baseline == state:
            return None
        question = ((side, state), (side, self.baseline))
        if len(short := self.steps.ratios(*question)) < 2:
            return None
        long, budget = self.measurement.long_runs.get(question, []), self.group.budgets.get(state)
        if side != HEAD or budget is None:
            return Ratio(short, long, self.risk.alone, self.group.threshold)
        unit = statistics.geometric_mean(self.steps.values(question[1])) if budget.in_seconds else 1
        return Ratio(short, long, self.risk, self.group.threshold, 1 + budget.limit / unit)

    def overhead(self, side: str, state: str) -> Interval | None:
        ratio = self.overhead_ratio(side, state)
        return ratio.of_steps if ratio else None

    def standing(self, state: str, overhead: Interval | None = None) -> Standing | None:
        """How the head's overhead, or the one that is given, stands to the state's budget."""
        if state not in self.group.budgets:
            return None
        overhead = overhead or self.overhead(HEAD, state)
        if overhead is None or self.baseline is None:
            return "unsure"
        baseline = interval(self.steps.values((HEAD, self.baseline)), self.risk)
        return verdicts.standing(overhead, baseline, self.group.budgets[state])


def _by_participant(replicate: Sequence[P], measure: Callable[[P], float | None]) -> dict[Key, float]:
    """Where parents are the replicates, the forks of one parent are averaged, so that they count once."""
    forks = defaultdict(list)
    for process in replicate:
        if (value := measure(process)) is not None:
            forks[process.side, process.state].append(value)
    return {key: statistics.fmean(each) for key, each in forks.items()}
