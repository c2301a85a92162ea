"""The base class for features that record their events in a list."""

from typing import Any

import torchtare
from torchtare.feature import Step
from torchtare.model.traces import Entry


class Logged(torchtare.Feature):
    """An event is one item of `_log`."""

    def __init__(self) -> None:
        self._log: list[Any] = []
        self._drained = 0

    def events(self) -> int:
        self._collect()
        return self._drained + len(self._log)

    def drain(self) -> None:
        self._drained += len(self._log)
        self._log.clear()

    def _collect(self) -> None:
        """Move into `_log` what was recorded somewhere else."""

    def _entry(self, item: Any) -> Entry:
        return Entry(str(item))

    def _entries(self, step: Step) -> list[Entry]:
        self._collect()
        self.drain()
        step()
        self._collect()
        return list(map(self._entry, self._log))
