"""Reads torch's profiler, whoever started it."""

import gc
from collections.abc import Callable, Iterator
from typing import Any

import torch

from torchtare.feature import Step
from torchtare.model.traces import Entry

Event = Any
"""One of torch's `_KinetoEvent`. It is valid only while the result that holds it lives."""


def is_running() -> bool:
    return torch._C._autograd._profiler_enabled()


def stop() -> Any:
    """Stops the running profiler and returns its result, or None if none is running."""
    return torch._C._autograd._disable_profiler() if is_running() else None


def end_open_labels() -> None:
    """Ends the labels that paused code is inside, so that the running profiler can be stopped and another started.

    A label that ends under a later profiler than it began under writes to memory that torch has freed. To end a label
    a second time does nothing.
    """
    for each in gc.get_objects() if is_running() else ():
        if type(each) is torch.profiler.record_function and isinstance(each.record, torch.ScriptObject):
            torch.ops.profiler._record_function_exit._RecordFunction(each.record)


def take_over() -> Iterator[Event]:
    """Stops the running profiler, if there is one, and yields its events.

    A profile can be read only once it has stopped, and two cannot run at once. A plain profiler is then started in its
    place, so that the first one's owner still has one to stop.
    """
    result = stop()
    yield from result.events() if result else ()
    torch.autograd.profiler.profile(use_kineto=True).__enter__()


def of_step(step: Step, counts: Callable[[str], object] = lambda _: False) -> list[Entry]:
    """Runs one step under the profiler, and returns its operators and labels."""
    list(take_over())
    step()
    return [entry(event, counted=bool(counts(name_of(event)))) for event in take_over()]


def name_of(event: Event) -> str:
    """Returns the name of an event, or of a node of the event tree.

    Under `with_stack`, torch reads the name of freed code from stale memory, so it may not be valid UTF-8.
    """
    try:
        return str(event.name() if callable(event.name) else event.name)
    except UnicodeDecodeError as error:
        return error.object.decode(errors="replace")


def entry(event: Event, *, counted: bool) -> Entry:
    return Entry(name_of(event), event.start_ns(), event.duration_ns(), event.start_thread_id(), counted=counted)
