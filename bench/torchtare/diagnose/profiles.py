"""Profiles both sides of a row in turns, in processes that are never timed."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from torchtare.errors import SetupError
from torchtare.model import protocol
from torchtare.model.profiles import Profile
from torchtare.process.launcher import Hung, in_one_line
from torchtare.sampling import pacing
from torchtare.sampling.participants import Participant, ParticipantFailed
from torchtare.stats import causes
from torchtare.verify.lineup import Lineup

T = TypeVar("T")

LIMIT_SECONDS = 10.0
"""The most that profiling one row may take, set-up included."""
_SECONDS_TO_END_WORKERS = 0.5
_MOST_ROUNDS = 5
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
    measurement, (head, base) = lineup.measurement, lineup.participants((state,))
    side, group = head.setup.side, lineup.group
    roots = [str(root) for root in (side.overlay, side.root, *(file.parent for file in group.named_files)) if root]
    try:
        for rounds in profiled(base, head, roots, collects=added_in_long_runs is not None):
            known = measurement.causes.get(state, [])
            measurement.causes[state] = causes.leading(known + causes.between(rounds, known))
    except (ParticipantFailed, SetupError) as broken:
        error = broken.error if isinstance(broken, ParticipantFailed) else broken
        what = "its operators were" if state in measurement.causes else "it was"
        why = f"that takes over {LIMIT_SECONDS:g} s" if isinstance(error, Hung) else in_one_line(error)
        measurement.warn((state,), f"{what} not profiled: {why}")
    largest = max((cause.seconds or 0 for cause in measurement.causes.get(state, [])), default=0)
    if state in measurement.causes and largest < _LEAST_SHARE_TO_EXPLAIN * (added_in_long_runs or 0):
        del measurement.causes[state]
        measurement.warn((state,), ONLY_IN_LONG_RUNS)


def profiled(
    base: Participant,
    head: Participant,
    roots: Sequence[str],
    now: Callable[[], float] = time.monotonic,
    *,
    collects: bool = False,
) -> Iterator[list[causes.Round]]:
    """Yields the rounds of each profiler and rank. Raises ParticipantFailed, also when the limit is reached."""
    end, rhythm, first_step = (
        now() + LIMIT_SECONDS - _SECONDS_TO_END_WORKERS,
        head.setup.rhythm,
        head.setup.group.first_step,
    )

    def ask(participant: Participant, request: protocol.Request[T]) -> T:
        return participant.ask(request, max(end - now(), 0.001))

    def rounds(most: int, request: protocol.Request[list[Profile]]) -> Iterator[list[causes.Round]]:
        """Take up to so many, and leave half of the remaining time to whatever follows."""
        found: list[list[list[Profile]]] = []
        began = now()
        while not found or (len(found) < most and (now() - began) * (1 + 1 / len(found)) < (end - began) / 2):
            found.append([ask(each, request) for each in started])
        return (list(rank) for rank in zip(*(zip(*pair, strict=True) for pair in found), strict=True))

    with contextlib.ExitStack() as stack:
        started = [stack.enter_context(each.started(head.setup.cores)) for each in (base, head)]
        for each in started:
            if collects:
                ask(each, protocol.CollectLikeAProgram())
            ask(each, protocol.SetUp(each.setup.job, (each.runs_as,)))
            for steps in () if first_step else pacing.warm_up(head.pace, rhythm, 1):
                ask(each, protocol.TimeSteps(steps))
        if first_step:
            yield from rounds(1, protocol.ProfileFunctions(1, tuple(roots)))
            return
        steps = head.pace.stretch(_FUNCTIONS_TURN_SECONDS, rhythm)
        yield from rounds(_MOST_ROUNDS, protocol.ProfileFunctions(steps, tuple(roots)))
        rounds(1, protocol.ProfileOperators(rhythm.whole(1)))  # The first use is slow, and may recompile the step.
        yield from rounds(_MOST_ROUNDS, protocol.ProfileOperators(head.pace.stretch(_OPERATORS_TURN_SECONDS, rhythm)))
