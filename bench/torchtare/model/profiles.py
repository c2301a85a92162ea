"""Describes where a step's time goes under a profiler. All calls and seconds are per step."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

NATIVE = "<native>"
"""The module of a function that is written in C."""


class Spot(NamedTuple):
    """A function, operator or label. It has no path or line, so that it matches across sides when code has moved."""

    kind: Literal["function", "operator", "label"]
    name: str
    module: str = ""


class Share(NamedTuple):
    calls: float = 0
    own: float = 0
    whole: float = 0
    """The seconds including everything that it calls."""


class Origin(NamedTuple):
    file: str
    line: int
    is_users: bool
    """True for code under test, and False for an installed library."""
    digest: int = 0
    """A checksum of the function's source, which tells whether the other side has the same function."""


@dataclass(frozen=True)
class Profile:
    shares: dict[Spot, Share]
    callers: dict[Spot, dict[Spot, Share]] = field(default_factory=dict)
    """Each function's share, split by caller."""
    origins: dict[Spot, Origin] = field(default_factory=dict)
    cpu: float = 0
    """The CPU time of the process, which tells a rank that works longer from one that waits for it."""
    displaced: float = 0
    """The time that the step stood still while other threads worked. It falls on whichever function was running."""

    def times(self, scale: float) -> "Profile":
        def scaled(shares: dict[Spot, Share]) -> dict[Spot, Share]:
            return {spot: Share(*(scale * each for each in share)) for spot, share in shares.items()}

        callers = {spot: scaled(own) for spot, own in self.callers.items()}
        return Profile(scaled(self.shares), callers, self.origins, scale * self.cpu, scale * self.displaced)


@dataclass(frozen=True)
class Cause:
    """Something that the head calls more often than the base, or for longer."""

    kind: Literal["function", "library", "operator", "label"]
    """A `function` is in the code under test, and is also charged for the library code that it calls."""
    name: str
    file: str | None
    line: int | None
    base_calls: float
    head_calls: float
    seconds: float | None
    """The seconds that it adds to a step under the profiler.

    This is None for a label, whose time belongs to what it encloses.
    """
    rank: int | None = None
    """Of several ranks, the one in which it grew most. It is None if all of them have grown."""
