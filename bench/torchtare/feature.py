"""Defines `Feature`, `Skip` and `with_setup`, on which a suite's Python code builds."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

from torchtare.model.jobs import Launch
from torchtare.model.traces import Entry

T = TypeVar("T")
Step = Callable[[], object]
EventClock = Callable[[Step, bool], int]
"""Runs steps with the events dropped or kept, and returns the nanoseconds spent at the places where they stand."""


class Skip(Exception):
    """Raised by a feature or a workload, with the reason, to skip its rows."""


@dataclass(frozen=True)
class StepWithSetUp:
    step: Callable[[Any], object]
    set_up: Callable[[], Any]


def with_setup(step: Callable[[T], object], setup: Callable[[], T]) -> object:
    """Makes a step that may use up its input, for a workload to return or yield.

    `setup` is called before each step, off the clock, and `step` is given what it returns.
    """
    if not (callable(step) and callable(setup)):
        raise TypeError("with_setup takes two functions: the step, and the set-up whose result the step is given")
    return StepWithSetUp(step, setup)


class Feature:
    """One piece of instrumentation.

    A state is a method that returns a context manager. Define `absent` (taken out) and `active`
    (recording) as the feature has them. `idle` is the code as it stands, unless it is overridden
    or set to None. Every process makes its own instance, and another
    when it moves on from `active` to see what that left behind.
    """

    period = 1
    """The number of steps after which a recurring cost repeats.

    Warm-up, verification and timing cover whole periods.
    """

    def idle(self) -> AbstractContextManager[object]:
        """The state in which the instrumentation is in the code and nothing listens to it."""
        return nullcontext()

    def events(self) -> int:
        """How many events this process has recorded so far. Called only inside `active`."""
        raise NotImplementedError(f"{type(self).__name__} needs an events() method to prove that it fired")

    def drain(self) -> None:
        """Empty buffers between timings, inside `active`. `events` must keep its total."""

    def wrap(self, step: Step) -> Step:
        """Return the step to time in the current state."""
        return step

    # The rest serves the built-in features and may change in any release.

    _prepared: Any = None
    """What `_prepare` returned. It is set in every process that starts after that call."""

    _listens_to_more = False
    """Whether `active` records more than the events it counts, so that it has no cost per event."""

    _fires_on = ""
    """Describes what a workload must do to cause an event, for the message shown when there is none."""

    _needs_cuda = False
    """Whether its rows on any other device are skipped."""

    _can_stop = True
    """Whether a process can leave `active` and go on as if it had not entered it."""

    _runs_the_profiler = False
    """Whether `active`, or counting its events, takes torch's profiler, of which a process has only one."""

    _witness: str | None = "active"
    """The state whose events prove that the feature fires."""

    def _clocked_states(self) -> tuple[str, ...]:
        """Returns the states in which `_clocked` works."""
        return ()

    def _clocked(self) -> AbstractContextManager[EventClock]:
        """Returns a context in which the current state's events can be clocked. No timed step runs in it."""
        raise NotImplementedError

    def _listener(self) -> AbstractContextManager[object] | None:
        """Returns a context that `events` needs but that would distort a timing. It is entered only to verify."""
        return None

    def _entries(self, step: Step) -> list[Entry] | None:
        """Runs a step and returns what it recorded, or returns None without running it to have a profile used."""
        return None

    def _launches(self) -> dict[str, Launch | str]:
        """Maps each state to what its process needs before torch is imported, or to why the state is unavailable."""
        return {}

    def _builds(self) -> bool:
        return type(self)._prepare is not Feature._prepare

    def _prepare(self) -> Any:
        """Builds, untimed, whatever depends on the steps that this process just ran. Returns plain data."""

    def _notes(self, state: str, step: Step) -> list[str]:
        """Returns notes to show with this state's row. It is never called in a process that is timed."""
        return []
