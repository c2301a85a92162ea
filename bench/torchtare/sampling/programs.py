"""Runs each side of a row as a whole program, from its first import, for its start-up, its tail and its peak memory."""

import contextlib
import itertools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

from torchtare.model import protocol
from torchtare.model.samples import ProgramRun, Spread, cost
from torchtare.sampling import pacing
from torchtare.sampling.participants import Participant
from torchtare.sampling.samplers import Conditions, for_each

_SECONDS_IN_ONE_REQUEST = 0.5
"""The first step of a request finds the caches cold, so requests are rare beside the steps that make a p99."""
_MOST_STEPS_TO_CLOCK = 20_000


class Course(NamedTuple):
    """What each program of a replicate does."""

    steps: int
    """The steps after the warm-up. With none, the program is there only for its start-up."""
    with_torch: bool
    """Whether its start-up counts from `import torch`."""


def as_a_program(participant: Participant) -> Participant:
    """A copy whose workers inherit nothing but `import torch`."""
    setup = participant.setup
    imports = replace(setup.imports, maps_libraries=True)
    return replace(participant, setup=replace(setup, imports=imports, inherits=False, bare=True))


def run(
    course: Course, lanes: Sequence[Sequence[int]], participants: Sequence[Participant], conditions: Conditions
) -> list[ProgramRun]:
    """Programs that may overlap start at once on one core, so that they meet the same speeds.

    They then take their steps at once if there is a lane for each, and otherwise one after the other. They never share
    or swap a core while they step, since the steps that found its caches cold would be their tail.
    Raises ParticipantFailed or OutOfTime.
    """
    draw = conditions.draw
    seed, warm_up = draw.getrandbits(32), draw.uniform(1, 3)

    def start_up(each: Participant) -> ProgramRun:
        job = replace(each.setup.job, seed=seed)
        took, imports = each.ask(
            protocol.StartUp(job, (each.runs_as,), course.with_torch), 2 * each.setup.group.timeout
        )
        return ProgramRun(each.side, each.state, took, imports)

    def go_on(each: Participant, begun: ProgramRun, lane: Sequence[int]) -> ProgramRun:
        if not course.steps:
            each.ask(protocol.CleanUp())
            return begun
        if each.setup.job.device == "cpu":  # On a GPU, a program that has finished must not run beside the next.
            each.run_freely_on(lane)
        return _stepped(each, begun, course.steps, pacing.warm_up(each.pace, conditions.rhythm, warm_up), conditions)

    with contextlib.ExitStack() as stack:
        started = [stack.enter_context(each.started(lanes[0])) for each in draw.sample(participants, len(participants))]
        for each in started:
            each.ask(protocol.CollectLikeAProgram())
        begun = for_each(start_up, started, conditions)
        with ThreadPoolExecutor(len(lanes)) as pool:
            try:
                return list(pool.map(go_on, started, begun, itertools.cycle(lanes)))
            except KeyboardInterrupt:
                started[0].setup.context.launcher.interrupt()
                raise


def _stepped(
    each: Participant, begun: ProgramRun, steps: int, warm_up: list[int], conditions: Conditions
) -> ProgramRun:
    """Nobody drains the feature's buffers, and the peak includes what the feature needs in order to stop."""
    for size in warm_up:
        each.ask(protocol.RunSteps(size))
    times: list[int] = []
    for size in each.pace.runs(min(steps, _MOST_STEPS_TO_CLOCK), _SECONDS_IN_ONE_REQUEST):
        conditions.deadline.check()
        times += each.ask(protocol.TimeEachStep(size, refill=False))
        conditions.after_each_round()
    pieces = []
    for size in each.pace.runs(steps - len(times), _SECONDS_IN_ONE_REQUEST):
        conditions.deadline.check()
        pieces.append(each.ask(protocol.ContinueProgram(size, clock_each=False))[0])
    each.ask(protocol.StopFeature(), 2 * each.setup.group.timeout)
    host, gpu = each.ask(protocol.ReadPeakMemory())
    mean = (sum(times) + sum(map(cost, pieces))) / steps
    return replace(begun, step=mean, spread=Spread.of(times), peak_memory=host, peak_gpu_memory=gpu)
