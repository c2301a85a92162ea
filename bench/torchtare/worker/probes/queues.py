"""Tells memory that sits in bounded queues, which will stop growing, from a leak."""

import collections
import gc
import queue
import sys
import time
import weakref
from collections.abc import Iterator
from typing import Any

_SECONDS_TO_WAIT_FOR_A_CONSUMER, _QUIET_SECONDS = 1.0, 0.02


class BoundedQueues:
    """Notes the length of each queue that has a limit: a `deque` with `maxlen`, or a `Queue` with `maxsize`."""

    def __init__(self) -> None:
        # A queue may belong to one short-lived record, as an OpenTelemetry span's do, and must not be kept alive.
        self._noted = [(weakref.ref(each), len(_items(each)), limit) for each, limit in _find()]

    def drop_additions(self) -> float:
        """Takes out what was added since. Returns how many times as many items would fill those queues.

        That is 0 if no queue has changed in length, and 1 if they have only got shorter.
        """
        alive = [(_items(each), length, limit) for ref, length, limit in self._noted if (each := ref()) is not None]
        if all(len(items) == length for items, length, _ in alive):
            return 0
        _let_consumers_finish()
        dropped = room = 0
        for items, length, limit in alive:
            room += limit * (len(items) > length)
            while len(items) > length:
                items.pop()
                dropped += 1
        return room / dropped if dropped else 1


def _let_consumers_finish() -> None:
    """A thread that has taken a batch out of a queue holds it until it is done."""
    deadline = time.monotonic() + _SECONDS_TO_WAIT_FOR_A_CONSUMER
    while time.monotonic() < deadline:
        before = time.process_time()
        time.sleep(_QUIET_SECONDS)
        if time.process_time() - before < _QUIET_SECONDS / 20:
            return


def _items(found: Any) -> Any:
    if isinstance(found, collections.deque):
        return found
    return found.queue if isinstance(found, queue.Queue) else found._queue


def _find() -> Iterator[tuple[Any, int]]:
    asyncio = sys.modules.get("asyncio")
    for each in gc.get_objects():
        kind = type(each)  # isinstance would ask the object for its class, and lazy objects act on any question.
        is_for_threads = issubclass(kind, queue.Queue) and isinstance(vars(each).get("queue"), _STORES)
        if issubclass(kind, collections.deque) and each.maxlen:
            yield each, each.maxlen
        elif (is_for_threads or (asyncio and issubclass(kind, asyncio.Queue))) and each.maxsize > 0:
            yield each, each.maxsize


_STORES = (collections.deque, list)
