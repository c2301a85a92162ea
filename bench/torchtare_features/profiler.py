"""`torch.profiler`, plain and with each of its options."""

import re
from typing import Any

from torchtare.taps import profiles
from torchtare_features.profiled import Profiled

_ALLOCATION = "[memory]"
_PYTHON_CALL = re.compile(r"<built-in |nn\.Module: |.*\(\d+\): ", re.DOTALL)


class Profiler(Profiled):
    """An event is one operator or label, whatever else is recorded, so that the options' costs compare."""

    _fires_on = "a step that runs an operator"

    def _which_count(self, events: list[profiles.Event]) -> list[bool]:
        working = self._shows_option(events)
        return [working and name != _ALLOCATION and not self._is_python(name) for name in map(profiles.name_of, events)]

    def _shows_option(self, events: list[profiles.Event]) -> bool:
        return True

    def _is_python(self, name: str) -> bool:
        return False


class ProfilerShapes(Profiler):
    _option = "record_shapes"

    def _shows_option(self, events: list[profiles.Event]) -> bool:
        return any(event.shapes() for event in events)


class ProfilerMemory(Profiler):
    _option = "profile_memory"
    _fires_on = "a step that allocates a tensor"

    def _shows_option(self, events: list[profiles.Event]) -> bool:
        return any(event.name() == _ALLOCATION for event in events)


class ProfilerStack(Profiler):
    _option = "with_stack"

    def _shows_option(self, events: list[profiles.Event]) -> bool:
        """Looks for Python calls in the event tree, because torch 2.10 leaves them out of the list of events."""
        recorded: Any = self._profiler.profiler
        return any(map(self._is_python, map(profiles.name_of, recorded.kineto_results.experimental_event_tree())))

    def _is_python(self, name: str) -> bool:
        return bool(_PYTHON_CALL.match(name))
