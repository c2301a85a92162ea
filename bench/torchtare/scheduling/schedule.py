"""Decides which group gets the next processes, and when the run is over."""

import itertools
from collections.abc import Callable, Sequence
from typing import Protocol

from torchtare.model.plan import HEAD, Group
from torchtare.model.samples import Measurement, Progress, Unmeasured
from torchtare.sampling.context import OutOfTime
from torchtare.stats.intervals import FIRST_LOOK, Risk, looks
from torchtare.stats.series import Series

INTERRUPTED = "the run was interrupted"
OUT_OF_TIME = "not measured: time ran out first; raise --time or select fewer rows"
_FEWEST_PROCESSES = 3
"""Fewer give no interval worth the name."""


class Runner(Protocol):
    group: Group
    measurement: Measurement
    needs_fresh_parents: bool
    wants_residue: bool

    def verify(self) -> None: ...

    def replicate(self, states: tuple[str, ...], wanted: int) -> None: ...


def measure(
    runners: Sequence[Runner], risk: Risk, has_time: Callable[[], bool], tell: Callable[[Progress], None]
) -> str | None:
    """Give every group a few processes first, then bring only the undecided rows to each look in turn.

    Returns why the run was cut short, when that was not for lack of time.
    """
    interruption = None
    try:
        _Queue(runners, has_time, tell).run(risk)
    except OutOfTime:
        pass
    except KeyboardInterrupt:
        interruption = INTERRUPTED
    why = Unmeasured("failed", f"not measured: {interruption}" if interruption else OUT_OF_TIME)
    for runner in runners:
        series = Series(runner.group, runner.measurement, risk)
        short = (state for state in runner.group.selected if len(series.per_step(HEAD, state)) < _FEWEST_PROCESSES)
        runner.measurement.drop(tuple(short), why)
    return interruption


class _Queue:
    def __init__(self, runners: Sequence[Runner], has_time: Callable[[], bool], tell: Callable[[Progress], None]):
        self._waiting = {runner: runner.group.selected for runner in runners}
        self._total = len(runners)
        self._has_time = has_time
        self._tell = tell

    def run(self, risk: Risk) -> None:
        waiting = self._waiting
        for runner in waiting:
            self._announce(runner, "preparing and verifying")
            runner.verify()
            if not runner.needs_fresh_parents:
                self._bring(runner, _FEWEST_PROCESSES, FIRST_LOOK)
        # From here on the groups move together, so that one generation of parents serves them all.
        for earlier, look in itertools.pairwise(itertools.chain([0], looks())):
            for size, runner in itertools.product(range(earlier + 1, look + 1), waiting):
                self._bring(runner, size, look)
            for runner, states in list(waiting.items()):
                series = Series(runner.group, runner.measurement, risk)
                waiting[runner], runner.wants_residue = series.still_needed(states), series.needs_residue()
                if not waiting[runner]:
                    del waiting[runner]
            if not waiting:
                return

    def _bring(self, runner: Runner, size: int, goal: int) -> None:
        measurement = runner.measurement
        while len(measurement.replicates) < size and (states := measurement.alive(self._waiting[runner])):
            self._announce(runner, f"timing up to {goal} processes for each row")
            runner.replicate(states, goal - len(measurement.replicates))

    def _announce(self, runner: Runner, activity: str) -> None:
        if not self._has_time():
            raise OutOfTime
        self._tell(Progress(runner.group.name.id, activity, self._total - len(self._waiting), self._total))
