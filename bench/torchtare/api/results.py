"""The types that `run` and `gate` return. They are public, and hold the contents of the JSON report."""

from dataclasses import dataclass, field
from typing import Any, Literal

from torchtare.model.results import Outcome, Standing, Verdict


@dataclass(frozen=True)
class Ratio:
    """An estimate and its interval. 1.05 is 5% more."""

    ratio: float
    low: float
    high: float


@dataclass(frozen=True)
class Horizon:
    """How far a row looked: the steps that it ran in one go, and the seconds that they took."""

    steps: int
    seconds: float


@dataclass(frozen=True)
class PerEvent:
    """What one event costs and its interval, in seconds or in instructions."""

    cost: float
    low: float
    high: float
    clocked: bool
    """Whether it was clocked where it stands. Otherwise it is the difference of whole steps over their events."""


@dataclass(frozen=True)
class Cause:
    """Something that the head calls more often than the base does, or that takes longer there."""

    kind: Literal["function", "library", "operator", "label"]
    name: str
    file: str | None
    line: int | None
    base_calls: float
    head_calls: float
    seconds: float | None
    """The time that it adds to a step under the profiler. A label has none."""
    rank: int | None
    """Of several ranks, the one in which it grew. It is None if it grew in all."""


@dataclass(frozen=True)
class Row:
    """The fields mean what they do in the JSON report."""

    id: str
    suite: str
    case: str
    params: dict[str, Any]
    feature: str | None
    device: str
    state: str
    status: Literal["ok", "skipped", "failed"]
    reason: str | None
    warnings: list[str]
    seconds: float | None
    instructions: float | None
    events: float | None
    overhead: Ratio | None
    budget: Standing | None
    residue: Ratio | None
    change: Ratio | None
    verdict: Verdict | None
    accepted: bool
    causes: list[Cause] | None
    json: dict[str, Any] = field(repr=False)
    """The whole row as the report has it, including its checks and side costs."""

    # These are properties so that the fields, which callers may build or unpack by position, stay as they are.
    @property
    def unreached(self) -> bool:
        """Whether it was skipped because the change does not reach it."""
        return bool(self.json.get("unreached"))

    @property
    def total_overhead(self) -> Ratio | None:
        """The overhead with the work that is put off until the feature stops or the process exits."""
        written = self.json.get("total_overhead")
        return Ratio(**written) if written else None

    @property
    def overhead_change(self) -> Ratio | None:
        """In a gate, the head's overhead over the base's."""
        written = self.json.get("overhead_change")
        return Ratio(**written) if written else None

    @property
    def horizon(self) -> Horizon | None:
        written = self.json.get("horizon")
        return Horizon(**written) if written else None

    @property
    def per_event(self) -> PerEvent | None:
        written = self.json.get("per_event")
        return PerEvent(**written) if written else None


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    exit_code: int
    rows: list[Row]
    json: dict[str, Any] = field(repr=False)
    text: str = field(repr=False)
    """What the command printed, apart from its progress."""


def read(report: dict[str, Any], exit_code: int, text: str) -> Result:
    return Result(report["outcome"], exit_code, list(map(_row, report["rows"])), report, text)


def _row(written: dict[str, Any]) -> Row:
    typed: dict[str, Any] = {
        name: written[name] and Ratio(**written[name]) for name in ("overhead", "residue", "change")
    }
    typed |= {"causes": written["causes"] and [Cause(**each) for each in written["causes"]], "json": written}
    return Row(**{name: (written | typed)[name] for name in Row.__dataclass_fields__})
