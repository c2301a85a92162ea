"""Gets a group ready on one side: what its feature needs at launch, and whatever it has to build."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace

from torchtare.measure.pacing import MIN_WARM_UP
from torchtare.measure.workers import Failed, Worker, Workshop
from torchtare.model.jobs import PLAIN, Imports, Job, Launch, Survey
from torchtare.model.plan import Group, Side
from torchtare.sides import isolation

_BUILD_TIMEOUT = 3600.0


@dataclass(frozen=True)
class Setup:
    side: Side
    imports: Imports
    job: Job
    survey: Survey
    timeout: float
    workshop: Workshop

    def launch(self, state: str) -> Launch:
        launch = self.survey.launches[state]
        assert isinstance(launch, Launch)
        return launch

    @property
    def unavailable(self) -> dict[str, str]:
        """By state, why it cannot be had here."""
        return {state: why for state, why in self.survey.launches.items() if isinstance(why, str)}

    @contextlib.contextmanager
    def started(self, *states: str) -> Iterator[Worker]:
        """A pinned worker with the workload set up in the states, which has run no step yet."""
        with self.workshop.worker(self.launch(states[0]), self.timeout, pinned=True) as worker:
            worker.ask("enter", self.imports)
            worker.ask("start", self.job, states)
            yield worker


def surveyed(workshop: Workshop, group: Group, side: Side, sides: list[Side], threads: int) -> Setup:
    imports = isolation.imports(group, side, sides)
    survey = Survey({PLAIN: Launch()})
    if group.feature:
        with workshop.worker(Launch(), group.timeout, pinned=False) as worker:
            worker.ask("enter", imports)
            survey = worker.ask("survey", group.feature)
    if set(survey.launches) != set(group.states):
        raise Failed(f"the feature's states are {', '.join(survey.launches)} here, not {', '.join(group.states)}")
    job = Job(group.workload, group.name.params, group.feature, group.name.device, threads, group.fake_ranks)
    return Setup(side, imports, job, survey, group.timeout, workshop)


def built(setup: Setup) -> Setup:
    """With the feature's one-off build done. The workload runs under its own timeout, the build under ours."""
    state = next(state for state in setup.survey.launches if state not in setup.unavailable)
    with setup.workshop.worker(setup.launch(state), setup.timeout, pinned=False) as worker:
        worker.ask("enter", setup.imports)
        worker.ask("start", setup.job, (state,))
        for _ in range(MIN_WARM_UP):
            worker.ask("time", 1)
        prepared = worker.ask("prepare", timeout=_BUILD_TIMEOUT)
    return replace(setup, job=replace(setup.job, prepared=prepared))
