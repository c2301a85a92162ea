"""Runs one or two participants as a program would: for long, in one go, and through a normal exit.

Two runs can be compared only if they meet the machine at the same speeds. Where two cores are free, both run at the
same time and are never frozen, and they swap cores many times a second. Elsewhere they take turns on the same cores.
"""

import contextlib
import itertools
import re
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import NamedTuple

from torchtare.errors import in_one_line
from torchtare.model import protocol
from torchtare.model.samples import LongRun, Slice, Spread, cost
from torchtare.model.workloads import Script
from torchtare.process.launcher import Ended, Hung
from torchtare.sampling import pacing
from torchtare.sampling.context import OutOfTime
from torchtare.sampling.participants import Participant, ParticipantFailed
from torchtare.sampling.samplers import Conditions, for_each
from torchtare.stats.costs import elapsed

_SECONDS_IN_ONE_REQUEST = 0.05
_SECONDS_BETWEEN_SWAPS, _LEAST_SECONDS_BETWEEN_SWAPS, _FEWEST_SWAPS = 0.1, 0.005, 20
"""A run that was cut short swaps more often, or it would meet only one core's speed."""
_SHORTEST_STEP_TO_CLOCK = 50e-6
"""Reading the clocks around each step takes about a microsecond, which would weigh on a shorter step."""
_LEAST_SECONDS_TO_EXIT, _TIMES_THE_STEPS_TO_EXIT = 10, 10
"""A process that has not ended after the longer of these is taken never to end."""
_OUT_OF_INPUT = re.compile(r"(StopIteration|IndexError)\b")


class InputRanOut(Exception):
    """The workload has input for only so many steps, on every side that got that far."""

    def __init__(self, steps: int) -> None:
        self.steps = steps


class Length(NamedTuple):
    """A run ends once it has reached both `steps` and `seconds`, or else when its steps have taken `most_seconds`."""

    steps: int
    seconds: float
    most_seconds: float


def clocks_each_step(participant: Participant) -> bool:
    """On a GPU, clocking a step would mean waiting for it, which a program does not do."""
    return participant.setup.job.device == "cpu" and participant.pace.seconds >= _SHORTEST_STEP_TO_CLOCK


def run(
    lengths: Mapping[Participant, Length],
    lanes: Sequence[Sequence[int]],
    participants: Sequence[Participant],
    conditions: Conditions,
) -> list[LongRun]:
    """The participants run at the same time if there is a lane for each.

    Raises ParticipantFailed, InputRanOut or OutOfTime.
    """
    draw, at_once = conditions.draw, len(lanes) >= len(participants) > 1
    warm_up, seed = draw.uniform(1, 3), draw.getrandbits(32)

    def get_ready(participant: Participant) -> None:
        participant.ask(protocol.CollectLikeAProgram())
        participant.get_ready(pacing.warm_up(participant.pace, conditions.rhythm, warm_up), seed)

    with contextlib.ExitStack() as stack:
        programs = [
            _Program(stack.enter_context(each.started(lane)), lengths[each], conditions)
            for each, lane in zip(draw.sample(participants, len(participants)), itertools.cycle(lanes), strict=False)
        ]
        for_each(get_ready, [program.participant for program in programs], conditions)
        if at_once:
            _at_the_same_time(programs, lanes)
        else:
            _in_turns(programs, conditions)
        _check_input(programs)
        return [program.result(took_turns=len(programs) > 1 and not at_once) for program in programs]


@dataclass
class _Program:
    participant: Participant
    length: Length
    conditions: Conditions
    abandoned: bool = False
    slices: list[Slice] = field(default_factory=list)
    step_times: list[int] = field(default_factory=list)
    steps: int = 0
    seconds: float = 0
    wind_down: int = 0
    teardown: int | None = None
    ran_out: ParticipantFailed | None = None
    is_whole: bool = False

    @property
    def has_steps_left(self) -> bool:
        length, in_a_period = self.length, self.steps % self.conditions.rhythm.period
        wanted = self.steps < length.steps or self.seconds < length.seconds or in_a_period
        return bool(wanted) and self.seconds < length.most_seconds and not (self.ran_out or self.is_whole)

    def go_on(self) -> None:
        """Run the next few steps. Requests are short, so that a hang or the end of the run's time is noticed."""
        self.conditions.deadline.check()
        if self.abandoned:
            raise OutOfTime
        participant, rhythm = self.participant, self.conditions.rhythm
        size = max(1, round(max(_SECONDS_IN_ONE_REQUEST, rhythm.slice) / participant.pace.seconds))
        if self.slices:  # Steps that have grown dearer are asked for in smaller numbers.
            last = self.slices[-1]
            slowing = max(1, elapsed(last)) / 1e9 / last.steps / participant.pace.seconds
            size = max(1, min(size, round(2 * size / slowing)))
        left = self.length.steps - self.steps if self.steps < self.length.steps else -self.steps % rhythm.period
        try:
            request = protocol.ContinueProgram(min(size, left or size), clocks_each_step(participant))
            piece, step_times = participant.ask(request)
        except ParticipantFailed as broken:
            late = ParticipantFailed(
                participant, type(broken.error)(f"after {self.steps:,} steps of a long run: {broken.error}")
            )
            # A script ends when its input does, so any error of its own is a failure.
            if isinstance(participant.setup.job.workload, Script) or not _OUT_OF_INPUT.match(in_one_line(broken.error)):
                raise late from None
            self.ran_out = late
            return
        self.is_whole = piece.steps < request.steps
        if not (self.steps or piece.steps):
            raise ParticipantFailed(participant, Ended("the script ended after its warm-up; make it run for longer"))
        self.slices += [piece] * bool(piece.steps)
        self.step_times += step_times
        self.steps += piece.steps
        self.seconds += elapsed(piece) / 1e9

    def end(self) -> None:
        """A program whose exit never ends, as when it waits for a thread, keeps the figures of its steps."""
        if self.ran_out:
            return
        limit = max(_LEAST_SECONDS_TO_EXIT, _TIMES_THE_STEPS_TO_EXIT * self.seconds)
        # The case's timeout is meant for one step, and an export of all the steps may take longer.
        stopping = cost(self.participant.ask(protocol.StopFeature(), limit + self.participant.setup.group.timeout))
        try:
            self.wind_down = stopping + cost(self.participant.ask(protocol.RunExitHandlers(), limit))
            self.teardown = self.participant.exit(limit)
        except ParticipantFailed as broken:
            if not isinstance(broken.error, Hung):
                raise
            self.wind_down = stopping + round(limit * 1e9)

    def run_to_the_end(self) -> None:
        while self.has_steps_left:
            self.go_on()
        self.end()

    def result(self, *, took_turns: bool) -> LongRun:
        side, state = self.participant.side, self.participant.state
        spread = Spread.of(self.step_times) if self.step_times else None
        return LongRun(side, state, self.slices, self.wind_down, self.teardown, spread, took_turns, self.is_whole)


def _check_input(programs: list[_Program]) -> None:
    """Running out of input is the workload's own limit, unless another program of the pair got well past that step."""
    for program in programs:
        if program.ran_out:
            if not program.steps or any(each.steps > 1.1 * program.steps and not each.ran_out for each in programs):
                raise program.ran_out
            raise InputRanOut(program.steps)


def _at_the_same_time(programs: list[_Program], lanes: Sequence[Sequence[int]]) -> None:
    def move(turn: int) -> None:
        for index, program in enumerate(programs):
            program.participant.run_freely_on(lanes[(index + turn) % len(lanes)])

    lasting = min(program.length.steps * program.participant.pace.seconds for program in programs)
    interval = max(_LEAST_SECONDS_BETWEEN_SWAPS, min(_SECONDS_BETWEEN_SWAPS, lasting / _FEWEST_SWAPS))
    move(0)
    with ThreadPoolExecutor(len(programs)) as pool:
        outcomes = [pool.submit(program.run_to_the_end) for program in programs]
        try:
            for turn in itertools.count(1):
                done, running = wait(outcomes, interval, FIRST_EXCEPTION)
                for outcome in done:
                    outcome.result()
                if not running:
                    return
                move(turn)
        except KeyboardInterrupt:
            programs[0].participant.setup.context.launcher.interrupt()
            raise
        finally:
            for program in programs:
                program.abandoned = True


def _in_turns(programs: list[_Program], conditions: Conditions) -> None:
    """The program that has done the smallest share of its steps goes next, so that all span the same time."""
    while waiting := [program for program in programs if program.has_steps_left]:
        program = min(waiting, key=lambda each: (each.steps / each.length.steps, conditions.draw.random()))
        program.go_on()
        conditions.after_each_round()
        if not program.has_steps_left:
            program.end()
