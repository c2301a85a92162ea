"""Base classes for the features that record through torch's profiler."""

import os
import tempfile
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch

import torchtare
from torchtare.feature import EventClock, Step
from torchtare.model.traces import Entry
from torchtare.taps import labels, profiles
from torchtare.taps.stopwatch import Stopwatch

_HOST = (torch.profiler.ProfilerActivity.CPU,)


def profile(activities: Sequence[Any] = _HOST, **options: Any) -> torch.profiler.profile:
    return torch.profiler.profile(activities=list(activities), **options)


class Profiled(torchtare.Feature):
    """A feature whose events are counted in a profile, which can be read only once it has stopped."""

    _option: str | None = None
    """The keyword of `torch.profiler.profile` to turn on."""
    _activities: Sequence[Any] = _HOST
    _counted = 0
    _runs_the_profiler = True

    @abstractmethod
    def _which_count(self, events: list[profiles.Event]) -> list[bool]: ...

    @contextmanager
    def active(self) -> Iterator[None]:
        """Runs the profiler.

        The cost of leaving includes the export, because a real user always exports the profile.
        """
        self._start()
        yield
        self._profiler.stop()
        with tempfile.TemporaryDirectory() as folder:
            self._profiler.export_chrome_trace(os.path.join(folder, "trace.json"))

    def events(self) -> int:
        self._take()
        self._start()
        return self._counted

    def _entries(self, step: Step) -> list[Entry]:
        self.events()
        step()
        entries = [profiles.entry(event, counted=counted) for event, counted in self._take()]
        self._start()
        return entries

    def _start(self) -> None:
        self._profiler = profile(self._activities, **({self._option: True} if self._option else {}))
        self._profiler.start()

    def _take(self) -> list[tuple[profiles.Event, bool]]:
        self._profiler.stop()
        recorded: Any = self._profiler.profiler
        events = recorded.kineto_results.events()
        counts = self._which_count(events)
        self._counted += sum(counts)
        return list(zip(events, counts, strict=True))


class Labels(Profiled):
    """A feature that consists of labels in the code. An event is one label in the profile."""

    @abstractmethod
    def _filtered(self, *, drop: bool) -> AbstractContextManager[None]: ...

    @abstractmethod
    def _is_label(self, event: profiles.Event) -> bool: ...

    def absent(self) -> AbstractContextManager[None]:
        return self._filtered(drop=True)

    def idle(self) -> AbstractContextManager[None]:
        return self._filtered(drop=False)

    @contextmanager
    def active(self) -> Iterator[None]:
        with self.idle(), super().active():
            yield

    def _which_count(self, events: list[profiles.Event]) -> list[bool]:
        counts = list(map(self._is_label, events))
        self._listens_to_more |= any(counts) and not all(counts)
        return counts

    def _notes(self, state: str, step: Step) -> list[str]:
        mixed = state == "active" and self._listens_to_more
        return ["includes the profiler's own cost, for every operator and label"] if mixed else []


class PythonLabels(Labels):
    """Labels that `record_function` makes, chosen by their names."""

    _globs: Sequence[str]

    def _filtered(self, *, drop: bool) -> AbstractContextManager[None]:
        return labels.filtered(self._globs, drop=drop)

    def _clocked_states(self) -> tuple[str, ...]:
        return "idle", "active"

    def _clocked(self) -> AbstractContextManager[EventClock]:
        return labels.clocked(self._globs, Stopwatch())
