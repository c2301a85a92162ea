"""Decides which group gets the next processes, and when the run is over."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from torchtare.measure.rounds import OutOfTime
from torchtare.model.plan import HEAD, Group
from torchtare.model.samples import Measurement, Unmeasured
from torchtare.stats.intervals import FIRST_LOOK, Risk, looks
from torchtare.stats.series import Series

_FEWEST_PROCESSES = 3
"""Fewer give no interval worth the name."""


class Runner(Protocol):
    group: Group
    measurement: Measurement

    def verify(self) -> None: ...

    def replicate(self, states: tuple[str, ...]) -> None: ...


@dataclass(frozen=True)
class Progress:
    group: str
    activity: str
    finished: int
    total: int


def measure(
    runners: Sequence[Runner], risk: Risk, has_time: Callable[[], bool], tell: Callable[[Progress], None]
) -> str | None:
    """Give every group a few processes first, then bring only the undecided rows to each look in turn.

    Returns why the run was cut short, when that was not for lack of time.
    """
    interruption = None
    try:
        _run(runners, risk, has_time, tell)
    except OutOfTime:
        pass
    except KeyboardInterrupt:
        interruption = "the run was interrupted"
    why = Unmeasured(
        "failed", f"not measured: {interruption or 'time ran out first; raise --time or select fewer rows'}"
    )
    for runner in runners:
        series = Series(runner.group, runner.measurement, risk)
        short = (state for state in runner.group.selected if len(series.seconds(HEAD, state)) < _FEWEST_PROCESSES)
        runner.measurement.drop(tuple(short), why)
    return interruption


def _run(runners: Sequence[Runner], risk: Risk, has_time: Callable[[], bool], tell: Callable[[Progress], None]) -> None:
    waiting = {runner: runner.group.selected for runner in runners}

    def announce(runner: Runner, activity: str) -> None:
        if not has_time():
            raise OutOfTime
        tell(Progress(runner.group.name.id, activity, len(runners) - len(waiting), len(runners)))

    for size in itertools.chain([_FEWEST_PROCESSES], looks()):
        for runner, states in list(waiting.items()):
            measurement = runner.measurement
            if size == _FEWEST_PROCESSES:
                announce(runner, "preparing and verifying")
                runner.verify()
            while len(measurement.replicates) < size and measurement.alive(states):
                announce(runner, f"timing up to {size} processes for each row")
                runner.replicate(measurement.alive(states))
            if size >= FIRST_LOOK:
                waiting[runner] = Series(runner.group, measurement, risk).still_needed(states)
            if not measurement.alive(waiting[runner]):
                del waiting[runner]
        if not waiting:
            return
