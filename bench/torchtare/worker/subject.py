"""Sets a workload up in one of a feature's states, which gives the step that is timed."""

import inspect
import random
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import torch

from torchtare.errors import ProgramEnded
from torchtare.feature import Feature, Step, StepWithSetUp
from torchtare.model.jobs import PLAIN, Combination, Declaration, FeatureSource, Job, Reference, Rendezvous
from torchtare.model.workloads import Command
from torchtare.worker import clock, devices, process_group
from torchtare.worker.declared import Declared
from torchtare.worker.existing import kinds
from torchtare.worker.loading import Loader
from torchtare.worker.pieces import states as pieces
from torchtare.worker.programs.running import Running
from torchtare.worker.together import Together


def make_feature(loader: Loader, source: FeatureSource | None) -> Feature:
    if isinstance(source, Combination):
        return Together(source, [make_feature(loader, member.source) for member in source.members])
    if isinstance(source, Declaration):
        return Declared(source, loader)
    return loader.load(source)(**source.args) if source else Feature()


class Subject:
    """A workload that is set up inside `states`, the first of which is outermost.

    A workload that takes `feature` or `state` as an argument is given those of the innermost.
    """

    def __init__(self, loader: Loader, job: Job, states: tuple[str, ...], program: Callable[[], object] | None) -> None:
        """`program` is the workload function that stands for a command."""
        if job.threads:
            torch.set_num_threads(job.threads)
        self.device = devices.chosen(job)
        self.gpus = devices.Gpus(only_once_used=bool(program)) if self.device.type == "cuda" else None
        self._loader, self.job = loader, job
        self._listener, self._states, self._clean_up = ExitStack(), ExitStack(), ExitStack()
        self._new_feature()
        pieces.before_the_program(job, states)
        if isinstance(job.workload, Reference):
            self._workload, self._name = loader.load(job.workload), f"the workload {job.workload.name}()"
        elif isinstance(job.workload, Command):
            self._workload, self._name = program, "the program"
        else:
            self._workload, self._name = kinds.load(loader, job.workload), "the benchmark"
        self._wanted = inspect.signature(self._workload).parameters
        # Such a workload builds the state into its step, which then cannot follow a change of state.
        self.is_told_the_state = not {"feature", "state"}.isdisjoint(self._wanted)
        if job.world:
            process_group.join(job, self.device)
        try:
            self._set_up(self._enter(states))
        except ProgramEnded:  # A process of a command that takes no step goes on to its exit.
            with self._listener, self._states:
                raise
        self._wrap()
        self.step: Step = pieces.after_the_set_up(job, states, self.step)

    def events(self) -> int | None:
        """Returns the events recorded since just before set-up, or None if this process does not count them."""
        if not self._counting:
            return None
        self.end_open_labels()
        return int(self.feature.events() - self._events_before)

    def events_by_member(self) -> dict[str, int]:
        self.end_open_labels()
        return self.feature.events_by_member() if self._counting and isinstance(self.feature, Together) else {}

    def end_open_labels(self) -> None:
        """Call this before the profiler may be restarted, since a program can be paused inside a label."""
        if self.program:
            self.program.end_open_labels()

    @property
    def program(self) -> Running | None:
        return self._bare_step if isinstance(self._bare_step, Running) else None

    def check_device(self) -> None:
        """A workload that the user already had picks its own device, and a row on the CPU never waits for a GPU."""
        if not isinstance(self.job.workload, Reference):
            devices.check_that_the_row_times(self.job.device)

    def synchronize(self) -> None:
        if self.gpus:
            self.gpus.synchronize()

    def leave(self) -> int:
        """Leaves the state, and returns the nanoseconds that this took."""
        if self.is_told_the_state:
            self._clean_up.close()
        self.synchronize()
        self.end_open_labels()
        with self._listener:
            start = time.perf_counter_ns()
            self._states.close()
            return time.perf_counter_ns() - start

    def go_on(self, state: str) -> None:
        """Enters another state after `leave`. The workload is set up again only if it depends on the state."""
        self._new_feature()
        yielded = self._enter((state,))
        if self.is_told_the_state:
            self._set_up(yielded)
        self._wrap()

    def close(self) -> None:
        self.synchronize()
        with self._listener, self._states:
            self._clean_up.close()

    def _new_feature(self) -> None:
        self.feature = make_feature(self._loader, self.job.feature)
        self.feature._prepared = self.job.prepared[self.job.rank] if self.job.prepared else None

    def _enter(self, states: tuple[str, ...]) -> object:
        self.state, self.active = states[-1], "active" in states
        listener = self.feature._listener()
        self._counting = self.feature._witness in states and (listener is None or self.job.verifying)
        if listener and self._counting:
            self._listener.enter_context(listener)
        yielded = None
        start = time.perf_counter_ns()
        for state in states:
            if state != PLAIN:
                yielded = self._states.enter_context(getattr(self.feature, state)())
        self.entered_in = time.perf_counter_ns() - start
        self._events_before = self.feature.events() if self._counting else 0
        return yielded

    def _set_up(self, yielded: object) -> None:
        _seed(self.job.seed)
        offered = {"device": self.device, "feature": yielded, "state": self.state}
        takes_any = any(each.kind is each.VAR_KEYWORD for each in self._wanted.values())
        names = [name for name in offered if name in self._wanted or (takes_any and name == "device")]
        step = self._workload(**{name: offered[name] for name in names}, **self.job.params)
        if inspect.isgenerator(step):
            self._clean_up.callback(_clean_up, step)
            step = next(step, None)
        if isinstance(step, StepWithSetUp):
            _checked(step.step, self._name)
            step = clock.with_set_up_off_the_clock(self._without_its_events(step), self.synchronize)
        self._bare_step = _checked(step, self._name)

    def _without_its_events(self, given: StepWithSetUp) -> StepWithSetUp:
        """Only the step's own events can prove that the feature fires in what is timed."""

        def set_up() -> object:
            before = self.events() or 0
            made = given.set_up()
            self._events_before += (self.events() or 0) - before
            return made

        return replace(given, set_up=set_up) if self.job.verifying else given

    def _wrap(self) -> None:
        self.step = self._bare_step
        if self.gpus and self.job.cold_l2:
            flushed = self._without_its_events(self.gpus.after_a_flush(self.step, self.device))
            self.step = clock.with_set_up_off_the_clock(flushed, self.synchronize)
        if self.state != PLAIN:
            self.step = _checked(self.feature.wrap(self.step), "the feature's wrap()")
        if self.job.extra is not None:
            self.step = _with_extra(self.step, self.job.extra, self.job.rendezvous)


def _checked(step: Any, source: str) -> Step:
    if not callable(step):
        raise TypeError(f"{source} gave {type(step).__name__}; it must give a function with no arguments")
    lazy = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
    if any(test(step) for test in lazy):
        raise TypeError(f"{source} gave a generator or async function, whose body a call would not run")
    checked: Step = step
    return checked


def _with_extra(step: Step, share: float, rendezvous: Rendezvous | None) -> Step:
    """Slows the step down by a known share, for calibration.

    At a share of 0.05, every twentieth call runs the step twice. Which call that is varies between workers, but the
    ranks of one worker agree on it, so that their collectives still match.
    """
    owed = random.Random(rendezvous and str(rendezvous)).random()

    def slowed() -> object:
        nonlocal owed
        owed += share
        while owed >= 1:
            owed -= 1
            step()
        return step()

    return slowed


def _clean_up(workload: Iterator[object]) -> None:
    for _ in workload:
        raise TypeError("the workload yielded twice; yield the step once, and clean up after it")


def _seed(seed: int) -> None:
    random.seed(seed)
    torch.manual_seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed)
