"""The processes of a replicate, each of which takes the blame for whatever goes wrong in it."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from torchtare.model.jobs import Job
from torchtare.model.samples import Process, Slice
from torchtare.process.workers import Answers, Failed, Skipped
from torchtare.sampling.pacing import Pace


@dataclass(frozen=True, eq=False)
class Member:
    side: str
    state: str
    runs_as: str
    """The state, unless the base's plain step stands in for it."""
    job: Job
    pace: Pace
    open: Callable[[], contextlib.AbstractContextManager[Answers]]


class MemberFailed(Exception):
    def __init__(self, member: Member, error: Failed) -> None:
        self.member = member
        self.error = error


class Player:
    """A member's worker, until the stack closes."""

    def __init__(self, member: Member, stack: contextlib.ExitStack) -> None:
        self.member = member
        self._events_before = 0
        with self._blaming():
            self._worker = stack.enter_context(member.open())

    def ask(self, method: str, *args: object) -> Any:
        with self._blaming():
            return self._worker.ask(method, *args)

    def get_ready(self, warm_up: Sequence[int]) -> None:
        self.ask("start", self.member.job, (self.member.runs_as,))
        for steps in warm_up:
            self.ask("time", steps)
        self._events_before = self._events() or 0

    def result(self, slices: list[Slice]) -> Process:
        return Process(self.member.side, self.member.state, slices, self._events())

    def finish(self, slices: list[Slice]) -> Process:
        process = self.result(slices)
        self.ask("finish")
        return process

    def _events(self) -> int | None:
        events: int | None = self.ask("events") if self.member.state == "active" else None
        return events if events is None else events - self._events_before

    @contextlib.contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            yield
        except Failed as error:
            raise MemberFailed(self.member, error) from None
        except Skipped as skip:
            error_now = Failed(f"it ran when it was verified, and later raised Skip: {skip}")
            raise MemberFailed(self.member, error_now) from None
