"""Carries out a feature that is written in YAML."""

import functools
import logging
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

from torchtare.feature import Feature, Step
from torchtare.model.jobs import STATES, Declaration, DeclaredState, Launch
from torchtare.model.traces import Entry
from torchtare.taps import labels, logs, names, profiles
from torchtare.worker.loading import Loader
from torchtare.worker.pieces import removing


class Declared(Feature):
    """A feature that is declared in YAML.

    Its events are counted by watching it from outside. That costs time, so it happens only in processes that are not
    timed.
    """

    def __init__(self, declaration: Declaration, loader: Loader) -> None:
        self._states = declaration.states
        self._loader = loader
        self._kind, self._target = declaration.events or ("", "")
        self._witness = next(reversed(self._states)) if declaration.events else None
        self._is_label = labels.matcher([self._target]) if self._kind == "label" else lambda _: False
        self._runs_the_profiler = self._kind == "label"
        self._has_own_profiler: bool | None = None
        self._counted = 0
        self._heard: list[Entry] | None = None
        self._can_stop = not (declaration.takes_out or any(state.argv for state in self._states.values()))
        for name in {*STATES, *self._states}:
            setattr(self, name, functools.partial(self._state, self._states[name]) if name in self._states else None)

    @contextmanager
    def _state(self, state: DeclaredState) -> Iterator[object]:
        filtered = state.dropped_labels or [glob for each in self._states.values() for glob in each.dropped_labels]
        with ExitStack() as stack:
            if filtered:
                stack.enter_context(labels.filtered(filtered, drop=bool(state.dropped_labels)))
            for dotted, value in state.assignments.items():
                stack.enter_context(names.assigned(*names.locate(dotted), value))
            for logger, level in state.levels.items():
                stack.enter_context(logs.at_level(logger, level))
            manager = state.manager
            yield stack.enter_context(self._loader.load(manager)(**manager.args)) if manager else None

    def events(self) -> int:
        if self._kind == "take_out":
            return sum(removing.events(state.removal) for state in self._states.values() if state.removal)
        if self._kind == "label":
            if self._has_own_profiler is None:  # The first call comes just after the states were entered.
                self._has_own_profiler = profiles.is_running()
            matched = [bool(self._is_label(profiles.name_of(event))) for event in profiles.take_over()]
            self._counted += sum(matched)
            self._listens_to_more |= self._has_own_profiler and not all(matched)
        return self._counted

    def _listener(self) -> AbstractContextManager[object]:
        if self._kind == "log":
            return logs.attached(logging.getLogger(self._target), logs.Listener(self._on_record))
        return self._watching_calls() if self._kind == "calls" else nullcontext()

    @contextmanager
    def _watching_calls(self) -> Iterator[None]:
        with names.watched(self._target, lambda: self._hear(Entry(self._target, time.time_ns()))):
            yield

    def _on_record(self, record: logging.LogRecord) -> None:
        self._hear(logs.entry(record))

    def _hear(self, entry: Entry) -> None:
        self._counted += 1
        if self._heard is not None:
            self._heard.append(entry)

    def _entries(self, step: Step) -> list[Entry]:
        self._heard = []
        profile = profiles.of_step(step, self._is_label)
        self._counted += sum(entry.counted for entry in profile)
        return profile + self._heard

    def _launches(self) -> dict[str, Launch | str]:
        return {name: Launch(tuple(sorted(state.env.items()))) for name, state in self._states.items()}
