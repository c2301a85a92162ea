"""What a run concluded. These classes are also the format of the stored run record."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from torchtare.model.plan import GroupName
from torchtare.model.samples import Replicate

Verdict = Literal["slower", "faster", "same", "unsure"]
Outcome = Literal["pass", "regression", "error", "undecided"]


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Figures:
    """One state on one side."""

    seconds: Interval
    overhead: Interval | None
    events: float | None


@dataclass(frozen=True)
class Row:
    group: GroupName
    state: str
    version: str
    threshold: float
    status: Literal["ok", "skipped", "failed"]
    reason: str | None = None
    warnings: list[str] = field(default_factory=list)
    sides: dict[str, Figures] = field(default_factory=dict)
    change: Interval | None = None
    verdict: Verdict | None = None
    processes: int = 0
    """On each side."""
    steps: int = 0
    """The fewest that any of them was timed for."""
    has_cost_per_event: bool = False

    @property
    def id(self) -> str:
        return self.group.row_id(self.state)


@dataclass(frozen=True)
class Environment:
    machine: str
    os: str
    arch: str
    cpu: str
    cores: int
    memory: int
    python: str
    torch: str
    threads: int
    gpu: str | None
    torchtare: str
    method: int


@dataclass(frozen=True)
class SideRecord:
    label: str
    commit: str | None
    committed_at: int | None
    packages: dict[str, str]


@dataclass(frozen=True)
class Run:
    id: str
    started: float
    seconds: float
    confidence: float
    environment: Environment
    sides: dict[str, SideRecord]
    rows: list[Row]
    samples: dict[str, list[Replicate]]
    """By group."""
    errors: list[str]
    """What went wrong with the run as a whole."""
    strict: bool
    asv_compare: list[str] | None = None

    @property
    def is_gate(self) -> bool:
        return len(self.sides) > 1

    @property
    def outcome(self) -> Outcome:
        statuses = {row.status for row in self.rows}
        verdicts = {row.verdict for row in self.rows}
        if self.errors or "failed" in statuses or "ok" not in statuses:
            return "error"
        if "slower" in verdicts:
            return "regression"
        return "undecided" if self.strict and "unsure" in verdicts else "pass"
