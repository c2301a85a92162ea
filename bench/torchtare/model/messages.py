"""What the processes of a torchrun job tell each other. Rank 0 gives the orders, and each other rank is an agent."""

from dataclasses import dataclass
from typing import Any

from torchtare.model.jobs import Launch, Library, Preload
from torchtare.model.requests import Reply, Request


@dataclass(frozen=True)
class Hello:
    """An agent has planned the run."""

    machine: str
    local_rank: int
    local_size: int
    fingerprint: dict[str, str]
    """Everything that has to be the same on all machines, by its name in a message."""
    problems: tuple[str, ...] = ()
    """Why it could not plan the run."""


class Heartbeat:
    pass


@dataclass(frozen=True)
class Leaving:
    """An agent ends, with the reason if it was not told to."""

    reason: str | None = None


@dataclass(frozen=True)
class Finish:
    """Every process is to end with this exit code."""

    code: int


# Each of the following orders gets an answer, except `Close`. `worker` is a number that rank 0 has chosen.


@dataclass(frozen=True)
class ReadClock:
    worker: int


@dataclass(frozen=True)
class Open:
    worker: int
    launch: Launch
    timeout: float
    cores: int
    preload: Preload | None
    generation: int


@dataclass(frozen=True)
class Ask:
    worker: int
    request: Request[Any]


@dataclass(frozen=True)
class ReadStack:
    worker: int


@dataclass(frozen=True)
class LetExit:
    worker: int
    timeout: float


@dataclass(frozen=True)
class Close:
    worker: int


@dataclass(frozen=True)
class Answer:
    worker: int
    reply: Reply
    begun: float = 0
    """When the agent had passed the order on, by its own monotonic clock."""
    libraries: dict[Library, float] | None = None
    died: bool = False
    hung: bool = False
