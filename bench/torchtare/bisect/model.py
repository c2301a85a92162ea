"""What a bisection asks, what it is told, and what it concludes. A commit goes by its place in the range, from 0."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from torchtare.model.plan import Commit, Metric
from torchtare.model.profiles import Cause
from torchtare.model.results import Interval, Outcome, Verdict

Kind = Literal["culprit", "speed-up", "broken", "spread", "unsure", "unfinished"]
"""What a stretch of commits turned out to be. The first two are one commit long, and the others are ranges."""


class Signal(NamedTuple):
    """A figure that can get slower: a row's step, or the check of that name."""

    row: str
    check: str | None = None


@dataclass(frozen=True)
class Reading:
    """How a signal differs between two commits."""

    change: Interval
    verdict: Verdict
    threshold: float
    needs_horizon: bool = False
    """Whether only the long trials showed it."""
    causes: list[Cause] | None = None
    details: tuple[str, ...] = ()
    """Sentences on a further quantity that got worse, which name the modules or the compile path."""


class Question(NamedTuple):
    base: int
    head: int
    signals: tuple[Signal, ...] = ()
    """With none, it is a gate of all the selected rows."""
    either: tuple[float, float] | None = None
    """Makes it a rough probe of one signal, which has only to tell which of these two ratios the change is nearer."""


@dataclass(frozen=True)
class Answer:
    readings: dict[Signal, Reading] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    """Why a row could not be compared, by its id."""
    seconds: float = 0
    ran_out: bool = False
    """Whether it used all the time that it was allowed."""
    outcome: Outcome = "pass"
    """What a gate of all the selected rows would end with, if none of them were slower."""
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Finding:
    """It is about the commits after `base`, up to and including `head`."""

    kind: Kind
    base: int
    head: int
    readings: dict[Signal, Reading | None]
    """Each signal that it is about, with its change over those commits if that was measured."""

    @property
    def rows(self) -> list[str]:
        return list(dict.fromkeys(signal.row for signal in self.readings))

    @property
    def measured(self) -> list[tuple[Signal, Reading]]:
        """Steps come before checks, and the largest change comes first."""
        found = [(signal, reading) for signal, reading in self.readings.items() if reading]
        return sorted(found, key=lambda each: (each[0].check is not None, -each[1].change.estimate))


@dataclass(frozen=True)
class Bisection:
    commits: list[Commit]
    """GOOD comes first and BAD last. Each is a parent of the next."""
    ends: Answer
    findings: list[Finding]
    skipped: dict[int, str]
    """Why a commit was stepped over."""
    comparisons: int
    seconds: float
    confidence: float
    metric: Metric
    command: list[str]
    """The flags that repeat the measuring, without the command's name, its refs and `-k`."""
    notes: list[str]
    cut_short: Literal["interrupted", "out of time"] | None = None

    @property
    def culprits(self) -> list[Finding]:
        return [each for each in self.findings if each.kind == "culprit"]

    @property
    def speed_ups(self) -> list[Finding]:
        return [each for each in self.findings if each.kind == "speed-up"]

    @property
    def ranges(self) -> list[Finding]:
        return [each for each in self.findings if each.kind not in ("culprit", "speed-up")]

    @property
    def outcome(self) -> Outcome:
        if self.cut_short == "interrupted":
            return "error"
        if self.culprits:
            return "regression"
        return "undecided" if self.ranges and self.ends.outcome != "error" else self.ends.outcome
