"""Profiles both sides of a row in turns, in processes that are never timed."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torchtare.errors import SetupError
from torchtare.model.profiles import Profile
from torchtare.model.samples import Measurement
from torchtare.process.workers import Answers, Failed, Hung, Skipped, in_one_line
from torchtare.sampling import pacing
from torchtare.sampling.participants import Member
from torchtare.sampling.setup import Setup
from torchtare.stats import causes

LIMIT = 10.0
"""The seconds that a row may take, set-up included."""
_MARGIN = 0.5
"""For ending the workers."""
_ROUNDS = 5
_FUNCTIONS_TURN, _OPERATORS_TURN = 0.02, 0.004
"""Seconds of steps. torch's profile takes far longer to read than to record."""


def explain(base: Member, head: Member, leader: Setup, measurement: Measurement) -> None:
    """What the first profiler found stands even if the second breaks."""
    side, group, state = leader.side, leader.group, head.state
    roots = [str(root) for root in (side.overlay, side.root, *(file.parent for file in group.named_files)) if root]
    try:
        for rounds in profiled(base, head, leader.rhythm, roots, first_step=group.first_step):
            known = measurement.causes.get(state, [])
            measurement.causes[state] = causes.leading(known + causes.between(rounds, known))
    except (Failed, Skipped, SetupError) as error:
        what = "its operators were" if state in measurement.causes else "it was"
        why = f"that takes over {LIMIT:g} s" if isinstance(error, Hung) else in_one_line(error)
        measurement.warn((state,), f"{what} not profiled: {why}")


def profiled(
    base: Member,
    head: Member,
    rhythm: pacing.Rhythm,
    roots: Sequence[str],
    *,
    first_step: bool,
    now: Callable[[], float] = time.monotonic,
) -> Iterator[list[causes.Round]]:
    """For each profiler and rank. Raises Failed or Skipped, and Hung when the limit is reached."""
    end = now() + LIMIT - _MARGIN

    def ask(worker: Answers, method: str, *args: object) -> Any:
        return worker.ask(method, *args, timeout=max(end - now(), 0.001))

    def rounds(most: int, method: str, *args: object) -> Iterator[list[causes.Round]]:
        """They leave half of the time that is left to whatever follows."""
        found: list[list[list[Profile]]] = []
        began = now()
        while not found or (len(found) < most and (now() - began) * (1 + 1 / len(found)) < (end - began) / 2):
            found.append([ask(worker, method, *args) for worker in workers])
        return (list(rank) for rank in zip(*(zip(*pair, strict=True) for pair in found), strict=True))

    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(member.open()) for member in (base, head)]
        for worker, member in zip(workers, (base, head), strict=True):
            ask(worker, "start", member.job, (member.runs_as,))
            for steps in () if first_step else pacing.warm_up(head.pace, rhythm, 1):
                ask(worker, "time", steps)
        if first_step:
            yield from rounds(1, "profile_functions", 1, roots)
            return
        yield from rounds(_ROUNDS, "profile_functions", head.pace.stretch(_FUNCTIONS_TURN, rhythm), roots)
        rounds(1, "profile_operators", rhythm.whole(1))  # Its start is slow, and may recompile the step.
        yield from rounds(_ROUNDS, "profile_operators", head.pace.stretch(_OPERATORS_TURN, rhythm))
