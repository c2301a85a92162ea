"""Version 1 of the run record, as it is laid out in the file. Pydantic checks a file against these classes.

Users keep their records, so no field here is ever renamed or removed, and a new field needs a default. A named tuple
is stored as a JSON array, so it may grow only at its end. This module imports nothing from torchtare, which keeps a
change to the engine's own types from reaching the file. To add a field, name it here, in `to_format.py` and in
`from_format.py`.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

VERSION = 1
Verdict = Literal["slower", "faster", "same", "unsure", "new", "removed"]


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float


class Budget(NamedTuple):
    limit: float
    in_seconds: bool


class Shard(NamedTuple):
    number: int
    of: int


class Usage(NamedTuple):
    thread_cpu: int
    process_cpu: int
    queued: int
    waits: int


class Slice(NamedTuple):
    steps: int
    wall: int
    enqueue: int
    lead_steps: int
    lead: int
    usage: Usage | None
    tail: int = 0
    instructions: int | None = None


class Spread(NamedTuple):
    steps: int
    slowest: list[int]


class HostSample(NamedTuple):
    steps: int
    own: int
    waited: int
    cpu: int


@dataclass
class Process:
    side: str
    state: str
    slices: list[Slice]
    events: int | None = None
    spread: Spread | None = None
    afterwards: list[Slice] = field(default_factory=list)
    hosts: list[HostSample] = field(default_factory=list)
    device: list[int] = field(default_factory=list)


@dataclass
class LongRun:
    side: str
    state: str
    slices: list[Slice]
    wind_down: int
    teardown: int | None
    spread: Spread | None = None
    took_turns: bool = False


@dataclass
class Group:
    suite: str
    case: str
    params: dict[str, Any]
    feature: str | None
    device: str


@dataclass
class Figures:
    """A step's cost is in `seconds` or in `instructions`, according to the run's metric. The other is null."""

    seconds: Interval | None
    overhead: Interval | None
    events: float | None
    instructions: Interval | None = None

    def __post_init__(self) -> None:
        if not (self.seconds or self.instructions):
            raise ValueError("it has neither seconds nor instructions")


@dataclass
class Check:
    name: str
    change: Interval
    verdict: Verdict


@dataclass
class Tail:
    p99: float
    longest: float
    steps: int


@dataclass
class Memory:
    per_step: float
    per_event: float | None
    base_per_step: float | None = None


@dataclass
class Switching:
    enter: float
    leave: float
    leave_per_step: float | None
    leave_per_event: float | None


@dataclass
class Host:
    seconds: float
    waited: float
    synchronizes: float
    bound: Literal["host", "device"] | None
    headroom: float | None
    overhead: Interval | None = None
    hidden: float | None = None
    change: Interval | None = None
    verdict: Verdict | None = None


@dataclass
class Straggler:
    rank: int
    seconds: float
    ratio: Interval
    machine: str | None = None


@dataclass
class Cause:
    kind: Literal["function", "library", "operator", "label"]
    name: str
    file: str | None
    line: int | None
    base_calls: float
    head_calls: float
    seconds: float | None


@dataclass
class Coverage:
    steps: int
    seconds: float


@dataclass
class Doubt:
    blocks: bool
    more_seconds: float
    missed_horizon: Literal["asked", "default"] | None = None


@dataclass
class GrownImport:
    module: str
    importer: str | None
    seconds: float
    is_new: bool


@dataclass
class Reading:
    name: str
    threshold: float
    sides: dict[str, Interval]
    change: Interval | None
    verdict: Verdict | None
    limit: float | None
    standing: Literal["over", "within", "unsure"] | None
    notes: list[str]
    imports: list[GrownImport]
    with_torch: bool


@dataclass
class Row:
    group: Group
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
    steps: int = 0
    has_cost_per_event: bool = False
    limit: Budget | None = None
    budget: Literal["over", "within", "unsure"] | None = None
    accepted: bool = False
    calls: dict[str, float] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    tail: Tail | None = None
    memory: Memory | None = None
    switching: Switching | None = None
    residue: Interval | None = None
    host: Host | None = None
    straggler: Straggler | None = None
    uncompared: Literal["new", "same code"] | None = None
    causes: list[Cause] | None = None
    horizon: Coverage | None = None
    total_overhead: Interval | None = None
    doubt: Doubt | None = None
    clocked_event: Interval | None = None
    readings: list[Reading] = field(default_factory=list)
    overhead_change: Interval | None = None
    members: dict[str, str] = field(default_factory=dict)
    threads: int | None = None


@dataclass
class Card:
    driver: str | None
    cuda: str | None
    memory: int
    clocks: tuple[int, int] | None
    top_clock: int | None
    memory_clock: int | None


@dataclass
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
    card: Card | None = None


@dataclass
class Side:
    label: str
    commit: str | None
    committed_at: int | None
    packages: dict[str, str]
    python: str
    torch: str
    revision: str


@dataclass
class Part:
    shard: Shard
    plan: str
    positions: list[int]


@dataclass
class Run:
    id: str
    started: float
    seconds: float
    confidence: float
    environment: Environment
    sides: dict[str, Side]
    rows: list[Row]
    samples: dict[str, list[list[Process]]]
    errors: list[str]
    strict: bool
    command: list[str]
    suite_changes: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    patched: list[str] = field(default_factory=list)
    part: Part | None = None
    asv_compare: list[str] | None = None
    metric: Literal["time", "instructions"] = "time"
    long_runs: dict[str, list[list[LongRun]]] = field(default_factory=dict)
    time_allowed: float | None = None
    time_spent: dict[str, float] = field(default_factory=dict)
    time_to_reach: float | None = None
    busy_share: float | None = None
