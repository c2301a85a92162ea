"""The requests that the controller sends to a worker.

A request's type parameter is the type of its answer. A worker of several ranks gives one answer for each rank, and
the request's `join` makes one of them. The slowest rank decides a time, and the busiest decides a count.
"""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

from torchtare.model import requests
from torchtare.model.jobs import (
    Compilation,
    FeatureSource,
    Imports,
    Interpreter,
    Job,
    Load,
    Loaded,
    Reference,
    Rendezvous,
    Signature,
    Survey,
    Variables,
    Watched,
)
from torchtare.model.pieces import Call, TrainingState
from torchtare.model.profiles import Profile
from torchtare.model.requests import Reply as Reply
from torchtare.model.requests import Request as Request
from torchtare.model.samples import ClockedRound, Habits, Host, ModuleImport, SkippedWork, Slice, Synchronizing
from torchtare.model.traces import Entry
from torchtare.model.workloads import AsvBenchmark, Command, Found, PytestTest

T = TypeVar("T")


@dataclass(frozen=True)
class At(Request[T]):
    """Wait until an instant of the monotonic clock, and then carry out another request."""

    instant: float
    request: Request[T]

    def join(self, answers: list[T]) -> T:
        return self.request.join(answers)


# These need no workload.


@dataclass(frozen=True)
class DescribeInterpreter(requests.SameOnEveryRank[Interpreter]):
    with_gpu: bool


@dataclass(frozen=True)
class CompareOutputs(Request[str | None]):
    """Say how the outputs that two `FirstStep` requests saved differ, if they do."""

    expected: str
    actual: str

    def join(self, answers: list[str | None]) -> str | None:
        return next(filter(None, answers), None)


@dataclass(frozen=True)
class EnterSide(requests.SameOnEveryRank[None]):
    """Put a side's code on the import path."""

    imports: Imports


@dataclass(frozen=True)
class UseEmptyCaches(requests.SameOnEveryRank[None]):
    """Keep the compiler's caches in this folder."""

    folder: str


@dataclass(frozen=True)
class ReadSignature(requests.SameOnEveryRank[Signature]):
    reference: Reference


@dataclass(frozen=True)
class Collect(requests.SameOnEveryRank[list[Found]]):
    workloads: PytestTest | AsvBenchmark


@dataclass(frozen=True)
class SurveyCommand(requests.SameOnEveryRank[Variables | None]):
    """The answer is what the program sets before it imports torch, or None if no fork can stand in for it."""

    command: Command


@dataclass(frozen=True)
class SurveyFeature(requests.SameOnEveryRank[Survey]):
    source: FeatureSource


@dataclass(frozen=True)
class WatchHabits(requests.SameOnEveryRank[None]):
    """Begin to note what `ReadHabits` and `ReadCompilation` give. It slows the process, which must never be timed."""

    compiles: bool
    """Whether to watch `torch.compile` even if that means importing it."""


@dataclass(frozen=True)
class WatchImports(requests.SameOnEveryRank[None]):
    """Begin to time each import. `ReadImports` ends that."""

    with_torch: bool
    """Whether the parent's `import torch` is added."""


# These set the workload up, change its state and end it.


@dataclass(frozen=True)
class SetUp(Request[int]):
    """Enter the states from the outside in, and set the workload up in the last. The answer is the nanoseconds."""

    job: Job
    states: tuple[str, ...]

    def for_rank(self, rank: int, rendezvous: Rendezvous) -> "SetUp":
        return replace(self, job=replace(self.job, rank=rank, rendezvous=rendezvous))

    def join(self, answers: list[int]) -> int:
        return max(answers)


class BuildFeature(requests.OneForEachRank[Any]):
    """Have the feature build what depends on the steps so far. The answer goes into `Job.prepared`."""


class LeaveState(Request[tuple[int, int]]):
    """The answer is the nanoseconds that the state took to enter, and those that it took to leave."""

    def join(self, answers: list[tuple[int, int]]) -> tuple[int, int]:
        return max(enter for enter, _ in answers), max(leave for _, leave in answers)


@dataclass(frozen=True)
class EnterState(requests.TrueOnAnyRank):
    """Go on after `LeaveState`. The answer is whether the workload had to be set up again."""

    state: str


class CleanUp(requests.SameOnEveryRank[None]):
    """Run the workload's clean-up and leave the state, so that an error in either is seen."""


# These make a worker live and end as a program does.


@dataclass(frozen=True)
class CollectLikeAProgram(requests.SameOnEveryRank[None]):
    """Let the garbage collector see the objects that were inherited from the parent, as it does in a program."""

    copies_pages: bool
    """Whether to copy their pages now. A program has its own, so its first full collection never pays for that."""


@dataclass(frozen=True)
class ContinueProgram(Request[tuple[Slice, list[int]]]):
    """Run more steps, with nobody to drain the feature's buffers. The answer has each step's time, if asked for.

    The work that other threads have done since the last such request is billed too. A program that reaches its
    end runs fewer steps than it was asked for, and what it did after the last is billed to `StopFeature`.
    """

    is_timed = True
    steps: int
    clock_each: bool

    def join(self, answers: list[tuple[Slice, list[int]]]) -> tuple[Slice, list[int]]:
        pieces, step_times = zip(*answers, strict=True)
        return TimeSteps(self.steps).join(list(pieces)), list(map(max, *step_times))


class StopFeature(requests.SlowestRank):
    """Time the workload's clean-up and the end of the state."""


class RunExitHandlers(requests.SlowestRank):
    """Time what Python does first when a program ends: it waits for threads, calls `atexit` and drops its objects."""


class Exit(requests.SameOnEveryRank[None]):
    """Let the interpreter end in the normal way. No handler is called, and no answer comes."""


# These run steps.


@dataclass(frozen=True)
class FirstStep(requests.SlowestRank):
    output: str | None = None
    """The folder in which to save what the step returns."""


@dataclass(frozen=True)
class TimeSteps(requests.SlowestRank):
    """Run steps, and then let the feature drain its buffers."""

    steps: int


@dataclass(frozen=True)
class TimeEachStep(Request[list[int]]):
    is_timed = True
    steps: int

    def join(self, answers: list[list[int]]) -> list[int]:
        return list(map(max, *answers))


@dataclass(frozen=True)
class TimeHost(requests.OneForEachRank[Host]):
    is_timed = True
    steps: int


@dataclass(frozen=True)
class TimeDevice(Request[list[int]]):
    """The answer has the GPU's own nanoseconds for each step that it could run with no wait for the host."""

    is_timed = True
    steps: int
    seconds_per_step: float

    def join(self, answers: list[list[int]]) -> list[int]:
        return max(answers, key=lambda each: sum(each) / max(1, len(each))) if all(answers) else []


@dataclass(frozen=True)
class RunSteps(requests.SameOnEveryRank[None]):
    """Run steps as a program would, with nobody to drain the feature's buffers."""

    steps: int


@dataclass(frozen=True)
class RecordCalls(requests.SameOnEveryRank[list[int]]):
    """Run steps for an audit, and give the nanoseconds of each. There are fewer if the program ends."""

    steps: int


@dataclass(frozen=True)
class ReadCalls(requests.SameOnEveryRank[Call]):
    pass


@dataclass(frozen=True)
class ReadTraining(requests.OneForEachRank[TrainingState]):
    """Run steps, and sum up what training has then come to."""

    steps: int


@dataclass(frozen=True)
class CountInstructions(requests.SameOnEveryRank[Slice]):
    steps: int


@dataclass(frozen=True)
class CountSynchronizes(Request[Synchronizing]):
    steps: int
    seconds_per_step: float

    def join(self, answers: list[Synchronizing]) -> Synchronizing:
        return max(answers)


@dataclass(frozen=True)
class CountCalls(Request[dict[str, float]]):
    """The answer is how often a step calls each of the functions."""

    functions: tuple[Watched, ...]
    steps: int

    def join(self, answers: list[dict[str, float]]) -> dict[str, float]:
        return {name: max(calls[name] for calls in answers) for name in answers[0]}


@dataclass(frozen=True)
class FindSkippedWork(Request[SkippedWork]):
    """Trace the `first` steps of a fresh process, run `between` more, and compare them with the `later` ones."""

    first: int
    between: int
    later: int
    eagerly: bool
    """Whether to turn `torch.compile` off, since compiled code has no lines to trace."""

    def join(self, answers: list[SkippedWork]) -> SkippedWork:
        return SkippedWork(*map(max, *answers))


@dataclass(frozen=True)
class ClockEvents(requests.SameOnEveryRank[list[ClockedRound]]):
    """In each round, run so many steps with the feature's events and as many without them."""

    steps: int
    rounds: int


@dataclass(frozen=True)
class ProfileFunctions(requests.OneForEachRank[Profile]):
    is_timed = True
    steps: int
    roots: tuple[str, ...]
    """The folders that hold the code under test."""


@dataclass(frozen=True)
class ProfileOperators(requests.OneForEachRank[Profile]):
    is_timed = True
    steps: int


class TraceStep(requests.SameOnEveryRank[list[Entry]]):
    """Run one step and say what it recorded. A trace shows rank 0 alone."""


class ReadNotes(requests.OneForEachRank[str]):
    """Ask the feature what a reader of this state's row should know."""


# These read what the steps have left.


class CountEvents(requests.LargestCount):
    """The answer is the events since just before set-up, or None where they are not counted."""


class CountEventsByMember(Request[dict[str, int]]):
    """The answer is how many events each of the features that run together has recorded."""

    def join(self, answers: list[dict[str, int]]) -> dict[str, int]:
        return {name: max(counts[name] for counts in answers) for name in answers[0]}


class ReadPeakMemory(Request[tuple[int, int | None]]):
    """The answer is the most bytes that the process has held on the host, and on its GPU if it has one."""

    def join(self, answers: list[tuple[int, int | None]]) -> tuple[int, int | None]:
        return max(host for host, _ in answers), requests.LargestCount().join([gpu for _, gpu in answers])


class NoteBoundedQueues(requests.SameOnEveryRank[None]):
    """Note how long each bounded queue is."""


class DropQueuedItems(Request[float]):
    """Take out what the noted queues have gained. The answer is how many times that would fill them.

    It is 0 if none has changed in length. No step may follow.
    """

    def join(self, answers: list[float]) -> float:
        return max(answers)


class ReadMemory(requests.LargestCount):
    """The answer is the bytes in use over those at the first reading, or None where malloc does not tell."""


class ReadCompilation(requests.SameOnEveryRank[Compilation | None]):
    """The answer is None unless the compiler was watched and has been at work."""


class DescribeState(requests.SameOnEveryRank[tuple[bool, bool]]):
    """Ask whether the state records more than the events that it counts, and whether it can answer `ClockEvents`."""


class ReadHabits(Request[Habits]):
    def join(self, answers: list[Habits]) -> Habits:
        return Habits(*map(any, zip(*answers, strict=True)))


class ReadImports(Request[tuple[int, dict[str, ModuleImport]]]):
    """The answer is the nanoseconds of `import torch`, or 0 if that is not counted, and each import's own time."""

    def join(self, answers: list[tuple[int, dict[str, ModuleImport]]]) -> tuple[int, dict[str, ModuleImport]]:
        return max(answers, key=lambda each: sum(own.nanoseconds for own in each[1].values()))


class DescribeLoaded(Request[Loaded]):
    def join(self, answers: list[Loaded]) -> Loaded:
        return replace(
            answers[0],
            files={name: file for loaded in answers for name, file in loaded.files.items()},
            packages={name: where for loaded in answers for name, where in loaded.packages.items()},
            compiled=any(loaded.compiled for loaded in answers),
            memory=sum(loaded.memory for loaded in answers),
            gpu_free=min((loaded.gpu_free for loaded in answers if loaded.gpu_free is not None), default=None),
            processes=len(answers),
            loads=tuple(
                Load(sum(each.samples for each in step), sum(each.passes for each in step))
                for step in zip(*(loaded.loads for loaded in answers), strict=False)
            ),
            holds_a_lock=any(loaded.holds_a_lock for loaded in answers),
        )
