"""Runs a state once, in a process that is never timed, to see what it does."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from torchtare.model.jobs import Loaded
from torchtare.model.plan import HEAD
from torchtare.model.samples import Slice, Synchronizing
from torchtare.process.workers import Answers
from torchtare.sampling import pacing
from torchtare.sampling.setup import Setup
from torchtare.stats.costs import cost
from torchtare.verify import stalls

_PATIENCE = 2.0
"""The seconds of steps that a feature gets to record its first event."""
_SHORT_LOOK, _LONG_LOOK = 1.0, 6.0
"""The most seconds to spend looking for a rare stall: in a row that is only reported, and in one that can fail."""
_RECURRENCES = 4
"""How many times a timed process should meet a rare event."""
_STRAY_WAITS = 2
"""A page of torch that has to be read from disk is no habit of the step."""
_BUSY = 0.95
_CALLS_SECONDS, _CALLS_STEPS = 0.2, 1000
_CLOCK_DRIVEN = (
    "the feature fires by the clock, which runs on while a worker waits its turn, so the overhead is overstated; "
    "set 'slice' to many times its interval"
)


@dataclass(frozen=True)
class DryRun:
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
    listens_to_more: bool = False
    synchronizing: Synchronizing | None = None


class _Seen(NamedTuple):
    pace: pacing.Pace
    early: int
    per_step: float
    waited: bool
    notes: Sequence[str] = ()


class _Tally:
    """A worker, with a count of what it has run and recorded."""

    def __init__(self, worker: Answers) -> None:
        self.steps = 0
        self.seconds = 0.0
        self.waits = 0
        self._worker = worker

    def time(self, steps: int, at_least: float = 0) -> Slice:
        piece: Slice = self._worker.ask("time", steps, 0, at_least)
        self.steps += piece.steps
        self.seconds += piece.wall / 1e9
        self.waits += piece.usage.waits if piece.usage else 0
        return piece

    def events(self) -> int:
        return int(self._worker.ask("events") or 0)


def run(setup: Setup, *states: str, keep_output: bool = False) -> DryRun:
    output = setup.bench.pool.file("output") if keep_output else None
    began = time.monotonic()
    with setup.opened(*states, cores=setup.cores) as worker:
        worker.ask("watch")
        worker.ask("start", replace(setup.job, verifying=True), states)
        if setup.group.first_step:
            seen = _first_step(worker, output)
        else:
            worker.ask("first_step", output and str(output))
            seen = _steady(setup, worker, states, began)
        calls = {}
        if setup.side.watched:
            first = setup.group.first_step
            calls = _calls_in_first_step(setup, states[-1]) if first else _calls(setup, worker, seen.pace)
        more, loaded = worker.ask("listens_to_more"), worker.ask("loaded")
        notes = [*seen.notes, *worker.ask("notes")]
        waits = _synchronizing(setup, worker, seen.pace) if len(states) == 1 else None
        worker.ask("finish")
        only_computes, reached_out = seen.pace.alone and not seen.waited, worker.ask("reached_out")
    counts = seen.early, seen.per_step
    return DryRun(output, seen.pace, *counts, loaded, calls, notes, only_computes, reached_out, more, waits)


def _synchronizing(setup: Setup, worker: Answers, pace: pacing.Pace) -> Synchronizing | None:
    if setup.job.device != "cuda" or setup.group.first_step:
        return None
    steps = pace.stretch(pace.seconds, setup.rhythm)
    timeout = setup.group.timeout + (steps + 20) * 3 * pace.seconds
    found: Synchronizing = worker.ask("synchronizing", steps, pace.seconds, timeout=timeout)
    return found


def _first_step(worker: Answers, output: Path | None) -> _Seen:
    before = worker.ask("events") or 0
    piece: Slice = worker.ask("first_step", output and str(output))
    pace = pacing.Pace(0, max(1, cost(piece)) / 1e9, pacing.alone([piece]))
    # Reading the compiler's modules from disk is a wait too, so here it is their share that counts.
    waited = piece.usage is None or piece.usage.thread_cpu < _BUSY * cost(piece)
    return _Seen(pace, before, (worker.ask("events") or 0) - before, waited)


def _steady(setup: Setup, worker: Answers, states: tuple[str, ...], began: float) -> _Seen:
    rhythm, alone_on_head = setup.rhythm, len(states) == 1 and setup.side.role == HEAD
    on_trial = alone_on_head and states[0] == setup.survey.witness
    for _ in range(rhythm.whole(pacing.MIN_WARM_UP) - 1):
        worker.ask("time", 1)
    tally = _Tally(worker)
    early = tally.events()
    start_up = time.monotonic() - began
    pace = replace(pacing.probe(tally.time, rhythm), start_up=start_up)
    if rhythm.slice:
        tally.time(pace.steps(), rhythm.slice)
    if alone_on_head and rhythm == pacing.Rhythm():
        can_fail = len(setup.bench.sides) > 1 or setup.group.budgets
        period = stalls.find_period(tally.time, pace.seconds, _LONG_LOOK if can_fail else _SHORT_LOOK)
        pace = replace(pace, period=period or 1)
    fired = _count(tally, pace, rhythm, early, _PATIENCE if on_trial else 0)
    per_step, notes = fired / tally.steps, []
    if 0 < per_step < 1 and rhythm.period == 1:
        pace = replace(pace, fewest_steps=math.ceil(_RECURRENCES / per_step))
    if on_trial and 0 < per_step < 0.5 and not rhythm.slice and _fires_by_the_clock(tally, tally.seconds / fired):
        notes.append(_CLOCK_DRIVEN)
    return _Seen(pace, early, per_step, tally.waits > _STRAY_WAITS, notes)


def _calls(setup: Setup, worker: Answers, pace: pacing.Pace) -> dict[str, float]:
    steps = setup.rhythm.whole(min(_CALLS_STEPS, math.ceil(_CALLS_SECONDS / pace.seconds)))
    timeout = setup.group.timeout + 9 * steps * pace.seconds
    calls: dict[str, float] = worker.ask("calls", setup.side.watched, steps, timeout=timeout)
    return calls


def _calls_in_first_step(setup: Setup, state: str) -> dict[str, float]:
    """In a process of its own, since counting them slows the one step that there is."""
    with setup.opened(state, cores=setup.cores) as worker:
        worker.ask("start", setup.job, (state,))
        calls: dict[str, float] = worker.ask("calls", setup.side.watched, 1, timeout=10 * setup.group.timeout)
    return calls


def first_output(setup: Setup, state: str) -> Path:
    output = setup.bench.pool.file("output")
    with setup.opened(state, cores=setup.cores) as worker:
        worker.ask("start", setup.job, (state,))
        worker.ask("first_step", str(output))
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
