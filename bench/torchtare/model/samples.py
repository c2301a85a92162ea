"""What measuring yields, before any statistics. Times are in nanoseconds."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from torchtare import redaction
from torchtare.model.jobs import Compilation
from torchtare.model.plan import Metric
from torchtare.model.profiles import Cause

FEWEST_STEPS_FOR_A_P99 = 500
"""Five steps then lie beyond it. With fewer, it would be little more than the longest step."""


class Usage(NamedTuple):
    """The scheduler's account of a slice."""

    thread_cpu: int
    process_cpu: int
    queued: int
    """Time that the stepping thread was ready to run and had no core."""
    waits: int
    """How often it gave up the core of its own accord."""


class Slice(NamedTuple):
    """One uninterrupted run of steps."""

    steps: int
    wall: int
    enqueue: int
    """The part of `wall` before the closing synchronize."""
    lead_steps: int
    lead: int
    """The part of `wall` that the first `lead_steps` took, on caches that another worker had just used."""
    usage: Usage | None
    """It is None where the scheduler's account cannot explain the wall time, as with a GPU or a child process."""
    tail: int = 0
    """The part of `wall` that the last `lead_steps` took."""
    instructions: int | None = None
    """The count of instructions. A slice that has one was not timed."""
    aside: int = 0
    """The time of the set-ups before the steps, which is no part of `wall`."""


def cost(piece: Slice) -> int:
    """The nanoseconds that the slice would have taken with the core to itself."""
    usage = piece.usage
    if usage is None:
        return piece.wall
    busy = min(piece.wall, usage.process_cpu)
    if usage.waits == 0:
        # It never slept or blocked, so any other time went to a stranger or to the hypervisor.
        return busy
    # Queueing behind the worker's own threads is a real cost. Queueing behind anyone else is not.
    own_threads = usage.process_cpu - usage.thread_cpu
    return max(busy, piece.wall - max(0, usage.queued - own_threads))


class Spread(NamedTuple):
    """Steps that were clocked one by one."""

    steps: int
    slowest: list[int]
    """The slowest tenth of them, and at least ten."""

    @staticmethod
    def of(step_times: list[int]) -> "Spread":
        return Spread(len(step_times), sorted(step_times, reverse=True)[: max(10, len(step_times) // 10)])

    @staticmethod
    def joined(spreads: list["Spread"]) -> "Spread":
        slowest = sorted((each for spread in spreads for each in spread.slowest), reverse=True)
        return Spread(sum(spread.steps for spread in spreads), slowest)

    @property
    def p99(self) -> int:
        """The 99th percentile, by nearest rank."""
        return self.slowest[self.steps // 100]


class Host(NamedTuple):
    """Steps that each began on an idle device, so that no full queue held their launches up."""

    steps: int
    own: int
    """The time until each step returned, less `waited`."""
    waited: int
    """The time in calls from Python that wait for the device, or for other ranks."""
    cpu: int


class SkippedWork(NamedTuple):
    """The CPU time that one of the first steps spent in lines which later steps no longer run."""

    cold: int
    warm: int
    """The same time without each line's very first run."""
    later_step: int
    """The whole CPU time of a later step, traced in the same way."""


class Synchronizing(NamedTuple):
    """How a step waits for its device."""

    per_step: float
    clocked: float
    """How many of those waits are calls from Python, whose time is in `Host.waited`."""
    blocks: bool
    """Whether it waits for queued work at all, by whatever means."""

    @property
    def unclocked(self) -> bool:
        return self.per_step > self.clocked or (self.blocks and not self.per_step)


@dataclass(frozen=True)
class Process:
    side: str
    state: str
    slices: list[Slice]
    events: int | None = None
    spread: Spread | None = None
    afterwards: list[Slice] = field(default_factory=list)
    """The turns that measure the residue. The process that left `active` has them, and so has its control."""
    hosts: list[Host] = field(default_factory=list)
    """The host's own time, for each rank."""
    device: list[int] = field(default_factory=list)
    """The GPU's own time for each of some steps."""

    @property
    def steps(self) -> int:
        return sum(piece.steps for piece in self.slices)


Replicate = list[Process]
"""Fresh processes, one for each state and side, that took turns on the same cores.

Where parents are the replicates, it holds one such set for each lane.
"""


@dataclass(frozen=True)
class LongRun:
    """One state of one side, run as a program would run: for the whole horizon, and through its exit."""

    side: str
    state: str
    slices: list[Slice]
    wind_down: int
    """The time to stop the feature, clean the workload up, wait for threads and run the exit handlers."""
    teardown: int | None
    """The time from then to the end of the process. It is None if the process never ended."""
    spread: Spread | None = None
    took_turns: bool = False
    """Whether it was frozen while the other run of its pair went on."""
    is_whole: bool = False
    """Whether it is a script that ran to its own end."""

    @property
    def steps(self) -> int:
        return sum(piece.steps for piece in self.slices)


Question = tuple[tuple[str, str], ...]
"""The side and state of each long run of a pair, whose ratio is the first over the second.

A row with nothing to be compared with has a question of one run.
"""


class ModuleImport(NamedTuple):
    importer: str | None
    """The module whose own import asked for it."""
    nanoseconds: int
    """Its time without that of the modules that it loaded."""


@dataclass(frozen=True)
class ProgramRun:
    """One state of one side, from its first import. One that was run only for its start-up has no further figures."""

    side: str
    state: str
    start_up: int
    imports: dict[str, ModuleImport]
    step: float | None = None
    spread: Spread | None = None
    peak_memory: int | None = None
    peak_gpu_memory: int | None = None


class Growth(NamedTuple):
    """What a stretch of steps added to the memory in use. A rise within the allocator's own slack is 0."""

    steps: int
    bytes: int
    has_dropped_items: bool = False
    """Whether items were taken out of the process's queues to find that out."""


class Cycle(NamedTuple):
    """One stay in `active`: the time to enter it, the steps that ran in it, and the time to leave it."""

    enter: int
    steps: int
    leave: int


class ClockedRound(NamedTuple):
    """The time at the places of a feature's events, in steps that kept them and in as many that dropped them."""

    kept: int
    dropped: int
    kept_steps: Slice
    dropped_steps: Slice


@dataclass(frozen=True)
class Unmeasured:
    status: Literal["skipped", "failed"]
    reason: str


Stage = Literal["start_up", "verifying", "replicates", "long_runs", "profiling", "other"]
"""What a command spends its time on."""


class Shortfall(NamedTuple):
    """A forecast that `--time` will run out before every group has a figure. Its times are in seconds."""

    needed: float
    spent: dict[Stage, float]


@dataclass(frozen=True)
class Progress:
    group: str
    activity: str
    finished: int
    total: int
    shortfall: Shortfall | None = None


@dataclass
class Measurement:
    """All that is known of one group. The mappings are by state, unless they say otherwise."""

    replicates: list[Replicate] = field(default_factory=list)
    unmeasured: dict[str, Unmeasured] = field(default_factory=dict)
    warnings: dict[str, list[str]] = field(default_factory=dict)
    events: dict[str, float] = field(default_factory=dict)
    """For each side, the events that `active` counted in a step of its dry run."""
    at_compile_time: bool = False
    """Whether `events` is instead the total of set-up and warm-up."""
    listens_to_more: bool = False
    same_code: set[str] = field(default_factory=set)
    """The states whose figures say nothing about the sides, because they used none of their source."""
    uncompared: set[str] = field(default_factory=set)
    """States of a gate that are measured on the head alone."""
    calls: dict[str, dict[str, float]] = field(default_factory=dict)
    """How often a step calls each function that a torch patch changed."""
    packages: dict[str, dict[str, str]] = field(default_factory=dict)
    """For each side, where each package of its source was loaded from."""
    growth: dict[str, list[dict[str, Growth]]] = field(default_factory=dict)
    """Each look at memory, which used fresh processes, with what it found on each side."""
    synchronizing: dict[tuple[str, str], Synchronizing] = field(default_factory=dict)
    """How a step waits for its device, for each side and state."""
    cycles: list[Cycle] = field(default_factory=list)
    """The head's stays in `active`. The workload was set up during the first."""
    event_shares: dict[str, list[float]] = field(default_factory=dict)
    """The share of the head's step that its events took, in each process that clocked them."""
    causes: dict[str, list[Cause]] = field(default_factory=dict)
    compilations: dict[tuple[str, str], Compilation] = field(default_factory=dict)
    """What `torch.compile` did, for each side and state."""
    compilations_afterwards: dict[str, Compilation] = field(default_factory=dict)
    """For each side, what it did once `active` had been left."""
    can_leave_active: bool = False
    """Whether the feature is one that a process should be able to stop and go on without."""
    programs: dict[str, list[list[ProgramRun]]] = field(default_factory=dict)
    """Each replicate of whole programs, with one for each side."""
    program_steps: dict[str, int] = field(default_factory=dict)
    """The steps that each of those programs takes."""
    programs_import_torch: bool = False
    state_after_active: str | None = None
    """The state in which a process can go on once it has left `active`, if there is one."""
    in_doubt: set[str] = field(default_factory=set)
    """The quantities that asked for more replicates at the latest look."""
    only_tops_up: bool = False
    """Whether every row was decided at that look, and more replicates are run only in case some processes are slow."""
    metric: Metric = "time"
    seconds_per_step: dict[tuple[str, str], float] = field(default_factory=dict)
    """What a step took in the dry run of each side and state."""
    aside_per_step: dict[tuple[str, str], float] = field(default_factory=dict)
    """The part of that which went to a set-up off the clock."""
    long_runs: dict[Question, list[list[LongRun]]] = field(default_factory=dict)
    fading: set[str] = field(default_factory=set)
    """States whose later steps do next to nothing, on either side."""
    first_steps: list[Replicate] = field(default_factory=list)
    """Replicates of the first step alone, which a gate takes of those states."""
    horizon_share: float = 1
    """The share of the horizon that the long runs had time for."""
    most_steps: int | None = None
    """The longest run that the workload has input for, once it has run out."""
    runs_to_its_end: bool = False
    """Whether the workload is a script that has been seen to end within the horizon."""
    runs_collide: bool = False
    """Whether two long runs broke when they ran at the same time."""
    seconds_in_replicates: float = 0
    seconds_in_first_steps: float = 0
    seconds_in_long_runs: float = 0
    seconds_in_programs: float = 0

    def drop(self, states: tuple[str, ...], why: Unmeasured) -> None:
        for state in states:
            self.unmeasured.setdefault(state, why)

    def warn(self, states: tuple[str, ...], *warnings: str) -> None:
        for state in states:
            self.warnings[state] = list(dict.fromkeys([*self.warnings.get(state, []), *map(redaction.hide, warnings)]))

    def alive(self, states: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(state for state in states if state not in self.unmeasured)
