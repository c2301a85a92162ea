"""What a calibration tried, and what it concluded."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class Gate(NamedTuple):
    """One group, gated once. It is right when every row is: `slower` if it was slowed down, and else not."""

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
    """Of each kind, for the level to count."""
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
        """No false alarm, and nine in ten right of each kind. None while that is still open."""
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
    """What a gate of all the rows was given."""
    false_alarm_limit: float
    """The highest rate that the identical gates leave possible, at 95% confidence."""
    advice: Advice | None
    skipped: dict[str, str]
    """By group, the reason."""
    cut_short: str | None

    @property
    def outcome(self) -> Literal["pass", "error", "undecided"]:
        return "pass" if self.advice else "error" if self.cut_short else "undecided"
