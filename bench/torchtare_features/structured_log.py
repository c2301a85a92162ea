"""Reads the compiler's structured log as the entries of a trace."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch._logging._internal import trace_log

from torchtare.model.traces import Entry
from torchtare.taps import logs


@contextmanager
def heard() -> Iterator[list[Entry]]:
    """Collects the log's records. A pair of chromium events becomes a span, and any other record an instant."""
    entries: list[Entry] = []
    begun: dict[str, list[int]] = {}

    def hear(record: Any) -> None:
        event = json.loads(record.payload) if "chromium_event" in record.metadata else {}
        if event.get("ph") == "B":
            begun.setdefault(event["name"], []).append(round(event["ts"] * 1e3))
        elif event.get("ph") == "E" and begun.get(event["name"]):
            start = begun[event["name"]].pop()
            entries.append(Entry(event["name"], start, round(event["ts"] * 1e3) - start))
        else:
            entries.append(Entry(event.get("name") or next(iter(record.metadata)), round(record.created * 1e9)))

    with logs.attached(trace_log, logs.Listener(hear)):
        yield entries
