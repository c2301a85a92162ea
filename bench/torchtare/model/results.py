"""What a run concluded.

pydantic stores these classes as they are, and users keep their records. So no field is ever renamed or removed, a new
one needs a default, and a named tuple grows only at its end. `tests/unit/test_formats.py` holds us to that.
"""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, cast

from torchtare.model.plan import HEAD, Budget, GroupName, Metric, Shard
from torchtare.model.profiles import Cause
from torchtare.model.samples import FEWEST_STEPS_FOR_A_P99, Process, Stage

Verdict = Literal["slower", "faster", "same", "unsure", "new", "removed"]
Standing = Literal["over", "within", "unsure"]
Outcome = Literal["pass", "regression", "error", "undecided"]
GRAVE_THRESHOLDS = 2
"""An unsure row that cannot rule out a slowdown of so many times its threshold does not pass."""
SHARP_COST_PER_EVENT = 0.25
"""A cost for each event is sharp when its interval lies within this share of it."""


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float

    @property
    def margin(self) -> float:
        """How far the further end lies from the estimate."""
        return max(self.high - self.estimate, self.estimate - self.low)

    @property
    def is_bounded(self) -> bool:
        """Whether it rests on enough trials to have ends of its own."""
        return not self.high > 0.99 * UNKNOWN.high * self.estimate > 0


UNKNOWN = Interval(1, 1e-6, 1e6)
"""The change of a check that could not be measured."""


class PerEvent(NamedTuple):
    """What one event costs, in the unit of the row's metric."""

    cost: Interval
    clocked: bool
    """Whether it was clocked where it stands. Otherwise it is the difference of whole steps over their events."""


@dataclass(frozen=True)
class Figures:
    """What one state cost on one side. A step's cost is in `seconds` or in `instructions`, by the row's metric."""

    seconds: Interval | None
    overhead: Interval | None
    """The ratio of that cost to the baseline state's."""
    events: float | None
    """How many events the feature recorded in a step."""
    instructions: Interval | None = None

    def __post_init__(self) -> None:
        if not (self.seconds or self.instructions):
            raise ValueError("it has neither seconds nor instructions")

    @property
    def per_step(self) -> Interval:
        return cast(Interval, self.instructions or self.seconds)


@dataclass(frozen=True)
class Check:
    """A quantity that a gate judges besides its metric."""

    name: str
    change: Interval
    verdict: Verdict


@dataclass(frozen=True)
class Tail:
    """The slowest steps, in seconds, out of `steps` steps that were timed one by one."""

    p99: float
    longest: float
    steps: int

    @property
    def has_a_p99(self) -> bool:
        return self.steps >= FEWEST_STEPS_FOR_A_P99


@dataclass(frozen=True)
class GrownImport:
    """A module whose import adds so many seconds to the head's start-up."""

    module: str
    importer: str | None
    seconds: float
    is_new: bool
    """Whether the base does not load it. The seconds then include the further new modules that it loads."""


@dataclass(frozen=True)
class Reading:
    """A further quantity of a row. It decides a gate only through the row's check of the same name."""

    name: str
    threshold: float
    sides: dict[str, Interval] = field(default_factory=dict)
    """It is empty where the quantity was asked for and could not be measured."""
    change: Interval | None = None
    verdict: Verdict | None = None
    limit: float | None = None
    standing: Standing | None = None
    """How the head stands to the limit."""
    notes: list[str] = field(default_factory=list)
    """What got worse, or why there is no figure."""
    imports: list[GrownImport] = field(default_factory=list)
    with_torch: bool = False
    """Whether a start-up counts from `import torch`."""

    @property
    def unit(self) -> Literal["seconds", "bytes", "ratio", "count"]:
        if self.name.endswith("memory"):
            return "bytes"
        return "ratio" if self.name == "residue" else "count" if self.name == "path" else "seconds"


@dataclass(frozen=True)
class Memory:
    """How many bytes each step allocates and never frees."""

    per_step: float
    per_event: float | None
    """The bytes that each event keeps, beyond what the baseline state keeps."""
    base_per_step: float | None = None


@dataclass(frozen=True)
class Switching:
    """The seconds that it takes to enter and leave `active`."""

    enter: float
    leave: float
    """The time to leave when nothing was recorded. The next two fields say how it grows."""
    leave_per_step: float | None
    leave_per_event: float | None


@dataclass(frozen=True)
class Enqueue:
    """The host's part in a step on a device. Times are seconds for each step."""

    seconds: float
    waited: float
    synchronizes: float
    bound: Literal["host", "device"] | None
    """Which of the two limits the step. It is None where waiting cannot be told from the host's own time."""
    headroom: float | None
    """How much time the host can add before the step gets slower."""
    overhead: Interval | None = None
    hidden: float | None = None
    """The time that the state adds on the host without making the step longer."""
    change: Interval | None = None
    verdict: Verdict | None = None


@dataclass(frozen=True)
class Straggler:
    """The slowest rank: its own time in a step, and the ratio of that time to the other ranks'."""

    rank: int
    seconds: float
    ratio: Interval
    machine: str | None = None
    """Its host name, where the ranks span a job."""


@dataclass(frozen=True)
class Coverage:
    """How far a row's long trials looked, on the side that got least far."""

    steps: int
    seconds: float


@dataclass(frozen=True)
class Doubt:
    """What it means that a row was left undecided."""

    blocks: bool
    """Whether the run may not pass: the row could be far slower, or missed a horizon that was asked for."""
    more_seconds: float
    """About how much longer the row's group would have had to be measured to decide it."""
    missed_horizon: Literal["asked", "default"] | None = None
    """The kind of horizon that the row did not reach, if it did not."""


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
    """How many processes were timed on each side."""
    steps: int = 0
    """The fewest steps for which any of those processes was timed."""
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
    uncompared: Literal["new", "same code"] | None = None
    """Why a gate's measured row says nothing about the change. Records of the first release leave it unset."""
    causes: list[Cause] | None = None
    """What a profiler blames for a slowdown. It is None unless the row was profiled."""
    metric: Metric = "time"
    horizon: Coverage | None = None
    """It is None where no horizon applies."""
    total_overhead: Interval | None = None
    """The head's overhead with the work that is put off until the feature stops or the process exits."""
    doubt: Doubt | None = None
    clocked_event: Interval | None = None
    """The seconds that one event takes on the head, clocked where it stands in the step."""
    readings: list[Reading] = field(default_factory=list)
    overhead_change: Interval | None = None
    """The head's overhead over the base's."""
    members: dict[str, str] = field(default_factory=dict)
    """Of features that run together, the state of each that is not in its own baseline."""
    threads: int | None = None
    """The case's own number of torch's threads."""
    samples: dict[str, float] = field(default_factory=dict)
    """How many samples each side of a program puts through a step, where they could be counted."""
    has_own_threads: bool = False
    """Whether it is a program that chose its number of threads."""
    unreached: bool = False
    """Whether it was skipped because the change does not reach it."""

    @property
    def id(self) -> str:
        return self.group.row_id(self.state)

    @property
    def counted(self) -> bool:
        """Whether the row's figures are counts of instructions."""
        return self.metric == "instructions"

    @property
    def own_events(self) -> float | None:
        """The events of a step on the head, where they are all that the state records."""
        return self.sides[HEAD].events if self.has_cost_per_event else None

    @property
    def per_event(self) -> PerEvent | None:
        """Whole steps also show what an event does to the code around it, so they give the cost if they are sharp."""
        head, found = self.sides.get(HEAD), []
        if head and head.overhead and head.overhead.is_bounded and head.events and self.has_cost_per_event:
            usual = head.per_step.estimate / head.overhead.estimate / head.events
            found.append(PerEvent(Interval(*(usual * (ratio - 1) for ratio in head.overhead)), clocked=False))
        if self.clocked_event:
            found.append(PerEvent(self.clocked_event, clocked=True))
        sharp = (each for each in found if each.cost.margin <= SHARP_COST_PER_EVENT * each.cost.estimate)
        return next(sharp, None) or min(found, key=lambda each: each.cost.margin, default=None)

    @property
    def culprit(self) -> Cause | None:
        """A cause with a file goes first, since the reader can open it."""
        return next((each for each in self.causes or () if each.file), next(iter(self.causes or ()), None))

    @property
    def verdicts(self) -> list[Verdict | None]:
        return [self.verdict, *(check.verdict for check in self.checks)]

    @property
    def standings(self) -> list[Standing | None]:
        return [self.budget, *(reading.standing for reading in self.readings)]

    @property
    def regressed(self) -> bool:
        return "slower" in self.verdicts or "over" in self.standings

    @property
    def undecided(self) -> bool:
        return "unsure" in (*self.verdicts, *self.standings) or self.doubt is not None


@dataclass(frozen=True)
class GpuRecord:
    """The GPU that a run used. Its clock speeds are in MHz."""

    driver: str | None
    cuda: str | None
    memory: int
    clocks: tuple[int, int] | None
    """The lowest and the highest clock speed that was read between turns."""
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
    """Where a shard's rows belong in the whole run."""

    shard: Shard
    plan: str
    """A digest of all that the shards of one run have in common, apart from the code."""
    positions: list[int]
    """The index of each of the shard's rows among the rows of the whole run."""


@dataclass(frozen=True)
class Watching:
    """What a gate learned by watching its rows before it measured them."""

    steps: int
    seconds: float
    """How far the row was watched that was watched least. Both are zero if each was watched to its own end."""
    has_stopped_a_program: bool
    not_run: dict[str, int]
    """The line of each changed function of the project that no row ran, by `file:name`."""
    doubt: str | None
    """Why every row counted as reached, if it did."""


@dataclass(frozen=True)
class Run:
    id: str
    started: float
    seconds: float
    confidence: float
    environment: Environment
    sides: dict[str, SideRecord]
    rows: list[Row]
    samples: dict[str, list[list[Process]]]
    """The raw samples of each short trial, by the id of their group."""
    errors: list[str]
    """What went wrong with the run as a whole."""
    strict: bool
    command: list[str]
    """The command line that repeats the run. A report adds `-k` to it to repeat one row."""
    suite_changes: list[str] = field(default_factory=list)
    """Rows that the head adds, removes or loosens."""
    notes: list[str] = field(default_factory=list)
    patched: list[str] = field(default_factory=list)
    """The functions that a torch patch changed."""
    part: Part | None = None
    asv_compare: list[str] | None = None
    metric: Metric = "time"
    long_runs: dict[str, list[list[Process]]] = field(default_factory=dict)
    """The raw samples of each long trial, by the id of its group."""
    time_allowed: float | None = None
    """The seconds of `--time`."""
    time_spent: dict[Stage, float] = field(default_factory=dict)
    """Where `seconds` went. A merged run has the figures of its slowest shard."""
    time_to_reach: float | None = None
    """The `--time` that should give a figure to every row, where time ran out before some had one."""
    busy_share: float | None = None
    """The share of the cores' time that other programs used during the run."""
    watching: Watching | None = None

    @property
    def time_to_decide(self) -> float | None:
        """The `--time` that should decide every undecided row, with half as much again to spare."""
        more: dict[str, float] = {}
        for row in self.rows:
            if row.doubt and row.doubt.more_seconds and not row.accepted:
                more[row.group.id] = max(more.get(row.group.id, 0), row.doubt.more_seconds)
        return 1.5 * (self.time_allowed + sum(more.values())) if more and self.time_allowed else None

    @property
    def is_gate(self) -> bool:
        return len(self.sides) > 1

    @property
    def not_exercised(self) -> list[str]:
        """The changed functions that no row ran, in the project and in a patch to torch."""
        return [*(self.watching.not_run if self.watching else ()), *self.untimed_in_the_patch]

    @property
    def reaches_no_row(self) -> bool:
        return any(row.unreached for row in self.rows) and all(row.status == "skipped" for row in self.rows)

    @property
    def untimed_in_the_patch(self) -> list[str]:
        """The patched functions that no timed step calls. That is known only when no row failed."""
        return [] if any(row.status == "failed" for row in self.rows) else self._untimed

    @property
    def not_measured(self) -> list[str]:
        """The patched functions that no measured row calls, and that a row which failed may call."""
        return [] if self.untimed_in_the_patch else self._untimed

    @property
    def _untimed(self) -> list[str]:
        called = {name for row in self.rows if row.status != "failed" for name, calls in row.calls.items() if calls}
        return [name for name in self.patched if name not in called]

    @property
    def why_uncompared(self) -> set[str]:
        """The rows' reasons if the whole run compared none of those that it measured, and otherwise an empty set."""
        reasons = [row.uncompared for row in self.rows if row.status == "ok" or row.unreached]
        return set(filter(None, reasons)) if self.part is None and all(reasons) else set()

    @property
    def ran_no_source(self) -> bool:
        return self.why_uncompared == {"same code"}

    @property
    def outcome(self) -> Outcome:
        """A shard is judged on its own rows alone. Only a whole run fails because nothing was measured."""
        whole = self.part is None
        statuses = {row.status for row in self.rows}
        binding = [row for row in self.rows if not row.accepted]
        if self.errors or "failed" in statuses or (whole and "ok" not in statuses and not self.reaches_no_row):
            return "error"
        if self.ran_no_source:
            return "error"
        if any(row.regressed for row in binding):
            return "regression"
        if any(row.doubt and row.doubt.blocks for row in binding):
            return "undecided"
        is_unmeasured = whole and (self.untimed_in_the_patch or self.reaches_no_row)
        in_doubt = any(row.undecided for row in binding) or is_unmeasured or self.why_uncompared
        return "undecided" if self.strict and in_doubt else "pass"
