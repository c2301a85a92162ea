"""Runs a state once, in a process that is never timed, to see what it does."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import psutil

from torchtare.model import protocol
from torchtare.model.jobs import Combination, Library, Loaded
from torchtare.model.plan import HEAD
from torchtare.model.samples import Slice, Synchronizing, cost
from torchtare.model.workloads import Script
from torchtare.process.launcher import Failed, Hung, Skipped, Worker
from torchtare.sampling import pacing
from torchtare.sampling.setup import Setup
from torchtare.verify import fading, stalls

_SECONDS_TO_WAIT_FOR_AN_EVENT = 2.0
_STALL_SEARCH_SECONDS, _GATED_STALL_SEARCH_SECONDS = 1.0, 6.0
"""The search for a rare stall gets longer in a row that can fail the run."""
_RARE_EVENTS_TO_MEET = 4
"""How many times a timed process should meet a rare event."""
_STRAY_WAITS = 2
"""So many waits are no habit of the step, since a page of torch may have to be read from disk."""
_BUSY_SHARE = 0.95
_CALL_COUNT_SECONDS, _CALL_COUNT_STEPS = 0.2, 1000
_MOST_BYTES_FOR_A_LANE = 1 << 30
"""Free memory alone will not do as a limit, since it ignores that of a container."""
_REAL_SHARE_OF_THE_WORK = 0.2
_SHORTEST_STEP_TO_INTERLEAVE = 0.008
"""The kernel switches between processes every few milliseconds, so shorter steps are paired more finely by turns."""
SHARED_CORE = (
    "other threads or child processes do part of the step's work, and all shared one core, where a lock between "
    "them costs next to nothing; set 'cores' to the number that run at once"
)
_NO_STEP_YET = (
    "the script had not ended a step by then; if it has no optimizer, name its step with --step, "
    "and if it is slow to start, raise the case's 'timeout'"
)
_CLOCK_DRIVEN = (
    "the feature fires by the clock, which runs on while a worker waits its turn, so the overhead is overstated; "
    "set 'slice' to many times its interval"
)


@dataclass(frozen=True)
class DryRun:
    output: Path | None
    pace: pacing.Pace
    early_events: int
    """The events of set-up and warm-up."""
    events_per_step: float
    loaded: Loaded
    calls: dict[str, float]
    notes: list[str]
    only_computes: bool
    """Whether its steps keep to one thread of one core, and never wait."""
    used_io: bool
    """Whether it changed a file, or used a socket or another program, which two copies could fight over."""
    listens_to_more: bool = False
    synchronizing: Synchronizing | None = None
    fades: bool = False
    """Whether its later steps skip nearly all the work of its first ones."""
    io_in_steps: bool = True
    """Whether it did so after its first step."""
    libraries: tuple[Library, ...] = ()
    silent_members: tuple[str, ...] = ()
    """Of features that run together, those that recorded nothing in the steps."""

    @property
    def parts_of_torch(self) -> set[str]:
        """What it imported beyond `import torch`."""
        return {each.part_of_torch for each in self.libraries if each.is_torch}


class _Seen(NamedTuple):
    pace: pacing.Pace
    early: int
    per_step: float
    waited: bool
    notes: Sequence[str] = ()
    early_by_member: dict[str, int] | None = None


class _Tally:
    """A worker, with a count of what it has run and recorded."""

    def __init__(self, worker: Worker) -> None:
        self.steps = 0
        self.seconds = 0.0
        self.waits = 0
        self.cpu = self.cpu_of_others = 0
        self._worker = worker

    def time(self, steps: int, at_least: float = 0) -> Slice:
        piece = self._worker.ask(protocol.TimeSteps(steps, 0, at_least))
        self.steps += piece.steps
        self.seconds += (piece.wall + piece.aside) / 1e9
        if usage := piece.usage:
            self.waits += usage.waits
            self.cpu += usage.process_cpu
            self.cpu_of_others += usage.process_cpu - usage.thread_cpu
        return piece

    def events(self) -> int:
        return int(self._worker.ask(protocol.CountEvents()) or 0)


def run(setup: Setup, *states: str, keep_output: bool = False) -> DryRun:
    """It is repeated if the process had inherited a library that it does not import, or broke after inheriting any."""
    shared, preload, workload = setup.context.shared_imports, setup.preload, setup.group.workload
    if not (shared and preload):
        return _run(setup, states, keep_output)
    try:
        done = _run(replace(setup, imports=replace(setup.imports, watched=preload.own)), states, keep_output)
    except (Failed, Skipped):
        if not preload.libraries:
            raise
        done = _run(replace(setup, inherits=False), states, keep_output)
        shared.give_up(workload)
        return done
    return (
        done
        if shared.learn(workload, [each for each in done.libraries if not each.is_torch])
        else run(setup, *states, keep_output=keep_output)
    )


def _run(setup: Setup, states: tuple[str, ...], keep_output: bool) -> DryRun:
    output = setup.context.launcher.file("output") if keep_output else None
    first_cost, io_at_first = 0, False
    with setup.opened(*states, cores=setup.cores) as worker:
        began = time.monotonic()
        worker.ask(protocol.WatchIo())
        _set_up(setup, worker, states)
        if setup.group.first_step:
            early = _by_member(setup, worker)
            seen = _first_step(worker, output)._replace(early_by_member=early)
        else:
            first_cost = cost(worker.ask(protocol.FirstStep(str(output) if output else None)))
            io_at_first = worker.ask(protocol.UsedIo())
            worker.ask(protocol.WatchIo())
            seen = _steady(setup, worker, states, began + sum(worker.libraries.values()))
        io_in_steps = worker.ask(protocol.UsedIo())
        by_member = _by_member(setup, worker)
        calls = _calls(setup, worker, seen.pace) if setup.side.watched and not setup.group.first_step else {}
        more, loaded = worker.ask(protocol.ListensToMore()), worker.ask(protocol.DescribeLoaded())
        notes = [*seen.notes, *worker.ask(protocol.ReadNotes())]
        waits = _synchronizing(setup, worker, seen.pace) if len(states) == 1 else None
        worker.ask(protocol.CleanUp())
        only_computes, used_io = seen.pace.alone and not seen.waited, io_at_first or worker.ask(protocol.UsedIo())
    if setup.side.watched and setup.group.first_step:
        calls = _calls_in_first_step(setup, states[-1])
    fades = len(states) == 1 and fading.fades(setup, states[0], seen.pace, first_cost, compiled=loaded.compiled)
    notes += [fading.WARNING] * fades
    found = DryRun(
        output, seen.pace, seen.early, seen.per_step, loaded, calls, notes, only_computes, used_io, more, waits
    )
    # A feature that acts at compile time has recorded all that it will by the end of the warm-up.
    needless = {} if loaded.compiled and not setup.group.first_step else seen.early_by_member or {}
    silent = tuple(name for name, count in by_member.items() if count <= needless.get(name, 0))
    return replace(
        found, fades=fades, io_in_steps=io_in_steps, libraries=tuple(worker.libraries), silent_members=silent
    )


def _by_member(setup: Setup, worker: Worker) -> dict[str, int]:
    return worker.ask(protocol.CountEventsByMember()) if isinstance(setup.job.feature, Combination) else {}


def _set_up(setup: Setup, worker: Worker, states: tuple[str, ...]) -> None:
    try:
        worker.ask(protocol.SetUp(replace(setup.job, verifying=True), states))
    except Hung as error:
        if isinstance(setup.job.workload, Script):
            raise Hung(f"{error}\n{_NO_STEP_YET}") from None
        raise


def can_overlap(dry_runs: Sequence[DryRun], timeout: float) -> bool:
    """Whether processes like these can set up at the same time, and step beside another replicate, unharmed.

    Where a replicate is one process, nothing has shown that two copies of the workload can exist at once.
    """
    room = min(_MOST_BYTES_FOR_A_LANE, psutil.virtual_memory().available / 4)
    fits = sum(each.loaded.memory for each in dry_runs) < room
    in_time = sum(each.pace.start_up for each in dry_runs) < timeout / 4
    return len(dry_runs) > 1 and fits and in_time and all(each.only_computes and not each.used_io for each in dry_runs)


def can_step_together(dry_runs: Sequence[DryRun], timeout: float) -> bool:
    """Whether processes like these are better interleaved by the kernel, each billed its own time on their one core.

    A machine changes speed within a long step, so two such steps in turn meet different machines.
    """
    paces = [each.pace.timed_seconds for each in dry_runs]
    fit = all(each.only_computes and not each.io_in_steps for each in dry_runs)
    return fit and len(paces) > 1 and min(paces) >= _SHORTEST_STEP_TO_INTERLEAVE and sum(paces) < timeout / 4


def _synchronizing(setup: Setup, worker: Worker, pace: pacing.Pace) -> Synchronizing | None:
    if setup.job.device != "cuda" or setup.group.first_step:
        return None
    steps = pace.stretch(pace.seconds, setup.rhythm)
    timeout = setup.group.timeout + (steps + 20) * 3 * pace.seconds
    return worker.ask(protocol.CountSynchronizes(steps, pace.seconds), timeout)


def _first_step(worker: Worker, output: Path | None) -> _Seen:
    before = worker.ask(protocol.CountEvents()) or 0
    piece = worker.ask(protocol.FirstStep(str(output) if output else None))
    pace = pacing.Pace(0, max(1, cost(piece)) / 1e9, pacing.alone([piece]))
    # Reading the compiler's modules from disk is a wait too, so here it is their share that counts.
    waited = piece.usage is None or piece.usage.thread_cpu < _BUSY_SHARE * cost(piece)
    return _Seen(pace, before, (worker.ask(protocol.CountEvents()) or 0) - before, waited)


def _steady(setup: Setup, worker: Worker, states: tuple[str, ...], began: float) -> _Seen:
    rhythm, alone_on_head = setup.rhythm, len(states) == 1 and setup.side.role == HEAD
    is_a_script = isinstance(setup.job.workload, Script)
    must_fire = alone_on_head and states[0] == setup.survey.witness
    for _ in range(rhythm.whole(pacing.MIN_WARM_UP) - 1):
        worker.ask(protocol.TimeSteps(1))
    tally = _Tally(worker)
    early, early_by_member = tally.events(), _by_member(setup, worker)
    start_up = time.monotonic() - began
    pace = replace(pacing.probe(tally.time, rhythm), start_up=start_up)
    if rhythm.slice:
        tally.time(pace.steps(), rhythm.slice)
    # Long runs meet a rare stall by themselves, so it is searched for only where there are none.
    # The search could use up a script.
    if alone_on_head and rhythm == pacing.Rhythm() and not (setup.group.horizon or is_a_script):
        can_fail = len(setup.context.sides) > 1 or setup.group.budgets
        period = stalls.find_period(
            tally.time, pace.seconds, _GATED_STALL_SEARCH_SECONDS if can_fail else _STALL_SEARCH_SECONDS
        )
        pace = replace(pace, period=period or 1)
    fired = _count(tally, pace, rhythm, early, _SECONDS_TO_WAIT_FOR_AN_EVENT if must_fire else 0)
    while (
        must_fire
        and tally.seconds < _SECONDS_TO_WAIT_FOR_AN_EVENT
        and early_by_member.items() & _by_member(setup, worker).items()
    ):
        for steps in pace.runs(tally.steps):
            tally.time(steps)
        fired = tally.events() - early
    per_step, notes = fired / tally.steps, []
    if 0 < per_step < 1 and rhythm.period == 1:
        pace = replace(pace, fewest_steps=math.ceil(_RARE_EVENTS_TO_MEET / per_step))
    if must_fire and 0 < per_step < 0.5 and not rhythm.slice and _fires_by_the_clock(tally, tally.seconds / fired):
        notes.append(_CLOCK_DRIVEN)
    if len(setup.cores) == 1 and tally.cpu_of_others > _REAL_SHARE_OF_THE_WORK * tally.cpu:
        notes.append(SHARED_CORE)
    return _Seen(pace, early, per_step, tally.waits > _STRAY_WAITS, notes, early_by_member)


def _calls(setup: Setup, worker: Worker, pace: pacing.Pace) -> dict[str, float]:
    steps = setup.rhythm.whole(min(_CALL_COUNT_STEPS, math.ceil(_CALL_COUNT_SECONDS / pace.seconds)))
    timeout = setup.group.timeout + 9 * steps * pace.seconds
    return worker.ask(protocol.CountCalls(setup.side.watched, steps), timeout)


def _calls_in_first_step(setup: Setup, state: str) -> dict[str, float]:
    """This takes a process of its own, since counting them slows the one step that there is."""
    with setup.opened(state, cores=setup.cores) as worker:
        worker.ask(protocol.SetUp(setup.job, (state,)))
        return worker.ask(protocol.CountCalls(setup.side.watched, 1), 10 * setup.group.timeout)


def first_output(setup: Setup, state: str) -> Path:
    output = setup.context.launcher.file("output")
    with setup.opened(state, cores=setup.cores) as worker:
        worker.ask(protocol.SetUp(setup.job, (state,)))
        worker.ask(protocol.FirstStep(str(output)))
        worker.ask(protocol.CleanUp())
    return output


def _count(tally: _Tally, pace: pacing.Pace, rhythm: pacing.Rhythm, early: int, seconds: float) -> int:
    """The events since warm-up, over whole periods. While there is none, twice as many steps are tried."""
    goal = tally.steps
    while True:
        for steps in pace.runs(rhythm.whole(goal) - tally.steps):
            tally.time(steps)
        fired = tally.events() - early
        if fired or tally.seconds >= seconds:
            return fired
        goal = 2 * tally.steps


def _fires_by_the_clock(tally: _Tally, interval: float) -> bool:
    """A feature that skips most steps fires on the first step after each pause only if it watches the clock."""
    for _ in range(2):
        before = tally.events()
        time.sleep(min(2 * interval, 2 * _SECONDS_TO_WAIT_FOR_AN_EVENT))
        tally.time(1)
        if tally.events() == before:
            return False
    return True
