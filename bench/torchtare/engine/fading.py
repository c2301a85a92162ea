"""Notices a step that fades: its first calls use up its input or fill a cache, and later ones do next to nothing."""

import math

from torchtare.engine.pace import MIN_WARM_UP, Pace
from torchtare.engine.setup import Setup
from torchtare.model import protocol
from torchtare.model.samples import SkippedWork
from torchtare.process.launcher import Failed, Hung, Skipped

WARNING = (
    "the first steps do work that later ones skip, as when they use up their input or fill a cache, so the timed "
    "steps do next to nothing; make the input or clear the cache inside the step, or set 'measure: first_step'"
)
_FACTOR = 20
"""The skipped work has to be worth so many later steps."""
_LONGEST_FADED_STEP_SECONDS = 0.001
_LEAST_WARM_NANOSECONDS, _LEAST_COLD_NANOSECONDS = 100_000, 20_000_000
"""A line's first run also pays for page faults and for torch's set-up, so work that runs only once has to be large."""
_SETTLING_SECONDS, _TRACED_SECONDS, _MOST_TRACED_STEPS = 0.01, 0.05, 2000


def fades(setup: Setup, state: str, pace: Pace, first_step: int, *, compiled: bool) -> bool:
    """`first_step` is the nanoseconds that the inspection's first step took.

    Most slow first steps are only warming up, so the times merely say whether to trace the steps in a fresh process.
    """
    could_be = first_step >= max(_LEAST_WARM_NANOSECONDS, _FACTOR * pace.seconds * 1e9)
    if not could_be or setup.group.is_a_program or pace.seconds > _LONGEST_FADED_STEP_SECONDS:
        return False
    between = pace.warm_up + math.ceil(_SETTLING_SECONDS / pace.seconds)
    # Tracing is slow, so many later steps are searched for work that recurs only if a few have not shown it.
    many = min(_MOST_TRACED_STEPS, math.ceil(_TRACED_SECONDS / pace.seconds))
    return all(
        _skips_work(setup, state, protocol.FindSkippedWork(MIN_WARM_UP, between, later, eagerly=compiled))
        for later in (MIN_WARM_UP, pace.whole(many))
    )


def _skips_work(setup: Setup, state: str, request: protocol.FindSkippedWork) -> bool:
    try:
        with setup.opened(state) as worker:
            worker.ask(protocol.SetUp(setup.job, (state,)))
            found = worker.ask(request, 10 * setup.group.timeout)
            worker.ask(protocol.CleanUp())
    except Hung:
        raise
    except (Failed, Skipped):
        return False  # The step has passed its inspection, so it only cannot be traced, or cannot run uncompiled.
    return _is_most_of_the_work(found)


def _is_most_of_the_work(found: SkippedWork) -> bool:
    least = _FACTOR * found.later_step
    return found.warm >= max(least, _LEAST_WARM_NANOSECONDS) or found.cold >= max(least, _LEAST_COLD_NANOSECONDS)
