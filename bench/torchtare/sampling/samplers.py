"""The ways to run one replicate: a fresh process for each participant, measured against the others."""

import contextlib
import math
import random
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol, TypeVar

from torchtare.model import protocol
from torchtare.model.samples import Replicate, Slice
from torchtare.sampling.context import Deadline
from torchtare.sampling.pacing import Effort, Rhythm
from torchtare.sampling.participants import Participant, shuffled_pairs
from torchtare.sampling.turns import ExtraPhase, Turns

T = TypeVar("T")

_SECONDS_TO_SPECIALIZE, _SECONDS_TO_COUNT = 0.02, 0.04
"""Both are seconds at full speed, outside callgrind."""
_CALLS_TO_SPECIALIZE = 10
"""After so many calls, Python has rewritten a function's bytecode."""


@dataclass(frozen=True)
class Conditions:
    """What one replicate runs under."""

    cores: Sequence[int]
    rhythm: Rhythm
    draw: random.Random
    deadline: Deadline
    overlap: bool = False
    """Whether its processes may run at the same time."""
    extra_phases: Sequence[ExtraPhase] = ()
    after_each_round: Callable[[], None] = lambda: None
    together: bool = False
    """Whether its processes step at the same time on their one core."""
    effort: Effort | None = None


class Sampler(Protocol):
    def __call__(self, participants: Sequence[Participant], conditions: Conditions) -> Replicate:
        """Run one replicate, and leave no process behind. Raises ParticipantFailed or OutOfTime."""


def in_turns(participants: Sequence[Participant], conditions: Conditions) -> Replicate:
    """Warm the processes up, and time them in short turns, so that all meet the machine at the same speeds.

    Processes that set up at the same time draw their pages from the same stretches of physical memory. That matters,
    because some stretches are slower than others.
    """
    with _started(participants, conditions) as started:
        turns = Turns(
            started, conditions.rhythm, conditions.draw, conditions.deadline, conditions.together, conditions.effort
        )
        seed = conditions.draw.getrandbits(32)  # With one seed for all replicates, each would draw the same lots.
        for_each(lambda each: each.get_ready(turns.warm_up(each), seed), started, conditions)
        slices = turns.take({each: turns.schedule(each) for each in started}, conditions.after_each_round)
        turns.results = {each: each.result(slices[each]) for each in started}
        for phase in conditions.extra_phases:
            phase(turns)
        for each in turns.participants:
            each.ask(protocol.CleanUp())
        return list(turns.results.values())


def first_steps(participants: Sequence[Participant], conditions: Conditions) -> Replicate:
    """Time one step in each process, with nothing warm.

    One step cannot be cut into turns. Where the processes may overlap, they all run at once on their core and the
    kernel interleaves them. Each is then billed its own share of the core, at the speeds that the others also met.
    """

    def step(participant: Participant) -> list[Slice]:
        return [participant.ask(protocol.FirstStep())]

    with _started(participants, conditions) as started:
        seed = conditions.draw.getrandbits(32)
        for_each(lambda each: each.get_ready((), seed), started, conditions)
        timed = for_each(step, started, conditions)
        return [each.finish(slices) for each, slices in zip(started, timed, strict=True)]


def counted(participants: Sequence[Participant], conditions: Conditions) -> Replicate:
    """Count instructions. Counts do not depend on the machine's speed, so the processes run one after another.

    All run the same steps, from a place that varies, so that what recurs in the workload hits them alike.
    """
    paces, rhythm = [each.pace for each in participants], conditions.rhythm
    seconds, period = max(pace.seconds for pace in paces), max(pace.period for pace in paces)
    settling = max(pace.warm_up for pace in paces) + min(_CALLS_TO_SPECIALIZE, int(_SECONDS_TO_SPECIALIZE / seconds))
    wanted = max(2, math.ceil(_SECONDS_TO_COUNT / seconds), *(pace.fewest_steps for pace in paces))
    steps = rhythm.whole(Rhythm(period).whole(wanted))
    warm_up = rhythm.whole(settling + conditions.draw.randrange(max(wanted, period)))
    if participants[0].setup.group.first_step:
        steps, warm_up = 1, 0
    replicate, seed = [], conditions.draw.getrandbits(32)
    for participant in participants:
        conditions.deadline.check()
        with participant.started(conditions.cores, counted=True) as started:
            started.get_ready(started.pace.runs(warm_up), seed)
            replicate.append(started.finish([started.ask(protocol.CountInstructions(steps))]))
    return replicate


@contextlib.contextmanager
def _started(participants: Sequence[Participant], conditions: Conditions) -> Iterator[list[Participant]]:
    """The processes are forked in a random order, so that none always gets the same memory."""
    with contextlib.ExitStack() as stack:
        started = []
        for pair in shuffled_pairs(participants, conditions.draw):
            conditions.deadline.check()
            started += [stack.enter_context(each.started(conditions.cores)) for each in pair]
        yield started


def for_each(task: Callable[[Participant], T], started: Sequence[Participant], conditions: Conditions) -> list[T]:
    """Do the task for all at once if they may overlap, and else for one after another."""

    def in_time(participant: Participant) -> T:
        conditions.deadline.check()
        return task(participant)

    with ThreadPoolExecutor(len(started)) as pool:
        return list((pool.map if conditions.overlap else map)(in_time, started))
