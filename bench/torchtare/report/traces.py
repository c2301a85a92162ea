"""Shows a trace as an indented tree, or in the Trace Event Format that Perfetto and Chrome open."""

import itertools
from dataclasses import replace
from typing import Any

from torchtare.model.traces import Entry, Trace
from torchtare.report import units

_PROCESS_ID = 1
_TICK_NS = 1000


def as_tree(trace: Trace) -> str:
    entries = _nested(trace.entries)
    mixed = len({entry.counted for entry in entries}) > 1
    threads = [list(group) for _, group in itertools.groupby(entries, lambda entry: entry.thread)]
    lines = [_title(trace, mixed), ""]
    for thread in threads:
        lines += [f"thread {thread[0].thread}"] * (len(threads) > 1)
        lines += (("* " if entry.counted else "  ") * mixed + _line(entry) for entry in thread)
    notes = list(trace.notes)
    if trace.events and not any(entry.counted for entry in entries):
        notes.append("torchtare cannot read this feature's own record, so these are the step's operators and labels")
    return "\n".join([*lines, *[""] * bool(notes), *(f"note: {note}" for note in notes)])


def _title(trace: Trace, mixed: bool) -> str:
    step = "the first step" if trace.first_step else "one step"
    events = "" if trace.events is None else f", {units.plural(trace.events, 'event')}"
    return f"{trace.row}: {step}{events}{' (marked *)' * mixed}"


def _line(entry: Entry) -> str:
    lasted = "" if entry.duration is None else f"  {units.seconds(entry.duration / 1e9)}"
    return "  " * entry.depth + " ".join(entry.name.splitlines()) + lasted


def as_perfetto(trace: Trace) -> dict[str, Any]:
    timed = _is_timed(trace.entries)
    entries = _nested(trace.entries) if timed else _spaced(trace.entries)
    origin = min((entry.start or 0 for entry in entries), default=0)
    title = trace.row if timed else f"{trace.row} (order and nesting only: the feature records no times)"
    name = {"ph": "M", "name": "process_name", "pid": _PROCESS_ID, "args": {"name": title}}
    return {"displayTimeUnit": "ns", "traceEvents": [name, *(_event(entry, origin) for entry in entries)]}


def _event(entry: Entry, origin: int) -> dict[str, Any]:
    """Converts an entry to an event, whose times are in microseconds."""
    extent = {"ph": "i", "s": "t"} if entry.duration is None else {"ph": "X", "dur": entry.duration / 1e3}
    place = {"pid": _PROCESS_ID, "tid": entry.thread, "ts": ((entry.start or 0) - origin) / 1e3}
    return {"name": entry.name, "cat": "feature" if entry.counted else "step", **place, **extent}


def _nested(entries: list[Entry]) -> list[Entry]:
    """Sorts the entries by thread and time, and sets their depths.

    Times come from several clocks, so an entry that outlasts its parent is cut short.
    """
    if not _is_timed(entries):
        return entries
    ordered: list[Entry] = []
    around: list[Entry] = []
    for entry in sorted(entries, key=lambda each: (each.thread, each.start, -(each.duration or 0))):
        start = entry.start or 0
        around = [each for each in around if each.thread == entry.thread and _end(each) > start]
        room = _end(around[-1]) - start if around else entry.duration
        ordered.append(replace(entry, depth=len(around), duration=entry.duration and min(entry.duration, room or 0)))
        around.append(ordered[-1])
    return ordered


def _is_timed(entries: list[Entry]) -> bool:
    return all(entry.start is not None for entry in entries)


def _spaced(entries: list[Entry]) -> list[Entry]:
    """Makes up times for entries that have none. Each lasts one tick, plus the ticks of those nested in it."""
    ends = [len(entries)] * len(entries)
    around: list[int] = []
    for index, entry in enumerate(entries):
        while around and entries[around[-1]].depth >= entry.depth:
            ends[around.pop()] = index
        around.append(index)
    return [
        replace(entry, start=at * _TICK_NS, duration=(ends[at] - at) * _TICK_NS) for at, entry in enumerate(entries)
    ]


def _end(entry: Entry) -> int:
    return (entry.start or 0) + (entry.duration or 0)
