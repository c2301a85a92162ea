"""Gets what one step records, in a process that is never timed."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from torchtare import redaction
from torchtare.engine.pace import MIN_WARM_UP
from torchtare.engine.setup import Setup
from torchtare.model import protocol
from torchtare.model.traces import Entry, Trace
from torchtare.process.launcher import Failed, Skipped, Worker

_STEPS_TO_WAIT_FOR_AN_EVENT = 100


def record(setup: Setup) -> Trace:
    """Trace a warm step that records something. If none does, trace the first, where a feature of the compiler acts."""
    state = setup.group.states[-1]
    if reason := setup.unavailable(state):
        raise Skipped(reason)
    trace = None if setup.group.first_step else _warm_step(setup, state)
    trace = trace or _first_step(setup, state)
    if trace.events == 0:
        hint = f"; it needs {setup.survey.fires_on}" if setup.survey.fires_on else ""
        raise Failed(f"the feature did not fire in its '{state}' state{hint}")
    entries = [replace(each, name=redaction.hide(each.name)) for each in trace.entries]
    return replace(trace, entries=entries, notes=list(map(redaction.hide, trace.notes)))


@contextlib.contextmanager
def _started(setup: Setup, state: str) -> Iterator[Worker]:
    with setup.opened(state, cores=()) as worker:
        worker.ask(protocol.SetUp(replace(setup.job, verifying=True), (state,)))
        yield worker
        worker.ask(protocol.CleanUp())


def _warm_step(setup: Setup, state: str) -> Trace | None:
    with _started(setup, state) as worker:
        for _ in range(max(setup.period, MIN_WARM_UP)):
            worker.ask(protocol.TimeSteps(1))
        gap, events = _until_it_fires(worker, max(_STEPS_TO_WAIT_FOR_AN_EVENT, setup.period))
        if events == 0:
            return None
        notes = worker.ask(protocol.ReadNotes()) if gap == 1 else []
        if gap == 1:
            _next_step(worker)  # The first step under a profiler is much slower than the rest.
        for _ in range(2 * gap):
            entries, recorded = _next_step(worker)
            if recorded != 0:
                break
        # Where a feature keeps a profile of its own, tracing takes it over, and the count is the earlier step's.
        return Trace(setup.group.name.row_id(state), entries, recorded or events, False, notes)


def _first_step(setup: Setup, state: str) -> Trace:
    with _started(setup, state) as worker:
        entries, events = _next_step(worker)
    return Trace(setup.group.name.row_id(state), entries, events, True, [])


def _until_it_fires(worker: Worker, most: int) -> tuple[int, int | None]:
    """Returns how many steps that took, and the events of the last step, which are None where nothing counts them."""
    if (before := worker.ask(protocol.CountEvents())) is None:
        return 1, None
    for steps in range(1, most + 1):
        worker.ask(protocol.TimeSteps(1))
        if events := (worker.ask(protocol.CountEvents()) or 0) - before:
            return steps, events
    return most, 0


def _next_step(worker: Worker) -> tuple[list[Entry], int | None]:
    before, entries = worker.ask(protocol.CountEvents()), worker.ask(protocol.TraceStep())
    return entries, None if before is None else (worker.ask(protocol.CountEvents()) or 0) - before
