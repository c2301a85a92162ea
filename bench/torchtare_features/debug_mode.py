"""`DebugMode`, which keeps a readable log of calls."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torchtare.model.traces import Entry
from torchtare_features.availability import need
from torchtare_features.logged import Logged


class DebugMode(Logged):
    _fires_on = "a step that runs an operator"

    def __init__(self) -> None:
        super().__init__()
        self._mode = need("torch.utils._debug_mode.DebugMode")()

    @contextmanager
    def active(self) -> Iterator[None]:
        with self._mode:
            self._log = self._mode.operators
            yield

    def _entry(self, item: Any) -> Entry:
        if isinstance(item, tuple):  # torch 2.9 logs each call as a tuple.
            return Entry(str(item[0]), depth=item[-1])
        return Entry(item.render([]), depth=item.call_depth)
