"""Runs a state once, in a process that is never timed, to see what it does."""

import math
import time
from dataclasses import dataclass, replace
from pathlib import Path

from torchtare.measure import pacing, stalls
from torchtare.measure.setup import Setup
from torchtare.measure.workers import Worker
from torchtare.model.jobs import Loaded
from torchtare.model.plan import HEAD
from torchtare.model.samples import Slice

_PATIENCE = 2.0
"""The seconds of steps that a feature gets to record its first event."""
_SHORT_LOOK, _LONG_LOOK = 1.0, 6.0
"""The most seconds to spend looking for a rare stall: in a row that is only reported, and in one that can fail."""
_RECURRENCES = 4
"""How many times a timed process should meet a rare event."""
_STRAY_WAITS = 2
"""A page of torch that has to be read from disk is no habit of the step."""
_CALLS_SECONDS, _CALLS_STEPS = 0.2, 1000
_CLOCK_DRIVEN = (
    "the feature fires by the clock, which runs on while a worker waits its turn, so the overhead is overstated; "
    "set 'slice' to many times its interval"
)


@dataclass(frozen=True)
class Trial:
    output: Path | None
    pace: pacing.Pace
    early_events: int
    """In set-up and warm-up."""
    events_per_step: float
    loaded: Loaded
    calls: dict[str, float]
    notes: list[str]
    only_computes: bool
    """Whether its steps keep to one thread of one core, and never wait."""
    reached_out: bool


class _Tally:
    """A worker, with a count of what it has run and recorded."""

    def __init__(self, worker: Worker, listening: bool) -> None:
        self.steps = 0
        self.seconds = 0.0
        self.waits = 0
        self._worker = worker
        self._listening = listening

    def time(self, steps: int, at_least: float = 0) -> Slice:
        piece: Slice = self._worker.ask("time", steps, 0, at_least)
        self.steps += piece.steps
        self.seconds += piece.wall / 1e9
        self.waits += piece.usage.waits if piece.usage else 0
        return piece

    def events(self) -> int:
        return int(self._worker.ask("events")) if self._listening else 0


def run(setup: Setup, *states: str, keep_output: bool = False) -> Trial:
    output = setup.bench.workshop.file("pt") if keep_output else None
    rhythm = setup.rhythm
    on_trial = states == ("active",) and setup.side.role == HEAD
    began = time.monotonic()
    with setup.opened(states[0], setup.cores) as worker:
        worker.ask("watch")
        worker.ask("start", setup.job, states)
        if output:
            worker.ask("save_output", str(output))
        for _ in range(rhythm.whole(pacing.MIN_WARM_UP) - bool(output)):
            worker.ask("time", 1)
        tally = _Tally(worker, "active" in states)
        early = tally.events()
        start_up = time.monotonic() - began
        pace = replace(pacing.probe(tally.time, rhythm), start_up=start_up)
        if rhythm.slice:
            tally.time(pace.steps(), rhythm.slice)
        if len(states) == 1 and setup.side.role == HEAD and rhythm == pacing.Rhythm():
            can_fail = len(setup.bench.sides) > 1 or setup.group.budgets
            period = stalls.find_period(tally.time, pace.seconds, _LONG_LOOK if can_fail else _SHORT_LOOK)
            pace = replace(pace, period=period or 1)
        fired = _count(tally, pace, rhythm, early, _PATIENCE if on_trial else 0)
        per_step, notes = fired / tally.steps, []
        if 0 < per_step < 1 and rhythm.period == 1:
            pace = replace(pace, fewest_steps=math.ceil(_RECURRENCES / per_step))
        if on_trial and 0 < per_step < 0.5 and not rhythm.slice and _fires_by_the_clock(tally, tally.seconds / fired):
            notes.append(_CLOCK_DRIVEN)
        calls = {}
        if setup.side.watched:
            steps = rhythm.whole(min(_CALLS_STEPS, math.ceil(_CALLS_SECONDS / pace.seconds)))
            calls = worker.ask(
                "calls", setup.side.watched, steps, timeout=setup.group.timeout + 9 * steps * pace.seconds
            )
        loaded, notes = worker.ask("loaded"), notes + worker.ask("notes")
        worker.ask("finish")
        only_computes = pace.alone and tally.waits <= _STRAY_WAITS
        return Trial(output, pace, early, per_step, loaded, calls, notes, only_computes, worker.ask("reached_out"))


def first_output(setup: Setup, state: str) -> Path:
    output = setup.bench.workshop.file("pt")
    with setup.opened(state, setup.cores) as worker:
        worker.ask("start", setup.job, (state,))
        worker.ask("save_output", str(output))
        worker.ask("finish")
    return output


def _count(tally: _Tally, pace: pacing.Pace, rhythm: pacing.Rhythm, early: int, patience: float) -> int:
    """The events since warm-up, over whole periods. While there is none, twice as many steps are tried."""
    goal = tally.steps
    while True:
        for steps in pace.runs(rhythm.whole(goal) - tally.steps):
            tally.time(steps)
        fired = tally.events() - early
        if fired or tally.seconds >= patience:
            return fired
        goal = 2 * tally.steps


def _fires_by_the_clock(tally: _Tally, interval: float) -> bool:
    """A feature that skips most steps fires on the first step after each pause only if it watches the clock."""
    for _ in range(2):
        before = tally.events()
        time.sleep(min(2 * interval, 2 * _PATIENCE))
        tally.time(1)
        if tally.events() == before:
            return False
    return True
