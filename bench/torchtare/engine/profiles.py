"""Profiles both sides of a slower row, in processes that are never timed. A profile never decides a result."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from torchtare.engine.lineup import Lineup
from torchtare.engine.programs import Member, Program, ProgramFailed
from torchtare.engine.series import Series
from torchtare.errors import SetupError, in_one_line
from torchtare.model import protocol
from torchtare.model.profiles import Cause, Profile
from torchtare.model.samples import Process, cost
from torchtare.process.launcher import Hung, hung
from torchtare.stats import causes

_Profiles = list[list[Profile]]
"""One round: the profile of each rank, for the base and then for the head."""

NOT_IN_A_PROFILE = "a profile does not show its cost, which may come from another thread or process, or by the clock"
_LIMIT_SECONDS, _LIMIT_TURNS = 10.0, 10
"""Profiling a row may take the longer of these two. Set-up and warm-up have the case's timeout instead."""
_SECONDS_TO_END_WORKERS = 0.5
_FEWEST_ROUNDS, _MOST_ROUNDS = 2, 8
_CHEAP_SECONDS = 0.3
"""Rounds that take less than this in all are not worth saving."""
_SLOWDOWN_UNDER_A_PROFILER = 10
_LEAST_SHARE_TO_EXPLAIN, _TIMES_WHAT_THREADS_TOOK = 0.1, 3
_FUNCTIONS_TURN_SECONDS, _OPERATORS_TURN_SECONDS = 0.02, 0.004
"""The turn of torch's profiler is shorter, because its profile takes far longer to read than to record."""


def explain(lineup: Lineup, series: Series, state: str, added: float) -> None:
    """Notes what grew in a row whose head adds so many seconds to a step. If that fails, the row gets a warning."""
    measurement, keys, change = lineup.measurement, lineup.measurement.keys(state), series.change(state)
    if lineup.room_for == 1:
        where = "the GPU has" if lineup.group.name.device == "cuda" else "there is"
        measurement.warn((state,), f"it was not profiled: {where} no room for both sides at once")
        return
    head, base = (measurement.programs[key] for key in keys)
    old, new = base.setup.side, head.setup.side
    if measurement.metric != "time" and change:
        added = head.pace.seconds * (1 - 1 / change.interval.estimate)
    slowdown = causes.Slowdown(added, old.launch.python != new.launch.python or old.overlay != new.overlay)
    long = series.trials(*keys, kind="long") if change and change.is_long else []
    steps = steps_to_meet_the_cost(*(long[0].processes[key] for key in keys)) if long else None
    profiling = Profiling(base, head, slowdown, steps)
    try:
        for found in profiling.run():
            measurement.causes[state] = found
    except (ProgramFailed, SetupError) as broken:
        error = broken.error if isinstance(broken, ProgramFailed) else broken
        what = "its operators were" if state in measurement.causes else "it was"
        why = "that takes too long" if isinstance(error, Hung) else in_one_line(error)
        measurement.warn((state,), f"{what} not profiled: {why}")
    # Such a profile must not blame whatever small thing it finds in place of a cost that it did not meet.
    largest = max((cause.seconds or 0 for cause in measurement.causes.get(state, [])), default=0)
    least = max(_LEAST_SHARE_TO_EXPLAIN * added, _TIMES_WHAT_THREADS_TOOK * profiling.displaced)
    if long and state in measurement.causes and largest < least:
        del measurement.causes[state]
        measurement.warn((state,), NOT_IN_A_PROFILE)


def steps_to_meet_the_cost(head: Process, base: Process) -> int:
    """The first steps of a long trial that hold half of what the head added in it."""
    rounds = list(zip(head.slices, base.slices, strict=False))
    added = list(itertools.accumulate(cost(over) - cost(under) for over, under in rounds))
    last = next((index for index, so_far in enumerate(added) if so_far >= added[-1] / 2), 0)
    return sum(piece.steps for piece, _ in rounds[: last + 1])


@dataclass
class Profiling:
    """Takes rounds of profiles of one row, until they show the cause or the limit is near."""

    base: Program
    head: Program
    slowdown: causes.Slowdown
    steps: int | None = None
    """For a cost that comes late or seldom, the steps that one profile has to cover."""
    now: Callable[[], float] = time.monotonic
    displaced: float = 0
    """The most seconds that other threads took from a step of the head, beyond what they took from the base's."""

    def run(self) -> Iterator[list[Cause]]:
        """Yields the causes so far after each profiler. Raises ProgramFailed, also when the limit is reached."""
        pace = self.head.pace
        if self.steps or self.head.setup.group.first_step:
            yield self._rounds(lambda _: self._in_fresh_processes(self.steps or 1), [], self._end(1), fewest=1)
            return
        steps = pace.steps_in(_FUNCTIONS_TURN_SECONDS)
        with self._ready() as both:
            end = self._end(steps)

            def in_turns(request: protocol.Request[list[Profile]]) -> Callable[[int], _Profiles]:
                def take(number: int) -> _Profiles:
                    order = -1 if number % 2 else 1  # A drift in the machine's speed then favours neither side.
                    return [each.ask(request, max(end - self.now(), 0.001)) for each in both[::order]][::order]

                return take

            yield (found := self._rounds(in_turns(protocol.ProfileFunctions(steps, self._roots())), [], end))
            if end - self.now() < 4 * steps * pace.seconds:
                raise ProgramFailed(self.head, hung(end - self.now()))
            in_turns(protocol.ProfileOperators(pace.period))(0)  # The first use is slow, and may recompile.
            operators = protocol.ProfileOperators(pace.steps_in(_OPERATORS_TURN_SECONDS))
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
            base, head = take(len(taken))
            taken.append(
                [[each.times(self.base.scale) for each in base], [each.times(self.head.scale) for each in head]]
            )
            self.displaced = max(self.displaced, *(b.displaced - a.displaced for a, b in zip(*taken[-1], strict=False)))
            spent = self.now() - began
            is_last = len(taken) == _MOST_ROUNDS or spent * (1 + 1 / len(taken)) >= (end - began) / 2
            if not is_last and (len(taken) < fewest or (spent < _CHEAP_SECONDS and len(taken) < causes.FULL_ROUNDS)):
                continue
            ranks = list(zip(*(zip(*pair, strict=False) for pair in taken), strict=True))
            found = causes.of_ranks(ranks, known, self.slowdown)
            if is_last or causes.account_for(found, self.slowdown):
                return found

    def _in_fresh_processes(self, steps: int) -> _Profiles:
        """A process has only one first step, and meets a late cost only once. That takes long, so both go at once."""
        seconds = steps * (self.head.pace.seconds + self.slowdown.seconds)
        request, timeout = protocol.ProfileFunctions(steps, self._roots()), self.head.setup.group.timeout
        context, found = self.head.setup.context, [each.inspection for each in (self.base, self.head)]
        wanted = (
            min(2, context.lanes)
            * all(each.only_computes and not each.io_in_steps for each in found)
            * bool(self.steps)
        )
        with (
            self._ready() as both,
            context.launcher.borrow_cores(context.cores, [], wanted * bool(self.head.setup.cores)) as cores,
        ):
            for each, core in zip(both, cores, strict=False):
                each.worker.move_to([core])
            with ThreadPoolExecutor(len(cores) or 1) as threads:
                try:
                    return list(
                        threads.map(
                            lambda each: each.ask(request, _SLOWDOWN_UNDER_A_PROFILER * seconds + timeout), both
                        )
                    )
                except KeyboardInterrupt:
                    context.launcher.interrupt()
                    raise

    @contextlib.contextmanager
    def _ready(self) -> Iterator[Sequence[Member]]:
        """Yields the base and the head, set up and warm. They are on the same cores, since cores differ in speed."""
        cores = self.head.setup.cores
        with self.base.started(cores) as base, self.head.started(cores) as head:
            for each in (base, head):
                each.ask(protocol.CollectLikeAProgram(copies_pages=bool(self.steps)))
                each.set_up()
                if not self.head.setup.group.first_step:
                    each.warm_up()
            yield base, head

    def _roots(self) -> tuple[str, ...]:
        """The folders that hold the head's code under test."""
        side, files = self.head.setup.side, self.head.setup.group.named_files
        return tuple(str(root) for root in (side.overlay, side.root, *(file.parent for file in files)) if root)
