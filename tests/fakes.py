"""A stand-in for the launcher, so that whole runs go through the real engine with no process and on a fake clock."""

import contextlib
import itertools
import math
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import builders
from torchtare.engine import trial
from torchtare.engine.context import Deadline, RunContext
from torchtare.engine.experiment import Experiment
from torchtare.engine.loop import Loop
from torchtare.model import protocol
from torchtare.model.jobs import STATES, Launch, Loaded, Survey
from torchtare.model.plan import Side
from torchtare.model.samples import Habits, SkippedWork, Usage
from torchtare.process.launcher import Ended
from torchtare.quantities.registry import BY_METRIC
from torchtare.stats.intervals import Risk


class Clock:
    now = 0.0

    def __call__(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


@dataclass
class Program:
    """What one side's workers do."""

    seconds: Callable = lambda state, step: 0.001
    """The time of a step, from the state and the number of steps before it."""
    at_exit: Callable = lambda state, steps: 0
    """The seconds of work that are put off until the process exits."""
    teardown: Callable = lambda worker: 0.3
    luck: Callable = lambda worker: 1
    """How much slower than usual a new process is."""
    start_up: Callable = lambda worker: 0.01
    peak_memory: Callable = lambda worker: 1e8
    memory: int = 1 << 20
    events_per_step: float = 2
    skipped_work: SkippedWork = field(default=SkippedWork(0, 0, 1000))
    other_threads: float = 0
    """The share of the steps' CPU time that other threads use."""
    habits: Habits = field(default=Habits(False, False))
    length: float = math.inf
    """The steps of a script."""
    after_the_loop: float = 0
    loads: tuple = ()
    on_request: Callable = lambda worker, request: None
    """It may raise, as a worker that breaks does. What it returns, if anything, is the answer."""
    survey: Callable = lambda feature: Survey(dict.fromkeys(STATES, Launch()), can_stop=False)


class FakeWorker:
    def __init__(self, launcher, launch, cores):
        self.launcher, self.launch, self.cores = launcher, launch, list(cores)
        self.side, self.states, self.verifying, self.steps, self.seed = "head", (), False, 0, 0
        self.is_timed = self.is_long = self.is_awake = self.has_ended = False
        self.moves, self.libraries, self.refused = [], {}, set()

    @property
    def program(self):
        return self.launcher.programs[self.side]

    def ask(self, request, timeout=None):
        match request:
            case protocol.EnterSide(imports):
                self.side = Path(imports.first[0]).name
            case protocol.SetUp(job, states):
                self.states, self.verifying, self.seed = states, job.verifying, job.seed
                self.luck = self.program.luck(self)
            case protocol.EnterState(state):
                self.states = (state,)
            case protocol.CollectLikeAProgram(copies_pages):
                self.is_timed, self.is_long = True, copies_pages
        self.launcher.requests.append((self, request))
        answer = self.program.on_request(self, request)
        return self._answer(request) if answer is None else answer

    def stay_awake(self):
        self.is_awake = True

    def wait_for_progress(self, most_seconds):
        pass

    def move_to(self, cores):
        self.moves.append(cores)

    def exit(self, timeout):
        return round(self.program.teardown(self) * 1e9)

    def _answer(self, request):
        match request:
            case protocol.ContinueProgram(steps):
                self.has_ended = steps > self.program.length - self.steps
                times = self._run(min(steps, self.program.length - self.steps))
                return self._slice(times), times if request.clock_each else []
            case protocol.StopFeature():
                return builders.piece(self.program.after_the_loop * self.has_ended)
            case protocol.RunExitHandlers():
                return builders.piece(self.program.at_exit(self.states[-1], self.steps))
            case protocol.TimeSteps() | protocol.RunSteps() | protocol.FirstStep():
                return self._slice(self._run(getattr(request, "steps", 1)))
            case protocol.TimeEachStep(steps):
                return self._run(steps)
            case protocol.SetUp():
                self.launcher.clock.now += (seconds := self.program.start_up(self))
                return round(seconds * 1e9)
        return self._describe(request)

    def _describe(self, request):
        program = self.program
        if isinstance(request, protocol.SurveyFeature):
            return program.survey(request.source)
        return {
            protocol.ReadPeakMemory: lambda: (round(program.peak_memory(self)), None),
            protocol.CountEvents: lambda: (
                int(program.events_per_step * self.steps) if self.states == ("active",) else None
            ),
            protocol.FindSkippedWork: lambda: program.skipped_work,
            protocol.DescribeLoaded: lambda: Loaded(
                {"lib": f"/{self.side}/lib.py"}, {}, {}, False, 1, program.memory, loads=program.loads
            ),
            protocol.DescribeState: lambda: (False, False),
            protocol.ReadHabits: lambda: program.habits,
            protocol.ReadImports: lambda: (0, {}),
            protocol.ReadNotes: list,
            protocol.SurveyCommand: tuple,
            protocol.ReadMemory: int,
            protocol.LeaveState: lambda: (1000, 1000),
        }.get(type(request), lambda: None)()

    def _run(self, steps):
        if self.steps + steps > self.program.length:
            raise Ended("too soon")
        first, self.steps = self.steps, self.steps + steps
        times = [self.luck * self.program.seconds(self.states[-1], step) for step in range(first, self.steps)]
        self.launcher.clock.now += sum(times)
        return [round(each * 1e9) for each in times]

    def _slice(self, times):
        own = round(sum(times) * (1 - self.program.other_threads))
        return builders.piece(sum(times) / 1e9, len(times), Usage(own, sum(times), 0, 0))


@dataclass
class FakeLauncher:
    """Its workers' steps pass on `clock`. `programs` is by side."""

    programs: dict
    clock: Clock = field(default_factory=Clock)
    threads: int = 1
    requests: list = field(default_factory=list)
    alive: list = field(default_factory=list)
    most_alive: int = 0
    generations: Counter = field(default_factory=Counter)
    _numbers: itertools.count = field(default_factory=itertools.count)

    @contextlib.contextmanager
    def worker(self, launch, timeout, cores=(), ranks=None, preload=None):
        self.alive.append(worker := FakeWorker(self, launch, cores))
        self.most_alive = max(self.most_alive, len(self.alive))
        try:
            yield worker
        finally:
            self.alive.remove(worker)

    def generation(self, launches):
        return min(self.generations[each] for each in launches)

    def renew(self, launches):
        assert self.alive == []
        self.generations.update(launches)

    def borrow_cores(self, own, taken, count):
        return contextlib.nullcontext([core for core in range(64) if core not in taken][:count])

    def file(self, suffix):
        return Path(f"/nowhere/{next(self._numbers)}.{suffix}")

    def folder(self):
        return contextlib.nullcontext("/nowhere")

    def _nothing(self, *args):
        pass

    pin_this_thread = wait_until_ready = wait_for_ended_workers = interrupt = _nothing

    def context(self, seconds=1e6, lanes=1):
        sides = [Side(role, role, Path("/", role), (Path("/", role),)) for role in self.programs]
        return RunContext(self, sides, [0], Deadline(seconds, self.clock, self.clock.sleep), lanes)

    def workers(self, condition):
        return list(dict.fromkeys(worker for worker, _ in self.requests if condition(worker)))


def one_after_another(threads):
    """With this in place of a trial's threads, a seeded simulation comes out the same every time."""
    return contextlib.nullcontext(SimpleNamespace(map=map))


@dataclass
class Measured:
    experiments: list
    loop: Loop
    launcher: FakeLauncher
    told: list

    @property
    def run(self):
        rows = [row for each in self.experiments for row in each.rows()]
        return builders.run(rows, time_allowed=self.experiments[0].context.deadline.allowed)

    @property
    def rows(self):
        return self.run.rows

    def trials(self, kind):
        return [each for own in self.experiments for each in own.measurement.trials if each.kind == kind]

    def column(self, name):
        return [getattr(row, name) for row in self.rows]


def prepared(context, groups, quantities=BY_METRIC["time"], tell=lambda progress: None):
    ways = sum(each.ways_to_fail(group, is_gate=len(context.sides) > 1) for group in groups for each in quantities)
    experiments, told = [Experiment(each, context, "time", quantities, Risk.of(0.99, ways)) for each in groups], []
    loop = Loop(experiments, context, lambda progress: (told.append(progress), tell(progress)))
    return Measured(experiments, loop, context.launcher, told)


def finished(measured, until=lambda: None):
    random.seed(0)
    with patch.object(trial, "ThreadPoolExecutor", one_after_another):
        measured.loop.run(until)
    assert measured.launcher.alive == []
    return measured


def measure(programs, seconds=1e6, lanes=1, cases=("case",), **changes):
    """Measures a group for each case, with these changes. `programs` is by side."""
    context = FakeLauncher(programs).context(seconds, lanes)
    return finished(prepared(context, [builders.group(case, **changes) for case in cases]))
