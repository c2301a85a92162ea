"""What measuring yields, before any statistics. Times are in nanoseconds."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from torchtare.model.plan import Metric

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
    lead_steps: int = 0
    lead: int = 0
    usage: Usage | None = None
    """It is None where the scheduler's account cannot explain the wall time, as with a GPU or a child process."""
    tail: int = 0
    """Only stored records of method 2 and earlier have `lead` and `tail`: the times of `lead_steps` at each end."""
    instructions: int | None = None
    """The count of instructions. A slice that has one was not timed."""
    aside: int = 0
    """The time of the set-ups before the steps, which is no part of `wall`."""


def elapsed(piece: Slice) -> int:
    """The nanoseconds to allow for such a slice, which include any set-up before each step."""
    return cost(piece) + piece.aside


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


class Habits(NamedTuple):
    """What a process has done since it was last asked."""

    used_io: bool
    """Whether it changed a file, or used a socket or another program."""
    read_a_clock: bool


class ModuleImport(NamedTuple):
    importer: str | None
    """The module whose own import asked for it."""
    nanoseconds: int
    """Its time without that of the modules that it loaded."""


@dataclass
class WholeProgram:
    """A process that imported everything for itself. One that ran only for its start-up has no further figures."""

    start_up: int
    imports: dict[str, ModuleImport]
    step: float | None = None
    peak_memory: int | None = None
    peak_gpu_memory: int | None = None


Key = tuple[str, str]
"""A side and a state."""


@dataclass
class Process:
    """The samples of one process of a trial. They are stored as they are, like the classes of `model/results.py`."""

    side: str
    state: str
    slices: list[Slice]
    """Its timed steps, with one slice for each round."""
    events: int | None = None
    spread: Spread | None = None
    afterwards: list[Slice] = field(default_factory=list)
    """The rounds that measure the residue. The process that left `active` has them, and so has its control."""
    hosts: list[Host] = field(default_factory=list)
    """The host's own time, for each rank."""
    device: list[int] = field(default_factory=list)
    """The GPU's own time for each of some steps."""
    first: Slice | None = None
    event_share: float | None = None
    """The share of a step that the feature's events took, clocked where they stand."""
    program: WholeProgram | None = None
    wind_down: int | None = None
    """The time to stop the feature, clean the workload up, wait for threads and run the exit handlers."""
    teardown: int | None = None
    """The time from then to the end of the process. A long trial lacks it only if the process never ended."""
    took_turns: bool = False
    """Whether the clock ran on while other processes of the trial had its core."""
    is_whole: bool = False
    """Whether it is a program that ran to its own end."""
    scale: float = 1
    """What the time of its step is multiplied by, where the programs put different numbers of samples through one."""
    generation: int | None = None
    """Processes with the same number were forked from the same parents, and count as one trial."""

    @property
    def steps(self) -> int:
        return sum(piece.steps for piece in self.slices)

    def per_step(self, metric: Metric) -> float | None:
        """The mean, in seconds or instructions. A median would lose a flush that comes once in many steps."""
        if not self.slices or (self.slices[0].instructions is None) != (metric == "time"):
            return None
        return max(1e-9, sum(each.instructions or cost(each) / 1e9 for each in self.slices)) * self.scale / self.steps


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
    is_unreached: bool = False
    is_same_code: bool = False
    """Whether an unreached row was seen to run none of the sides' source."""


Stage = Literal["start_up", "verifying", "replicates", "long_runs", "profiling", "other"]
"""What a command spends its time on. The three after the first are inspections, short trials and long trials."""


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
