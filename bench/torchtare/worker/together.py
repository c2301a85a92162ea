"""Carries out several features at once, as one."""

import functools
import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from torchtare.errors import Explained
from torchtare.feature import Feature, Step
from torchtare.model.jobs import STATES, Combination, Launch
from torchtare.model.traces import Entry
from torchtare.taps import names


class Together(Feature):
    """The members are entered in their order, and the first one's `wrap` is outermost. Their events add up."""

    _listens_to_more = True  # The members' events are of different kinds, so they have no common cost.

    def __init__(self, combination: Combination, features: list[Feature]) -> None:
        self._members = list(zip(combination.members, features, strict=True))
        self._states = combination.states
        self._entered = 0
        self._counted = {member.name: each for member, each in self._members if each._witness == member.states[-1]}
        self._witness = self._states[-1] if self._counted else None
        self._can_stop = all(each._can_stop for each in features)
        self._needs_cuda = any(each._needs_cuda for each in features)
        self.period = math.lcm(*(each.period for each in features))
        for name in STATES:
            setattr(self, name, functools.partial(self._state, name) if name in self._states else None)

    @contextmanager
    def _state(self, state: str) -> Iterator[object]:
        """`absent` is entered within another state to prove that it removes events. That leaves out a member that has
        no `absent`, and its events.
        """
        with ExitStack() as stack:
            yielded, is_within = [], self._entered > 0
            stack.enter_context(names.assigned(self, "_entered", self._entered + 1))
            if is_within:
                removed = {member.name for member, _ in self._members if state in member.states}
                counted = {name: each for name, each in self._counted.items() if name in removed}
                stack.enter_context(names.assigned(self, "_counted", counted))
            for index, (member, feature) in enumerate(self._members):
                if is_within and state not in member.states:
                    continue
                feature._prepared = self._prepared[index] if self._prepared else None
                yielded.append(stack.enter_context(getattr(feature, member.nearest(state))()))
            yield next((each for each in yielded if each is not None), None)

    def events(self) -> int:
        return sum(self.events_by_member().values())

    def events_by_member(self) -> dict[str, int]:
        return {name: int(feature.events()) for name, feature in self._counted.items()}

    def drain(self) -> None:
        for member, feature in self._members:
            if "active" in member.states:
                feature.drain()

    def wrap(self, step: Step) -> Step:
        for _, feature in reversed(self._members):
            step = feature.wrap(step)
        return step

    def _listener(self) -> AbstractContextManager[object] | None:
        listeners = [found for _, feature in self._members if (found := feature._listener())]
        return _all_of(listeners) if listeners else None

    def _launches(self) -> dict[str, Launch | str]:
        own = [(member, feature._launches()) for member, feature in self._members]
        launches: dict[str, Launch | str] = {}
        for state in self._states:
            needs = [each.get(member.nearest(state), Launch()) for member, each in own]
            joined = functools.reduce(Launch.within, (each for each in needs if isinstance(each, Launch)), Launch())
            launches[state] = next((each for each in needs if isinstance(each, str)), joined)
        if len(profiled := [f"'{member.name}'" for member, feature in self._members if feature._runs_the_profiler]) > 1:
            reason = f"{' and '.join(profiled)} each need torch's profiler, and a process can run only one"
            launches[self._states[-1]] = reason
        return launches

    def _builds(self) -> bool:
        return any(feature._builds() for _, feature in self._members)

    def _prepare(self) -> Any:
        return [feature._prepare() for _, feature in self._members]

    def _notes(self, state: str, step: Step) -> list[str]:
        return [
            f"unverified: the events of '{member.name}' are not counted"
            for member, _ in self._members
            if self._counted and member.name not in self._counted
        ]

    def _entries(self, step: Step) -> list[Entry]:
        raise Explained("features that run together have no common trace; trace each of them alone")


@contextmanager
def _all_of(managers: list[AbstractContextManager[object]]) -> Iterator[None]:
    with ExitStack() as stack:
        for manager in managers:
            stack.enter_context(manager)
        yield
