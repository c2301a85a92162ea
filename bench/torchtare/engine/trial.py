"""The trial: a fresh process for each program. They set up, warm up and then step in rounds, for a given length."""

import contextlib
import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from torchtare.engine.pace import Pace, per_step
from torchtare.engine.placement import Placement
from torchtare.engine.programs import Member, Program, ProgramFailed
from torchtare.engine.setup import is_out_of_input
from torchtare.model import protocol
from torchtare.model.samples import Process, Slice, Spread, WholeProgram, cost, elapsed
from torchtare.process.launcher import Ended, Hung

T = TypeVar("T")
R = TypeVar("R")
Extra = Callable[["LiveTrial"], None]
"""More work for the processes of a short trial once their steps are timed. It adds to their samples."""

_SECONDS_IN_A_ROUND = 0.025
_SHORTEST_STEP_TO_CLOCK = 50e-6
"""Reading the clocks around each step takes about a microsecond, which would weigh on a shorter step."""
_LEAST_SECONDS_TO_EXIT, _TIMES_THE_STEPS_TO_EXIT = 10, 10
"""A process that has not ended after the longer of these is taken never to end."""


class Length(NamedTuple):
    """A process steps until it has reached both `steps` and `seconds`, or else until it has reached either most."""

    steps: float
    seconds: float = 0
    most_seconds: float = math.inf
    most_steps: float = math.inf


@dataclass(frozen=True)
class Course:
    """What a trial is to do."""

    lengths: Mapping[Program, Length]
    placement: Placement
    exits: bool = False
    """Whether the processes go through a program's exit. That takes longer than a short trial, which leaves it out."""
    tears_down: bool = True
    """Whether the exit goes on past the exit handlers, to the end of the interpreter."""
    extras: Sequence[Extra] = ()
    allowance: float = math.inf
    """After so many seconds of the run's time it cuts its length short, if it has covered `least_share` of that."""
    least_share: float = 0
    times_imports: bool = False
    with_torch: bool = False
    """Whether `import torch` is among the imports that it times."""
    after_each_round: Callable[[int], None] = lambda processes: None


class InputRanOut(Exception):
    """The workload has input for only so many warm steps."""

    def __init__(self, steps: int) -> None:
        self.steps = steps


def run(course: Course, lanes: Sequence[Sequence[int]]) -> tuple[list[Process], float]:
    """Returns the samples, and the share of its length that the trial covered. It leaves no process behind.

    Programs that do not fit at once run in batches. Raises ProgramFailed, InputRanOut or OutOfTime.
    """
    programs, most = shuffled(course.lengths, lambda program: program.state), course.placement.most
    seed = random.getrandbits(32)  # With one seed for all trials, each would draw the same lots.
    samples: list[Process] = []
    share = 1.0
    for start in range(0, len(programs), most):
        with contextlib.ExitStack() as stack:
            batch = zip(programs[start : start + most], itertools.cycle(lanes), strict=False)
            members = [stack.enter_context(program.started(lane)) for program, lane in batch]
            live = LiveTrial(members, course, lanes, stack.enter_context(ThreadPoolExecutor(len(members))))
            live.run(seed)
            samples += (member.samples for member in members)
            share = min(share, live.share)
    return samples, share


def shuffled(items: Iterable[T], state_of: Callable[[T], str]) -> list[T]:
    """A random order, so that no process always gets the same memory or turn. A state's two sides stay neighbours."""
    places: dict[str, float] = {}
    return sorted(items, key=lambda each: (places.setdefault(state_of(each), random.random()), random.random()))


def clocks_each_step(program: Program) -> bool:
    """On a GPU, clocking a step would mean waiting for it, which a program does not do."""
    return program.setup.job.device == "cpu" and program.inspection.pace.seconds >= _SHORTEST_STEP_TO_CLOCK


@dataclass(eq=False)
class _Stretch:
    """The steps that one process has taken towards a length."""

    member: Member
    length: Length
    slices: list[Slice] = field(default_factory=list)
    step_times: list[int] = field(default_factory=list)
    steps: int = 0
    seconds: float = 0
    ran_out: ProgramFailed | None = None

    @property
    def share(self) -> float:
        length = self.length
        reached = min(self.steps / length.steps, self.seconds / length.seconds if length.seconds else math.inf)
        return max(reached, self.seconds / length.most_seconds, self.steps / length.most_steps)


class LiveTrial:
    def __init__(
        self, members: list[Member], course: Course, lanes: Sequence[Sequence[int]], threads: ThreadPoolExecutor
    ) -> None:
        self.members, self.share = list(members), 1.0
        self._course, self._lanes, self._threads = course, lanes, threads
        self._setup = setup = members[0].program.setup
        self._is_apart, self._at_once = course.placement.mode == "apart", course.placement.mode != "turns"
        self._cut_at = setup.context.deadline.now() + course.allowance

    def run(self, seed: int) -> None:
        course, members, setup = self._course, list(self.members), self._setup
        if len(self._lanes) == 1:  # The controller then runs between its own rounds, and never in another lane's.
            setup.context.launcher.pin_this_thread(self._lanes[0])
        for member in members if course.placement.mode == "together" else ():
            member.worker.stay_awake()
        self._start(seed)
        if not setup.group.first_step:
            self._each(lambda member: member.warm_up(done=1), members, course.placement.starts_at_once)
        before = {member: _events(member) for member in members}
        lengths = {member: course.lengths[member.program] for member in members}
        for member, slices in self.take_steps(lengths).items():
            member.samples.slices = slices or list(filter(None, [member.samples.first]))
            member.samples.took_turns = len(members) > 1 and not self._is_apart
        if course.exits:
            self._exit(members)
            return
        for member, earlier in before.items():  # Counting empties a profile, which a program exports as it ends.
            now = _events(member)
            member.samples.events = now and now - (0 if setup.group.first_step else earlier or 0)
        self._do_the_extras()
        for member in self.members:
            member.ask(protocol.CleanUp())

    def take_steps(self, lengths: Mapping[Member, Length]) -> dict[Member, list[Slice]]:
        """Those with equal lengths and paces take the same steps in each round, and stop together."""
        stretches = [_Stretch(*each) for each in lengths.items()]
        peers: dict[tuple[Pace, Length], list[_Stretch]] = {}
        for each in stretches:
            peers.setdefault((each.member.program.pace, each.length), []).append(each)
        for turn in itertools.count():
            sizes = {each: steps for own in peers.values() for each, steps in self._next_steps(own)}
            if not sizes:
                break
            for index, member in enumerate(lengths if self._is_apart else (), turn):
                member.worker.move_to(self._lanes[index % len(self._lanes)])
            order = shuffled(sizes, lambda each: each.member.program.state)
            turns = [(each, sizes[each], self._delay(each) if place else 0) for place, each in enumerate(order)]
            self._each(lambda each: self._step(*each), turns, self._at_once)
            _check_the_input(stretches)
            self._course.after_each_round(len(self.members))
        for each in filter(lambda each: each.step_times, stretches):
            each.member.samples.spread = Spread.of(each.step_times)
        return {each.member: each.slices for each in stretches}

    def turns(self, members: Iterable[Member]) -> Iterator[tuple[Member, int]]:
        """Repeats half of the timed rounds for an extra, one process at a time. Yields each with its steps."""
        sizes = {member: [piece.steps for piece in member.samples.slices] for member in members}
        rounds = max(map(len, sizes.values()), default=0)
        for turn in range(rounds if self._setup.period > 1 else max(2, rounds // 2)):
            for member in shuffled(sizes, lambda member: member.program.state):
                self._setup.context.deadline.check()
                yield from ((member, steps) for steps in sizes[member][turn : turn + 1])

    def _start(self, seed: int) -> None:
        course, at_once = self._course, self._course.placement.starts_at_once

        def set_up(member: Member) -> int:
            member.ask(protocol.CollectLikeAProgram(copies_pages=course.exits or course.times_imports))
            if course.times_imports:
                member.ask(protocol.WatchImports(course.with_torch))
            return member.set_up(seed)

        first = protocol.CountInstructions(1) if self._setup.counted else protocol.FirstStep()
        set_ups = self._each(set_up, self.members, at_once)
        firsts = self._each(lambda member: member.ask(first), self.members, at_once)
        for member, nanoseconds, piece in zip(self.members, set_ups, firsts, strict=True):
            member.samples.first = piece
            if course.times_imports:
                of_torch, imports = member.ask(protocol.ReadImports())
                member.samples.program = WholeProgram(of_torch + nanoseconds + cost(piece), imports)

    def _next_steps(self, peers: list[_Stretch]) -> list[tuple[_Stretch, int]]:
        """Rounds are short, so that the processes meet the same machine, and a hang is noticed."""
        going = [each for each in peers if not each.member.samples.is_whole]
        if not going or not going[0].length.steps:
            return []
        pace, length, done = going[0].member.program.pace, going[0].length, going[0].steps
        share = min(each.share for each in going)
        if done >= length.most_steps or max(each.seconds for each in going) >= length.most_seconds:
            return []
        if 1 > share > self._course.least_share and self._setup.context.deadline.now() > self._cut_at:
            self.share = min(self.share, share)
            return []
        # Steps that have grown dearer are asked for in smaller numbers.
        slowest = max([pace.seconds, *(per_step(each.slices[-1]) / 2 for each in going if each.slices)])
        size = max(1, round(_SECONDS_IN_A_ROUND / slowest))
        if self._setup.group.slice:
            size = math.ceil(
                self._setup.group.slice / min(each.member.program.inspection.pace.seconds for each in going)
            )
        left = length.steps - done if done < length.steps else math.inf if share < 1 else -done % pace.period
        steps = int(min(left if self._setup.counted else size, left, length.most_steps - done))
        return [(each, steps) for each in going if steps]

    def _delay(self, stretch: _Stretch) -> float:
        """Of two that run the same code abreast, the leader fills a shared cache for the other, which then keeps up.

        That hides some points of a difference. So all but one start late, and any of them may lead. The delay is up to
        half a step, or half a round where that is less.
        """
        most = min(stretch.member.program.pace.seconds, _SECONDS_IN_A_ROUND) / 2
        return random.uniform(0, most) if self._at_once else 0

    def _step(self, stretch: _Stretch, steps: int, delay: float) -> None:
        member, program = stretch.member, stretch.member.program
        if delay:
            self._setup.context.deadline.sleep(delay)
        try:
            if self._setup.counted:
                piece, step_times = member.ask(protocol.CountInstructions(steps)), list[int]()
            else:
                clock_each = self._course.exits and clocks_each_step(program)
                piece, step_times = member.ask(protocol.ContinueProgram(steps, clock_each))
        except ProgramFailed as broken:
            late = ProgramFailed(program, type(broken.error)(f"after {stretch.steps:,} timed steps: {broken.error}"))
            # A program ends when its input does, so any error of its own is a failure.
            if program.setup.group.is_a_program or not is_out_of_input(broken.error):
                raise late from None
            stretch.ran_out = late
            return
        member.samples.is_whole = piece.steps < steps
        if not (stretch.steps or piece.steps):
            raise ProgramFailed(program, Ended("the program ended after its warm-up; make it run for longer"))
        stretch.slices += [piece] * bool(piece.steps)
        stretch.step_times += step_times
        stretch.steps += piece.steps
        stretch.seconds += elapsed(piece) / 1e9

    def _do_the_extras(self) -> None:
        """They take further steps, for which a workload may have no input left."""
        try:
            for extra in self._course.extras:
                extra(self)
        except InputRanOut:
            pass
        except ProgramFailed as broken:
            if not is_out_of_input(broken.error):
                raise

    def _exit(self, members: list[Member]) -> None:
        """A program whose exit never ends, as when it waits for a thread, keeps the figures of its steps."""

        limits = {
            member: max(
                _LEAST_SECONDS_TO_EXIT, _TIMES_THE_STEPS_TO_EXIT * sum(map(elapsed, member.samples.slices)) / 1e9
            )
            * (len(members) if self._at_once else 1)
            for member in members
        }

        def wind_down(member: Member) -> bool:
            # The case's timeout is meant for one step, and an export of all the steps may take longer.
            stopping = cost(member.ask(protocol.StopFeature(), limits[member] + self._setup.group.timeout))
            member.samples.wind_down = stopping + round(limits[member] * 1e9)
            with member.program.taking_the_blame(), contextlib.suppress(Hung):
                member.samples.wind_down = stopping + cost(
                    member.worker.ask(protocol.RunExitHandlers(), limits[member])
                )
                return True
            return False

        # One's teardown must not compete with a thread or a child that another is waiting for.
        ended = self._each(wind_down, members, self._at_once)
        self._tear_down({member: limits[member] for member in itertools.compress(members, ended)})

    def _tear_down(self, limits: Mapping[Member, float]) -> None:
        """A teardown has no rounds, so only on a shared core do two meet the machine at the same speeds.

        A program's is left where it is, since the time that its own processes wait for the core is not known.
        """
        shares = self._setup.has_one_core and not self._setup.group.is_a_program
        slowdown = len(limits) if shares and not self._at_once else 1

        def tear_down(member: Member) -> None:
            with member.program.taking_the_blame():
                try:
                    timeout = slowdown * limits[member]
                    member.samples.teardown = member.worker.exit(timeout) if self._course.tears_down else 0
                except Hung:
                    member.samples.wind_down = (member.samples.wind_down or 0) + round(limits[member] * 1e9)

        for member in limits if shares and self._is_apart else ():
            member.worker.move_to(self._lanes[0])
        self._each(tear_down, list(limits), self._at_once or shares)

    def _each(self, task: Callable[[T], R], items: Sequence[T], at_once: bool) -> list[R]:
        def in_time(item: T) -> R:
            self._setup.context.deadline.check()
            return task(item)

        return list((self._threads.map if at_once else map)(in_time, items))


def _events(member: Member) -> int | None:
    return member.ask(protocol.CountEvents()) if member.program.state == "active" else None


def _check_the_input(stretches: list[_Stretch]) -> None:
    """An error is the end of the workload's input only if no other process of the trial has got past that step."""
    for stretch in stretches:
        if stretch.ran_out:
            if not stretch.steps or any(each.steps > stretch.steps and not each.ran_out for each in stretches):
                raise stretch.ran_out
            raise InputRanOut(stretch.steps)
