"""`torch.profiler` on a schedule, as it is left on in production: one step in so many, exported to a file."""

import itertools
import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import torch
from torch.profiler import ProfilerAction

import torchtare
from torchtare.feature import Step
from torchtare.model.traces import Entry
from torchtare.taps import names
from torchtare_features.profiled import profile


class ProfilerSampled(torchtare.Feature):
    """An event is one operator in an exported file. `idle` calls `profiler.step()` and never records."""

    _fires_on = "a step that runs an operator"
    _runs_the_profiler = True

    def __init__(self, every: int = 100) -> None:
        self.period = every
        self._profiler: torch.profiler.profile | None = None
        self._counted = 0

    def absent(self) -> AbstractContextManager[None]:
        return names.assigned(self, "_profiler", None)

    def idle(self) -> AbstractContextManager[None]:
        return self._scheduled(lambda _: ProfilerAction.NONE)

    def active(self) -> AbstractContextManager[None]:
        warm_up = min(1, self.period - 1)
        return self._scheduled(torch.profiler.schedule(wait=self.period - 1 - warm_up, warmup=warm_up, active=1))

    def wrap(self, step: Step) -> Step:
        if (profiler := self._profiler) is None:
            return step

        def counted_step() -> object:
            output = step()
            profiler.step()
            return output

        return counted_step

    def events(self) -> int:
        self._take()
        return self._counted

    def _notes(self, state: str, step: Step) -> list[str]:
        return ["this is the cost of profiler.step(), once a step, however few the events"] * (state == "idle")

    def _entries(self, step: Step) -> list[Entry]:
        self._take()
        step()
        return [Entry(each["name"], round(each["ts"] * 1e3), round(each["dur"] * 1e3)) for each in self._take()]

    @contextmanager
    def _scheduled(self, schedule: Callable[[int], ProfilerAction]) -> Iterator[None]:
        numbers = itertools.count()

        def export(profiler: torch.profiler.profile) -> None:
            profiler.export_chrome_trace(f"{self._folder}/{next(numbers)}.json")

        with (
            tempfile.TemporaryDirectory() as self._folder,
            profile(schedule=schedule, on_trace_ready=export) as self._profiler,
        ):
            yield

    def _take(self) -> list[Any]:
        operators = []
        for file in list(Path(self._folder).iterdir()):
            operators += [each for each in json.loads(file.read_bytes())["traceEvents"] if each.get("cat") == "cpu_op"]
            file.unlink()
        self._counted += len(operators)
        return operators
