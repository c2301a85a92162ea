"""Puts a trace's entries in the order, and at the depths, of a tree."""

from dataclasses import replace

from torchtare.model.traces import Entry

_TICK_NS = 1000


def nested(entries: list[Entry]) -> list[Entry]:
    """Sorts the entries by thread and time, and sets their depths.

    Times come from several clocks, so an entry that outlasts its parent is cut short.
    """
    if not is_timed(entries):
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


def is_timed(entries: list[Entry]) -> bool:
    return all(entry.start is not None for entry in entries)


def spaced(entries: list[Entry]) -> list[Entry]:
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
