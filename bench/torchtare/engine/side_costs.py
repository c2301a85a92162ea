"""The last part of an inspection: the memory that steps keep, what the compiler did, and the cost of switching."""

import contextlib
import math
import time
from dataclasses import dataclass, field, replace

from torchtare.engine.pace import Pace
from torchtare.engine.setup import Setup, is_out_of_input
from torchtare.errors import in_one_line
from torchtare.model import protocol
from torchtare.model.jobs import Compilation
from torchtare.model.plan import DEFAULT_HORIZON, HEAD
from torchtare.model.samples import Cycle, Growth
from torchtare.process.launcher import Failed, Worker

SHORT_LOOK_SECONDS, LONG_LOOK_SECONDS = 0.2, 2.0
"""For how long memory has to keep growing to be reported, and for how long to fail a gate."""
USUAL_DRIFT_BYTES, MOST_DRIFT_BYTES = 600, 8192
"""Free lists and malloc's own caches move by this much in a stretch of steps that keeps nothing."""
_FIRST_STRETCH_SECONDS, _FEWEST_STEPS = 0.03, 4
_PLENTY_OF_BYTES = 64 << 20
_MOST_BYTES_IN_FULL_QUEUES = 1 << 30
"""A queue that could come to hold more is bounded only in name."""
_SPARE_BYTES_OF_A_QUEUE = 16 * 544
"""A deque keeps up to 16 of its blocks when it shrinks."""
_SECONDS_TO_CLEAN_UP = 2.0
_STEPS_TO_WATCH, _SECONDS_TO_WATCH = 16, 0.1
_LONG_STAY_SECONDS, _PAIRS_OF_STAYS = 0.04, 3


@dataclass
class SideCosts:
    growth: Growth | None = None
    compilation: Compilation | None = None
    can_leave: bool = False
    """Whether the state is `active`, and a process should be able to stop the feature and go on without it."""
    goes_on: bool = False
    """Whether this one did."""
    compilation_afterwards: Compilation | None = None
    cycles: list[Cycle] = field(default_factory=list)
    """The head's stays in `active`. The workload was set up during the first."""
    warnings: list[str] = field(default_factory=list)
    is_spoiled: bool = False
    """Whether the process has been through something that its workload need not survive."""


def measure(setup: Setup, worker: Worker, state: str, pace: Pace, found: SideCosts, *, switches: bool) -> None:
    found.growth = growth(worker, pace, SHORT_LOOK_SECONDS)
    after = setup.group.states[-2] if state == "active" and switches and setup.survey.can_stop else None
    if after and not setup.unavailable(after) and setup.launch(after) == setup.launch(state):
        found.can_leave = True
        _switch(worker, after, pace if setup.side.role == HEAD else None, found)


def clean_up(worker: Worker, found: SideCosts) -> None:
    with contextlib.suppress(Failed) if found.is_spoiled else contextlib.nullcontext():
        worker.ask(protocol.CleanUp(), _SECONDS_TO_CLEAN_UP if found.is_spoiled else None)


def growth(worker: Worker, pace: Pace, seconds: float, *, empties_queues: bool = False) -> Growth | None:
    """Runs stretches of steps that double for as long as each adds memory, so that a bounded buffer gets to fill.

    None means that malloc does not tell. No step may follow if it has emptied a queue.
    """
    steps = first = pace.whole(2 ** math.ceil(math.log2(max(_FEWEST_STEPS, pace.steps_in(_FIRST_STRETCH_SECONDS)))))
    worker.ask(protocol.ReadMemory())  # The first reading allocates what the later ones reuse.
    before, last = worker.ask(protocol.ReadMemory()), Growth(steps, 0)
    while before is not None:
        try:
            for run in pace.runs(steps):
                worker.ask(protocol.RunSteps(run))
        except Failed as error:
            if not is_out_of_input(error):
                raise
            return last
        after = worker.ask(protocol.ReadMemory()) or 0
        added, lasted = after - before, steps * pace.seconds
        is_clear = added > MOST_DRIFT_BYTES
        last = Growth(steps, added if is_clear and steps > first else 0)
        if added <= USUAL_DRIFT_BYTES or added * max(1, LONG_LOOK_SECONDS / lasted) <= MOST_DRIFT_BYTES:
            return last
        if steps > first and (2 * lasted > (seconds if is_clear else LONG_LOOK_SECONDS) or added > _PLENTY_OF_BYTES):
            return _outside_queues(worker, last, after) if last.bytes and empties_queues else last
        if empties_queues:
            worker.ask(protocol.NoteBoundedQueues())
        before, steps = worker.ask(protocol.ReadMemory()), 2 * steps
    return None


def _outside_queues(worker: Worker, found: Growth, in_use: int) -> Growth:
    """Leaves out what the stretch put into bounded queues, by taking it out of them and reading the memory again."""
    if not (times_to_fill := worker.ask(protocol.DropQueuedItems())):
        return found
    queued = max(0, in_use - (worker.ask(protocol.ReadMemory()) or 0))
    left = found.bytes - queued * (queued * times_to_fill <= _MOST_BYTES_IN_FULL_QUEUES)
    drift = MOST_DRIFT_BYTES + min(queued, _SPARE_BYTES_OF_A_QUEUE)
    return Growth(found.steps, left if left > drift else 0, has_dropped_items=True)


def compilation(worker: Worker) -> Compilation | None:
    """What the compiler has done so far, if anything, with the calls of compiled graphs in one more step."""
    if not (before := worker.ask(protocol.ReadCompilation())):
        return None
    worker.ask(protocol.RunSteps(1))
    after = worker.ask(protocol.ReadCompilation()) or before
    calls, operators = after.graph_calls - before.graph_calls, after.operators - before.operators
    return replace(after, graph_calls=calls, operators=operators)


def settled_compilation(setup: Setup, worker: Worker) -> Compilation | None:
    """Later steps may recompile. Their number is a power of two, so that both sides nearly always take the same."""
    can_fail = "path" in setup.group.fail_on
    most, seconds = DEFAULT_HORIZON[:2] if can_fail else (_STEPS_TO_WATCH, _SECONDS_TO_WATCH)
    steps, end = 0, time.monotonic() + seconds / 2
    while steps < most and time.monotonic() < end and worker.ask(protocol.ReadCompilation()):
        worker.ask(protocol.RunSteps(steps or 1))
        steps += steps or 1
    return compilation(worker)


def _switch(worker: Worker, after: str, pace: Pace | None, found: SideCosts) -> None:
    """Leaves `active` and goes on in the state `after`. With a pace, it then enters and leaves `active` several times.

    Only a failure before the process has first left `active` is the row's failure.
    """
    before = worker.ask(protocol.ReadCompilation())
    worker.ask(protocol.CountEvents())  # Counting empties a profile, which leaving would otherwise export.
    enter, leave = worker.ask(protocol.LeaveState())
    found.cycles, found.is_spoiled = [Cycle(enter, 0, leave)], True
    try:
        set_up_again = worker.ask(protocol.EnterState(after))
        worker.ask(protocol.RunSteps(1))
        found.compilation_afterwards = now = compilation(worker)
        worker.ask(protocol.LeaveState())
    except Failed as error:
        found.warnings.append(f"no residue was measured: the step fails after 'active' ({in_one_line(error)})")
        return
    found.goes_on = True
    if before and now and now.graphs > before.graphs and not set_up_again:
        found.warnings.append("changed path: switching it on or off makes compiled code recompile")
    with contextlib.suppress(Failed):  # Some features can be started only once in a process.
        found.cycles += _stays(worker, pace) if pace else []
        found.is_spoiled = False


def _stays(worker: Worker, pace: Pace) -> list[Cycle]:
    """Short and long stays in turn. A first one, which is not kept, shows that the feature records again."""
    long, found = pace.steps_in(_LONG_STAY_SECONDS), []
    for index, steps in enumerate([long, *[0, long] * _PAIRS_OF_STAYS]):
        worker.ask(protocol.EnterState("active"))
        for run in pace.runs(steps):
            worker.ask(protocol.RunSteps(run))
        silent = index == 0 and worker.ask(protocol.CountEvents()) == 0
        enter, leave = worker.ask(protocol.LeaveState())
        if silent:
            return []
        found.append(Cycle(enter, steps, leave))
    return found[1:]
