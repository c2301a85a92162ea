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
from torchtare.model.jobs import (
    PLAIN,
    Folders,
    Imports,
    Job,
    Launch,
    OwnCode,
    Preload,
    Reference,
    Sandbox,
    Survey,
    Variables,
)
from torchtare.model.plan import Group, Side
from torchtare.model.workloads import Command
from torchtare.process import valgrind
from torchtare.process.launcher import Ended, Failed, Skipped, Worker
from torchtare.sides import existing, isolation, sandboxes

_BUILD_TIMEOUT_SECONDS = _LONGEST_SET_UP_SECONDS = 3600.0
_SECONDS_OF_A_SET_UP_THAT_COUNT = 20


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
    inherits_own_code: bool = False
    """Whether that includes the code under test, which no timed worker may inherit."""
    bare: bool = False
    """Whether they import the further parts of torch for themselves too."""
    host: Side | None = None
    """The side whose parent they are then forked from, if the sides differ only in bodies of torch's functions."""
    counted: bool = False
    """Whether they run under callgrind."""
    early: Variables = ()
    """What a program sets before it imports torch."""

    @property
    def preload(self) -> Preload | None:
        """A first step is timed with whatever it imports, so it inherits nothing."""
        shared, group = self.context.shared_imports, self.group
        if shared is None or group.first_step or not self.inherits:
            return None
        own = OwnCode((), ()) if self.inherits_own_code else isolation.own_code(group, self.context.sides)
        return Preload(shared.of(group.workload), own)

    @property
    def is_whole(self) -> bool:
        return isinstance(self.job.workload, Command) and self.job.workload.cut == "whole"

    def set_up(self, worker: Worker, job: Job, states: tuple[str, ...]) -> int:
        """A program's set-up goes on while it makes progress. A long one counts only against a time that was set."""
        deadline = self.context.deadline
        if not self.group.waits_for_progress:
            return worker.ask(protocol.SetUp(job, states))
        worker.wait_for_progress(deadline.left() if self.context.time_is_set else _LONGEST_SET_UP_SECONDS)
        began, nanoseconds = deadline.now(), worker.ask(protocol.SetUp(job, states))
        if not self.context.time_is_set:
            deadline.extend(max(0, deadline.now() - began - _SECONDS_OF_A_SET_UP_THAT_COUNT))
        return nanoseconds

    @property
    def period(self) -> int:
        return math.lcm(self.group.period, self.survey.period)

    @property
    def cores(self) -> list[int]:
        """It is empty for workers that are not pinned."""
        return [] if self.group.has_all_cores else self.context.cores[: self.group.cores_wanted(self.job.threads or 1)]

    @property
    def has_one_core(self) -> bool:
        """Whether each program is one process, which has one core and no GPU."""
        return len(self.cores) == 1 and self.group.processes == 1 and self.group.name.device == "cpu"

    def unavailable(self, state: str) -> str | None:
        """Why the state cannot be had here, if it cannot."""
        launch = self.survey.launches.get(state, f"the feature has no state '{state}' here")
        return launch if isinstance(launch, str) else None

    def launch(self, *states: str) -> Launch:
        """The launch of a process that enters the states from the outside in."""
        joined = (self.host if self.host and self.inherits else self.side).launch
        if self.job.threads not in (
            None,
            self.context.launcher.threads,
        ):  # Other libraries read this when they are imported.
            joined = Launch((("OMP_NUM_THREADS", str(self.job.threads)),)).within(joined)
        for state in states:
            launch = self.survey.launches[state]
            assert isinstance(launch, Launch)
            joined = launch.within(joined)
        joined = replace(joined, own_threads=self.job.threads is None, early=self.early)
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
    def opened(self, *states: str, cores: Sequence[int] | None = None, relays: bool = True) -> Iterator[Worker]:
        """Start a worker that is on this side and has loaded nothing yet.

        For a program, it passes its requests on to the command's processes, unless `relays` is false.
        """
        timeout = (self.group.timeout + (self.group.slice or 0)) * (valgrind.SLOWDOWN if self.counted else 1)
        launcher, world = self.context.launcher, self.group.world
        if self.job.device == "cuda":
            launcher.wait_for_ended_workers()
        with contextlib.ExitStack() as stack:
            caches = stack.enter_context(launcher.folder()) if self.group.first_step and not self.is_whole else None
            ranks = world if world and world.is_real else None
            launch = self.launch(*states)
            imports = replace(
                self.imports, swapped=self._swapped, launch=launch if self.group.is_a_program and relays else None
            )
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
    threads = group.threads or (None if group.is_a_program else context.launcher.threads)
    job = Job(workload, params, group.feature, name.device, threads, group.world)
    setup = Setup(context, group, side, imports, replace(job, extra=side.extra, cold_l2=group.cold_l2), survey, sandbox)
    setup = _surveyed(setup, workload) if isinstance(workload, Command) else setup
    return _built(setup) if survey.prepares else setup


def _surveyed(setup: Setup, command: Command) -> Setup:
    """A fork can stand in for a program's interpreter only if torch was imported with the program's own variables."""
    state = next((state for state in setup.survey.launches if not setup.unavailable(state)), None)
    if command.needs_an_interpreter or state is None:
        return setup
    with replace(setup, inherits=False).opened(state, relays=False) as worker:
        try:
            early = worker.ask(protocol.SurveyCommand(command))
        except Failed:  # The inspection says what is wrong, or has the patience that this lacks.
            early = None
    if early is None:
        return replace(setup, job=replace(setup.job, workload=replace(command, needs_an_interpreter=True)))
    return replace(setup, early=early)


def _built(setup: Setup) -> Setup:
    """The feature watches a warm-up, under the case's timeout. Its build does not count against the run's time."""
    state = next(state for state in setup.survey.launches if not setup.unavailable(state))
    with replace(setup, inherits=False).opened(state, cores=()) as worker:
        setup.set_up(worker, setup.job, (state,))
        for _ in range(max(setup.period, MIN_WARM_UP)):
            worker.ask(protocol.TimeSteps(1))
        with setup.context.deadline.paused():
            prepared = worker.ask(protocol.BuildFeature(), _BUILD_TIMEOUT_SECONDS)
    return replace(setup, job=replace(setup.job, prepared=tuple(prepared)))
