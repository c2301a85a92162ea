"""Notices when a workload or a feature reads a clock, since some of its work may then go by that clock."""

import time

_CLOCKS = ("time", "time_ns", "monotonic", "monotonic_ns", "perf_counter")
"""The harness itself reads `perf_counter_ns`."""


class Watch:
    """Replaces the clocks for good, so use this only in a process that is never timed."""

    def __init__(self) -> None:
        self.was_read = False
        for name in _CLOCKS:
            setattr(time, name, _Clock(name, self))


class _Clock:
    """Like the function that it replaces, it is pickled by name and does not become a method in a class."""

    def __init__(self, name: str, watch: Watch) -> None:
        self.__module__, self.__name__, self._read, self._watch = "time", name, getattr(time, name), watch

    def __call__(self) -> object:
        self._watch.was_read = True
        return self._read()

    def __reduce__(self) -> str:
        return self.__name__
