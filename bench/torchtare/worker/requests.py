"""Everything that the controller can ask of a worker."""

import cProfile
import platform
import re
import resource
import sys
from collections import Counter, defaultdict
from typing import Any

import torch

from torchtare.feature import Feature
from torchtare.model.jobs import Imports, Interpreter, Job, Launch, Loaded, Outline, Reference, Survey, Watched
from torchtare.model.samples import Slice
from torchtare.worker import callgrind, clock, loading, outputs, outreach
from torchtare.worker.subject import Subject

_DRAIN_EVERY = 5_000_000
"""Nanoseconds of steps."""


class Requests:
    _loader: loading.Loader
    _subject: Subject
    _watch: outreach.Watch

    def __init__(self, one_core: bool) -> None:
        self._account = clock.Account.if_sound() if one_core else None
        self._undrained = 0
        self._inherited_memory = _peak_memory()

    def describe(self, with_gpu: bool) -> Interpreter:
        gpu = torch.cuda.get_device_name() if with_gpu and torch.cuda.is_available() else None
        return Interpreter(platform.python_version(), str(torch.__version__), torch.__file__, gpu)

    def difference(self, expected: str, actual: str) -> str | None:
        return outputs.difference(expected, actual)

    def enter(self, imports: Imports) -> None:
        self._loader = loading.Loader(imports)

    def outline(self, reference: Reference) -> Outline:
        return loading.outline(self._loader.load(reference))

    def survey(self, reference: Reference) -> Survey:
        feature: Feature = self._loader.load(reference)()
        launches: dict[str, Launch | str] = dict.fromkeys(loading.states_of(feature), Launch())
        prepares = type(feature)._prepare is not Feature._prepare
        if not isinstance(feature.period, int) or feature.period < 1:
            raise ValueError(f"the feature's period is {feature.period!r}; make it a whole number of steps")
        return Survey(launches | feature._launches(), prepares, feature._listens_to_more, feature.period)

    def start(self, job: Job, states: tuple[str, ...]) -> None:
        self._subject = Subject(self._loader, job, states)

    def prepare(self) -> Any:
        return self._subject.feature._prepare()

    def save_output(self, path: str) -> None:
        outputs.save(self._subject.step(), path)

    def time(self, steps: int, lead_steps: int = 0, at_least: float = 0) -> Slice:
        subject = self._subject
        # A device works on while its host is pre-empted, so there the wall clock stands as it is.
        account = self._account if subject.device.type == "cpu" else None
        piece = clock.time_steps(
            subject.step, steps, lead_steps, subject.synchronize, account, at_least=round(at_least * 1e9)
        )
        self._undrained += piece.wall
        if subject.listening and self._undrained > _DRAIN_EVERY:
            subject.feature.drain()
            self._undrained = 0
        return piece

    def count(self, steps: int) -> Slice:
        return Slice(steps, 0, 0, 0, 0, None, instructions=callgrind.count(self._subject.step, steps))

    def events(self) -> int:
        return self._subject.events()

    def calls(self, functions: tuple[Watched, ...], steps: int) -> dict[str, float]:
        """How often a step calls each of the functions."""
        with cProfile.Profile() as profile:
            for _ in range(steps):
                self._subject.step()
        counts = Counter[tuple[str, int, str]]()
        for entry in profile.getstats():
            if not isinstance(entry.code, str):
                counts[entry.code.co_filename, entry.code.co_firstlineno, entry.code.co_name] += entry.callcount
        calls: dict[str, float] = defaultdict(float)
        for each in functions:
            calls[each.name] += counts[each.file, each.line, re.split("[.:]", each.name)[-1]] / steps
        return dict(calls)

    def watch(self) -> None:
        self._watch = outreach.Watch()

    def reached_out(self) -> bool:
        return self._watch.reached_out

    def notes(self) -> list[str]:
        return self._subject.feature._notes(self._subject.state, self._subject.step)

    def loaded(self) -> Loaded:
        loader, dynamo = self._loader, sys.modules.get("torch._dynamo.utils")
        compiled = bool(dynamo and dynamo.counters["stats"]["unique_graphs"])
        memory = _peak_memory() - self._inherited_memory
        return Loaded(loader.files(), loader.packages(), loader.shadowed(), compiled, torch.get_num_threads(), memory)

    def finish(self) -> None:
        self._subject.close()


def _peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
