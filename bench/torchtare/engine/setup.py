"""Gets a group ready on one side: what its feature needs at launch, and whatever it has to build."""

import contextlib
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from torchtare.engine.context import RunContext
from torchtare.engine.pace import MIN_WARM_UP
from torchtare.errors import in_one_line
from torchtare.model import protocol
from torchtare.model.jobs import PLAIN, Folders, Imports, Job, Launch, Preload, Reference, Sandbox, Survey
from torchtare.model.plan import Group, Side
from torchtare.process import valgrind
from torchtare.process.launcher import Ended, Failed, Skipped, Worker
from torchtare.sides import existing, isolation, sandboxes

_BUILD_TIMEOUT_SECONDS = 3600.0


@dataclass(frozen=True)
class Setup:
    context: RunContext
    group: Group
    side: Side
    imports: Imports
    job: Job
    survey: Survey
    sandbox: Sandbox | None = None
    inherits: bool = True
    """Whether its workers may inherit from their parent what a program would load for itself."""
    bare: bool = False
    """Whether they import the further parts of torch for themselves too."""
    host: Side | None = None
    """The side whose parent they are then forked from, if the sides differ only in bodies of torch's functions."""
    counted: bool = False
    """Whether they run under callgrind."""

    @property
    def preload(self) -> Preload | None:
        """A first step is timed with whatever it imports, so it inherits nothing."""
        shared, group = self.context.shared_imports, self.group
        if shared is None or group.first_step or not self.inherits:
            return None
        return Preload(shared.of(group.workload), isolation.own_code(group, self.context.sides))

    @property
    def period(self) -> int:
        return math.lcm(self.group.period, self.survey.period)

    @property
    def cores(self) -> list[int]:
        return self.context.cores[: self.group.cores_wanted(self.job.threads)]

    def unavailable(self, state: str) -> str | None:
        """Why the state cannot be had here, if it cannot."""
        launch = self.survey.launches.get(state, f"the feature has no state '{state}' here")
        return launch if isinstance(launch, str) else None

    def launch(self, *states: str) -> Launch:
        """The launch of a process that enters the states from the outside in."""
        joined = (self.host if self.host and self.inherits else self.side).launch
        if self.job.threads != self.context.launcher.threads:  # Other libraries read this when they are imported.
            joined = Launch((("OMP_NUM_THREADS", str(self.job.threads)),)).within(joined)
        for state in states:
            launch = self.survey.launches[state]
            assert isinstance(launch, Launch)
            joined = launch.within(joined)
        return replace(joined, counted=self.counted, bare=self.bare, sandbox=self.sandbox)

    @property
    def _swapped(self) -> tuple[tuple[str, str], ...]:
        """The host's own workers swap too, for the same code, so that both sides' processes have the same history."""
        if not (self.inherits and self.host and self.host.overlay and self.side.overlay):
            return ()
        return tuple(
            (str(self.host.overlay / file), str(self.side.overlay / file)) for file in self.side.bodies_changed
        )

    @contextlib.contextmanager
    def opened(self, *states: str, cores: Sequence[int] | None = None) -> Iterator[Worker]:
        """Start a worker that is on this side and has loaded nothing yet."""
        timeout = (self.group.timeout + (self.group.slice or 0)) * (valgrind.SLOWDOWN if self.counted else 1)
        launcher, world = self.context.launcher, self.group.world
        if self.job.device == "cuda":
            launcher.wait_for_ended_workers()
        with contextlib.ExitStack() as stack:
            caches = stack.enter_context(launcher.folder()) if self.group.first_step else None
            ranks = world if world and world.is_real else None
            launch = self.launch(*states)
            imports = replace(self.imports, swapped=self._swapped)
            if not isinstance(self.job.workload, Reference):
                own = stack.enter_context(launcher.folder())
                imports = existing.imports(imports, own, self.side)
            worker = stack.enter_context(
                launcher.worker(launch, timeout, self.cores if cores is None else cores, ranks, self.preload)
            )
            if self.sandbox:
                refused = self.context.refused[self.group.name.id].setdefault((self.side.role, states[-1]), set())
                stack.callback(lambda: refused.update(worker.refused))
            worker.ask(protocol.EnterSide(imports))
            if caches:
                worker.ask(protocol.UseEmptyCaches(caches))
            yield worker


def is_out_of_input(error: Failed) -> bool:
    """Whether a step failed as one does that has no input left."""
    return isinstance(error, Ended) or bool(re.match(r"(StopIteration|IndexError)\b", in_one_line(error)))


def on_each_machine(context: RunContext, group: Group, side: Side) -> contextlib.AbstractContextManager[Worker]:
    """A worker that runs no workload. Where the group spans machines, each has a process, since they share no files."""
    launch = replace(side.launch, sandbox=sandboxes.of(group))
    return context.launcher.worker(launch, group.timeout, (), group.world if group.spans_the_job else None)


def ready(context: RunContext, group: Group, side: Side) -> Setup:
    """Raises Failed or Skipped."""
    side = existing.with_asv_config(side, group.workload)
    imports = isolation.imports(group, side, context.sides)
    if sandbox := sandboxes.of(group):
        imports = replace(imports, folders=Folders(checkouts=sandboxes.checkouts(context.sides)))
    survey = Survey({PLAIN: Launch()})
    if group.feature:
        with on_each_machine(context, group, side) as worker:
            worker.ask(protocol.EnterSide(imports))
            survey = worker.ask(protocol.SurveyFeature(group.feature))
    name = group.name
    if survey.needs_cuda and name.device != "cuda":
        raise Skipped("the feature needs a GPU; add 'devices: cuda' to the case")
    workload, params = group.workload, name.params
    if not isinstance(workload, Reference):
        workload, params = existing.to_run(workload, side, context.sides), {}
    job = Job(workload, params, group.feature, name.device, group.threads or context.launcher.threads, group.world)
    setup = Setup(context, group, side, imports, replace(job, extra=side.extra, cold_l2=group.cold_l2), survey, sandbox)
    return _built(setup) if survey.prepares else setup


def _built(setup: Setup) -> Setup:
    """The feature watches a warm-up, under the case's timeout. Its build does not count against the run's time."""
    state = next(state for state in setup.survey.launches if not setup.unavailable(state))
    with replace(setup, inherits=False).opened(state, cores=()) as worker:
        worker.ask(protocol.SetUp(setup.job, (state,)))
        for _ in range(max(setup.period, MIN_WARM_UP)):
            worker.ask(protocol.TimeSteps(1))
        with setup.context.deadline.paused():
            prepared = worker.ask(protocol.BuildFeature(), _BUILD_TIMEOUT_SECONDS)
    return replace(setup, job=replace(setup.job, prepared=tuple(prepared)))
