"""Everything that the controller can ask of a worker."""

import cProfile
import platform
import re
import resource
import sys
import time
from collections import Counter, defaultdict
from typing import Any

import torch

from torchtare.feature import Feature, Step
from torchtare.model.jobs import (
    CallableSignature,
    Compilation,
    FeatureSource,
    Imports,
    Interpreter,
    Job,
    Launch,
    Loaded,
    Reference,
    Signature,
    Survey,
    Watched,
)
from torchtare.model.profiles import Profile
from torchtare.model.samples import Host, Slice, Synchronizing
from torchtare.model.traces import Entry
from torchtare.taps import profiles
from torchtare.worker import (
    callgrind,
    clock,
    compilation,
    devices,
    heap,
    io_audit,
    loading,
    outputs,
    process_group,
    profiling,
    waits,
)
from torchtare.worker.subject import Subject, make_feature

_DRAIN_EVERY = 5_000_000
"""Nanoseconds of steps."""


class Requests:
    _loader: loading.Loader
    _subject: Subject
    _watch: io_audit.Watch
    _compiler: compilation.Watch

    def __init__(self, one_core: bool) -> None:
        self._account = clock.Account.if_sound() if one_core else None
        self._undrained = 0
        self._memory_at_first: int | None = None
        self._inherited_memory = _peak_memory()

    def describe(self, with_gpu: bool) -> Interpreter:
        gpu = devices.gpu() if with_gpu else None
        return Interpreter(
            platform.python_version(), str(torch.__version__), torch.__file__, gpu, process_group.backends()
        )

    def at(self, instant: float, method: str, args: tuple[object, ...]) -> Any:
        """Another request, which every rank begins at the same time."""
        time.sleep(max(0, instant - time.monotonic()))
        return getattr(self, method)(*args)

    def difference(self, expected: str, actual: str) -> str | None:
        return outputs.difference(expected, actual)

    def enter(self, imports: Imports) -> None:
        self._loader = loading.Loader(imports)

    def empty_caches(self, folder: str) -> None:
        compilation.keep_caches_in(folder)

    def signature(self, reference: Reference) -> Signature:
        target = self._loader.load(reference)
        return loading.signature(target) if reference.source else CallableSignature((), (), takes_any=callable(target))

    def survey(self, source: FeatureSource) -> Survey:
        feature = make_feature(self._loader, source)
        launches: dict[str, Launch | str] = dict.fromkeys(loading.states_of(feature), Launch())
        prepares = type(feature)._prepare is not Feature._prepare
        if not isinstance(feature.period, int) or feature.period < 1:
            raise ValueError(f"the feature's period is {feature.period!r}; make it a whole number of steps")
        launches |= feature._launches()
        traits = feature._witness, feature._can_stop, feature._fires_on, feature._needs_cuda
        return Survey(launches, prepares, feature.period, *traits)

    def start(self, job: Job, states: tuple[str, ...]) -> None:
        self._subject = Subject(self._loader, job, states)

    def prepare(self) -> Any:
        return self._subject.feature._prepare()

    def first_step(self, output: str | None) -> Slice:
        """Saves what it returns, if a folder is named."""
        returned = []
        piece = self._time(lambda: returned.append(self._subject.step()), 1)
        if output:
            outputs.save(returned[0], output, self._subject.job.rank)
        return piece

    def time(self, steps: int, lead_steps: int = 0, at_least: float = 0) -> Slice:
        piece = self._time(self._subject.step, steps, lead_steps, round(at_least * 1e9))
        self._drain_after(piece.wall)
        return piece

    def time_host(self, steps: int) -> list[Host]:
        """Of one, for the other ranks' to be added to."""
        subject, clocked = self._subject, waits.Waits()
        with clocked.clocking(waits.for_the_device() if subject.device.type == "cuda" else waits.for_the_ranks()):
            host = clock.time_host(subject.step, steps, subject.synchronize, lambda: clocked.lasted)
        self._drain_after(host.own + host.waited)
        return [host]

    def synchronizing(self, steps: int, seconds_per_step: float) -> Synchronizing:
        return waits.synchronizing(self._subject.step, steps, seconds_per_step)

    def time_each(self, steps: int) -> list[int]:
        return clock.time_each(self._subject.step, steps, self._subject.synchronize, self._sound_account())

    def run(self, steps: int) -> None:
        """As a program would, with nobody to drain the feature's buffers."""
        self._time(self._subject.step, steps)

    def count(self, steps: int) -> Slice:
        return Slice(steps, 0, 0, 0, 0, None, instructions=callgrind.count(self._subject.step, steps))

    def events(self) -> int | None:
        return self._subject.events()

    def listens_to_more(self) -> bool:
        return self._subject.feature._listens_to_more

    def entries(self) -> list[Entry]:
        entries = self._subject.feature._entries(self._subject.step)
        return profiles.of_step(self._subject.step) if entries is None else entries

    def memory(self) -> int | None:
        """The bytes in use, over those at the first reading."""
        if (used := heap.in_use(self._subject.device)) is None:
            return None
        self._memory_at_first = self._memory_at_first or used
        return used - self._memory_at_first

    def watch_compiler(self) -> None:
        self._compiler = compilation.Watch()

    def compilation(self) -> Compilation:
        return self._compiler.so_far()

    def leave(self) -> tuple[int, int]:
        """The nanoseconds that the state took to enter, and to leave."""
        return self._subject.entered_in, self._subject.leave()

    def go_on(self, state: str) -> bool:
        """Whether the workload had to be set up again."""
        self._subject.go_on(state)
        return self._subject.is_told_the_state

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

    def profile_functions(self, steps: int, roots: list[str]) -> list[Profile]:
        """Of one, as is the next, for the other ranks' to be added to."""
        found = profiling.functions(self._subject.step, steps, roots)
        self._subject.synchronize()
        return [found]

    def profile_operators(self, steps: int) -> list[Profile]:
        return [profiling.operators(self._subject.step, steps, self._subject.device)]

    def watch(self) -> None:
        self._watch = io_audit.Watch()

    def reached_out(self) -> bool:
        return self._watch.reached_out

    def notes(self) -> list[str]:
        return self._subject.feature._notes(self._subject.state, self._subject.step)

    def loaded(self) -> Loaded:
        loader, dynamo = self._loader, sys.modules.get("torch._dynamo.utils")
        compiled = bool(dynamo and dynamo.counters["stats"]["unique_graphs"])
        memory = _peak_memory() - self._inherited_memory, devices.least_free(self._subject.device)
        return Loaded(loader.files(), loader.packages(), loader.shadowed(), compiled, torch.get_num_threads(), *memory)

    def finish(self) -> None:
        self._subject.close()

    def _time(self, step: Step, steps: int, lead_steps: int = 0, at_least: int = 0) -> Slice:
        account = self._sound_account()
        return clock.time_steps(step, steps, lead_steps, self._subject.synchronize, account, at_least=at_least)

    def _drain_after(self, nanoseconds: int) -> None:
        self._undrained += nanoseconds
        if self._subject.active and self._undrained > _DRAIN_EVERY:
            self._subject.feature.drain()
            self._undrained = 0

    def _sound_account(self) -> clock.Account | None:
        """A device works on while its host is pre-empted, so there the wall clock stands as it is."""
        return self._account if self._subject.device.type == "cpu" else None


def _peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
