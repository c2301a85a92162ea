"""The `ExecutionTraceObserver`, which writes each operator with its inputs and outputs to a file."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import torchtare
from torchtare.feature import Step
from torchtare.model.traces import Entry
from torchtare_features.availability import need

_NODE = re.compile(r'"id": \d+, "name": "(?!\[pytorch\||## process_group)([^"]*)"')


class ExecutionTrace(torchtare.Feature):
    """An event is one node of the file. `idle` has the observer registered and not started."""

    _fires_on = "a step that runs an operator"

    def __init__(self) -> None:
        self._observer = need("torch.profiler.ExecutionTraceObserver")()
        self._written = 0

    @contextmanager
    def absent(self) -> Iterator[None]:
        self._observer.unregister_callback()
        yield

    def idle(self) -> AbstractContextManager[None]:
        return self._observing(started=False)

    def active(self) -> AbstractContextManager[None]:
        return self._observing(started=True)

    def events(self) -> int:
        self._take()
        return self._written

    def _entries(self, step: Step) -> list[Entry]:
        self._take()
        step()
        return list(map(Entry, self._take()))

    @contextmanager
    def _observing(self, *, started: bool) -> Iterator[None]:
        with tempfile.TemporaryDirectory() as folder:
            self._file = Path(folder, "trace.json")
            self._observer.register_callback(str(self._file))
            if started:
                self._observer.start()
            yield
            self._observer.unregister_callback()

    def _take(self) -> list[str]:
        """Returns the nodes written so far.

        The file is complete only once the observer is unregistered, so a running observer is registered again.
        """
        running = self._observer.is_running()
        self._observer.unregister_callback()
        nodes = _NODE.findall(self._file.read_text("utf-8", errors="replace"))
        self._file.write_bytes(b"")
        self._written += len(nodes)
        if running:
            self._observer.register_callback(str(self._file)).start()
        return nodes
