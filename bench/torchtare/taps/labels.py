"""Removes `record_function` labels from running code, or clocks them there."""

import fnmatch
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from torch.autograd.profiler import record_function

from torchtare.feature import EventClock
from torchtare.taps.names import assigned
from torchtare.taps.stopwatch import Stopwatch

_METHODS = ("__init__", "__enter__", "__exit__")


def matcher(globs: Iterable[str]) -> Callable[[str], object]:
    return re.compile("|".join(map(fnmatch.translate, globs))).match


@contextmanager
def filtered(globs: Iterable[str], *, drop: bool) -> Iterator[None]:
    """Passes labels through a filter, which removes those that match if `drop` is set.

    Use it in every state, so that the filter's own cost cancels. It patches the class itself, and so also reaches
    labels that were imported by name and decorators that already exist.
    """
    matches = matcher(globs)
    real: Any = record_function
    make, enter, leave = real.__init__, real.__enter__, real.__exit__

    def make_unless_dropped(label: Any, name: str, args: str | None = None) -> None:
        label.name = name
        if not (matches(name) and drop):
            make(label, name, args)

    def enter_unless_dropped(label: Any) -> Any:
        return label if matches(label.name) and drop else enter(label)

    def leave_unless_dropped(label: Any, kind: Any, error: Any, traceback: Any) -> Any:
        return None if matches(label.name) and drop else leave(label, kind, error, traceback)

    with _in_place_of(make_unless_dropped, enter_unless_dropped, leave_unless_dropped):
        yield


@contextmanager
def clocked(globs: Iterable[str], stopwatch: Stopwatch) -> Iterator[EventClock]:
    """Clocks making, entering and leaving the labels that match. It takes the place of a filter that is in force.

    All labels share their code, and one that runs brings that code into the processor's caches for the next. So the
    label after one that matches is clocked too, since it is slower when that one is dropped.
    """
    matches = matcher(globs)
    in_force = (getattr(record_function, name) for name in _METHODS)
    make, enter, leave = (getattr(each, "replaces", each) for each in in_force)
    last_matched = dict.fromkeys((make, enter, leave), False)

    def nothing(*_: Any) -> None:
        pass

    def call(method: Any, label: Any, *args: Any, drop: bool) -> Any:
        follows, last_matched[method] = last_matched[method], bool(matches(label.name))
        if follows or last_matched[method]:
            return stopwatch.clock(nothing if drop else method, label, *args)
        return method(label, *args)

    def make_clocked(label: Any, name: str, args: str | None = None) -> None:
        drop = bool(matches(name)) and stopwatch.dropping
        label.name, label.unmade = name, [args] * drop
        call(make, label, name, args, drop=drop)

    def enter_clocked(label: Any) -> Any:
        # A label can outlive the step that made or entered it, so it remembers what was left out.
        label.dropped = bool(matches(label.name)) and stopwatch.dropping
        if not label.dropped and getattr(label, "unmade", None):
            make(label, label.name, label.unmade.pop())
        call(enter, label, drop=label.dropped)
        return label

    def leave_clocked(label: Any, *error: Any) -> Any:
        return call(leave, label, *error, drop=getattr(label, "dropped", False))

    with _in_place_of(make_clocked, enter_clocked, leave_clocked):
        yield stopwatch.run


@contextmanager
def _in_place_of(*methods: Any) -> Iterator[None]:
    with ExitStack() as stack:
        for name, method in zip(_METHODS, methods, strict=True):
            method.replaces = getattr(record_function, name)
            stack.enter_context(assigned(record_function, name, method))
        yield
