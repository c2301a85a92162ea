"""One replicate: fresh processes take turns on the same cores, in a new order every round."""

import contextlib
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from torchtare.measure import pacing
from torchtare.measure.workers import Failed, Skipped
from torchtare.model.samples import Process, Replicate, Slice


class Answers(Protocol):
    def ask(self, method: str, *args: object) -> Any: ...


@dataclass(frozen=True, eq=False)
class Member:
    side: str
    state: str
    pace: pacing.Pace
    start: Callable[[], contextlib.AbstractContextManager[Answers]]


class MemberFailed(Exception):
    def __init__(self, member: Member, error: Failed) -> None:
        self.member = member
        self.error = error


class OutOfTime(Exception):
    pass


def replicate(
    members: Sequence[Member], rhythm: pacing.Rhythm, draw: random.Random, has_time: Callable[[], bool]
) -> Replicate:
    workers: dict[Member, Answers] = {}

    def ask(member: Member, method: str, *args: object) -> Any:
        with _blaming(member):
            return workers[member].ask(method, *args)

    def events(member: Member) -> int:
        return int(ask(member, "events")) if member.state == "active" else 0

    # The lengths vary, or a cost that recurs every so many steps would be cut at the same place every time.
    warm_up = draw.uniform(1, 3)
    count = round(pacing.rounds([member.pace for member in members], rhythm) * draw.uniform(0.8, 1.2))
    stretches = [draw.uniform(0.7, 1.4) for _ in range(count)]
    turns = {member: pacing.turns(member.pace, rhythm, stretches) for member in members}
    slices: dict[Member, list[Slice]] = {member: [] for member in members}
    before: dict[Member, int] = {}
    with contextlib.ExitStack() as stack:
        for member in _round(members, draw, has_time):
            with _blaming(member):
                workers[member] = stack.enter_context(member.start())
            for steps in pacing.warm_up(member.pace, rhythm, warm_up):
                ask(member, "time", steps)
            before[member] = events(member)
        for index in range(count):
            for member in _round(members, draw, has_time):
                if turns[member][index].steps:
                    slices[member].append(ask(member, "time", *turns[member][index]))
        fired = {member: events(member) - before[member] for member in members if member.state == "active"}
        for member in members:
            ask(member, "finish")
    return [Process(member.side, member.state, slices[member], fired.get(member)) for member in members]


def _round(members: Sequence[Member], draw: random.Random, has_time: Callable[[], bool]) -> Iterator[Member]:
    """A state's two sides always run back to back, since their ratio is what a gate judges."""
    states = list(dict.fromkeys(member.state for member in members))
    for state in draw.sample(states, len(states)):
        pair = [member for member in members if member.state == state]
        for member in draw.sample(pair, len(pair)):
            if not has_time():
                raise OutOfTime
            yield member


@contextlib.contextmanager
def _blaming(member: Member) -> Iterator[None]:
    try:
        yield
    except Failed as error:
        raise MemberFailed(member, error) from None
    except Skipped as skip:
        raise MemberFailed(member, Failed(f"it ran when it was verified, and later raised Skip: {skip}")) from None
