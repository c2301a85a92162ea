"""Gets a group ready on one side: what its feature needs at launch, and whatever it has to build."""

import contextlib
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from torchtare.model.jobs import PLAIN, Imports, Job, Launch, Survey
from torchtare.model.plan import Group, Side
from torchtare.process import valgrind
from torchtare.process.gpu import GpuMonitor
from torchtare.process.ranks import Ranks
from torchtare.process.workers import Answers, Skipped, WorkerPool
from torchtare.sampling.context import Deadline
from torchtare.sampling.pacing import MIN_WARM_UP, Rhythm
from torchtare.sides import isolation

_BUILD_TIMEOUT = 3600.0


@dataclass(frozen=True)
class RunContext:
    """What all the groups of a run share."""

    pool: WorkerPool
    sides: list[Side]
    cores: list[int]
    deadline: Deadline
    lanes: int
    """The most replicates to run at once."""
    counts_instructions: bool = False
    card: GpuMonitor | None = None


@dataclass(frozen=True)
class Setup:
    bench: RunContext
    group: Group
    side: Side
    imports: Imports
    job: Job
    survey: Survey

    @property
    def rhythm(self) -> Rhythm:
        return Rhythm(math.lcm(self.group.period, self.survey.period), self.group.slice or 0)

    @property
    def cores(self) -> list[int]:
        return self.bench.cores[: self.group.cores_wanted(self.job.threads)]

    def unavailable(self, state: str) -> str | None:
        """Why the state cannot be had here, if it cannot."""
        launch = self.survey.launches.get(state, f"the feature has no state '{state}' here")
        return launch if isinstance(launch, str) else None

    def launch(self, *states: str, counted: bool = False) -> Launch:
        """For a process that enters the states from the outside in."""
        joined = self.side.launch
        for state in states:
            launch = self.survey.launches[state]
            assert isinstance(launch, Launch)
            joined = launch.within(joined)
        return replace(joined, counted=counted)

    @contextlib.contextmanager
    def opened(self, *states: str, cores: Sequence[int], counted: bool = False) -> Iterator[Answers]:
        """A worker that has loaded nothing yet."""
        timeout = (self.group.timeout + self.rhythm.slice) * (valgrind.SLOWDOWN if counted else 1)
        pool, launch, world = self.bench.pool, self.launch(*states, counted=counted), self.group.world
        if self.job.device == "cuda":
            pool.parents.reap()
        with contextlib.ExitStack() as stack:
            caches = stack.enter_context(pool.folder()) if self.group.first_step else None
            shares = _shared_out(cores, self.group.processes)
            processes = [stack.enter_context(pool.worker(launch, timeout, share)) for share in shares]
            is_real = world and world.is_real
            worker = Ranks(processes, str(pool.file("rendezvous")), timeout) if is_real else processes[0]
            if caches:
                worker.ask("empty_caches", caches)
            worker.ask("enter", self.imports)
            yield worker


def _shared_out(cores: Sequence[int], ranks: int) -> list[Sequence[int]]:
    """At random, so that a slow core is not always one rank's. Cores that do not divide evenly are everyone's."""
    if ranks == 1 or len(cores) % ranks:
        return [cores] * ranks
    shuffled = random.sample(cores, len(cores))
    return [shuffled[rank::ranks] for rank in range(ranks)]


def ready(bench: RunContext, group: Group, side: Side) -> Setup:
    """Raises Failed or Skipped."""
    imports = isolation.imports(group, side, bench.sides)
    survey = Survey({PLAIN: Launch()})
    if group.feature:
        with bench.pool.worker(side.launch, group.timeout) as worker:
            worker.ask("enter", imports)
            survey = worker.ask("survey", group.feature)
    name = group.name
    if survey.needs_cuda and name.device != "cuda":
        raise Skipped("the feature needs a GPU; add 'devices: cuda' to the case")
    job = Job(group.workload, name.params, group.feature, name.device, bench.pool.parents.threads, group.world)
    setup = Setup(bench, group, side, imports, replace(job, extra=side.extra), survey)
    return _built(setup) if survey.prepares else setup


def _built(setup: Setup) -> Setup:
    """The feature watches a warm-up, under the case's timeout, and then builds off the clock."""
    state = next(state for state in setup.survey.launches if not setup.unavailable(state))
    with setup.opened(state, cores=()) as worker:
        worker.ask("start", setup.job, (state,))
        for _ in range(setup.rhythm.whole(MIN_WARM_UP)):
            worker.ask("time", 1)
        with setup.bench.deadline.paused():
            prepared = worker.ask("prepare", timeout=_BUILD_TIMEOUT)
    return replace(setup, job=replace(setup.job, prepared=prepared))
