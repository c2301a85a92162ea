"""A trace in the Trace Event Format, which Perfetto and Chrome open."""

from typing import Any

from torchtare.model.traces import Entry, Trace
from torchtare.report import nesting

_PROCESS_ID = 1


def document(trace: Trace) -> dict[str, Any]:
    timed = nesting.is_timed(trace.entries)
    entries = nesting.nested(trace.entries) if timed else nesting.spaced(trace.entries)
    origin = min((entry.start or 0 for entry in entries), default=0)
    title = trace.row if timed else f"{trace.row} (order and nesting only: the feature records no times)"
    name = {"ph": "M", "name": "process_name", "pid": _PROCESS_ID, "args": {"name": title}}
    return {"displayTimeUnit": "ns", "traceEvents": [name, *(_event(entry, origin) for entry in entries)]}


def _event(entry: Entry, origin: int) -> dict[str, Any]:
    """Converts an entry to an event, whose times are in microseconds."""
    extent = {"ph": "i", "s": "t"} if entry.duration is None else {"ph": "X", "dur": entry.duration / 1e3}
    place = {"pid": _PROCESS_ID, "tid": entry.thread, "ts": ((entry.start or 0) - origin) / 1e3}
    return {"name": entry.name, "cat": "feature" if entry.counted else "step", **place, **extent}
