"""Decides which group gets the next processes, and when the run is over."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol

from torchtare.metrics.registry import Quantities
from torchtare.model.plan import HEAD, Group
from torchtare.model.samples import Measurement, Progress, Unmeasured
from torchtare.sampling.context import OutOfTime
from torchtare.stats.intervals import FIRST_LOOK, Risk, looks
from torchtare.stats.series import Series

INTERRUPTED = "the run was interrupted"
OUT_OF_TIME = "not measured: time ran out first; raise --time or select fewer rows"
_FEWEST_REPLICATES = 3
"""Fewer give an interval that is too wide to say anything."""


class Runner(Protocol):
    """What the schedule needs of `GroupRunner`."""

    group: Group
    measurement: Measurement
    quantities: Quantities

    @property
    def needs_fresh_parents(self) -> bool: ...

    def prepare(self) -> None: ...

    def replicate(self, states: tuple[str, ...], wanted: int) -> None: ...


def measure(
    runners: Sequence[Runner],
    risk: Risk,
    has_time: Callable[[], bool],
    tell: Callable[[Progress], None],
    save: Callable[[], None] = lambda: None,
) -> str | None:
    """Give every group a few replicates first, and then bring only the undecided rows to each look in turn.

    `save` is called whenever a group has new samples. Returns why the run was cut short, unless that was for lack of
    time.
    """
    interruption = None
    try:
        _Queue(runners, risk, has_time, tell, save).run()
    except OutOfTime:
        pass
    except KeyboardInterrupt:
        interruption = INTERRUPTED
    for runner in runners:
        reason = f"not measured: {interruption}" if interruption else OUT_OF_TIME
        runner.measurement.unmeasured = as_if_ended(runner, reason).unmeasured
    return interruption


def as_if_ended(runner: Runner, reason: str) -> Measurement:
    """A copy of the group's measurement in which each row with too few replicates has failed for this reason."""
    ended = replace(runner.measurement, unmeasured=dict(runner.measurement.unmeasured))
    for state in runner.group.selected:
        with_it = (
            any((each.side, each.state) == (HEAD, state) for each in replicate) for replicate in ended.replicates
        )
        if sum(with_it) < _FEWEST_REPLICATES:
            ended.drop((state,), Unmeasured("failed", reason))
    return ended


class _Queue:
    def __init__(
        self,
        runners: Sequence[Runner],
        risk: Risk,
        has_time: Callable[[], bool],
        tell: Callable[[Progress], None],
        save: Callable[[], None],
    ) -> None:
        self._waiting = {runner: runner.group.selected for runner in runners}
        self._total = len(runners)
        self._risk = risk
        self._has_time = has_time
        self._tell = tell
        self._save = save

    def run(self) -> None:
        waiting = self._waiting
        for runner in waiting:
            self._announce(runner, "preparing and verifying")
            runner.prepare()
            if not runner.needs_fresh_parents:
                self._bring(runner, _FEWEST_REPLICATES, FIRST_LOOK)
            self._save()
        # From here on the groups move together, so that one generation of parents serves them all.
        for earlier, look in itertools.pairwise(itertools.chain([0], looks())):
            for size, runner in itertools.product(range(earlier + 1, look + 1), waiting):
                self._bring(runner, size, look)
                if size == look:
                    self._save()
            for runner in list(waiting):
                waiting[runner] = self._undecided(runner)
                if not waiting[runner]:
                    del waiting[runner]
            if not waiting:
                return

    def _undecided(self, runner: Runner) -> tuple[str, ...]:
        """Which of the states that were just measured need more replicates, for the sake of any quantity."""
        series = Series(runner.group, runner.measurement, self._risk)
        alive = runner.measurement.alive(self._waiting[runner])
        wanted = {quantity.name: quantity.undecided(series, alive) for quantity in runner.quantities}
        runner.measurement.in_doubt = {name for name, states in wanted.items() if states}
        return tuple(state for state in alive if any(state in states for states in wanted.values()))

    def _bring(self, runner: Runner, size: int, goal: int) -> None:
        measurement = runner.measurement
        while len(measurement.replicates) < size and (states := measurement.alive(self._waiting[runner])):
            self._announce(runner, f"timing up to {goal} processes for each row")
            runner.replicate(states, goal - len(measurement.replicates))

    def _announce(self, runner: Runner, activity: str) -> None:
        if not self._has_time():
            raise OutOfTime
        self._tell(Progress(runner.group.name.id, activity, self._total - len(self._waiting), self._total))
