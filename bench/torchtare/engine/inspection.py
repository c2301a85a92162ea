"""Runs one state of one side in a process that is never timed, to see what it does."""

import math
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchtare.engine import fading, side_costs
from torchtare.engine.pace import (
    MIN_WARM_UP,
    REAL_SHARE_OF_THREADS,
    STRAY_SHARE_OF_THREADS,
    Pace,
    probe,
    share_of_other_threads,
)
from torchtare.engine.setup import Setup
from torchtare.model import protocol
from torchtare.model.jobs import Combination, Library, Loaded
from torchtare.model.plan import HEAD
from torchtare.model.samples import Slice, Synchronizing, cost
from torchtare.process.launcher import Ended, Failed, Hung, OnlyInfers, Skipped, Worker

SHARED_CORE = (
    "other threads or child processes do part of the step's work, and all shared one core, where a lock between "
    "them costs next to nothing; set 'cores' to the number that run at once"
)
_NO_STEP_YET = (
    "the program had not ended a step by then; if it calls no optimizer or module of torch, name its step with "
    "--step, and if it only waits for that long, raise --timeout"
)
_SECONDS_TO_WAIT_FOR_AN_EVENT = 2.0
_RARE_EVENTS_TO_MEET = 4
_STRAY_WAITS, _BUSY_SHARE = 2, 0.95
"""So many waits, or waits that leave a first step so busy, are no habit: a page of torch may be read from disk."""
_CALL_COUNT_SECONDS, _CALL_COUNT_STEPS = 0.2, 1000


@dataclass
class Inspection:
    output: Path | None = None
    pace: Pace = field(default_factory=lambda: Pace(0, 1))
    loaded: Loaded = field(init=False)
    libraries: tuple[Library, ...] = ()
    notes: list[str] = field(default_factory=list)
    early_events: int = 0
    """The events of set-up and warm-up."""
    events_per_step: float = 0
    silent_members: tuple[str, ...] = ()
    """Of features that run together, those that recorded nothing in the steps."""
    listens_to_more: bool = False
    clocks_events: bool = False
    calls: dict[str, float] = field(default_factory=dict)
    """How often a step calls each function that a torch patch changed."""
    only_computes: bool = False
    """Whether its steps keep to one thread of one core, and never wait."""
    share_of_threads: float = 1
    """The share of its steps' time for which other threads or processes work."""
    used_io: bool = False
    """Whether it changed a file, or used a socket or another program, which two copies could fight over."""
    io_in_steps: bool = False
    tells_the_time: bool = False
    """Whether some of its work may go by the clock: its steps read one, or other threads or processes work."""
    fades: bool = False
    """Whether its later steps skip nearly all the work of its first ones."""
    synchronizing: Synchronizing | None = None
    costs: side_costs.SideCosts = field(default_factory=side_costs.SideCosts)

    @property
    def parts_of_torch(self) -> set[str]:
        """What it imported beyond `import torch`."""
        return {each.part_of_torch for each in self.libraries if each.is_torch}


def inspect(setup: Setup, *states: str, keep_output: bool = False) -> Inspection:
    """It is repeated if the process had inherited a library that it does not import, or broke after inheriting any."""
    shared, preload, workload = setup.context.shared_imports, setup.preload, setup.group.workload
    if not (shared and preload):
        return _inspect(setup, states, keep_output)
    try:
        done = _inspect(replace(setup, imports=replace(setup.imports, watched=preload.own)), states, keep_output)
    except (Failed, Skipped) as error:
        if not preload.libraries or isinstance(error, Ended | OnlyInfers):
            raise
        done = _inspect(replace(setup, inherits=False), states, keep_output)
        shared.give_up(workload)
        return done
    is_sound = shared.learn(workload, [each for each in done.libraries if not each.is_torch])
    return done if is_sound else inspect(setup, *states, keep_output=keep_output)


def first_output(setup: Setup, state: str) -> Path:
    output = setup.context.launcher.file("output")
    with setup.opened(state) as worker:
        setup.set_up(worker, setup.job, (state,))
        worker.ask(protocol.FirstStep(str(output)))
        worker.ask(protocol.CleanUp())
    return output


def _inspect(setup: Setup, states: tuple[str, ...], keep_output: bool, compiles: bool = False) -> Inspection:
    """With two states, it only shows whether the inner one silences the outer."""
    found, is_a_row = Inspection(setup.context.launcher.file("output") if keep_output else None), len(states) == 1
    with setup.opened(*states) as worker:
        worker.ask(protocol.WatchHabits(compiles))
        steps = _Steps(setup, worker, states, found)
        if setup.group.first_step:
            steps.count_the_first()
        else:
            steps.count_warm_ones(must_fire=states == (setup.survey.witness,) and setup.side.role == HEAD)
        found.loaded = worker.ask(protocol.DescribeLoaded())
        if len(setup.cores) == 1 and found.loaded.has_children and SHARED_CORE not in found.notes:
            found.notes += [SHARED_CORE] * setup.group.is_a_program
        found.listens_to_more, found.clocks_events = worker.ask(protocol.DescribeState())
        found.notes += worker.ask(protocol.ReadNotes())
        # Watching the compiler means importing it, so that is done only for a program that has shown a use for it.
        is_unwatched = is_a_row and found.loaded.compiled and not (compiles or found.costs.compilation)
        if is_a_row and not is_unwatched:
            steps.look_closer()
        side_costs.clean_up(worker, found.costs)
        found.used_io |= worker.ask(protocol.ReadHabits()).used_io
        found.libraries = tuple(worker.libraries)
    if is_unwatched:
        return _inspect(setup, states, keep_output, compiles=True)
    if is_a_row and setup.side.watched and setup.group.first_step:
        with setup.opened(*states) as worker:  # Counting calls would slow the one step that there is.
            worker.ask(protocol.SetUp(setup.job, states))
            found.calls = worker.ask(protocol.CountCalls(setup.side.watched, 1), 10 * setup.group.timeout)
    if is_a_row and fading.fades(setup, states[0], found.pace, cost(steps.first), compiled=found.loaded.compiled):
        found.fades = True
        found.notes.append(fading.WARNING)
    return found


class _Steps:
    """Sets the workload up and takes its first step. Each method then takes more, and notes what they show."""

    def __init__(self, setup: Setup, worker: Worker, states: tuple[str, ...], found: Inspection) -> None:
        self._setup, self._worker, self._state, self._found = setup, worker, states[-1], found
        self._pieces: list[Slice] = []
        self._began = time.monotonic()
        try:
            setup.set_up(worker, replace(setup.job, verifying=True), states)
        except Hung as error:
            raise Hung(f"{error}\n{_NO_STEP_YET}") if setup.group.is_a_program else error from None
        self._note_the_early_events()
        self.first = worker.ask(protocol.FirstStep(str(found.output) if found.output else None))
        found.used_io = worker.ask(protocol.ReadHabits()).used_io

    def count_the_first(self) -> None:
        found, first = self._found, self.first
        found.pace = Pace(0, max(1, cost(first)) / 1e9)
        found.events_per_step, found.silent_members = self._fired(), self._silent()
        found.only_computes = bool(first.usage and first.usage.thread_cpu >= _BUSY_SHARE * cost(first))
        found.io_in_steps = found.used_io
        found.costs.compilation = side_costs.compilation(self._worker)

    def count_warm_ones(self, *, must_fire: bool) -> None:
        setup, worker, found = self._setup, self._worker, self._found
        for _ in range(math.ceil(MIN_WARM_UP / setup.period) * setup.period - 1):
            worker.ask(protocol.TimeSteps(1))
        start_up = max(0, time.monotonic() - self._began - sum(worker.libraries.values()))
        found.costs.compilation = side_costs.settled_compilation(setup, worker)
        self._note_the_early_events()
        pace = probe(self._time, setup.period)
        goal, patience = self._steps, max(_SECONDS_TO_WAIT_FOR_AN_EVENT, setup.group.slice or 0) * must_fire
        while True:
            for steps in pace.runs(pace.whole(goal) - self._steps):
                self._time(steps)
            fired, waited = self._fired(), sum(each.wall + each.aside for each in self._pieces) / 1e9
            if (fired and not self._silent()) or waited >= patience:
                break
            goal = 2 * self._steps
        found.events_per_step, found.silent_members = fired / self._steps, self._silent()
        is_rare = 0 < found.events_per_step < 1 and setup.period == 1
        fewest = math.ceil(_RARE_EVENTS_TO_MEET / found.events_per_step) if is_rare else 1
        found.pace = replace(pace, fewest_steps=fewest, start_up=start_up)
        self._note_the_habits()

    def look_closer(self) -> None:
        """What follows slows the process or takes it out of its state, so it comes last."""
        setup, worker, found, pace = self._setup, self._worker, self._found, self._found.pace
        if setup.group.first_step:
            return
        if setup.side.watched:
            steps = pace.whole(min(_CALL_COUNT_STEPS, math.ceil(_CALL_COUNT_SECONDS / pace.seconds)))
            timeout = setup.group.timeout + 9 * steps * pace.seconds
            found.calls = worker.ask(protocol.CountCalls(setup.side.watched, steps), timeout)
        if setup.job.device == "cuda":
            steps = pace.steps_in(0)
            timeout = setup.group.timeout + (steps + 20) * 3 * pace.seconds
            found.synchronizing = worker.ask(protocol.CountSynchronizes(steps, pace.seconds), timeout)
        if self._state in setup.group.selected:
            at_compile_time = found.loaded.compiled and found.early_events > 0 >= found.events_per_step
            side_costs.measure(setup, worker, self._state, pace, found.costs, switches=not at_compile_time)

    def _note_the_habits(self) -> None:
        found, habits = self._found, self._worker.ask(protocol.ReadHabits())
        threads, usages = share_of_other_threads(self._pieces), [each.usage for each in self._pieces if each.usage]
        found.only_computes = threads < STRAY_SHARE_OF_THREADS and sum(each.waits for each in usages) <= _STRAY_WAITS
        found.share_of_threads = threads
        found.io_in_steps, found.used_io = habits.used_io, found.used_io or habits.used_io
        found.tells_the_time = habits.read_a_clock or threads >= STRAY_SHARE_OF_THREADS
        if len(self._setup.cores) == 1 and len(usages) == len(self._pieces) and threads > REAL_SHARE_OF_THREADS:
            found.notes.append(SHARED_CORE)

    @property
    def _steps(self) -> int:
        return sum(each.steps for each in self._pieces)

    def _time(self, steps: int) -> Slice:
        self._pieces.append(self._worker.ask(protocol.TimeSteps(steps)))
        return self._pieces[-1]

    def _note_the_early_events(self) -> None:
        self._found.early_events = self._worker.ask(protocol.CountEvents()) or 0
        self._early_by_member = self._by_member()

    def _fired(self) -> int:
        return (self._worker.ask(protocol.CountEvents()) or 0) - self._found.early_events

    def _by_member(self) -> dict[str, int]:
        is_combined = isinstance(self._setup.job.feature, Combination)
        return self._worker.ask(protocol.CountEventsByMember()) if is_combined else {}

    def _silent(self) -> tuple[str, ...]:
        """A feature that acts at compile time has recorded all that it will by the end of the warm-up."""
        needless = {} if self._found.costs.compilation and not self._setup.group.first_step else self._early_by_member
        return tuple(name for name, count in self._by_member().items() if count <= needless.get(name, 0))
