"""Profiles both sides of a row in turns, in processes that are never timed."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from torchtare.errors import SetupError, in_one_line
from torchtare.model import protocol
from torchtare.model.profiles import Cause, Profile
from torchtare.process.launcher import Hung, hung
from torchtare.sampling import lanes, pacing
from torchtare.sampling.participants import Participant, ParticipantFailed
from torchtare.stats import causes
from torchtare.stats.intervals import Risk
from torchtare.stats.series import Series
from torchtare.verify import dry_run
from torchtare.verify.lineup import Lineup

T = TypeVar("T")
_Profiles = list[list[Profile]]
"""One round: the profile of each rank, for the base and then for the head."""

_LIMIT_SECONDS, _LIMIT_TURNS = 10.0, 10
"""Profiling a row may take the longer of these two. Set-up and warm-up have the case's timeout instead."""
_SECONDS_TO_END_WORKERS = 0.5
_FEWEST_ROUNDS, _MOST_ROUNDS = 2, 8
_CHEAP_SECONDS = 0.3
"""Rounds that take less than this in all are not worth saving."""
_SLOWDOWN_UNDER_A_PROFILER = 10
_LEAST_SHARE_TO_EXPLAIN = 0.1
ONLY_IN_LONG_RUNS = (
    "a profile of a few steps does not show its cost, which comes late, seldom or from another thread or process"
)
_FUNCTIONS_TURN_SECONDS, _OPERATORS_TURN_SECONDS = 0.02, 0.004
"""The turn of torch's profiler is shorter, because its profile takes far longer to read than to record."""


def explain(lineup: Lineup, state: str, added_in_long_runs: float | None = None) -> None:
    """Note what grew in a row that was compared. If that fails, the row gets a warning and keeps its verdict.

    `added_in_long_runs` is the seconds that the head adds to a step, where long runs gave that figure. A profile of
    a few steps may well miss such a cost, and must not blame whatever small thing it finds in its place.
    """
    measurement, group, (head, base) = lineup.measurement, lineup.group, lineup.participants((state,))
    if lineup.gpu_capacity and lineup.gpu_capacity.most < 2:
        measurement.warn((state,), "it was not profiled: the GPU has no room for both sides at once")
        return
    overlap = dry_run.can_overlap([lineup.dry_runs[base], lineup.dry_runs[head]], group.timeout)
    slowdown = _slowdown(lineup, base, head)
    try:
        for found in Profiling(base, head, slowdown, overlap, collects=added_in_long_runs is not None).run():
            measurement.causes[state] = found
    except (ParticipantFailed, SetupError) as broken:
        error = broken.error if isinstance(broken, ParticipantFailed) else broken
        what = "its operators were" if state in measurement.causes else "it was"
        why = "that takes too long" if isinstance(error, Hung) else in_one_line(error)
        measurement.warn((state,), f"{what} not profiled: {why}")
    largest = max((cause.seconds or 0 for cause in measurement.causes.get(state, [])), default=0)
    if state in measurement.causes and largest < _LEAST_SHARE_TO_EXPLAIN * (added_in_long_runs or 0):
        del measurement.causes[state]
        measurement.warn((state,), ONLY_IN_LONG_RUNS)


def _slowdown(lineup: Lineup, base: Participant, head: Participant) -> causes.Slowdown:
    # Only the estimate of the change is used, and that is the same at any confidence.
    change = Series(lineup.group, lineup.measurement, Risk.of(0.95, 1)).change(head.state)
    share = 1 - 1 / change.of_steps.estimate if change else 0
    old, new = base.setup.side, head.setup.side
    differ = old.launch.python != new.launch.python or old.overlay != new.overlay
    return causes.Slowdown(max(0, share) * head.pace.timed_seconds, differ)


@dataclass
class Profiling:
    """Takes rounds of profiles of one row, until they show the cause or the limit is near."""

    base: Participant
    head: Participant
    slowdown: causes.Slowdown
    overlap: bool = False
    """Whether the two sides may run at the same time."""
    collects: bool = False
    """Whether the garbage collector has to see the whole heap, as it does in a long run."""
    now: Callable[[], float] = time.monotonic

    def run(self) -> Iterator[list[Cause]]:
        """Yields the causes so far after each profiler. Raises ParticipantFailed, also when the limit is reached."""
        if self.head.setup.group.first_step:
            yield self._rounds(lambda _: self._first_steps(), [], self._end(1), fewest=1)
            return
        pace, rhythm = self.head.pace, self.head.setup.rhythm
        steps = pace.stretch(_FUNCTIONS_TURN_SECONDS, rhythm)
        with self._ready(pacing.warm_up(pace, rhythm, 1)) as (started, cores):
            for each in started if len(cores) > 1 else ():
                each.run_freely_on(cores[0])  # Two cores differ in speed, so the sides take their turns on one.
            end = self._end(steps)

            def in_turns(request: protocol.Request[list[Profile]]) -> Callable[[int], _Profiles]:
                def take(number: int) -> _Profiles:
                    order = -1 if number % 2 else 1  # A drift in the machine's speed then favours neither side.
                    return [each.ask(request, max(end - self.now(), 0.001)) for each in started[::order]][::order]

                return take

            yield (found := self._rounds(in_turns(protocol.ProfileFunctions(steps, self._roots())), [], end))
            if end - self.now() < 4 * steps * pace.seconds:
                raise ParticipantFailed(self.head, hung(end - self.now()))
            in_turns(protocol.ProfileOperators(rhythm.whole(1)))(0)  # The first use is slow, and may recompile.
            operators = protocol.ProfileOperators(pace.stretch(_OPERATORS_TURN_SECONDS, rhythm))
            yield self._rounds(in_turns(operators), found, end, fewest=1 if found else _FEWEST_ROUNDS)

    def _end(self, steps_in_a_turn: int) -> float:
        limit = max(_LIMIT_SECONDS, _LIMIT_TURNS * steps_in_a_turn * self.head.pace.seconds)
        return self.now() + limit - _SECONDS_TO_END_WORKERS

    def _rounds(
        self, take: Callable[[int], _Profiles], known: list[Cause], end: float, fewest: int = _FEWEST_ROUNDS
    ) -> list[Cause]:
        """Returns the leading causes. Half of the remaining time is left to whatever follows."""
        taken: list[_Profiles] = []
        began = self.now()
        while True:
            taken.append(take(len(taken)))
            spent = self.now() - began
            is_last = len(taken) == _MOST_ROUNDS or spent * (1 + 1 / len(taken)) >= (end - began) / 2
            if not is_last and (len(taken) < fewest or (spent < _CHEAP_SECONDS and len(taken) < causes.FULL_ROUNDS)):
                continue
            found = known
            for rank in zip(*(zip(*pair, strict=True) for pair in taken), strict=True):
                found = causes.leading(found + causes.between(rank, found, self.slowdown))
            if is_last or causes.account_for(found, self.slowdown):
                return found

    def _first_steps(self) -> _Profiles:
        """A process has only one first step, so each round starts two processes."""
        request = protocol.ProfileFunctions(1, self._roots())
        timeout = _SLOWDOWN_UNDER_A_PROFILER * self.head.pace.seconds + self.head.setup.group.timeout
        with self._ready(()) as (started, cores):
            return self._for_both(lambda each: each.ask(request, timeout), started, cores)

    @contextlib.contextmanager
    def _ready(self, warm_up: Sequence[int]) -> Iterator[tuple[list[Participant], list[list[int]]]]:
        """Yields the base and the head, set up and warm, with the cores of the one or two lanes that they are on."""

        def get_ready(each: Participant) -> None:
            if self.collects:
                each.ask(protocol.CollectLikeAProgram())
            each.get_ready(warm_up)

        with contextlib.ExitStack() as stack:
            cores = stack.enter_context(lanes.opened(self.head.setup, 2 if self.overlap else 1))
            started = [
                stack.enter_context(self.base.started(cores[0])),
                stack.enter_context(self.head.started(cores[-1])),
            ]
            self._for_both(get_ready, started, cores)
            yield started, cores

    def _for_both(
        self, task: Callable[[Participant], T], started: list[Participant], cores: list[list[int]]
    ) -> list[T]:
        if len(cores) == 1:
            return list(map(task, started))
        launcher = self.head.setup.context.launcher
        outcomes = lanes.side_by_side(lambda lane: task(started[cores.index(list(lane))]), cores, launcher)
        return [outcome.result() for outcome in outcomes]

    def _roots(self) -> tuple[str, ...]:
        """The folders that hold the head's code under test."""
        side, files = self.head.setup.side, self.head.setup.group.named_files
        return tuple(str(root) for root in (side.overlay, side.root, *(file.parent for file in files)) if root)
