"""A workload, set up in a feature's state: the thing that is timed."""

import inspect
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import torch

from torchtare.feature import Feature, Step
from torchtare.model.jobs import PLAIN, Job
from torchtare.worker.loading import Loader

SEED = 0


class Subject:
    """Enters `states` from the outside in. The workload is told of the last."""

    def __init__(self, loader: Loader, job: Job, states: tuple[str, ...]) -> None:
        torch.set_num_threads(job.threads)
        self.device = torch.device(job.device)
        self.state = states[-1]
        self.feature: Feature = loader.load(job.feature)() if job.feature else Feature()
        self.feature._prepared = job.prepared
        self.listening = "active" in states
        self._exits = ExitStack()
        workload = loader.load(job.workload)
        if job.fake_ranks:
            _join_fake_group(job.fake_ranks)
        yielded = None
        for state in states:
            if state != PLAIN:
                yielded = self._exits.enter_context(getattr(self.feature, state)())
        self._events_before = self.feature.events() if self.listening else 0
        _seed()
        self.step = self._set_up(workload, job, yielded)
        if self.state != PLAIN:
            self.step = _checked(self.feature.wrap(self.step), "the feature's wrap()")
        if job.extra is not None:
            self.step = _with_extra(self.step, job.extra)

    def events(self) -> int:
        """Recorded since just before set-up."""
        return int(self.feature.events() - self._events_before)

    def synchronize(self) -> None:
        if self.device.type == "cuda":
            torch.cuda.synchronize()

    def close(self) -> None:
        self.synchronize()
        self._exits.close()

    def _set_up(self, workload: Callable[..., Any], job: Job, yielded: object) -> Step:
        offered = {"device": self.device, "feature": yielded, "state": self.state}
        wanted = inspect.signature(workload).parameters
        takes_any = any(each.kind is each.VAR_KEYWORD for each in wanted.values())
        names = [name for name in offered if name in wanted or (takes_any and name == "device")]
        step = workload(**{name: offered[name] for name in names}, **job.params)
        if inspect.isgenerator(step):
            self._exits.callback(_clean_up, step)
            step = next(step, None)
        return _checked(step, f"the workload {job.workload.name}()")


def _checked(step: Any, source: str) -> Step:
    if not callable(step):
        raise TypeError(f"{source} gave {type(step).__name__}; it must give a function with no arguments")
    lazy = (inspect.isgeneratorfunction, inspect.iscoroutinefunction, inspect.isasyncgenfunction)
    if any(test(step) for test in lazy):
        raise TypeError(f"{source} gave a generator or async function, whose body a call would not run")
    checked: Step = step
    return checked


def _with_extra(step: Step, share: float) -> Step:
    """At a share of 0.05, every twentieth call runs the step twice. Which call that is varies with the process."""
    owed = random.SystemRandom().random()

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


def _seed() -> None:
    random.seed(SEED)
    torch.manual_seed(SEED)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(SEED)


def _join_fake_group(ranks: int) -> None:
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=ranks)
