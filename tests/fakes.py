"""Stand-ins for the engine's three interfaces: the launcher, the sampler and the quantity. None starts a process."""

import contextlib
import itertools
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import builders
from torchtare.metrics.quantity import Quantity
from torchtare.metrics.step import Time
from torchtare.model import protocol
from torchtare.model.jobs import STATES, Launch, Loaded, Survey
from torchtare.model.plan import Side
from torchtare.model.results import Check
from torchtare.model.samples import SkippedWork, Usage
from torchtare.sampling import setup
from torchtare.sampling.context import Deadline, RunContext
from torchtare.sampling.participants import Participant


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@dataclass
class Program:
    """What one side's workers do."""

    seconds: Callable = lambda state, step: 1e-4
    """The time of a step, from the state and the number of steps before it."""
    at_exit: Callable = lambda state, steps: 0
    """The seconds of work that are put off until the process exits."""
    luck: Callable = lambda worker: 1
    """How much slower than usual a new process is."""
    start_up: Callable = lambda worker: 1
    """The seconds to the end of the first step."""
    peak_memory: Callable = lambda worker: 1e8
    events_per_step: int = 2
    skipped_work: SkippedWork = field(default=SkippedWork(0, 0, 1000))
    other_threads: float = 0
    """The share of the steps' CPU time that other threads use."""
    on_request: Callable = lambda worker, request: None
    """It may raise, as a worker that breaks does."""
    survey: Callable = lambda feature: Survey(dict.fromkeys(STATES, Launch()), can_stop=False)


class FakeWorker:
    def __init__(self, launcher, cores):
        self.launcher, self.cores = launcher, cores
        self.side, self.states, self.verifying, self.steps = "head", (), False, 0
        self.is_long, self.moves, self.libraries, self.refused = False, [], {}, set()

    @property
    def program(self):
        return self.launcher.programs[self.side]

    def ask(self, request, timeout=None):
        match request:
            case protocol.EnterSide(imports):
                self.side = Path(imports.first[0]).name
            case protocol.SetUp(job, states) | protocol.StartUp(job, states):
                self.states, self.verifying, self.seed = states, job.verifying, job.seed
                self.feature = job.feature
                self.luck = self.program.luck(self)
            case protocol.CollectLikeAProgram():
                self.is_long = True
        self.launcher.requests.append((self, request))
        self.program.on_request(self, request)
        return self._answer(request)

    def run_freely_on(self, cores):
        self.moves.append(cores)

    def exit(self, timeout):
        return 300_000_000

    def _answer(self, request):
        match request:
            case protocol.ContinueProgram(steps):
                pieces = [self._run(1).wall for _ in range(steps)]
                return builders.piece(sum(pieces) / 1e9, steps), pieces
            case protocol.StopFeature() | protocol.RunExitHandlers():
                is_exit = isinstance(request, protocol.RunExitHandlers)
                return builders.piece(self.program.at_exit(self.states[-1], self.steps) * is_exit)
            case protocol.TimeSteps(steps) | protocol.RunSteps(steps):
                return self._run(steps)
            case protocol.FirstStep():
                return self._run(1)
            case protocol.TimeEachStep(steps):
                return [self._run(1).wall for _ in range(steps)]
            case protocol.StartUp():
                self.launcher.clock.now += (seconds := self.program.start_up(self))
                return round(seconds * 1e9), {}
        return self._describe(request)

    def _describe(self, request):
        match request:
            case protocol.ReadPeakMemory():
                return round(self.program.peak_memory(self)), None
            case protocol.CountEvents():
                return self.program.events_per_step * self.steps if self.states == ("active",) else None
            case protocol.FindSkippedWork():
                return self.program.skipped_work
            case protocol.SurveyFeature(feature):
                return self.program.survey(feature)
            case protocol.DescribeLoaded():
                return Loaded({"lib": f"/{self.side}/lib.py"}, {}, {}, False, 1, 1 << 20)
        return {protocol.ReadNotes: [], protocol.ReadMemory: 0, protocol.ListensToMore: False}.get(type(request))

    def _run(self, steps):
        first, self.steps = self.steps, self.steps + steps
        seconds = self.luck * sum(self.program.seconds(self.states[-1], step) for step in range(first, self.steps))
        self.launcher.clock.now += seconds
        own = seconds * (1 - self.program.other_threads)
        return builders.piece(seconds, steps, Usage(round(own * 1e9), round(seconds * 1e9), 0, 0))


@dataclass
class FakeLauncher:
    """Its workers' steps pass on `clock`. `programs` is by side."""

    programs: dict
    clock: Clock = field(default_factory=Clock)
    threads: int = 1
    requests: list = field(default_factory=list)
    alive: list = field(default_factory=list)
    generations: list = field(default_factory=list)
    _numbers: itertools.count = field(default_factory=itertools.count)

    @contextlib.contextmanager
    def worker(self, launch, timeout, cores=(), ranks=None, preload=None):
        self.alive.append(worker := FakeWorker(self, cores))
        try:
            yield worker
        finally:
            self.alive.remove(worker)

    def renew(self, launch, generation):
        self.generations.append((launch, generation))

    def borrow_cores(self, own, count):
        return contextlib.nullcontext(list(range(count + 1)))

    def pin_this_thread(self, cores):
        pass

    def file(self, suffix):
        return Path(f"/nowhere/{next(self._numbers)}.{suffix}")

    def folder(self):
        return contextlib.nullcontext("/nowhere")

    def context(self, seconds=1e6, lanes=1):
        sides = [Side(role, role, Path("/", role), (Path("/", role),)) for role in self.programs]
        return RunContext(self, sides, [0], Deadline(seconds, self.clock), lanes)

    def participant(self, side, state, pace):
        context = self.context()
        [own] = (each for each in context.sides if each.role == side)
        return Participant(state, state, setup.ready(context, builders.group(), own), pace)


@dataclass
class FakeSampler:
    """Makes each replicate up. `seconds` gives the time of a step from the side and the state."""

    seconds: Callable = lambda side, state: 0.001
    events: int = 12
    calls: list = field(default_factory=list)

    def __call__(self, participants, conditions):
        self.calls.append((participants, conditions))
        return [
            builders.process(
                each.side,
                each.state,
                self.seconds(each.side, each.state),
                self.events if each.state == "active" else None,
            )
            for each in participants
        ]


class SampledBy(Time):
    """Time, from a sampler of the test's choice."""

    def __init__(self, sampler):
        self._sampler = sampler

    def sampler(self, group):
        return self._sampler


@dataclass
class FakeQuantity(Quantity):
    """It wants so many replicates of one state, and then finds that state twice as slow."""

    state: str
    replicates: int
    name: str = "fake"
    probed: list = field(default_factory=list)

    def probe(self, lineup):
        self.probed += [(each.side, each.state) for each in lineup.participants((self.state,))]

    def undecided(self, series, states):
        return [self.state] * (len(series.measurement.replicates) < self.replicates)

    def added_to(self, row, series):
        return replace(row, checks=[Check(self.name, builders.around(2), "slower")]) if row.state == self.state else row
