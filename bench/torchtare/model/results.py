"""What a run concluded. These classes are also the format of the stored run record."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from torchtare.model.plan import Budget, GroupName, Metric, Shard
from torchtare.model.profiles import Cause
from torchtare.model.samples import Replicate

Verdict = Literal["slower", "faster", "same", "unsure", "new", "removed"]
Standing = Literal["over", "within", "unsure"]
Outcome = Literal["pass", "regression", "error", "undecided"]


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


@dataclass(frozen=True)
class Figures:
    """One state on one side."""

    seconds: Interval | None
    overhead: Interval | None
    events: float | None
    instructions: Interval | None = None
    """In place of `seconds`, where they were counted."""

    @property
    def per_step(self) -> Interval:
        found = self.instructions or self.seconds
        assert found
        return found


@dataclass(frozen=True)
class Check:
    """A quantity that a gate judges besides its metric."""

    name: str
    change: Interval
    verdict: Verdict


@dataclass(frozen=True)
class Tail:
    """In seconds, among so many steps."""

    p99: float
    longest: float
    steps: int


@dataclass(frozen=True)
class Memory:
    """The bytes that stay in use."""

    per_step: float
    per_event: float | None
    """Over what the baseline keeps."""
    base_per_step: float | None = None


@dataclass(frozen=True)
class Switching:
    """The seconds that it takes to enter and leave `active`."""

    enter: float
    leave: float
    """When nothing was recorded."""
    leave_per_step: float | None
    leave_per_event: float | None


@dataclass(frozen=True)
class Enqueue:
    """The host's part in a step on a device. Times are seconds for each step."""

    seconds: float
    waited: float
    synchronizes: float
    bound: Literal["host", "device"] | None
    """None where waiting cannot be told from the host's own time."""
    headroom: float | None
    """What the host can add before the step gets slower."""
    overhead: Interval | None = None
    hidden: float | None = None
    """What the state adds to the host's time and not to the step's."""
    change: Interval | None = None
    verdict: Verdict | None = None


@dataclass(frozen=True)
class Straggler:
    """A rank's own time in a step, against that of the others."""

    rank: int
    seconds: float
    ratio: Interval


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
    limit: Budget | None = None
    budget: Standing | None = None
    accepted: bool = False
    calls: dict[str, float] = field(default_factory=dict)
    """How often a step calls each function that a torch patch changed."""
    checks: list[Check] = field(default_factory=list)
    tail: Tail | None = None
    memory: Memory | None = None
    switching: Switching | None = None
    residue: Interval | None = None
    host: Enqueue | None = None
    straggler: Straggler | None = None
    causes: list[Cause] | None = None
    """None unless the row was profiled."""

    @property
    def id(self) -> str:
        return self.group.row_id(self.state)

    @property
    def counted(self) -> bool:
        """Whether its figures are instructions."""
        return any(figures.instructions for figures in self.sides.values())

    @property
    def verdicts(self) -> list[Verdict | None]:
        return [self.verdict, *(check.verdict for check in self.checks)]

    @property
    def regressed(self) -> bool:
        return "slower" in self.verdicts or self.budget == "over"

    @property
    def undecided(self) -> bool:
        return "unsure" in (*self.verdicts, self.budget)


@dataclass(frozen=True)
class GpuRecord:
    """Clocks are in MHz."""

    driver: str | None
    cuda: str | None
    memory: int
    clocks: tuple[int, int] | None
    """The lowest and the highest between turns."""
    top_clock: int | None
    memory_clock: int | None


@dataclass(frozen=True)
class Environment:
    machine: str
    os: str
    arch: str
    cpu: str
    cores: int
    memory: int
    threads: int
    gpu: str | None
    torchtare: str
    method: int
    card: GpuRecord | None = None


@dataclass(frozen=True)
class SideRecord:
    label: str
    commit: str | None
    committed_at: int | None
    packages: dict[str, str]
    python: str
    torch: str
    revision: str


@dataclass(frozen=True)
class Part:
    """Where a shard belongs."""

    shard: Shard
    plan: str
    """A digest of all that the shards of one run have in common, apart from the code."""
    positions: list[int]
    """Of its rows, among the whole run's."""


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
    command: list[str]
    """What repeats the run, once `-k` is added."""
    suite_changes: list[str] = field(default_factory=list)
    """Rows that the head adds, removes or loosens."""
    notes: list[str] = field(default_factory=list)
    patched: list[str] = field(default_factory=list)
    """The functions that a torch patch changed."""
    part: Part | None = None
    asv_compare: list[str] | None = None
    metric: Metric = "time"

    @property
    def is_gate(self) -> bool:
        return len(self.sides) > 1

    @property
    def not_exercised(self) -> list[str]:
        called = {name for row in self.rows for name, calls in row.calls.items() if calls}
        return [name for name in self.patched if name not in called]

    @property
    def outcome(self) -> Outcome:
        """A shard answers for its own rows. Whether anything at all ran is a question for the whole."""
        whole = self.part is None
        statuses = {row.status for row in self.rows}
        binding = [row for row in self.rows if not row.accepted]
        if self.errors or "failed" in statuses or (whole and "ok" not in statuses):
            return "error"
        if any(row.regressed for row in binding):
            return "regression"
        in_doubt = any(row.undecided for row in binding) or (whole and self.not_exercised)
        return "undecided" if self.strict and in_doubt else "pass"
