"""What all requests to a worker have in common, and the usual ways to join the answers of its ranks."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, TypeVar

from torchtare.model.jobs import Rendezvous
from torchtare.model.samples import Slice

T = TypeVar("T")


@dataclass(frozen=True)
class Reply:
    """A worker's answer. For any kind but the first, `value` is the reason."""

    kind: Literal["value", "skip", "error", "ended", "only infers", "no step"]
    value: Any
    torch_modules: tuple[str, ...] = ()
    """The parts of torch that the request imported. The parent imports them too, for the next worker."""


class Request(ABC, Generic[T]):
    is_timed: ClassVar[bool] = False
    """Whether all ranks have to begin it at the same instant."""

    @abstractmethod
    def join(self, answers: list[T]) -> T:
        """Make one answer of two or more ranks' answers."""

    def for_rank(self, rank: int, rendezvous: Rendezvous) -> "Request[T]":
        return self


class SameOnEveryRank(Request[T]):
    def join(self, answers: list[T]) -> T:
        return answers[0]


class TrueOnAnyRank(Request[bool]):
    def join(self, answers: list[bool]) -> bool:
        return any(answers)


class LargestCount(Request[int | None]):
    def join(self, answers: list[int | None]) -> int | None:
        counts = [each for each in answers if each is not None]
        return max(counts) if len(counts) == len(answers) else None


class OneForEachRank(Request[list[T]]):
    """Each rank answers with a list of its own items, and the lists are chained in the order of the ranks."""

    def join(self, answers: list[list[T]]) -> list[T]:
        return [item for each in answers for item in each]


class SlowestRank(Request[Slice]):
    is_timed = True

    def join(self, answers: list[Slice]) -> Slice:
        """Waiting for a peer is part of the step, so the scheduler's account of one rank is dropped."""
        return max(answers, key=lambda piece: piece.wall)._replace(usage=None)
