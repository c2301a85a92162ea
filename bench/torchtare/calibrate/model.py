"""What a calibration tried, and what it concluded."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class Gate(NamedTuple):
    """The result of gating one group once.

    The answer is right if every row is `slower` in a group that was slowed down, or none is in a group that was not.
    """

    group: str
    answer: Literal["right", "wrong", "undecided"]
    seconds: float
    changes: list[float]


@dataclass(frozen=True)
class Level:
    """The gates at one threshold."""

    change: float
    threshold: float
    runs: int
    """How many identical gates, and how many slowed ones, the level needs before it counts as reliable."""
    identical: list[Gate] = field(default_factory=list)
    slowed: list[Gate] = field(default_factory=list)

    @property
    def false_alarms(self) -> int:
        return sum(gate.answer == "wrong" for gate in self.identical)

    @property
    def cleared(self) -> int:
        return sum(gate.answer == "right" for gate in self.identical)

    @property
    def found(self) -> int:
        return sum(gate.answer == "right" for gate in self.slowed)

    @property
    def reliable(self) -> bool | None:
        """Whether there was no false alarm, and nine in ten gates of each kind were right.

        This is None until enough gates have run to tell.
        """
        misses = max(len(self.identical) - self.cleared, len(self.slowed) - self.found)
        if self.false_alarms or misses > self.runs // 10:
            return False
        return True if min(len(self.identical), len(self.slowed)) >= self.runs else None


class Advice(NamedTuple):
    change: float
    threshold: float
    seconds: float


@dataclass(frozen=True)
class Calibration:
    levels: list[Level]
    gate_seconds: float
    """The time limit for one gate over all the rows."""
    false_alarm_limit: float
    """The highest rate of false alarms that is consistent with the identical gates, at 95% confidence."""
    advice: Advice | None
    skipped: dict[str, str]
    """Maps each group that was left out to the reason."""
    cut_short: str | None

    @property
    def outcome(self) -> Literal["pass", "error", "undecided"]:
        return "pass" if self.advice else "error" if self.cut_short else "undecided"
