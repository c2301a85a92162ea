"""Tells memory that sits in bounded queues, which will stop growing, from a leak."""

import collections
import gc
import queue
import sys
from collections.abc import Iterator
from typing import Any


class BoundedQueues:
    """Notes the length of each queue that has a limit: a `deque` with `maxlen`, or a `Queue` with `maxsize`."""

    def __init__(self) -> None:
        self._noted = [(items, len(items), limit) for items, limit in _find()]

    def drop_additions(self) -> float:
        """Takes out what was added since. Returns how many times as many items would fill those queues, or 0."""
        dropped = room = 0
        for items, length, limit in self._noted:
            room += limit * (len(items) > length)
            while len(items) > length:
                items.pop()
                dropped += 1
        return room / dropped if dropped else 0


def _find() -> Iterator[tuple[Any, int]]:
    asyncio = sys.modules.get("asyncio")
    for each in gc.get_objects():
        kind = type(each)  # isinstance would ask the object for its class, and lazy objects act on any question.
        if issubclass(kind, collections.deque) and each.maxlen:
            yield each, each.maxlen
        elif issubclass(kind, queue.Queue) and each.maxsize > 0 and isinstance(vars(each).get("queue"), _STORES):
            yield each.queue, each.maxsize
        elif asyncio and issubclass(kind, asyncio.Queue) and each.maxsize > 0:
            yield each._queue, each.maxsize


_STORES = (collections.deque, list)
