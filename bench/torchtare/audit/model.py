"""What an audit finds and concludes."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from torchtare.model.pieces import Call, Removal, Spot
from torchtare.model.plan import Group
from torchtare.model.results import Interval


class Recording(NamedTuple):
    """One run of the program with its calls clocked."""

    root: Call
    steps: range
    """The warm steps."""
    nanoseconds: int
    """Their time."""

    @property
    def seconds_per_step(self) -> float:
        return self.nanoseconds / len(self.steps) / 1e9


@dataclass(frozen=True)
class Piece:
    """Something that may be instrumentation, with what the recording shows of it."""

    name: str
    where: str
    advice: str
    spots: frozenset[Spot]
    removal: Removal = field(hash=False)
    calls_per_step: float | None
    """It is None for what was only switched on before the steps."""
    share: float
    """The share of the steps' time that its calls took."""
    period: int
    """The steps after which its cost repeats."""
    first: int
    """The first step in which it did its work."""
    is_once: bool
    """Whether it did so only once, so that its period is unknown."""
    lacks_its_arguments: bool
    """Whether some of its arguments are still worked out when it is taken out."""


def clocked(pieces: Iterable[Piece]) -> float:
    """The share of the steps that their calls took. It is infinite if their cost may lie outside their calls."""
    return sum(math.inf if each.removal.lasting else each.share for each in pieces)


class Cost(NamedTuple):
    pieces: tuple[Piece, ...]
    """There are several if each was too small to be priced alone."""
    overhead: Interval
    steps: int
    """The length of the trials that gave it."""

    @property
    def name(self) -> str:
        return ", ".join(each.name for each in self.pieces)

    @property
    def clocked(self) -> float:
        return clocked(self.pieces)

    @property
    def calls_per_step(self) -> float | None:
        return sum(each.calls_per_step or 0 for each in self.pieces) or None


@dataclass(frozen=True)
class Audit:
    group: Group
    threshold: float
    confidence: float
    seconds_per_step: float
    """The program's step as it is."""
    watched_steps: int
    together: Interval | None
    costs: list[Cost]
    """The dearest comes first."""
    small: list[Cost]
    """Those that were not shown to reach the threshold."""
    periodic: list[Piece]
    """Evaluation and checkpoints, which are clocked and not taken out."""
    unpriced: list[tuple[Piece, str]]
    """Each comes with the reason."""
    limit: str | None
    """Why only the known kinds were looked for, if so."""
    is_narrowed: bool
    """Whether it was priced on one core, having proved as quick there."""
