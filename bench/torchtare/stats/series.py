"""One group's replicates, as a series of paired ratios for each question."""

import functools
import statistics
from collections import defaultdict
from collections.abc import Callable, Sequence

from torchtare.model.plan import BASE, HEAD, Group
from torchtare.model.results import Interval
from torchtare.model.samples import Measurement, Process, Replicate
from torchtare.stats.costs import per_step
from torchtare.stats.intervals import Risk, interval

Key = tuple[str, str]
"""A side and a state."""


class Paired:
    """One quantity of each process, and its ratios within each replicate.

    `measure` gives None for a process that lacks the quantity.
    """

    def __init__(self, replicates: Sequence[Replicate], measure: Callable[[Process], float | None]) -> None:
        self._replicates = [_by_participant(replicate, measure) for replicate in replicates]

    def values(self, key: Key) -> list[float]:
        return [found[key] for found in self._replicates if key in found]

    def ratios(self, over: Key, under: Key) -> list[float]:
        return [found[over] / found[under] for found in self._replicates if over in found and under in found]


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

    def overhead(self, side: str, state: str) -> Interval | None:
        if self.baseline in (None, state):
            return None
        ratios = self.steps.ratios((side, state), (side, str(self.baseline)))
        can_fail_the_run = side == HEAD and state in self.group.budgets
        return interval(ratios, self.risk if can_fail_the_run else self.risk.alone) if len(ratios) > 1 else None


def _by_participant(replicate: Replicate, measure: Callable[[Process], float | None]) -> dict[Key, float]:
    """Where parents are the replicates, the forks of one parent are averaged, so that they count once."""
    forks = defaultdict(list)
    for process in replicate:
        if (value := measure(process)) is not None:
            forks[process.side, process.state].append(value)
    return {key: statistics.fmean(each) for key, each in forks.items()}
